"""Spares `torch.cuda._compile_kernel` the import of setuptools, which takes far longer than a hit.

It asks `torch.utils.cpp_extension` for some folders and flags. Until the program imports that
module itself, a private copy answers, which has run without setuptools.
"""

from __future__ import annotations

import builtins
import functools
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from kerncache._nvrtc import is_on

_EXTENSION = "torch.utils.cpp_extension"


def _builtins_that_import(package: str, stand_in: object) -> dict[str, Any]:
    def import_(name: str, *rest: Any) -> object:
        return stand_in if f"{name}.".startswith(f"{package}.") else __import__(name, *rest)

    return {**vars(builtins), "__import__": import_}


@functools.cache
def _private_copy() -> ModuleType | None:
    spec = PathFinder.find_spec(_EXTENSION, sys.modules["torch.utils"].__path__)
    if not spec or not spec.loader:
        return None
    module = module_from_spec(spec)
    base_classes = SimpleNamespace(Command=object, build_ext=object)
    vars(module)["__builtins__"] = _builtins_that_import("setuptools", base_classes)
    try:
        spec.loader.exec_module(module)
    except Exception:  # this release wants more of setuptools, and the real import will do
        return None
    return module


def _with_private_copy(function: FunctionType) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: object, **keywords: object) -> Any:
        copy = None if _EXTENSION in sys.modules else _private_copy()
        if not copy:
            return function(*arguments, **keywords)
        names = {**function.__globals__, "__builtins__": _builtins_that_import(_EXTENSION, copy)}
        twin = FunctionType(function.__code__, names, None, function.__defaults__)
        twin.__kwdefaults__ = function.__kwdefaults__
        return twin(*arguments, **keywords)

    return call


def install(utils: ModuleType) -> None:
    for name in ("_nvrtc_compile", "_get_gpu_rtc_compatible_flags"):
        if is_on() and hasattr(utils, name):
            setattr(utils, name, _with_private_copy(getattr(utils, name)))
