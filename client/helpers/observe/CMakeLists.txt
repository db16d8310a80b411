kc_sources(sources . ../stages)
add_executable(kerncache-observe ${sources})
# LeakSanitizer and a tracer do not go together.
target_link_libraries(kerncache-observe PRIVATE kc_client_unsanitized)
install(TARGETS kerncache-observe)

add_library(kerncache-realpath MODULE ../realpath/realpath.c)
target_compile_options(kerncache-realpath PRIVATE -U_FORTIFY_SOURCE) # which defines realpath() too
kc_install_modules(kerncache-realpath)
