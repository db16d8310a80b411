# Both halves run inside other programs, so neither is built with sanitizers.

add_library(kerncache-audit MODULE audit.c compilers.c exports.c lazy_binding.c python.c static_tls.c
                                   ../lib/arguments/compiler_names.c ../lib/base/disabled_hooks.c)
target_link_libraries(kerncache-audit PRIVATE ${CMAKE_DL_LIBS})
target_link_options(kerncache-audit PRIVATE LINKER:-z,lazy) # for lazy_binding.c

add_library(kerncache-nvrtc MODULE hooks.c intercept.c outage.c)
kc_embed_client(kerncache-nvrtc)

kc_install_modules(kerncache-audit kerncache-nvrtc)
