# Both halves run inside other programs, so neither is built with sanitizers.

add_library(kerncache-audit MODULE audit.c exports.c)
target_link_libraries(kerncache-audit PRIVATE ${CMAKE_DL_LIBS})

add_library(kerncache-nvrtc MODULE hooks.c intercept.c)
if(KC_SANITIZE)
  kc_sources(library ../lib/*)
  target_sources(kerncache-nvrtc PRIVATE ${library})
  target_link_libraries(kerncache-nvrtc PRIVATE kc_common_unsanitized)
else()
  target_link_libraries(kerncache-nvrtc PRIVATE kc_client)
endif()
# Its copy of the library must not be mistaken for, or bound to, one that the program links.
target_link_options(kerncache-nvrtc PRIVATE LINKER:-z,nodelete,-Bsymbolic,--exclude-libs,ALL)

# The command looks in ../lib, and only for what it may execute.
install(PROGRAMS $<TARGET_FILE:kerncache-audit> $<TARGET_FILE:kerncache-nvrtc> DESTINATION lib)
