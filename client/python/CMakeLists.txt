# The package is lib/kerncache in a build or an installation. A wheel is the package, with bin and
# lib inside it.

set(package ${PROJECT_BINARY_DIR}/lib/kerncache)
if(SKBUILD)
  set(destination .)
else()
  set(destination lib/kerncache)
endif()

kc_sources(sources native)
Python_add_library(kc_python MODULE ${sources})
kc_embed_client(kc_python)
set_target_properties(kc_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                                           LIBRARY_OUTPUT_DIRECTORY ${package})
install(TARGETS kc_python DESTINATION ${destination})
install(DIRECTORY kerncache/ DESTINATION ${destination} PATTERN __pycache__ EXCLUDE)

# Links let a build run the sources as they are edited, with PYTHONPATH=build/python.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kerncache kerncache/*)
list(REMOVE_ITEM entries __pycache__)
file(MAKE_DIRECTORY ${package} ${PROJECT_BINARY_DIR}/python)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kerncache/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ../lib/kerncache ${PROJECT_BINARY_DIR}/python/kerncache SYMBOLIC)
