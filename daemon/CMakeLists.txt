kc_sources(sources base users store cache bundle aws backends remote nvrtc lookup server)
add_library(kc_daemon STATIC ${sources})
target_link_libraries(kc_daemon PUBLIC kc_common)
kc_link_packages(kc_daemon libuv sqlite3 libzstd hiredis libssl libcrypto jansson)
pkg_check_modules(curl QUIET REQUIRED libcurl) # only its headers: it is opened at run time
target_include_directories(kc_daemon SYSTEM PUBLIC ${curl_INCLUDE_DIRS})
kc_sanitize(kc_daemon)

add_executable(kerncached main.c)
target_link_libraries(kerncached PUBLIC kc_daemon)
kc_sanitize(kerncached)

kc_sources(sources worker)
add_executable(kerncache-worker ${sources})
target_link_libraries(kerncache-worker PUBLIC kc_common_unsanitized)
kc_link_packages(kerncache-worker libseccomp)
set_target_properties(kerncache-worker PROPERTIES ENABLE_EXPORTS ON) # NVRTC calls into it

install(TARGETS kerncached kerncache-worker)
