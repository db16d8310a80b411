"""Works out what the dynamic linker would miss if this process loaded a library now.

Libraries that are loaded already are asked through the linker. All others are only read.
"""

from __future__ import annotations

import ctypes
import functools
import os
import re
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from .elf import DT_NEEDED, DT_RPATH, DT_RUNPATH, BadFile, Elf, Symbol, open_elf

_process = ctypes.CDLL(None)
_process.dlsym.argtypes = [ctypes.c_void_p, ctypes.c_char_p]
_process.dlvsym.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p]
_process.dlsym.restype = _process.dlvsym.restype = ctypes.c_void_p

DRIVER_LIBRARIES = {"libcuda.so.1", "libnvidia-ml.so.1"}
_DRIVER_SYMBOL = re.compile(r"cu[A-Z]|nvml")


class Missing(NamedTuple):
    libraries: list[str]
    symbols: list[Symbol]  # left empty while a library, which may hold them, is missing
    importer: str = ""  # the library that lacks the symbols, unless the file itself does


def missing(elf: Elf, path: str) -> Missing:
    if _loaded(os.path.abspath(path)):
        return Missing([], [])
    scope = _Scope()
    scope.add(elf, path, [])
    if DRIVER_LIBRARIES.issuperset(scope.absent):
        for importer, imports in scope.imports.items():
            wanted = (s for s in imports if not (scope.absent and _DRIVER_SYMBOL.match(s.name)))
            if symbols := [symbol for symbol in wanted if not scope.defines(symbol)]:
                return Missing(scope.absent, symbols, importer)
    return Missing(scope.absent, [])


def bundled(elf: Elf, path: str) -> Iterator[str]:
    """The libraries that it finds through $ORIGIN or names by a path, and that are not loaded."""
    entries = elf.dynamic_strings(DT_RUNPATH) or elf.dynamic_strings(DT_RPATH)
    folders = [folder for entry in entries for folder in entry.split(":") if "ORIGIN" in folder]
    for name in elf.dynamic_strings(DT_NEEDED):
        places = [name] if "/" in name else [f"{folder}/{name}" for folder in folders]
        found = next(filter(os.path.isfile, (expand_origin(place, path) for place in places)), None)
        if found and not _loaded(name):
            yield os.path.normpath(found)


def expand_origin(text: str, path: str) -> str:
    origin = os.path.dirname(os.path.abspath(path))
    return text.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)


class _Scope:
    """Everything that a library's symbols could bind to."""

    def __init__(self) -> None:
        self.absent: list[str] = []
        self.imports: dict[str, list[Symbol]] = {}  # by path, which is "" for the first
        self._seen: set[str] = set()
        self._handles = [_process._handle]
        self._exports: dict[str, set[str]] = {}

    def add(self, elf: Elf, path: str, inherited_rpath: list[str]) -> None:
        """With all that it needs."""
        self.imports[os.path.normpath(path) if self.imports else ""] = elf.imports()
        for name, version in elf.exports():
            self._exports.setdefault(name, set()).add(version)
        runpath = _folders(elf, DT_RUNPATH, path)
        rpath = inherited_rpath if runpath else _folders(elf, DT_RPATH, path) + inherited_rpath
        folders = ([] if runpath else rpath) + _library_path() + runpath
        names = [name for name in elf.dynamic_strings(DT_NEEDED) if name not in self._seen]
        # Like the linker, settle a library's own needs before those of its dependencies.
        self._seen.update(names)
        for name in names:
            if handle := _loaded(name):
                self._handles.append(handle)
            elif not self._add_from_disk(name, folders, rpath):
                self.absent.append(name)

    def defines(self, symbol: Symbol) -> bool:
        versions = self._exports.get(symbol.name)
        if versions and (not symbol.version or versions & {symbol.version, ""}):
            return True
        name, version = os.fsencode(symbol.name), os.fsencode(symbol.version)
        if version:
            return any(_process.dlvsym(handle, name, version) for handle in self._handles)
        return any(_process.dlsym(handle, name) for handle in self._handles)

    def _add_from_disk(self, name: str, folders: list[str], rpath: list[str]) -> bool:
        if "/" in name:
            return self._add_file(name, rpath)
        if any(self._add_file(os.path.join(folder, name), rpath) for folder in folders):
            return True
        return any(self._add_file(path, rpath) for path in _system_candidates(name))

    def _add_file(self, path: str, rpath: list[str]) -> bool:
        try:
            with open_elf(path) as elf:
                self.add(elf, path, rpath)
        except BadFile:
            return False
        return True


def _loaded(name: str) -> int | None:
    try:
        return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)._handle
    except (OSError, UnicodeError):
        return None


def _folders(elf: Elf, tag: int, path: str) -> list[str]:
    entries = elf.dynamic_strings(tag)
    return [expand_origin(folder, path) for entry in entries for folder in entry.split(":")]


def _library_path() -> list[str]:
    """Where the linker looks on behalf of any library: conda's Python, for one, has an RPATH."""
    program = os.path.realpath("/proc/self/exe")
    with open_elf(program) as elf:
        rpath = _folders(elf, DT_RPATH, program)
    listed = os.environ.get("LD_LIBRARY_PATH")
    return rpath + (listed.split(":") if listed else [])


def _system_candidates(name: str) -> list[str]:
    cached = [path for soname, path in _linker_cache() if soname == name]
    multiarch = f"/usr/lib/{os.uname().machine}-linux-gnu"
    defaults = (multiarch, "/lib64", "/usr/lib64", "/lib", "/usr/lib")
    return cached + [os.path.join(folder, name) for folder in defaults]


@functools.cache
def _linker_cache() -> list[tuple[str, str]]:
    try:
        listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, check=False).stdout
    except OSError:
        return []
    return re.findall(r"^\t(\S+) \(.*\) => (.+)$", os.fsdecode(listing), re.MULTILINE)
