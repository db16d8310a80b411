# What only the RPM has.

set(CPACK_RPM_COMPONENT_INSTALL ON)
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_DESCRIPTION "${description}")
set(CPACK_RPM_PACKAGE_AUTOREQPROV no) # or it would offer its own OpenSSL to other packages
set(CPACK_RPM_PACKAGE_PROVIDES "libkerncache.so.0()(64bit)")
set(CPACK_RPM_PACKAGE_REQUIRES "glibc >= 2.28, systemd")
set(CPACK_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_USER_FILELIST "%config(noreplace) /etc/kerncache/kerncached.conf")
set(CPACK_RPM_SPEC_MORE_DEFINE "%define __os_install_post %{nil}\n%define _build_id_links none")
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${CMAKE_CURRENT_SOURCE_DIR}/post)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_SOURCE_DIR}/preun)
set(CPACK_RPM_POST_UNINSTALL_SCRIPT_FILE ${CMAKE_CURRENT_SOURCE_DIR}/postun)

# Folders that other packages own.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
    lib/systemd lib/systemd/system lib/systemd/user lib/sysusers.d lib64/cmake lib64/pkgconfig
    share/bash-completion share/bash-completion/completions share/man share/man/man1
    share/man/man3 share/man/man8 share/zsh share/zsh/site-functions)
list(TRANSFORM CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION PREPEND /usr/)
set(CPACK_GENERATOR RPM)
include(CPack)
