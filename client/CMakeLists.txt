kc_sources(sources lib/*)

# The command links all of the library, since it uses more than the public functions.
add_library(kc_client STATIC ${sources})
target_link_libraries(kc_client PUBLIC kc_common)
target_compile_definitions(kc_client PRIVATE $<$<BOOL:${SKBUILD}>:KC_IN_WHEEL>)
kc_sanitize(kc_client)
file(GLOB_RECURSE stand_ins CONFIGURE_DEPENDS lib/files/standard/*)
set_source_files_properties(lib/files/standard_headers.c PROPERTIES OBJECT_DEPENDS "${stand_ins}")

# Programs such as Python cannot load a sanitized library.
if(KC_SANITIZE)
  add_library(kc_client_unsanitized STATIC ${sources})
  target_link_libraries(kc_client_unsanitized PUBLIC kc_common_unsanitized)
else()
  add_library(kc_client_unsanitized ALIAS kc_client)
endif()

# Gives a module its own copy of the library, which is never mistaken for one that a program links.
function(kc_embed_client target)
  target_link_libraries(${target} PRIVATE kc_client_unsanitized)
  target_link_options(${target} PRIVATE LINKER:-z,nodelete,-Bsymbolic,--exclude-libs,ALL)
endfunction()

add_library(kerncache SHARED $<TARGET_OBJECTS:kc_client>)
target_link_libraries(kerncache PRIVATE kc_common)
# It registers fork handlers and thread destructors, which must not outlive its code.
target_link_options(kerncache PRIVATE LINKER:-z,nodelete)
set_target_properties(kerncache PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
kc_sanitize(kerncache)
install(TARGETS kerncache EXPORT kerncache INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

kc_sources(sources cli cli/*)
add_executable(kerncache-cli ${sources} launcher/launcher.c)
target_link_libraries(kerncache-cli PUBLIC kc_client library_jansson m)
set_target_properties(kerncache-cli PROPERTIES OUTPUT_NAME kerncache)
kc_sanitize(kerncache-cli)

add_executable(kerncache-launcher launcher/main.c launcher/launcher.c)
target_link_libraries(kerncache-launcher PRIVATE kc_client_unsanitized)
install(TARGETS kerncache-launcher)

add_executable(kerncache-gpus helpers/gpus/main.c lib/gpu/driver.c)
install(TARGETS kerncache-cli kerncache-gpus)
target_link_libraries(kerncache-gpus PUBLIC kc_common_unsanitized)

add_executable(kerncache-precompile helpers/precompile/main.c)
target_link_libraries(kerncache-precompile PRIVATE kc_client_unsanitized)
install(TARGETS kerncache-precompile)

add_executable(kerncache-prepare helpers/prepare/main.c)
target_link_libraries(kerncache-prepare PRIVATE kc_client_unsanitized)
install(TARGETS kerncache-prepare)

add_subdirectory(helpers/observe)
add_subdirectory(python)
add_subdirectory(interposer)
