"""Gets the daemon ready for CuPy, and keeps CuPy's disk cache from serving old code.

That cache does not notice an edited header, so `kerncache run` turns it off with
CUPY_CACHE_IN_MEMORY. That leaves two cases to settle here: CuPy ignores the variable for its nvcc
backend, and a program may have installed a cache of its own.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from typing import Any

from kerncache import _native
from kerncache._cache import daemon
from kerncache._nvrtc import is_on


def prepare(environment: Any) -> None:
    """Nearly every use of CuPy compiles, and its import and CUDA's start leave time to spare."""
    program = _native.find_program(b"kerncache-prepare")
    if not program or not is_on():
        return
    # Where CuPy will look for NVRTC. A wrong guess only leaves the work to the first compile.
    packages = os.path.dirname(os.path.dirname(environment.__file__))
    places = [packages, *map(os.environ.get, ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"))]
    streams = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
    with contextlib.suppress(OSError):
        command = [program, *filter(None, places)]
        os.waitpid(os.posix_spawn(program, command, os.environ, file_actions=streams), 0)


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
        source, options = call.arguments["source"], call.arguments.get("options") or ()
        if _may_read_headers(source, options) or daemon.recheck_folder():
            call.arguments["cache_in_memory"] = True
        return build(*call.args, **call.kwargs)

    compiler._get_bool_env_variable = read_flag_for_default_cache
    compiler._compile_with_cache_cuda = build_afresh_if_it_includes
