# Each NAME.c is the program bench_NAME. One that includes qenc.h is a client of libqenc; the others
# drive the back ends directly.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE qenc_reference qenc_nng PkgConfig::CJSON)
  file(STRINGS ${source} is_client REGEX "^#include [<\"]qenc\\.h")
  if(is_client)
    target_link_libraries(bench_${name} PRIVATE qenc)
    continue()
  endif()
  target_link_libraries(bench_${name} PRIVATE qenc_kernels)
  if(QENC_HAVE_CUDA)
    target_compile_definitions(bench_${name} PRIVATE QENC_HAVE_CUDA)
    target_include_directories(bench_${name} SYSTEM PRIVATE
                               ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  endif()
endforeach()
