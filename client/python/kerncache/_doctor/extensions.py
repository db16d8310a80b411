"""Findings on prebuilt modules. No framework is imported, since its import may be what fails."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import runpy
import shlex
import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path

from kerncache import _binary
from kerncache._compat import provided, recipe
from kerncache._doctor import Finding
from kerncache._errors import Error
from kerncache._repair import packages, serving
from kerncache._startup._kerncache_hook import disabled_hooks, recipe_files

# Those that a framework imports with no way out if they are absent.
_REQUIRED = {"apex": "fused_layer_norm_cuda"}
_REBUILT = ("colossalai._C.", "deepspeed.ops.")
_APEX = "git+https://github.com/NVIDIA/apex"
_INSTALL = {
    "apex": f"pip install --no-build-isolation {_APEX}",
    "colossalai": "pip install colossalai",
    "deepspeed": "pip install deepspeed",
}
_PREBUILD_SWITCHES = ("CUDA_EXT", "BUILD_EXT", "APEX_CUDA_EXT", "DS_BUILD_OPS")
_ISOLATION = (
    "pip builds a package in an isolated environment, which hides the installed PyTorch: hence "
    '"PyTorch is not found while CUDA_EXT=1". No prebuilt extension is needed, as kerncache builds '
    "or provides each at first use. To prebuild anyway, give pip --no-build-isolation."
)
_REBUILD = "pip install --force-reinstall --no-deps --no-build-isolation SOURCE"
_OWN_LIBRARY = re.compile(r"lib(torch|c10|cu)")


def installing() -> Finding:
    switches = [name for name in _PREBUILD_SWITCHES if os.environ.get(name, "0") not in ("", "0")]
    if not switches:
        return Finding("installing", "note", _ISOLATION)
    names = " ".join(switches)
    return Finding("installing", "fault", f"{names} is set. {_ISOLATION}", f"unset {names}")


def everything(machine: _binary.Machine) -> Iterator[Finding]:
    modules = dict(_torch_extensions())
    for package in ("colossalai", "deepspeed"):  # also where they run from a checkout
        modules.update(_inside(package))
    names = [*provided.MODULES, *recipe_files()]
    modules.update({name: path for name in names if (path := _binary_path(name))})
    for name, path in sorted(modules.items()):
        yield _check(name, path, machine)
    required = [name for package, name in _REQUIRED.items() if _locate(package)]
    for name in dict.fromkeys([*required, *recipe_files()]):
        if not _locate(name):
            yield _absent(name)


def packages_to_repair(machine: _binary.Machine) -> list[str]:
    fixes = (shlex.split(found.fix) for found in everything(machine) if found.status == "fault")
    return list(dict.fromkeys(fix[2] for fix in fixes if fix[:2] == ["kerncache", "repair"]))


def one(target: str, machine: _binary.Machine) -> Iterator[Finding]:
    """`target` is a file, a module, or a package that holds modules."""
    if "/" in target or target.endswith(".so") or os.path.isfile(target):
        name = next((n for n, p in _known_files() if p == os.path.realpath(target)), "")
        yield _check(name, target, machine)._replace(topic=name or os.path.basename(target))
    elif path := _binary_path(target):
        yield _check(target, path, machine)
    elif target in provided.MODULES or target in recipe_files():
        yield _absent(target)
    elif _locate(target) or (target and packages.named(target)):
        family = [name for name, entry in provided.MODULES.items() if entry.framework == target]
        modules = {
            **dict(_inside(target)),
            **dict(_modules_of(packages.named(target))),
            **{n: p for n in family if (p := _binary_path(n))},
        }
        yield Finding(target, "ok", f"is installed, with {len(modules)} prebuilt modules")
        yield from (_check(name, path, machine) for name, path in sorted(modules.items()))
        if target in _REQUIRED and not _locate(_REQUIRED[target]):
            yield _absent(_REQUIRED[target])
    elif target.lower() in _INSTALL:
        yield Finding(target, "fault", f"is not installed. {_ISOLATION}", _INSTALL[target.lower()])
    else:
        text = f"is neither a file nor a module of {sys.executable}"
        yield Finding(target, "fault", text, "export KERNCACHE_PYTHON=/its/environment/bin/python")


def hook_is_on() -> bool:
    return any(type(finder).__module__ == "_kerncache_hook" for finder in sys.meta_path)


def _check(name: str, path: str, machine: _binary.Machine) -> Finding:
    faults = _binary.faults(path, machine)
    reason = _binary.describe(faults) or _deepspeed_refusal(name)
    if not reason:
        code = ", ".join(sorted(_binary.architectures(Path(path).read_bytes())))
        return Finding(name, "ok", f"{path} is fit" + (f", with code for {code}" if code else ""))
    package = packages.owner_of(path)
    with contextlib.suppress(Error):  # a daemon that is out of reach has its own finding
        if package and name not in recipe_files() and serving.repaired_path(package, path, machine):
            return _remedied(name, f"{path} {reason}", "serves its repair")
    if name in provided.MODULES or name in recipe_files() or name.startswith(_REBUILT):
        return _replaced(name, f"{path} {reason}")
    # A package may ship a variant for each version of some library, and load the one that it finds.
    if name and faults[0].kind == "library" and not _OWN_LIBRARY.search(reason):
        return Finding(
            name, "note", f"{path} {reason}", serving.command(package) if package else ""
        )
    return Finding(
        name, "fault", f"{path} {reason}", serving.command(package) if package else _REBUILD
    )


def _absent(name: str) -> Finding:
    if name in recipe_files() or provided.wanted_when_absent(name):
        return _replaced(name, "is not installed")
    fix = f"export KERNCACHE_PROVIDE={name}"
    return Finding(name, "note", "is not installed, and is provided only on request", fix)


def _replaced(name: str, reason: str) -> Finding:
    if path := recipe_files().get(name):
        try:
            recipe.read(name, path)
        except Error as error:
            return Finding(name, "fault", str(error), f"$EDITOR {shlex.quote(path)}")
        remedy = f"builds it by the recipe {path}"
    else:
        remedy = "provides it" if name in provided.MODULES else "builds it from its sources"
    return _remedied(name, reason, remedy)


def _remedied(name: str, reason: str, remedy: str) -> Finding:
    if hook_is_on() and "repair" not in disabled_hooks():
        return Finding(name, "ok", f"{reason}; kerncache {remedy}")
    return Finding(name, "fault", f"{reason}; once enabled, kerncache {remedy}", "kerncache enable")


def _deepspeed_refusal(name: str) -> str:
    """DeepSpeed refuses its own ops, however well they link, under another release of PyTorch."""
    record = name.startswith("deepspeed.ops.") and _locate("deepspeed.git_version_info_installed")
    if not record or not _locate("torch"):
        return ""
    built_for = runpy.run_path(str(record.origin))["torch_info"]["version"]
    installed = ".".join(importlib.import_module("torch").__version__.split(".")[:2])
    return "" if built_for == installed else f"was built for PyTorch {built_for}, not {installed}"


def _locate(name: str) -> ModuleSpec | None:
    """What is really installed: this runs no package's code, and the hook does not answer."""
    top, *rest = name.split(".")
    finders = [f for f in sys.meta_path if type(f).__module__ != "_kerncache_hook"]
    spec = next(filter(None, (finder.find_spec(top, None) for finder in finders)), None)
    for part in rest:
        folders = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
    return spec


def _binary_path(name: str) -> str | None:
    spec = _locate(name)
    return spec.origin if spec and str(spec.origin).endswith(".so") else None


def _module_name(parts: tuple[str, ...]) -> str | None:
    stem, dot, suffix = parts[-1].partition(".")
    return ".".join([*parts[:-1], stem]) if dot + suffix in EXTENSION_SUFFIXES else None


def _inside(package: str) -> Iterator[tuple[str, str]]:
    spec = _locate(package)
    for folder in (spec and spec.submodule_search_locations) or []:
        for path in Path(folder).rglob("*.so"):
            if name := _module_name((package, *path.relative_to(folder).parts)):
                yield name, str(path)


def _modules_of(package: packages.Package | None) -> Iterator[tuple[str, str]]:
    for file, path in package.files.items() if package else ():
        if name := _module_name(tuple(file.split("/"))):
            yield name, path


def _torch_extensions() -> Iterator[tuple[str, str]]:
    for package in packages.installed():
        for name, path in _modules_of(package):
            if package.name != "torch" and _binary.may_need_torch(path):
                yield name, path


def _known_files() -> Iterator[tuple[str, str]]:
    listed = [
        (name, path)
        for name in [*provided.MODULES, *recipe_files()]
        if (path := _binary_path(name))
    ]
    for name, path in [*listed, *_inside("colossalai"), *_inside("deepspeed")]:
        yield name, os.path.realpath(path)
