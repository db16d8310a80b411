"""Where native modules are loaded: `import`, and `torch.ops.load_library`.

Every import of PyTorch imports this file, so what only an unfit module needs is imported late.
"""

from __future__ import annotations

import _imp
import copy
import functools
import importlib
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

from kerncache._cache import digests
from kerncache._cache.log import say_once

T = TypeVar("T")

BUILD_VARIABLE = "KERNCACHE_REPAIRING"  # set for the build that `kerncache repair` runs
_GPU_VARIABLES = (
    "CUDA_DEVICE_ORDER",
    "CUDA_VISIBLE_DEVICES",
    "KERNCACHE_ARCH",
    "NVIDIA_VISIBLE_DEVICES",
    "SLURM_JOB_GPUS",
)
_FIT = "fit"


def install(torch: ModuleType) -> None:
    """The hook calls this once PyTorch has been imported."""
    create_dynamic, load_library = _imp.create_dynamic, type(torch.ops).load_library

    def checked_create_dynamic(spec: ModuleSpec, *rest: Any) -> Any:
        load = functools.partial(load_module, create_dynamic, spec)
        module = _for_this_gpu(str(spec.origin), load)
        return create_dynamic(spec, *rest) if module is None else module

    @functools.wraps(load_library)
    def checked_load_library(self: Any, path: Any) -> None:
        real = os.fsdecode(os.path.realpath(path))
        try:
            if not _for_this_gpu(real, _load_library):
                load_library(self, path)
                return
        except OSError as error:
            if not _recover(real, _load_library, error):
                raise
        self.loaded_libraries.add(real)

    vars(_imp)["create_dynamic"] = checked_create_dynamic
    type(torch.ops).load_library = checked_load_library
    if os.environ.get(BUILD_VARIABLE):
        importlib.import_module("kerncache._repair.flags").install()


def recover_module(
    create_dynamic: Callable[[ModuleSpec], Any], spec: ModuleSpec, error: ImportError
) -> Any:
    """The hook calls this when a native module has failed to load."""
    return _recover(str(spec.origin), functools.partial(load_module, create_dynamic, spec), error)


def load_module(create_dynamic: Callable[[ModuleSpec], Any], spec: ModuleSpec, path: str) -> Any:
    """From `path`, but with the installed file's name, beside which it may look for its data."""
    elsewhere = copy.copy(spec)
    elsewhere.origin = path
    module = create_dynamic(elsewhere)
    module.__file__ = spec.origin
    return module


def _load_library(path: str) -> object:
    """PyTorch's own function resolves links, which loses a file in memory."""
    with sys.modules["torch._ops"].dl_open_guard():
        return importlib.import_module("ctypes").CDLL(path)


def _recover(path: str, load: Callable[[str], T], error: Exception) -> T | None:
    """Gives the repaired module, or else adds the diagnosis to the error."""
    try:
        serving = importlib.import_module("kerncache._repair.serving")
        loaded: T | None = serving.recover(path, load, error)
    except Exception as trouble:  # the program is owed its own error
        say_once(f"{path} was not examined: {trouble!r}")
        return None
    return loaded


def _launch_faults(path: str) -> str:
    binary = importlib.import_module("kerncache._binary")
    return binary.describe(binary.launch_faults(path)) or _FIT


def _for_this_gpu(path: str, load: Callable[[str], T]) -> T | None:
    """Gives the repair of an extension that would load but not launch.

    Without one it is reported and still loaded, since the program may use only its other code.
    """
    if "/lib-dynload/" in path or not os.path.isfile(path):
        return None
    try:
        gpus = ascii([os.path.exists("/dev/nvidiactl"), *map(os.environ.get, _GPU_VARIABLES)])
        verdict = digests.remembered([path], lambda: _launch_faults(path), f"launch {gpus}")
        if verdict == _FIT:
            return None
        serving = importlib.import_module("kerncache._repair.serving")
        loaded: T | None
        loaded, advice = serving.load_repaired(path, load)
    except Exception as trouble:  # the import may well work
        say_once(f"{path} was not examined: {trouble!r}")
        return None
    if loaded is None:
        say_once(f"{path} {verdict}{advice}")
    return loaded
