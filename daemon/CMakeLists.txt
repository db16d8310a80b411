kc_sources(sources base users store cache bundle aws backends remote nvrtc lookup server)
add_library(kc_daemon STATIC ${sources})
target_link_libraries(kc_daemon PUBLIC kc_common library_uv library_sqlite3 library_zstd
                      library_hiredis library_ssl library_crypto library_jansson m rt)
target_include_directories(kc_daemon SYSTEM PUBLIC ${curl_headers}) # it is opened at run time
kc_sanitize(kc_daemon)

add_executable(kerncached main.c)
target_link_libraries(kerncached PUBLIC kc_daemon)
kc_sanitize(kerncached)

kc_sources(sources worker)
add_executable(kerncache-worker ${sources})
target_link_libraries(kerncache-worker PUBLIC kc_common_unsanitized library_seccomp)
set_target_properties(kerncache-worker PROPERTIES ENABLE_EXPORTS ON) # NVRTC calls into it

install(TARGETS kerncached kerncache-worker)
