# What the integration tests run or load, in build/tests/integration.

function(kc_test_part target)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

foreach(name asks_twice many_threads)
  add_executable(${name} programs/${name}.c)
  target_link_libraries(${name} PRIVATE kerncache pthread)
  kc_sanitize(${name})
  kc_test_part(${name})
endforeach()

add_executable(observes programs/observes.c)
target_link_libraries(observes PRIVATE kc_client_unsanitized)
kc_test_part(observes)

add_executable(old_kernel programs/old_kernel.c)
kc_test_part(old_kernel)

add_executable(runs_command programs/runs_command.c)
target_link_libraries(runs_command PRIVATE kc_client)
kc_sanitize(runs_command)
kc_test_part(runs_command)

foreach(name pretend_clock pretend_contexts pretend_gpus pretend_nfs pretend_no_memory
             pretend_stuck_disk uses_openssl_last)
  add_library(${name} MODULE programs/${name}.c)
  set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET default)
  target_compile_options(${name} PRIVATE -Wno-missing-prototypes)
  kc_test_part(${name})
endforeach()

# Tests build these themselves. Here they get the project's warnings and lint.
add_library(built_by_tests OBJECT programs/binds_calls.c programs/links_nvrtc.c)
