"""Copies of artifacts that can be loaded or run, for when they have no folder of their own."""

from __future__ import annotations

import contextlib
import os

from kerncache import _native
from kerncache._cache import files

_memory_files: dict[tuple[str, str], str] = {}


def keep(name: str, content: files.Content, digest: str) -> str:
    """Returns a path that is the same for the same content."""
    if (name, digest) not in _memory_files:
        with contextlib.suppress(OSError):
            if files.allows_execution(files.root()):
                return os.path.join(files.keep(digest, {name: content}, 0o500), name)
        with open(_native.memory_file(os.fsencode(name)), "wb") as file:
            file.write(content)
            # A program cannot be run while it is open for writing.
            descriptor = os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY)
        _memory_files[name, digest] = f"/proc/{os.getpid()}/fd/{descriptor}"
    return _memory_files[name, digest]
