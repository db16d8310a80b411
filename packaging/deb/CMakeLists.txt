# What only the Debian package has.

# The system's Python can import the package.
file(CREATE_LINK ../../kerncache ${CMAKE_CURRENT_BINARY_DIR}/kerncache SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kerncache DESTINATION lib/python3/dist-packages
        COMPONENT configuration EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "${description}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "init-system-helpers, systemd | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS python3-venv) # for NVRTC from its wheels
if(KC_BUNDLE) # and perhaps on a machine without dpkg
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libc6 (>= 2.28)")
  string(REPLACE x86_64 amd64 architecture ${CMAKE_SYSTEM_PROCESSOR})
  string(REPLACE aarch64 arm64 CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${architecture})
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm shlibs triggers)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
include(CPack)
