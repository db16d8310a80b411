# What `cmake --install` and the system's packages hold besides the programs and libraries.

include(CMakePackageConfigHelpers)

install(FILES ../include/kerncache.h TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kerncache)
install(EXPORT kerncache NAMESPACE kerncache:: FILE kerncache-config.cmake
        DESTINATION ${package_folder})
write_basic_package_version_file(kerncache-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kerncache-config-version.cmake
        DESTINATION ${package_folder})

# Relative, so that the installed tree can be moved.
file(RELATIVE_PATH to_lib ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(kerncache.pc.in kerncache.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kerncache.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(DIRECTORY ../systemd/system ../systemd/user DESTINATION lib/systemd)
install(FILES ../systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME kerncache.conf)
install(FILES ../systemd/kerncached.conf TYPE DOC)
install(DIRECTORY ../docs/ ../examples TYPE DOC PATTERN CMakeLists.txt EXCLUDE)

install(FILES completion/kerncache.bash RENAME kerncache
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
set(zsh_folder_deb vendor-completions)
set(zsh_folder_rpm site-functions)
install(FILES completion/kerncache.zsh RENAME _kerncache
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${zsh_folder_${KC_PACKAGE}})

# A man page is a page of docs/ with a NAME section in place of its title.
find_program(lowdown lowdown)
function(kc_man_page name section page summary)
  set(source ${PROJECT_SOURCE_DIR}/docs/${page})
  add_custom_command(
    OUTPUT ${name}.${section}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/man-page ${name} ${section} "${summary}" ${source}
    DEPENDS ${source} man-page
    VERBATIM)
  add_custom_target(man-${name} ALL DEPENDS ${name}.${section})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.${section}
          DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endfunction()
if(lowdown)
  kc_man_page(kerncache 1 command.md "compile CUDA kernels through a build cache")
  kc_man_page(libkerncache 3 c-api.md "ask the build cache for compiled CUDA kernels")
  kc_man_page(kerncached 8 shared-node.md "JIT kernel build cache daemon")
endif()

# Only a package manager keeps an edited file over an upgrade, so a plain install leaves /etc alone.
install(FILES ../systemd/kerncached.conf DESTINATION /etc/kerncache
        COMPONENT configuration EXCLUDE_FROM_ALL)

set(description "A daemon that builds each CUDA kernel and PyTorch extension once for all the
processes of a node, with its command and its C library.")
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_PACKAGE_CONTACT "The kerncache project")
set(CPACK_PACKAGE_VENDOR "The kerncache project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "JIT kernel build cache for CUDA and PyTorch")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
    GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
add_subdirectory(${KC_PACKAGE})
