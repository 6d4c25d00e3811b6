if(NOT CMAKE_C_COMPILER_ID STREQUAL Clang OR NOT QENC_SANITIZE MATCHES fuzzer-no-link)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()

target_link_libraries(fuzz_csv PRIVATE qenc_readers)
target_link_libraries(fuzz_npy PRIVATE qenc_readers)
target_link_libraries(fuzz_frame PRIVATE qenc_server)
