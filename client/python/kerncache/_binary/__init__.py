"""Decides whether a prebuilt library would work in this process, without running any of it."""

from __future__ import annotations

import importlib
import importlib.util
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from . import fatbin, linkage
from .elf import DT_NEEDED, ET_DYN, BadFile, Elf, Symbol, open_elf
from .machine import Machine, this_machine

__all__ = ["BadFile", "Fault", "Machine", "architectures", "faults", "needs_torch", "this_machine"]

_TORCH_SYMBOL = re.compile(r"_Z[A-Z]*(3c10|2at|5torch|6caffe2|8pybind11)|aoti_torch_|THP")


class Fault(NamedTuple):
    kind: Literal["file", "library", "symbol", "gpu", "driver"]
    text: str  # completes "the file ..."


def architectures(binary: bytes) -> set[str]:
    """The device code in a library or object file, as in {"sm_80", "sm_90a", "compute_90"}."""
    return {str(image) for unit in fatbin.units(Elf(binary)) for image in unit}


def faults(path: str, machine: Machine) -> list[Fault]:
    """Why the library would fail to load or to launch. Imports PyTorch if the library needs it."""
    try:
        with open_elf(path) as elf:
            if elf.kind != ET_DYN:
                raise BadFile("is not a shared library")
            return _link_faults(elf, path) + _device_faults(fatbin.units(elf), machine)
    except BadFile as error:
        return [Fault("file", str(error))]


def needs_torch(elf: Elf) -> bool:
    return any(name.startswith(("libtorch", "libc10")) for name in elf.dynamic_strings(DT_NEEDED))


def _link_faults(elf: Elf, path: str) -> list[Fault]:
    # An extension finds PyTorch's libraries only because they are loaded before it.
    if needs_torch(elf) and importlib.util.find_spec("torch"):
        importlib.import_module("torch")
    libraries, symbols = linkage.missing(elf, path)
    if libraries:
        return [Fault("library", f"needs {', '.join(libraries)}, which cannot be found")]
    if symbols:
        more = f" and {len(symbols) - 1} more" if len(symbols) > 1 else ""
        return [Fault("symbol", f"{_blame(symbols)}: undefined symbol {symbols[0]}{more}")]
    return []


def _blame(symbols: list[Symbol]) -> str:
    if any(_TORCH_SYMBOL.match(symbol.name) for symbol in symbols):
        return "was built for another PyTorch"
    if any(symbol.name.startswith(("Py", "_Py")) for symbol in symbols):
        return "was built for another Python"
    if any(symbol.version.startswith(("GLIBC", "CXXABI")) for symbol in symbols):
        return "needs a newer C or C++ runtime"
    return "does not link"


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
