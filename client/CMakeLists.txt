add_library(qenc_api INTERFACE)
target_include_directories(qenc_api INTERFACE include ${PROJECT_SOURCE_DIR}/lib/include)

add_subdirectory(library)
add_subdirectory(readers)
add_subdirectory(cli)
add_subdirectory(python)
