"""Keeps a new variant of an extension from using the variables of one that is loaded.

g++ marks inline variables, and the statics of inline functions and templates, as unique: the
dynamic linker gives every library the first of that name that the process has loaded.
"""

from __future__ import annotations

from kerncache._binary.elf import STB_WEAK, Elf
from kerncache._torch.library import Library


def apart_from(earlier: list[Library], code: bytes) -> bytes:
    """The code, changed so that those variables are its own. PyTorch's stay shared."""
    copy = bytearray(code)
    for symbol, offset in Elf(code).unique_exports():
        if any(library.defines(symbol) for library in earlier):
            copy[offset] = STB_WEAK << 4 | code[offset] & 0xF
    return bytes(copy)
