"""The extensions that this process has loaded, each under PyTorch's name for it, as NAME_v1."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from kerncache._cache import files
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


def _tie(library: Library, output: Output) -> bool:
    """Makes each path by which PyTorch may open the output mean this library."""
    folder, name = os.path.split(output.path)
    paths = {output.path, os.path.abspath(output.path), f"{os.path.realpath(folder)}/{name}"}
    for _ in range(_LINK_ATTEMPTS):
        if all(map(library.answers_to, paths)):
            return True
        with contextlib.suppress(OSError):
            output.link(library.path)
    return False


def _check_operators(earlier: Variant, artifact: Artifact, has_same_sources: bool) -> None:
    from kerncache._torch import registrations  # which a first load does without

    before, now = earlier.artifact.namespaces, artifact.namespaces
    for name in registrations.shared(before, now):
        if has_same_sources or registrations.clashes(name, before, now, bytes(artifact.code)):
            raise Conflict(
                f"extension {earlier.given_name} has changed, but the operators in "
                f"torch.ops.{name} cannot be registered twice: restart the process"
            )


def _open(
    code: files.Content, digest: str, output: Output, flags: int | None
) -> tuple[str, Library | None, bool]:
    with contextlib.suppress(OSError):
        path = output.place(code, digest)
        library = None if flags is None else Library.open(path, flags)
        if library:
            return path, library, _tie(library, output)
        if os.path.exists(path):  # else another rank's loader has just deleted the folder
            return path, None, True
    from kerncache._cache import executables

    path = executables.keep(os.path.basename(output.path), code, digest)
    return path, None if flags is None else Library.open(path, flags), False


def install(
    given_name: str,
    plan: Plan,
    artifact: Artifact,
    output: Output,
    flags: int | None,
    has_same_sources: bool,
) -> Variant:
    """Puts the file in its build folder, and opens it with these flags unless they are None.

    `has_same_sources` says that PyTorch by itself would not have made a new variant.
    """
    code, digest = artifact.code, artifact.digest
    kept = artifact._replace(code=b"")
    opened = [] if flags is None else [v for v in list(loaded.values()) if v.library]
    earlier = [variant for variant in opened if variant.given_name == given_name]
    for other in earlier:
        has_same_name = other.plan.name == plan.name
        if other.artifact.digest == digest and (artifact.namespaces or has_same_name):
            is_tied = other.is_in_folder and other.library and _tie(other.library, output)
            return other._replace(plan=plan, artifact=kept, is_in_folder=bool(is_tied))
    for other in earlier:
        _check_operators(other, artifact, has_same_sources)
    if earlier:
        from kerncache._torch import unique  # which a first load does without

        code = unique.apart_from([v.library for v in earlier if v.library], bytes(code))
        digest = hashlib.sha256(code).hexdigest()
    return Variant(given_name, plan, kept, *_open(code, digest, output, flags))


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
        return module
    if variant.is_in_folder:
        return pytorch_import(name, folder, is_module)
    if os.path.basename(variant.path) == variant.plan.file_name:
        return pytorch_import(name, os.path.dirname(variant.path), is_module)
    if is_module:
        return _import_file(name, variant.path)
    return library.path if library else sys.modules["ctypes"].CDLL(variant.path)._name
