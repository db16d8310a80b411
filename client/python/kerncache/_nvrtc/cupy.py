"""Keeps CuPy's disk cache, which does not notice an edited header, from serving old code.

`kerncache run` turns it off with CUPY_CACHE_IN_MEMORY. That leaves two cases to settle here: CuPy
ignores the variable for its nvcc backend, and a program may have installed a cache of its own.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any

from kerncache._nvrtc import is_on


def _may_read_headers(source: str, options: tuple[str, ...]) -> bool:
    """A folder to search reads nothing by itself, and CuPy always names its own `include`."""
    others = [option for option in options if not option.startswith(("-I", "--include-path"))]
    return any("include" in text for text in (source, *others))


def install(compiler: Any) -> None:
    build = getattr(compiler, "_compile_with_cache_cuda", None)
    if build is None or not is_on():
        return
    signature = inspect.signature(build)
    if not {"source", "options", "cache_in_memory"} <= signature.parameters.keys():
        raise TypeError(f"{build.__name__} has parameters that are not known")
    read_flag = compiler._get_bool_env_variable
    default_cache = getattr(compiler, "_kernel_cache_backend", None)

    def read_flag_for_default_cache(name: str, default: bool) -> Any:
        is_replaced = getattr(compiler, "_kernel_cache_backend", None) is not default_cache
        return (
            default if name == "CUPY_CACHE_IN_MEMORY" and is_replaced else read_flag(name, default)
        )

    @functools.wraps(build)
    def build_afresh_if_it_includes(*arguments: Any, **keywords: Any) -> Any:
        call = signature.bind(*arguments, **keywords)
        if _may_read_headers(call.arguments["source"], call.arguments.get("options") or ()):
            call.arguments["cache_in_memory"] = True
        return build(*call.args, **call.kwargs)

    compiler._get_bool_env_variable = read_flag_for_default_cache
    compiler._compile_with_cache_cuda = build_afresh_if_it_includes
