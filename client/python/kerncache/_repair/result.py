"""Tells which of a package's files are unfit, and takes new ones from the wheel that was built."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Collection, Mapping

from kerncache import _binary
from kerncache._binary import fatbin
from kerncache._binary.elf import DT_NEEDED, Elf, open_elf
from kerncache._binary.linkage import DRIVER_LIBRARIES
from kerncache._cache.log import say
from kerncache._errors import BuildError
from kerncache._repair import store
from kerncache._repair.packages import Package, is_native, normalized, without_abi


def faults(path: str, machine: _binary.Machine, present: Collection[str] = ()) -> str:
    """Not for lack of the libraries in `present`, nor of the driver, as on a login node."""
    excused = {*present, *(() if machine.driver else DRIVER_LIBRARIES)}
    found = _binary.faults(path, machine)
    return _binary.describe([f for f in found if not (f.libraries and excused >= {*f.libraries})])


def unfit(paths: Mapping[str, str], machine: _binary.Machine) -> dict[str, str]:
    """The faults of a package's files, by their names.

    A library may count on whatever loads it: a module of the package, or its Python code.
    """
    own = [name for name in paths if ".libs/" not in name]  # a wheel brought the others
    bases = [os.path.basename(name) for name in paths]
    found = {}
    for name in own:
        is_library = os.path.basename(name).startswith("lib")
        if text := faults(paths[name], machine, bases if is_library else ()):
            found[name] = text
    fit = [name for name in own if name not in found]
    while fit and found:
        with open_elf(paths[fit.pop()]) as elf:
            needed = set(map(os.path.basename, elf.dynamic_strings(DT_NEEDED)))
        for name in [name for name in found if os.path.basename(name) in needed]:
            del found[name]
            fit.append(name)
    return found


def unfit_with(
    package: Package, record: store.Record, reader: store.Reader, machine: _binary.Machine
) -> dict[str, str]:
    """Likewise, of each file as the hook would serve it."""
    paths = {
        n: store.place(package, record, n, reader) or path for n, path in package.files.items()
    }
    for name in filter(record.files.__contains__, paths):
        if has_device_code(package.files[name]) and not has_device_code(paths[name]):
            raise BuildError(f"the build left the GPU code out of {name}; is there an nvcc?")
    return unfit(paths, machine)


def extract(package: Package, wheel: str, names: Collection[str]) -> dict[str, bytes]:
    """The unfit files' successors under the installed names, and new libraries that they need."""
    name, version = os.path.basename(wheel).split("-")[:2]
    if (normalized(name), version.split("+")[0]) != (package.name, package.version.split("+")[0]):
        raise BuildError(f"the source is that of {name} {version}, but {package} is installed")
    with zipfile.ZipFile(wheel) as archive:
        _report_other_python(package, archive)
        built = {without_abi(name): name for name in archive.namelist() if is_native(name)}
        files = {n: archive.read(built[without_abi(n)]) for n in names if without_abi(n) in built}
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


def has_device_code(path: str) -> bool:
    try:
        with open_elf(path) as elf:
            return bool(fatbin.units(elf))
    except _binary.BadFile:
        return False
