"""Keeps a new version of an extension from using the variables of one that is loaded.

g++ marks inline variables, and the statics of inline functions and templates, as unique: the
dynamic linker gives every library the first of that name that the process has loaded.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
from pathlib import Path

from kerncache._binary.elf import STB_WEAK, Elf
from kerncache._cache import executables

_process = ctypes.CDLL(None)
_process.dlsym.argtypes = [ctypes.c_void_p, ctypes.c_char_p]
_process.dlsym.restype = ctypes.c_void_p
_process.dladdr.argtypes = [ctypes.c_void_p, ctypes.c_void_p]


def _owns(library: ctypes.CDLL, symbol: str) -> bool:
    found = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
    address = _process.dlsym(library._handle, os.fsencode(symbol))
    return bool(_process.dladdr(address, found)) and found[0] == os.fsencode(library._name)


def apart_from(earlier: list[ctypes.CDLL], path: str, file_name: str, again: bool) -> str:
    """The library, or a copy in which those variables are its own. PyTorch's stay shared.

    To load a library `again` takes a file that differs from all before.
    """
    code = Path(path).read_bytes()
    copy = bytearray(code) + bytes(len(earlier) if again else 0)
    for symbol, offset in Elf(code).unique_exports():
        if any(_owns(library, symbol) for library in earlier):
            copy[offset] = STB_WEAK << 4 | code[offset] & 0xF
    if copy == code:
        return path
    return executables.keep(file_name, bytes(copy), hashlib.sha256(copy).hexdigest())
