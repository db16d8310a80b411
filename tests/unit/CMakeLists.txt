# A program for each test_*.c, in build/tests/unit. test_unit.py runs them under pytest.

file(GLOB helpers CONFIGURE_DEPENDS helpers/*.c)
add_library(kc_unit OBJECT ${helpers})
target_link_libraries(kc_unit PUBLIC kc_daemon)
find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka QUIET REQUIRED IMPORTED_TARGET cmocka)
target_link_libraries(kc_unit PUBLIC PkgConfig::cmocka)
target_compile_options(kc_unit PUBLIC -Wno-deprecated-declarations) # cmocka 1's, in cmocka 2
kc_sanitize(kc_unit)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(file IN LISTS tests)
  get_filename_component(name ${file} NAME_WE)
  add_executable(${name} ${file})
  target_link_libraries(${name} PRIVATE kc_unit)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  kc_sanitize(${name})
endforeach()

# Below, name what a test needs besides common/ and the daemon's library.
target_sources(test_nvcc_options PRIVATE ${PROJECT_SOURCE_DIR}/client/lib/nvrtc/nvcc_options.c
                                         ${PROJECT_SOURCE_DIR}/client/lib/nvrtc/nvcc_option_table.c)
target_link_libraries(test_parallel_stat PRIVATE kc_client)
target_link_libraries(test_stage_options PRIVATE kc_client)
target_link_libraries(test_stamper PRIVATE kc_client)
target_sources(test_sandbox PRIVATE ${PROJECT_SOURCE_DIR}/daemon/worker/sandbox.c)
target_link_libraries(test_sandbox PRIVATE library_seccomp)
