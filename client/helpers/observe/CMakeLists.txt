kc_sources(sources . ../stages)
add_executable(kerncache-observe ${sources})
# LeakSanitizer and a tracer do not go together.
target_link_libraries(kerncache-observe PRIVATE kc_client_unsanitized)
install(TARGETS kerncache-observe)
