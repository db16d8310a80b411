# What the folders' CMakeLists.txt have in common.

# Sets `variable` to the C files of these folders.
function(kc_sources variable)
  list(TRANSFORM ARGN APPEND "/*.c" OUTPUT_VARIABLE patterns)
  file(GLOB files CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

# The programs look for these in ../lib, and only for what they may execute.
function(kc_install_modules)
  install(TARGETS ${ARGN} DESTINATION lib PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
          GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
endfunction()

# Has the installed programs find libraries that are not the system's. No library of ours needs any.
function(kc_provide_libraries)
  set(folder lib/kerncache-libraries)
  if(KC_BUNDLE)
    set_target_properties(${ARGN} PROPERTIES INSTALL_RPATH $ORIGIN/../${folder}
                                             BUILD_WITH_INSTALL_RPATH ON)
    list(TRANSFORM ARGN REPLACE ".+" "[[$<TARGET_FILE:\\0>]]" OUTPUT_VARIABLE programs)
    list(JOIN programs " " programs)
    install(CODE "
      set(ENV{READELF} [[${CMAKE_READELF}]])
      execute_process(
        COMMAND [[${Python_EXECUTABLE}]] [[${PROJECT_SOURCE_DIR}/packaging/copy_libraries.py]]
                [[${KC_LIBRARIES}]] \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}\" ${programs}
        COMMAND_ERROR_IS_FATAL ANY)")
  elseif(KC_LIBRARIES)
    set_target_properties(${ARGN} PROPERTIES INSTALL_RPATH ${KC_LIBRARIES}/lib)
  else()
    set_target_properties(${ARGN} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  foreach(program IN LISTS ARGN)
    # Unlike a RUNPATH, an RPATH goes before the LD_LIBRARY_PATH that a cluster's modules set.
    target_link_options(${program} PRIVATE LINKER:--disable-new-dtags
                        $<$<BOOL:${KC_LIBRARIES}>:LINKER:-rpath-link,${KC_LIBRARIES}/lib>)
  endforeach()
endfunction()

# Builds a target with KC_SANITIZE. What shares a process with NVRTC or the driver goes without.
function(kc_sanitize target)
  if(KC_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${KC_SANITIZE} -fno-sanitize-recover=all
                                             -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC -fsanitize=${KC_SANITIZE})
  endif()
endfunction()
