"""Decides whether a prebuilt library would work in this process, without running any of it."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import re
import sys
from collections.abc import Iterable
from typing import Literal, NamedTuple

from . import fatbin, linkage
from .elf import DT_NEEDED, ET_DYN, BadFile, Elf, Symbol, open_elf
from .machine import Machine, this_machine

__all__ = [
    "BadFile",
    "Fault",
    "Machine",
    "architectures",
    "describe",
    "faults",
    "launch_faults",
    "may_need_torch",
    "this_machine",
]

_TORCH_SYMBOL = re.compile(r"_Z[A-Z]*(3c10|2at|5torch|6caffe2|8pybind11)|aoti_torch_|THP")
_OLD_STRING = re.compile(r"(?:E|RK?|O)Ss")
_NEW_STRING = re.compile(r"cxx11")


class Fault(NamedTuple):
    kind: Literal["file", "library", "symbol", "gpu", "driver"]
    text: str  # completes "the file ..."
    libraries: tuple[str, ...] = ()  # that cannot be found


def architectures(binary: bytes) -> set[str]:
    """The device code in a library or object file, as in {"sm_80", "sm_90a", "compute_90"}."""
    return {str(image) for unit in fatbin.units(Elf(binary)) for image in unit}


def faults(path: str, machine: Machine) -> list[Fault]:
    """Why the library would fail to load or to launch. Imports PyTorch if the library needs it."""
    try:
        with open_elf(path) as elf:
            if elf.kind != ET_DYN:
                raise BadFile("is not a shared library")
            found, on_device = _link_faults(elf, path), _device_faults(fatbin.units(elf), machine)
            return found + (on_device or _faults_of_bundled(elf, path, machine, {path}))
    except BadFile as error:
        return [Fault("file", str(error))]


def launch_faults(path: str) -> list[Fault]:
    """Those that loading a PyTorch extension would not show. NVML is asked only if need be."""
    with contextlib.suppress(BadFile), open_elf(path) as elf:
        if needs_torch(elf) and ((units := fatbin.units(elf)) or any(linkage.bundled(elf, path))):
            machine = this_machine()
            return _device_faults(units, machine) or _faults_of_bundled(elf, path, machine, {path})
    return []


def describe(found: list[Fault]) -> str:
    """Completes "the file ..."."""
    return ", and ".join(fault.text for fault in found)


def needs_torch(elf: Elf) -> bool:
    return any(name.startswith(("libtorch", "libc10")) for name in elf.dynamic_strings(DT_NEEDED))


def may_need_torch(path: str) -> bool:
    """A damaged file does not tell."""
    try:
        with open_elf(path) as elf:
            return needs_torch(elf)
    except BadFile:
        return True


def _faults_of_bundled(elf: Elf, path: str, machine: Machine, seen: set[str]) -> list[Fault]:
    """Those of their device code."""
    for library in linkage.bundled(elf, path):
        if library in seen:
            continue
        seen.add(library)
        with contextlib.suppress(BadFile), open_elf(library) as inner:
            found = _device_faults(fatbin.units(inner), machine)
            if found := found or _faults_of_bundled(inner, library, machine, seen):
                return [Fault(f.kind, f"needs {library}, which {f.text}") for f in found]
    return []


def _link_faults(elf: Elf, path: str) -> list[Fault]:
    # An extension finds PyTorch's libraries only because they are loaded before it.
    if needs_torch(elf) and importlib.util.find_spec("torch"):
        importlib.import_module("torch")
    libraries, symbols, importer = linkage.missing(elf, path)
    found = []
    if libraries:
        text = f"needs {', '.join(libraries)}, which cannot be found"
        found.append(Fault("library", text, tuple(libraries)))
    if symbols:
        more = f" and {len(symbols) - 1} more" if len(symbols) > 1 else ""
        text = f"{_blame(symbols)}: undefined symbol {symbols[0]}{more}"
        found.append(Fault("symbol", f"needs {importer}, which {text}" if importer else text))
    return found


def _blame(symbols: list[Symbol]) -> str:
    if of_torch := [symbol.name for symbol in symbols if _TORCH_SYMBOL.match(symbol.name)]:
        return f"was built for another PyTorch{_other_abi(of_torch)}"
    if any(symbol.name.startswith(("Py", "_Py")) for symbol in symbols):
        return "was built for another Python"
    if any(symbol.version.startswith(("GLIBC", "CXXABI")) for symbol in symbols):
        return "needs a newer C or C++ runtime"
    return "does not link"


def _other_abi(names: list[str]) -> str:
    """Each of libstdc++'s two ABIs has its own name for std::string."""
    is_new = getattr(getattr(sys.modules.get("torch"), "_C", None), "_GLIBCXX_USE_CXX11_ABI", None)
    if is_new is None or not any(map((_OLD_STRING if is_new else _NEW_STRING).search, names)):
        return ""
    return f", with the other C++ ABI (_GLIBCXX_USE_CXX11_ABI={int(not is_new)})"


def _device_faults(units: list[list[fatbin.Image]], machine: Machine) -> list[Fault]:
    found = (_arch_fault(units, arch, machine) for arch in sorted({g.arch for g in machine.gpus}))
    return [fault for fault in found if fault]


def _arch_fault(units: list[list[fatbin.Image]], arch: int, machine: Machine) -> Fault | None:
    # A source that is built for one architecture alone (sm_90a) is a fast path beside the rest.
    general = [unit for unit in units if not all(image.suffix for image in unit)]
    if units and not general:
        general = [[image for unit in units for image in unit]]
    served = [unit for unit in units if any(image.suits(arch) for image in unit)]
    if served and _chooses_by_gpu(general, arch):
        general = served
    for unit in general:
        usable = [image for image in unit if image.suits(arch)]
        if not usable:
            return Fault("gpu", f"holds code for {_listed(unit)}, but the GPU is sm_{arch}")
        needed = min(image.driver_needed for image in usable)
        if machine.cuda and needed > machine.cuda:
            return Fault(
                "driver",
                f"has only PTX for sm_{arch}, which needs a driver for CUDA {needed[0]}.{needed[1]}"
                f", and this one is for CUDA {machine.cuda[0]}.{machine.cuda[1]}",
            )
    return None


def _chooses_by_gpu(units: list[list[fatbin.Image]], arch: int) -> bool:
    """Whether the sources that lack this GPU are for others on purpose, as many of cuBLAS's are."""
    cubins = {frozenset(i.arch for i in unit) for unit in units if not any(i.is_ptx for i in unit)}
    lacking = sum(not any(image.suits(arch) for image in unit) for unit in units)
    return 2 * lacking < len(units) or any(a.isdisjoint(b) for a in cubins for b in cubins)


def _listed(images: Iterable[fatbin.Image]) -> str:
    return ", ".join(dict.fromkeys(map(str, sorted(images))))
