add_library(qenc_api INTERFACE)
target_include_directories(qenc_api INTERFACE include ${PROJECT_SOURCE_DIR}/lib/include)

foreach(folder library readers cli python examples)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
