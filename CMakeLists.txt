cmake_minimum_required(VERSION 3.20)

file(STRINGS include/kerncache.h version_line REGEX "define KC_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(kerncache VERSION ${version} LANGUAGES NONE)

set(KC_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(KC_LIBRARIES "" CACHE PATH "A conda environment that has the libraries")
set(KC_PACKAGE deb CACHE STRING "What cpack makes: deb or rpm")
option(KC_BUNDLE "Install copies of the libraries of KC_LIBRARIES with the programs" OFF)
option(KC_STATIC_DEPS "Link the libraries statically where they have that form" OFF)
option(KC_TESTS "Build the tests and the benchmarks" OFF)
option(KC_WERROR "Treat warnings as errors" OFF)

include(cmake/dependencies.cmake)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g") # assertions stay on
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(GNUInstallDirs)
include(cmake/targets.cmake)

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -fstack-protector-strong -ffunction-sections $<$<BOOL:${KC_WERROR}>:-Werror>)
add_link_options(LINKER:--gc-sections,--as-needed,-z,relro,-z,now)

add_subdirectory(common)
add_subdirectory(daemon)
add_subdirectory(client)
kc_provide_libraries(kerncached kerncache-worker kerncache-cli)
if(NOT SKBUILD) # a wheel has no use for these
  add_subdirectory(examples)
  add_subdirectory(packaging)
endif()
if(KC_TESTS)
  add_subdirectory(tests)
endif()
