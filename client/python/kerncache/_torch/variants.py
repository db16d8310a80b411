"""The extensions that this process has loaded, each under PyTorch's name for it, as NAME_v1."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from kerncache._errors import Error
from kerncache._torch.build import Artifact
from kerncache._torch.build_folder import Output
from kerncache._torch.library import Library
from kerncache._torch.plan import Plan

_LINK_ATTEMPTS = 10  # another project may put its own file there at any time


class Variant(NamedTuple):
    given_name: str  # without the suffix
    plan: Plan
    artifact: Artifact  # without its code
    path: str  # of a file that does not change
    library: Library | None  # None for a program, and where PyTorch is left to open the file
    is_in_folder: bool  # PyTorch's path for it leads to it


loaded: dict[str, Variant] = {}


class Conflict(Error):
    """The extension defines operators that an earlier variant has, on which PyTorch aborts."""


def _paths_of(output: Output) -> set[str]:
    """PyTorch opens a module by the first, and any other library by the second."""
    folder, name = os.path.split(output.path)
    return {os.path.join(os.getcwd(), output.path), os.path.join(os.path.realpath(folder), name)}


def _tie(library: Library, output: Output) -> bool:
    for _ in range(_LINK_ATTEMPTS):
        if all(map(library.answers_to, {*_paths_of(output), os.path.abspath(output.path)})):
            return True
        with contextlib.suppress(OSError):
            output.link(library.path)
    return False


def install(
    given_name: str, plan: Plan, artifact: Artifact, output: Output, flags: int | None
) -> Variant:
    """Puts the file in its build folder, and opens it with these flags unless they are None."""
    code, digest = artifact.code, artifact.digest
    artifact = artifact._replace(code=b"")
    earlier = [v for v in loaded.values() if v.given_name == given_name and v.library]
    for other in earlier if flags is not None else []:
        taken = set(other.artifact.namespaces).intersection(artifact.namespaces)
        if other.artifact.digest == digest and (taken or other.plan.name == plan.name):
            return other._replace(plan=plan, artifact=artifact, is_in_folder=False)
        if taken:
            raise Conflict(
                f"extension {given_name} has changed, but the operators in torch.ops.{min(taken)} "
                "cannot be registered twice: restart the process"
            )
    if earlier and flags is not None:
        from kerncache._torch import unique  # which a first load does without

        code = unique.apart_from([v.library for v in earlier if v.library], bytes(code))
        digest = hashlib.sha256(code).hexdigest()

    try:
        path, is_in_folder = output.place(code, digest), True
    except OSError:
        from kerncache._cache import executables

        path, is_in_folder = executables.keep(plan.file_name, code, digest), False
    library = None if flags is None else Library.open(os.path.abspath(path), flags)
    if library and is_in_folder:
        is_in_folder = _tie(library, output)
    return Variant(given_name, plan, artifact, path, library, is_in_folder)


class _Finder:
    """Lets `import NAME` and pickle find a module that was loaded, if nothing else has its name."""

    def __init__(self) -> None:
        self.modules: dict[str, ModuleType] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in self.modules:
            return None
        loader: Any = self
        own_spec = self.modules[name].__spec__
        origin = own_spec.origin if own_spec else None
        return importlib.machinery.ModuleSpec(name, loader, origin=origin, loader_state=own_spec)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return self.modules[spec.name]

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = module.__spec__ and module.__spec__.loader_state


_finder = _Finder()


def _import_file(name: str, path: str) -> ModuleType:
    loader = importlib.machinery.ExtensionFileLoader(name, path)
    spec = importlib.machinery.ModuleSpec(name, loader, origin=path)
    spec.has_location = True
    module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def import_variant(
    variant: Variant, folder: str, is_module: bool, pytorch_import: Callable[..., Any]
) -> object:
    """`pytorch_import` does it wherever it can."""
    name, library = variant.plan.name, variant.library
    fixed_name = f"PyInit_{variant.given_name}"
    if is_module and library and name != variant.given_name and library.defines(fixed_name):
        # Its source spells the name out. Python looks for PyInit_ and the last part alone.
        module = _import_file(f"{name}.{variant.given_name}", variant.path)
        sys.modules[module.__name__] = module
    elif variant.is_in_folder:
        module = pytorch_import(name, folder, is_module)
    elif os.path.basename(variant.path) == variant.plan.file_name:
        module = pytorch_import(name, os.path.dirname(variant.path), is_module)
    elif is_module:
        module = _import_file(name, variant.path)
    else:
        return library.path if library else sys.modules["ctypes"].CDLL(variant.path)._name

    if isinstance(module, ModuleType):
        _finder.modules[name] = module
        if _finder not in sys.meta_path:
            sys.meta_path.append(_finder)
    return module
