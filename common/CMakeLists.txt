kc_sources(sources base cuda fs wire)

add_library(kc_common STATIC ${sources})
target_link_libraries(kc_common PUBLIC pthread ${CMAKE_DL_LIBS})
kc_sanitize(kc_common)

if(KC_SANITIZE)
  add_library(kc_common_unsanitized STATIC ${sources})
  target_link_libraries(kc_common_unsanitized PUBLIC pthread ${CMAKE_DL_LIBS})
else()
  add_library(kc_common_unsanitized ALIAS kc_common)
endif()
