# A libFuzzer program for each C file, in build/fuzz/tests/fuzz. scripts/fuzz builds and runs them.
# Other builds only compile the files, so that they keep up with the code.

add_custom_target(fuzzers)

file(GLOB targets CONFIGURE_DEPENDS *.c)
foreach(file IN LISTS targets)
  get_filename_component(name ${file} NAME_WE)
  if(KC_SANITIZE MATCHES "fuzzer")
    add_executable(fuzz_${name} ${file})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                  ${CMAKE_CURRENT_BINARY_DIR})
  else()
    add_library(fuzz_${name} OBJECT ${file})
  endif()
  target_link_libraries(fuzz_${name} PRIVATE kc_daemon)
  kc_sanitize(fuzz_${name})
  add_dependencies(fuzzers fuzz_${name})
endforeach()

# Below, name what a target needs besides common/ and the daemon's library.
target_sources(fuzz_diagnosis PRIVATE ${PROJECT_SOURCE_DIR}/client/lib/nvrtc/diagnosis.c)
target_sources(fuzz_nvcc_options PRIVATE ${PROJECT_SOURCE_DIR}/client/lib/nvrtc/nvcc_options.c
                                         ${PROJECT_SOURCE_DIR}/client/lib/nvrtc/nvcc_option_table.c)
foreach(name arguments/arguments arguments/outputs arguments/response_files base/words
             files/depfile files/folders)
  target_sources(fuzz_command_line PRIVATE ${PROJECT_SOURCE_DIR}/client/lib/${name}.c)
endforeach()
foreach(name inputs journal json merge relocate schema texts versions)
  target_sources(fuzz_manifest PRIVATE ${PROJECT_SOURCE_DIR}/client/cli/manifest/${name}.c)
endforeach()
target_sources(fuzz_manifest PRIVATE ${PROJECT_SOURCE_DIR}/client/lib/base/words.c)
