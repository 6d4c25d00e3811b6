file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(qenc_lib STATIC ${sources})
target_include_directories(qenc_lib PUBLIC include)
target_compile_definitions(qenc_lib PRIVATE QENC_VERSION="${PROJECT_VERSION}")
target_link_libraries(qenc_lib PUBLIC OpenMP::OpenMP_C m)
target_link_options(qenc_lib INTERFACE
  "LINKER:--whole-archive,$<TARGET_FILE:qenc_lib>,--no-whole-archive")
