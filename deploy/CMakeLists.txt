if(SKBUILD OR QENC_SANITIZE)
  return()
endif()

add_custom_command(OUTPUT qencd.8 DEPENDS qencd qencd.8.in man_page.cmake
  COMMAND ${CMAKE_COMMAND} -Dprogram=$<TARGET_FILE:qencd> -Dversion=${PROJECT_VERSION}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/man_page.cmake)
add_custom_target(qencd_man_page ALL DEPENDS qencd.8)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/qencd.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)

# Only in the package: these name /usr/bin and /etc, whatever the prefix of `cmake --install`.
set(package_only COMPONENT package EXCLUDE_FROM_ALL)
install(FILES systemd/qencd@.service DESTINATION lib/systemd/system ${package_only})
install(FILES qencd.json DESTINATION /etc/qenc ${package_only})
install(FILES ${PROJECT_SOURCE_DIR}/client/examples/digits.csv
              ${PROJECT_SOURCE_DIR}/client/examples/README.md
        DESTINATION ${CMAKE_INSTALL_DATADIR}/qenc/examples ${package_only})
set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};qenc;ALL;/"
                                 "${PROJECT_BINARY_DIR};qenc;package;/")

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
    GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/debian/compress_man_pages.cmake)
set(CPACK_PACKAGE_CONTACT qenc CACHE STRING "The package's maintainer: Name <address>")
set(CPACK_PACKAGE_DESCRIPTION "The daemon qencd with a systemd service for each GPU, the command qenc, and
libqenc with its headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# What dpkg-shlibdeps cannot see: libraries that are loaded on first use, and useradd.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libopenblas0, liblapacke, passwd")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libdlpack-dev)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles triggers postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/debian/)
include(CPack)
