"""A shared library in this process. Unlike ctypes.CDLL, it is opened with just the flags given."""

from __future__ import annotations

import ctypes
import os
from typing import NamedTuple

_process = ctypes.PyDLL(None)  # which keeps the GIL, as an import does
_process.dlopen.argtypes = [ctypes.c_char_p, ctypes.c_int]
_process.dlsym.argtypes = [ctypes.c_void_p, ctypes.c_char_p]
_process.dladdr.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
_process.dlopen.restype = _process.dlsym.restype = ctypes.c_void_p


class Library(NamedTuple):
    path: str
    handle: int

    @classmethod
    def open(cls, path: str, flags: int) -> Library | None:
        handle = _process.dlopen(os.fsencode(path), flags)
        return cls(path, handle) if handle else None

    def answers_to(self, path: str) -> bool:
        """Whether `path` is this file. If so, it means this library from now on, come what may."""
        flags = os.RTLD_LAZY | os.RTLD_NOLOAD
        return bool(_process.dlopen(os.fsencode(path), flags) == self.handle)

    def defines(self, symbol: str) -> bool:
        found = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
        address = _process.dlsym(self.handle, os.fsencode(symbol))
        return bool(_process.dladdr(address, found)) and found[0] == os.fsencode(self.path)
