"""Where the cache meets `torch.utils.cpp_extension`.

A few of its private functions are replaced. They do what PyTorch's own do, except in a thread that
is inside one of our `load`, `load_inline` and `_jit_compile`.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from kerncache._cache import files
from kerncache._cache.log import say_once
from kerncache._torch import importable
from kerncache._torch.build import count_uncached
from kerncache._torch.jit import Jit
from kerncache._torch.plan import Unsupported

# The names that each function must refer to, for us to be sure of its way.
_INTERNALS = {
    "load": {"_jit_compile"},
    "load_inline": {"_jit_compile"},
    "_jit_compile": {
        "JIT_EXTENSION_VERSIONER",
        "bump_version_if_changed",
        "get_version",
        "_write_ninja_file_and_build_library",
        "_import_module_from_library",
    },
}
_BUILD_FUNCTIONS = (
    "_write_ninja_file_and_build_library",
    "_write_ninja_file_to_build_library",
    "_write_ninja_file",
    "_maybe_write",
    "_run_ninja_build",
)

# Names with their reasons. PyTorch then knows best what it has built and loaded.
_left_to_pytorch: dict[str, str] = {}


class _Call:
    def __init__(self, pytorch: ModuleType, fails_open: bool) -> None:
        self.pytorch = pytorch
        self.fails_open = fails_open  # under the hook, and not for a caller of our own functions
        self.written: dict[str, str] = {}
        self.jit: Jit | None = None
        self.is_plain = False


class _Thread(threading.local):
    call: _Call | None = None


_thread = _Thread()


def _is_original(pytorch: ModuleType, function: object) -> bool:
    namespace = getattr(function, "__globals__", None)
    return namespace is vars(pytorch) or namespace is globals()


def _leave_to_pytorch(name: str, reason: object) -> None:
    _left_to_pytorch[name] = str(reason)
    say_once(f"extension {name} is left to PyTorch, as {reason}")


def _jit_compile(call: _Call, original: Any, *positional: Any, **named: Any) -> object:
    names = original.__code__.co_varnames[: original.__code__.co_argcount]
    arguments = {**dict(zip(names, positional)), **named}
    required = names[: len(names) - len(original.__defaults__ or ())]
    if len(arguments) < len(positional) + len(named) or not {*required} <= {*arguments} <= {*names}:
        return original(*positional, **named)  # gsplat tells releases apart by this error's text
    result = _run(call, original, arguments)
    if isinstance(result, ModuleType):
        importable.add(arguments["name"], result)
    return result


def _run(call: _Call, original: Any, arguments: dict[str, Any]) -> object:
    pytorch = call.pytorch
    name = arguments["name"]
    try:
        if sys.modules["torch"].version.hip:
            raise Unsupported("this PyTorch is for ROCm")
        if arguments.get("with_sycl") or any(
            str(s).endswith(".sycl") for s in arguments["sources"]
        ):
            raise Unsupported("it uses SYCL")
        if name not in _left_to_pytorch:
            functions = [getattr(pytorch, function, None) for function in _BUILD_FUNCTIONS]
            is_patched = not all(_is_original(pytorch, function) for function in functions)
            is_patched = (
                is_patched or "_maybe_write" not in pytorch._write_ninja_file.__code__.co_names
            )
            with contextlib.suppress(OSError):
                os.makedirs(arguments["build_directory"], exist_ok=True)
            jit = call.jit = Jit(pytorch, arguments, call.written, call.fails_open, is_patched)
            result = jit.run(original)
            if jit.has_called_build and not jit.has_result:
                _leave_to_pytorch(name, "the program has a build function of its own")
                count_uncached(f"{name}.so", _left_to_pytorch[name])
            return result
    except Unsupported as reason:
        _leave_to_pytorch(name, reason)
    finally:
        call.jit = None
    call.is_plain = True
    version = pytorch.JIT_EXTENSION_VERSIONER.get_version(name)
    try:
        return original(**arguments)
    finally:
        if pytorch.JIT_EXTENSION_VERSIONER.get_version(name) != version:  # else it built nothing
            count_uncached(f"{name}.so", _left_to_pytorch[name])


def _get_build_directory(_call: _Call, original: Any, name: str, *rest: Any, **named: Any) -> Any:
    with contextlib.suppress(OSError):
        return original(name, *rest, **named)
    with contextlib.suppress(OSError):
        return files.kept_folder(f"build-{name}")
    return os.devnull  # which exists and takes no file, so that the library is loaded from memory


def _maybe_write(call: _Call, original: Any, path: str, text: str) -> None:
    """Processes that share the folder never see half a file, nor go by what they find there."""
    if call.is_plain or (call.jit and call.jit.is_patched):
        original(path, text)
        return
    call.written[os.path.abspath(path)] = text
    folder = os.path.dirname(path)
    if call.jit and any(os.path.exists(f"{folder}/{name}") for name in ("lock", ".ninja_log")):
        return  # plain PyTorch may be about to run the build.ninja that is there
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)
        files.write(path, os.fsencode(text), 0o666)


def _verify_ninja_availability(call: _Call, original: Any) -> None:
    if not call.jit:
        original()


def _check_compiler(call: _Call, original: Any, *positional: Any, **named: Any) -> Any:
    is_wrapped = not _is_original(call.pytorch, getattr(call.pytorch, original.__name__))
    if not call.jit or call.jit.is_patched or is_wrapped:
        return original(*positional, **named)
    call.jit.check_compiler = functools.partial(original, *positional, **named)
    return None


def _get_cuda_arch_flags(_call: _Call, original: Any, *positional: Any, **named: Any) -> Any:
    try:
        return original(*positional, **named)
    except IndexError:  # its list of GPUs is empty
        number = os.environ.get("KERNCACHE_ARCH", "").strip().lower().rpartition("_")[2]
        if not number:
            raise
    number = number.replace(".", "").removeprefix("sm").removesuffix("+ptx")
    return [f"-gencode=arch=compute_{number},code={kind}_{number}" for kind in ("compute", "sm")]


def _run_ninja_build(
    call: _Call, original: Any, build_directory: str, verbose: bool, error_prefix: str
) -> None:
    if call.jit:
        call.jit.run_ninja(verbose, error_prefix)
    else:
        original(build_directory, verbose, error_prefix)


_REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "_jit_compile": _jit_compile,
    "_get_build_directory": _get_build_directory,
    "_maybe_write": _maybe_write,
    "verify_ninja_availability": _verify_ninja_availability,
    "get_compiler_abi_compatibility_and_version": _check_compiler,
    "_get_cuda_arch_flags": _get_cuda_arch_flags,
    "_run_ninja_build": _run_ninja_build,
}


def _replaced(original: Any, replacement: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def function(*positional: Any, **named: Any) -> Any:
        if _thread.call:
            return replacement(_thread.call, original, *positional, **named)
        return original(*positional, **named)

    return function


@functools.cache
def _prepare(pytorch: ModuleType, _versioner: object) -> bool:
    """Returns false for a PyTorch whose internals are not known.

    A reload of the module, which undoes this, gives it a new versioner.
    """
    for name, needed in _INTERNALS.items():
        code = getattr(getattr(pytorch, name, None), "__code__", None)
        if not code or needed - set(code.co_names):
            version = getattr(sys.modules["torch"], "__version__", "")
            reason = f"PyTorch {version} builds extensions in an unknown way (see its {name})"
            say_once(f"{reason}, so they are not cached")
            count_uncached("every extension", reason)
            return False
    for name, replacement in _REPLACEMENTS.items():
        original = getattr(pytorch, name, None)
        if _is_original(pytorch, original):
            setattr(pytorch, name, _replaced(original, replacement))
    return True


def _copy_if_list(value: object) -> object:
    return value[:] if isinstance(value, list) else value


def cached(pytorch: ModuleType, name: str, fails_open: bool) -> Callable[..., Any]:
    """One of PyTorch's functions that build, through the cache."""
    is_known = _prepare(pytorch, getattr(pytorch, "JIT_EXTENSION_VERSIONER", None))
    inner: Callable[..., Any] = getattr(pytorch, name)

    @functools.wraps(inner)
    def function(*positional: Any, **named: Any) -> Any:
        if not fails_open:  # PyTorch adds to its caller's lists, and our own functions do not
            positional = tuple(map(_copy_if_list, positional))
            named = {key: _copy_if_list(value) for key, value in named.items()}
        outer = _thread.call
        if not outer or outer.jit or outer.is_plain:  # else it is `load` that calls `_jit_compile`
            _thread.call = _Call(pytorch, fails_open)
        try:
            return inner(*positional, **named)
        finally:
            _thread.call = outer

    return function if is_known else inner


def install(pytorch: ModuleType) -> None:
    """The hook calls this once `torch.utils.cpp_extension` has been imported."""
    vars(pytorch).update({name: cached(pytorch, name, fails_open=True) for name in _INTERNALS})
