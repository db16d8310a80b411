"""Stands in for the functions of `torch.utils.cpp_extension` that build and load.

PyTorch's own code still checks the arguments, generates the bindings and chooses the flags.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import os
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from kerncache._cache import files
from kerncache._cache.log import say, say_once
from kerncache._torch import loader
from kerncache._torch.build import Artifact, build
from kerncache._torch.describe import UNTOUCHED_FOLDER, describe, parameter_names, with_globals
from kerncache._torch.plan import Plan, Unsupported
from kerncache._torch.registrations import Registrations

_REPLACED = ("load", "load_inline", "_jit_compile")
# What each function must refer to, for the stand-in to be sure of its way.
_INTERNALS = {
    "load": {"_jit_compile"},
    "load_inline": {"_jit_compile"},
    "_jit_compile": {"_write_ninja_file_and_build_library", "_import_module_from_library"},
    "_write_ninja_file_and_build_library": {
        "_write_ninja_file_to_build_library",
        "_run_ninja_build",
    },
}
_PARAMETERS = {
    "name",
    "sources",
    "extra_cflags",
    "extra_cuda_cflags",
    "extra_sycl_cflags",
    "extra_ldflags",
    "extra_include_paths",
    "build_directory",
    "verbose",
    "with_cuda",
    "with_sycl",
    "is_python_module",
    "is_standalone",
    "keep_intermediates",
}


def _unknown_part(pytorch: ModuleType) -> str | None:
    for name, needed in _INTERNALS.items():
        function = getattr(pytorch, name, None)
        if not isinstance(function, FunctionType) or needed - set(function.__code__.co_names):
            return name
    parameters = set(parameter_names(pytorch._jit_compile))
    if parameters - _PARAMETERS or pytorch._jit_compile.__code__.co_kwonlyargcount:
        return "_jit_compile"
    if set(parameter_names(pytorch._write_ninja_file_and_build_library)) - parameters:
        return "_write_ninja_file_and_build_library"
    return None


def _working_folder(build_directory: str | None) -> str | None:
    if not build_directory:
        return None
    with contextlib.suppress(OSError):
        os.makedirs(build_directory, exist_ok=True)
    return os.path.realpath(build_directory) if os.path.isdir(build_directory) else None


def _leave_copies(plan: Plan, artifact: Artifact) -> bool:
    """Programs look for the results in their `build_directory`. Nothing is loaded from there."""
    if not plan.folder:
        return False
    try:
        for name, text in plan.generated.items():
            files.write(os.path.join(plan.folder, name), os.fsencode(text), 0o644)
        files.copy(artifact.path, os.path.join(plan.folder, plan.file_name), 0o755)
    except OSError:
        return False
    return True


def _load(pytorch: ModuleType, plan: Plan, arguments: dict[str, Any]) -> object:
    def check(path: str, registrations: Registrations) -> None:
        pytorch.get_compiler_abi_compatibility_and_version(plan.link[0])  # for its warnings
        loader.open_library(plan.name, path, registrations, arguments["name"])

    artifact = build(plan, bool(arguments["verbose"]), check)
    if arguments["verbose"]:
        say(f"extension {plan.name}: {artifact.outcome}\n{artifact.log}".rstrip())

    path = artifact.path
    if not plan.standalone:
        path = loader.open_library(plan.name, path, artifact.registrations, arguments["name"])
    copied = _leave_copies(plan, artifact)
    if plan.standalone:
        return os.path.join(arguments["build_directory"], plan.name) if copied else path
    if arguments["is_python_module"]:
        return loader.import_module(plan.name, path)
    if path.startswith("/proc/"):
        return path  # a file in memory, which PyTorch cannot resolve; it is loaded already
    return pytorch._import_module_from_library(plan.name, os.path.dirname(path), False)


def _jit_compile(pytorch: ModuleType, arguments: dict[str, Any], staging: str | None) -> object:
    if arguments["is_python_module"] and arguments["is_standalone"]:
        raise ValueError("`is_python_module` and `is_standalone` are mutually exclusive.")
    sources = [os.fspath(source) for source in arguments["sources"]]
    if arguments.get("with_sycl") or any(source.endswith(".sycl") for source in sources):
        raise Unsupported("it uses SYCL")
    if sys.modules["torch"].version.hip:
        raise Unsupported("this PyTorch is for ROCm")

    folder = _working_folder(arguments["build_directory"])
    for version in itertools.count():
        name = f"{arguments['name']}_v{version}" if version else arguments["name"]
        plan = describe(pytorch, {**arguments, "name": name, "sources": sources}, staging, folder)
        with contextlib.suppress(loader.NameTaken):
            return _load(pytorch, plan, arguments)
    raise AssertionError


def _stand_in(pytorch: ModuleType, original: Any, own_jit_compile: Any) -> Callable[..., Any]:
    signature = inspect.signature(original)
    writes_sources = original is pytorch.load_inline

    @functools.wraps(original)
    def stand_in(*positional: Any, **named: Any) -> Any:
        bound = signature.bind(*positional, **named)
        bound.apply_defaults()
        # load_inline adds to the lists that it is given.
        given = {k: list(v) if isinstance(v, list) else v for k, v in bound.arguments.items()}

        def jit_compile(*positional: Any, **named: Any) -> object:
            arguments = {**dict(zip(parameter_names(own_jit_compile), positional)), **named}
            arguments["build_directory"] = bound.arguments["build_directory"]
            return _jit_compile(pytorch, arguments, staging)

        try:
            with files.scratch() if writes_sources else contextlib.nullcontext() as staging:
                if original is own_jit_compile:
                    return jit_compile(**given)
                given["build_directory"] = staging or UNTOUCHED_FOLDER
                return with_globals(original, _jit_compile=jit_compile)(**given)
        except Unsupported as reason:
            say_once(f"extension {given['name']} is left to PyTorch, as {reason}")
        return with_globals(original, _jit_compile=own_jit_compile)(**bound.arguments)

    return stand_in


@functools.cache
def stand_ins(pytorch: ModuleType) -> dict[str, Callable[..., Any]]:
    """By name. There are none for a PyTorch whose internals are not known."""
    unknown = _unknown_part(pytorch)
    if unknown:
        version = getattr(sys.modules["torch"], "__version__", "")
        say_once(
            f"PyTorch {version} builds extensions in an unknown way (see its {unknown}), "
            "so they are not cached"
        )
        return {}
    return {n: _stand_in(pytorch, getattr(pytorch, n), pytorch._jit_compile) for n in _REPLACED}


def install(pytorch: ModuleType) -> None:
    """The hook calls this once `torch.utils.cpp_extension` has been imported."""
    vars(pytorch).update(stand_ins(pytorch))
