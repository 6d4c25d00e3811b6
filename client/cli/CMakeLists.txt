file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(qenc_cli ${sources})
set_target_properties(qenc_cli PROPERTIES OUTPUT_NAME qenc)
target_link_libraries(qenc_cli PRIVATE qenc qenc_readers PkgConfig::CJSON)

add_custom_command(OUTPUT qenc.1 COMMAND qenc_cli --man-page > qenc.1 DEPENDS qenc_cli)
add_custom_target(qenc_man_page ALL DEPENDS qenc.1)

install(TARGETS qenc_cli)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/qenc.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
