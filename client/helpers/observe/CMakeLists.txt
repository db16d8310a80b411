kc_sources(sources .)
add_executable(kerncache-observe ${sources})
# LeakSanitizer and a tracer do not go together.
target_link_libraries(kerncache-observe PRIVATE kc_common_unsanitized)
install(TARGETS kerncache-observe)
