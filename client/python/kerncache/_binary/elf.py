"""Reads what the dynamic linker and the CUDA runtime would read from an ELF file."""

from __future__ import annotations

import mmap
import os
import platform
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Union

Bytes = Union[bytes, mmap.mmap]

ET_DYN = 3
DT_NEEDED = 1
DT_RPATH = 15
DT_RUNPATH = 29
STB_WEAK = 2

_MACHINES = {3: "i386", 21: "ppc64le", 62: "x86_64", 183: "aarch64", 190: "a GPU (it is a cubin)"}
_FOREIGN = {
    b"MZ": "a Windows program or DLL",
    b"\xcf\xfa\xed\xfe": "a macOS library",
    b"\xca\xfe\xba\xbe": "a macOS library",
    b"!<arch>": "a static library",
    b"PK\x03\x04": "a zip archive or wheel",
    b"version https://git-lfs": "a Git LFS pointer",
}

_HEADER = struct.Struct("<16xHH12xQQ8xHxxHH")
_SEGMENT = struct.Struct("<8xQ16xQ16x")
_SECTION = struct.Struct("<II16xQQII16x")
_SYMBOL = struct.Struct("<IBxH16x")
_DYNAMIC = struct.Struct("<qQ")
_VERSION = struct.Struct("<H")
_NEED = struct.Struct("<2xHIII")
_NEED_VERSION = struct.Struct("<6xHII")
_DEFINITION = struct.Struct("<4xH6xII")
_DEFINITION_NAME = struct.Struct("<I")

_SHT_DYNAMIC = 6
_SHT_NOBITS = 8
_SHT_DYNSYM = 11
_SHT_VERDEF = 0x6FFFFFFD
_SHT_VERNEED = 0x6FFFFFFE
_SHT_VERSYM = 0x6FFFFFFF
_SHN_XINDEX = 0xFFFF
_STB_GNU_UNIQUE = 10
_SYMBOL_INFO_OFFSET = 4
_VERSION_INDEX = 0x7FFF


class BadFile(Exception):
    """The file is truncated, damaged or foreign. The message completes "the file ..."."""


class Symbol(NamedTuple):
    name: str
    version: str  # empty if it has none

    def __str__(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name


class _Section(NamedTuple):
    name: int
    kind: int
    offset: int
    size: int
    link: int
    info: int


def unpack(layout: struct.Struct, data: Bytes, offset: int) -> tuple[Any, ...]:
    if offset + layout.size > len(data):
        raise BadFile("is damaged: a record lies outside its table")
    return layout.unpack_from(data, offset)


def string_at(table: bytes, offset: int) -> str:
    end = table.find(b"\0", offset)
    if end < 0:
        raise BadFile("is damaged: a name lies outside its table")
    return os.fsdecode(table[offset:end])


class Elf:
    """A 64-bit little-endian ELF file for this processor. Any method may raise BadFile."""

    def __init__(self, data: Bytes) -> None:
        self._data = data
        if data[:4] != b"\x7fELF":
            known = (what for magic, what in _FOREIGN.items() if data[: len(magic)] == magic)
            raise BadFile(f"is {next(known, 'not an ELF file')}")
        self._require(0, _HEADER.size)
        if data[4:6] != b"\x02\x01":
            raise BadFile("is built for a 32-bit or big-endian processor")
        self.kind, machine, segments_at, sections_at, segments, sections, names = unpack(
            _HEADER, data, 0
        )
        processor = _MACHINES.get(machine, f"processor type {machine}")
        if processor != platform.machine():
            raise BadFile(f"is built for {processor}, and this machine is {platform.machine()}")

        # The dynamic linker maps a segment that was cut off, and the process dies of SIGBUS.
        for offset, size in _SEGMENT.iter_unpack(self._read(segments_at, segments * _SEGMENT.size)):
            self._require(offset, size)
        self._sections = self._read_sections(sections_at, sections)
        self._names = self._sections[0].link if names == _SHN_XINDEX and self._sections else names

    def section(self, name: str) -> tuple[Bytes, int, int]:
        """The file's bytes, and where a section starts and ends, as it may be too large to copy."""
        names = self._contents(self._names) if self._sections else b""
        for section in self._sections:
            if string_at(names, section.name) == name and section.kind != _SHT_NOBITS:
                self._require(section.offset, section.size)
                return self._data, section.offset, section.offset + section.size
        return b"", 0, 0

    def dynamic_strings(self, tag: int) -> list[str]:
        _, table, strings = self._table(_SHT_DYNAMIC, _DYNAMIC.size)
        return [string_at(strings, at) for found, at in _DYNAMIC.iter_unpack(table) if found == tag]

    def place_of_dynamic_table(self) -> tuple[int, int]:
        """Where in the file it is, and where the section header of its strings is."""
        sections_at = unpack(_HEADER, self._data, 0)[3]
        for section in self._sections:
            if section.kind == _SHT_DYNAMIC:
                return section.offset, sections_at + section.link * _SECTION.size
        raise BadFile("is not a shared library")

    def imports(self) -> list[Symbol]:
        """The symbols without which the file does not load."""
        return list(self._symbols(self._needed_versions(), defined=False))

    def exports(self) -> list[Symbol]:
        return list(self._symbols(self._defined_versions(), defined=True))

    def unique_exports(self) -> Iterator[tuple[str, int]]:
        """Those that a process has one of, each with where in the file its binding is stated."""
        _, table, strings = self._table(_SHT_DYNSYM, _SYMBOL.size)
        start = next((s.offset for s in self._sections if s.kind == _SHT_DYNSYM), 0)
        for number, (name, info, _) in enumerate(_SYMBOL.iter_unpack(table)):
            if info >> 4 == _STB_GNU_UNIQUE:
                yield string_at(strings, name), start + number * _SYMBOL.size + _SYMBOL_INFO_OFFSET

    def _symbols(self, versions: dict[int, str], *, defined: bool) -> Iterator[Symbol]:
        _, table, strings = self._table(_SHT_DYNSYM, _SYMBOL.size)
        _, indices, _ = self._table(_SHT_VERSYM, _VERSION.size)
        for number, (name, info, section) in enumerate(_SYMBOL.iter_unpack(table)):
            if name and bool(section) == defined and (defined or info >> 4 != STB_WEAK):
                index = unpack(_VERSION, indices, number * _VERSION.size)[0] if indices else 0
                yield Symbol(string_at(strings, name), versions.get(index & _VERSION_INDEX, ""))

    def _needed_versions(self) -> dict[int, str]:
        count, table, strings = self._table(_SHT_VERNEED, 1)
        versions: dict[int, str] = {}
        at = 0
        for _ in range(min(count, len(table) // _NEED.size)):
            entries, _, first, following = unpack(_NEED, table, at)
            entry_at = at + first
            for _ in range(min(entries, len(table) // _NEED_VERSION.size)):
                index, name, step = unpack(_NEED_VERSION, table, entry_at)
                versions[index] = string_at(strings, name)
                entry_at += step
            at += following
        return versions

    def _defined_versions(self) -> dict[int, str]:
        count, table, strings = self._table(_SHT_VERDEF, 1)
        versions: dict[int, str] = {}
        at = 0
        for _ in range(min(count, len(table) // _DEFINITION.size)):
            index, first, following = unpack(_DEFINITION, table, at)
            if index > 1:  # the first stands for the file itself
                versions[index] = string_at(strings, unpack(_DEFINITION_NAME, table, at + first)[0])
            at += following
        return versions

    def _table(self, kind: int, record_size: int) -> tuple[int, bytes, bytes]:
        """The info field, the contents and the linked section of the first section of a kind."""
        for index, section in enumerate(self._sections):
            if section.kind == kind:
                if section.size % record_size:
                    raise BadFile("is damaged: a table ends inside a record")
                return section.info, self._contents(index), self._contents(section.link)
        return 0, b"", b""

    def _read_sections(self, offset: int, count: int) -> list[_Section]:
        if offset == 0:
            return []
        # A count that does not fit the header stands in the first section.
        count = count or _Section(*_SECTION.unpack(self._read(offset, _SECTION.size))).size
        table = self._read(offset, count * _SECTION.size)
        return [_Section(*fields) for fields in _SECTION.iter_unpack(table)]

    def _contents(self, index: int) -> bytes:
        if index >= len(self._sections):
            raise BadFile("is damaged: it refers to a section that it does not have")
        section = self._sections[index]
        return b"" if section.kind == _SHT_NOBITS else self._read(section.offset, section.size)

    def _read(self, offset: int, size: int) -> bytes:
        self._require(offset, size)
        return self._data[offset : offset + size]

    def _require(self, offset: int, size: int) -> None:
        if size and offset + size > len(self._data):
            raise BadFile(f"is truncated: it has {len(self._data)} of {offset + size} bytes")


@contextmanager
def open_elf(path: str) -> Iterator[Elf]:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise BadFile("is not a regular file")
        if status.st_size == 0:
            raise BadFile("is empty")
        with open(path, "rb") as file:
            data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    except OSError as error:
        raise BadFile(f"cannot be read: {error.strerror}") from error
    with data:
        yield Elf(data)
