"""Takes a repair's files from the wheel that was built, and checks them."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Collection

from kerncache import _binary
from kerncache._binary import fatbin
from kerncache._binary.elf import DT_NEEDED, Elf, open_elf
from kerncache._cache.log import say
from kerncache._errors import BuildError
from kerncache._repair import store
from kerncache._repair.packages import Package, is_native, normalized, without_abi

_DRIVER_ALONE = "needs libcuda.so.1, which cannot be found"


def faults(path: str, machine: _binary.Machine) -> str:
    """A login node need not have the driver."""
    found = _binary.faults(path, machine)
    return _binary.describe([f for f in found if machine.driver or f.text != _DRIVER_ALONE])


def extract(package: Package, wheel: str, unfit: Collection[str]) -> dict[str, bytes]:
    """The unfit files' successors under the installed names, and new libraries that they need."""
    name, version = os.path.basename(wheel).split("-")[:2]
    if (normalized(name), version.split("+")[0]) != (package.name, package.version.split("+")[0]):
        raise BuildError(f"the source is that of {name} {version}, but {package} is installed")
    with zipfile.ZipFile(wheel) as archive:
        _report_other_python(package, archive)
        built = {without_abi(name): name for name in archive.namelist() if is_native(name)}
        files = {n: archive.read(built[without_abi(n)]) for n in unfit if without_abi(n) in built}
        installed = set(map(without_abi, package.files))
        new = {os.path.basename(n): n for module, n in built.items() if module not in installed}
        unread = list(files.values())
        while unread:
            for needed in Elf(unread.pop()).dynamic_strings(DT_NEEDED):
                if library := new.pop(needed, None):
                    files[library] = archive.read(library)
                    unread.append(files[library])
    return files


def _report_other_python(package: Package, archive: zipfile.ZipFile) -> None:
    """A checkout may have moved on since it was installed, under the same version."""
    changed = []
    for name in archive.namelist():
        path = os.path.join(package.site, name)
        if name.endswith(".py") and "version" not in name and os.path.isfile(path):
            with open(path, "rb") as file:
                changed += [name] if file.read().split() != archive.read(name).split() else []
    if changed:
        more = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
        say(f"the source may not be the installed one: it has another {changed[0]}{more}")


def check(package: Package, files: dict[str, bytes], machine: _binary.Machine) -> None:
    """Each file as the hook would serve it."""
    record = store.record_of(files)
    for name in filter(package.files.__contains__, files):
        served = store.place(package, record, name, lambda _, other, __: files[other])
        if reason := faults(str(served), machine):
            raise BuildError(f"the build does not fit either: {name} {reason}")
        if has_device_code(package.files[name]) and not has_device_code(str(served)):
            raise BuildError(f"the build left the GPU code out of {name}; is there an nvcc?")


def has_device_code(path: str) -> bool:
    try:
        with open_elf(path) as elf:
            return bool(fatbin.units(elf))
    except _binary.BadFile:
        return False
