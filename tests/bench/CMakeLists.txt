# kerncache-bench, which does the timing that is too fine for Python.

kc_sources(sources driver)
add_executable(kerncache-bench ${sources})
target_link_libraries(kerncache-bench PUBLIC kc_client)
target_link_libraries(kerncache-bench PRIVATE library_uv m)
target_link_options(kerncache-bench PRIVATE LINKER:--wrap=statx,--wrap=open,--wrap=kc_stamp_put)
kc_sanitize(kerncache-bench)
