"""Changes which libraries an ELF file needs, and where it looks for them."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable

from .elf import DT_NEEDED, DT_RPATH, DT_RUNPATH, Elf, string_at

_SEGMENT = struct.Struct("<IIQQQQQQ")
_DYNAMIC = struct.Struct("<qQ")
_PLACE = struct.Struct("<QQQ")  # a section's address, offset and size
_NEED = struct.Struct("<4xI4xI")  # the library whose versions are needed, and the next one
_PLACE_OFFSET = 16
_SEGMENTS_OFFSET = 32
_SEGMENT_COUNT_OFFSET = 56
_PT_LOAD = 1
_PT_PHDR = 6
_PF_R = 4
_DT_STRTAB = 5
_DT_STRSZ = 10
_DT_VERNEED = 0x6FFFFFFE
_TEXTS = (DT_NEEDED, DT_RPATH, DT_RUNPATH)
_LARGEST_PAGE = 64 << 10


def relink(code: bytes, change: Callable[[str], str]) -> bytes:
    """A copy in which each needed library and each search path is `change(text)`."""
    dynamic_at, header_at = Elf(code).place_of_dynamic_table()
    _, offset, size = _PLACE.unpack_from(code, header_at + _PLACE_OFFSET)
    strings = bytearray(code[offset : offset + size])
    entries: list[tuple[int, int]] = []
    while (entry := _DYNAMIC.unpack_from(code, dynamic_at + len(entries) * _DYNAMIC.size))[0]:
        entries.append(entry)

    moved = {}
    for at in (value for tag, value in entries if tag in _TEXTS):
        old = string_at(code[offset : offset + size], at)
        if (new := change(old)) != old:
            moved[at] = len(strings)
            strings += os.fsencode(new) + b"\0"
    if not moved:
        return code

    data = bytearray(code)
    _rename_versioned(data, dict(entries).get(_DT_VERNEED), moved)
    address, offset = _append_segment(data, strings)
    _PLACE.pack_into(data, header_at + _PLACE_OFFSET, address, offset, len(strings))
    table = {_DT_STRTAB: address, _DT_STRSZ: len(strings)}
    for number, (tag, value) in enumerate(entries):
        changed = moved.get(value, value) if tag in _TEXTS else table.get(tag, value)
        _DYNAMIC.pack_into(data, dynamic_at + number * _DYNAMIC.size, tag, changed)
    return bytes(data)


def _segments(data: bytearray) -> list[tuple[int, ...]]:
    (start,) = struct.unpack_from("<Q", data, _SEGMENTS_OFFSET)
    (count,) = struct.unpack_from("<H", data, _SEGMENT_COUNT_OFFSET)
    return list(_SEGMENT.iter_unpack(data[start : start + count * _SEGMENT.size]))


def _rename_versioned(data: bytearray, address: int | None, moved: dict[int, int]) -> None:
    """The table of needed versions names its libraries again."""
    for kind, _, offset, start, _, size, _, _ in _segments(data):
        if kind == _PT_LOAD and address is not None and start <= address < start + size:
            at, step = offset + address - start, -1
            while step:
                name, step = _NEED.unpack_from(data, at)
                struct.pack_into("<I", data, at + 4, moved.get(name, name))
                at += step


def _append_segment(data: bytearray, content: bytearray) -> tuple[int, int]:
    """Gives its address and offset. The longer list of segments follows it in the file."""
    segments = [segment for segment in _segments(data) if segment[0] != _PT_PHDR]
    end = max(start + size for _, _, _, start, _, _, size, _ in segments)
    data += bytes(-len(data) % _LARGEST_PAGE)
    address, offset, size = end + -end % _LARGEST_PAGE, len(data), len(content)
    segments.append((_PT_LOAD, _PF_R, offset, address, address, size, size, _LARGEST_PAGE))
    data += content + bytes(-size % 8)
    struct.pack_into("<Q", data, _SEGMENTS_OFFSET, len(data))
    struct.pack_into("<H", data, _SEGMENT_COUNT_OFFSET, len(segments))
    data += b"".join(_SEGMENT.pack(*segment) for segment in segments)
    return address, offset
