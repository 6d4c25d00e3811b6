file(GLOB sources CONFIGURE_DEPENDS test_*.c)
add_executable(test_kernels harness.c tensors.c encode_cases.c ${sources})
target_link_libraries(test_kernels PRIVATE qenc_kernels qenc_reference PkgConfig::CRITERION)
