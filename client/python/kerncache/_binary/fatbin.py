"""Lists the device code in a host binary, and decides which of it a GPU can run."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from .elf import BadFile, Bytes, Elf, unpack

Version = tuple[int, int]

_MAGIC = 0xBA55ED50
_UNIT = struct.Struct("<I2xHQ")
_ENTRY = struct.Struct("<H2xIQ48x")
_IMAGE = struct.Struct("<H22xHHI8xQ16x")
_PARTS = struct.Struct("<20xI8xII")  # where its options are listed, and where its name is
_PAIR = struct.Struct("<II")
_PTX = 1
_CUBIN = 2
_CONCATENATED = 0x100
_ARCH_SPECIFIC = 1 << 20
_FAMILY_SPECIFIC = 1 << 21


class Image(NamedTuple):
    is_ptx: bool
    arch: int  # 90 for compute capability 9.0
    suffix: str  # "a", "f" or empty
    isa: Version  # of PTX

    def __str__(self) -> str:
        return f"{'compute' if self.is_ptx else 'sm'}_{self.arch}{self.suffix}"

    def suits(self, gpu: int) -> bool:
        """Whether a GPU of this architecture can run the image, given a driver that reads it."""
        if self.suffix == "a":
            return gpu == self.arch
        if self.is_ptx and not self.suffix:
            return gpu >= self.arch
        return gpu >= self.arch and gpu // 10 == self.arch // 10

    @property
    def driver_needed(self) -> Version:
        """The oldest driver, by its CUDA version, that compiles this PTX. Cubins ask for none."""
        if not self.is_ptx:
            return 0, 0
        major, minor = self.isa
        # PTX 7.0 came with CUDA 11.0, and the two count in step, but CUDA 12.6 brought no new PTX.
        return major + 4, minor + (major == 8 and minor >= 6)


def units(elf: Elf) -> list[list[Image]]:
    """The images of each source file. The driver picks one image from each."""
    data, at, end = elf.section(".nv_fatbin")
    if at == end:
        data, at, end = elf.section("__nv_relfatbin")
    found = []
    while at < end:
        if not data[at : min(at + 8, end)].strip(b"\0"):  # the linker's padding
            at += 8
            continue
        magic, header_size, size = unpack(_UNIT, data, at)
        start = at + header_size
        at = start + size
        if magic != _MAGIC or header_size < _UNIT.size or at > end:
            raise BadFile("is damaged: its device code cannot be read")
        if images := _images(data, start, at):
            found.append(images)
        at += -(header_size + size) % 8
    return found


def _images(data: Bytes, at: int, end: int) -> list[Image]:
    images = []
    for header in _headers(data, at, end):
        kind, minor, major, arch, flags = unpack(_IMAGE, data, header)
        if kind in (_PTX, _CUBIN):
            suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
            images.append(Image(kind == _PTX, arch, suffix, (major, minor)))
    return images


def _headers(data: Bytes, at: int, end: int) -> Iterator[int]:
    while at < end:
        kind, header_size, size = unpack(_ENTRY, data, at)
        if header_size < _ENTRY.size or at + header_size + size > end:
            raise BadFile("is damaged: its device code cannot be read")
        if kind == _CONCATENATED:
            yield from _inner_headers(data[at : at + header_size], at)
        else:
            yield at
        at += header_size + size


def _inner_headers(header: bytes, start: int) -> Iterator[int]:
    """`nvcc --concat` compresses images as one entry, whose header holds their count and theirs.

    Those state no size. Each ends after its name and its options, with a NUL and padding.
    """
    count, _ = unpack(_PAIR, header, _ENTRY.size)
    at = _ENTRY.size + _PAIR.size
    for _ in range(count):
        options, name, name_size = unpack(_PARTS, header, at)
        yield start + at
        options_end = sum(unpack(_PAIR, header, at + options)) if options else 0
        at += max(_ENTRY.size, (max(name + name_size, options_end) + 8) // 8 * 8)
