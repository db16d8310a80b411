"""Loads extensions into this process, several versions of one name among them."""

from __future__ import annotations

import ctypes
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import NamedTuple

from kerncache._errors import Error
from kerncache._torch.registrations import Registrations


class _Version(NamedTuple):
    name: str
    path: str
    registrations: Registrations
    library: ctypes.CDLL  # that file, or a copy


_versions: dict[str, list[_Version]] = {}  # by the name that the caller gave, the oldest first
_modules: dict[str, ModuleType] = {}  # by path


class NameTaken(Exception):
    """The extension registers operators under its own name, as one that is loaded has done."""


def open_library(name: str, path: str, registrations: Registrations, given_name: str) -> str:
    """Map the file, unless it would register a namespace again, on which PyTorch aborts.

    `given_name` is `name` without a version's suffix. Returns the path that was mapped.
    """
    earlier = _versions.setdefault(given_name, [])
    for version in reversed(earlier):
        if version.path == path:
            return version.library._name
        if version.registrations.displaces(registrations):
            break  # so its kernels must be registered anew

    defined = {space for version in earlier for space in version.registrations.defined}
    taken = defined.intersection(registrations.defined)
    if taken == {name}:
        raise NameTaken
    if taken:
        raise Error(
            f"extension {name} has changed, but the operators in torch.ops.{min(taken - {name})} "
            "cannot be registered twice: restart the process"
        )
    mapped = path
    if earlier:
        from kerncache._torch import unique  # which a first load does without

        again = any(version.path == path for version in earlier)
        mapped = unique.apart_from([v.library for v in earlier], path, f"{name}.so", again)
    try:
        library = ctypes.CDLL(mapped, mode=sys.getdlopenflags())
    except OSError as error:
        raise ImportError(str(error), name=name, path=path) from None
    earlier.append(_Version(name, path, registrations, library))
    return mapped


def import_module(name: str, path: str) -> ModuleType:
    if path not in _modules:
        # pybind11 remembers modules by name. Python looks for PyInit_ and the last part alone.
        namesakes = [v for versions in _versions.values() for v in versions if v.name == name]
        version = [v.library._name for v in namesakes].index(path)
        unique = f"v{version}.{name}" if version else name
        loader = importlib.machinery.ExtensionFileLoader(unique, path)
        spec = importlib.machinery.ModuleSpec(unique, loader, origin=path)
        spec.has_location = True
        module = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        _modules[path] = module
    return _modules[path]
