"""This user's folder on the node: loadable copies of artifacts, generated sources, and scratch.

A copy is named by its digest and never changes, so a process can keep it mapped while others come
and go. Any of it may be deleted at any time that no build is running.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import mmap
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Mapping

_MAX_BYTES = 2 << 30
_IN_USE_SECONDS = 3600  # a build may still be reading it
_ABANDONED_SECONDS = 7 * 24 * 3600
_SCRATCH_PREFIX = "scratch-"
PIECE_BYTES = 64 << 10


def _is_own(path: str) -> bool:
    with contextlib.suppress(OSError):
        os.makedirs(path, mode=0o700, exist_ok=True)
        status = os.lstat(path)
        private = status.st_uid == os.geteuid() and not status.st_mode & 0o077
        return stat.S_ISDIR(status.st_mode) and private
    return False


@functools.cache
def _choose_root(uid: int) -> str:
    path = os.path.join(os.path.realpath(tempfile.gettempdir()), f"kerncache-{uid}-extensions")
    return path if _is_own(path) else os.path.realpath(tempfile.mkdtemp(prefix="kerncache-"))


def root() -> str:
    """Checked on every use: a cleaner of /tmp may have freed the name for somebody else."""
    if not _is_own(_choose_root(os.geteuid())):
        _choose_root.cache_clear()
    return _choose_root(os.geteuid())


def scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=root())


def holds(path: str, content: bytes | mmap.mmap) -> bool:
    """In pieces, since fresh memory for the whole would take longer than the reading."""
    with contextlib.suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
        for start in range(0, len(content), PIECE_BYTES):
            if file.read(PIECE_BYTES) != content[start : start + PIECE_BYTES]:
                return False
        return os.fstat(file.fileno()).st_size == len(content)
    return False


def write(path: str, content: bytes | mmap.mmap, mode: int) -> bool:
    """Give a file this content in one step. Returns whether that changed anything."""
    if holds(path, content):
        return False
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".kerncache-")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            os.fchmod(descriptor, mode)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise
    return True


def copy(source: str, path: str, mode: int) -> None:
    with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        write(path, content, mode)


def _trim(home: str) -> None:
    """Drop what was used longest ago."""
    folders = []
    for entry in os.scandir(home):
        with contextlib.suppress(OSError):
            size = sum(file.stat().st_size for file in os.scandir(entry))
            folders.append((time.time() - entry.stat().st_mtime, size, entry.name))
    total = 0
    for age, size, name in sorted(folders):
        if not name.startswith(_SCRATCH_PREFIX):
            total += size
        surplus = total > _MAX_BYTES and not name.startswith(_SCRATCH_PREFIX)
        if age > (_IN_USE_SECONDS if surplus else _ABANDONED_SECONDS):
            shutil.rmtree(os.path.join(home, name), ignore_errors=True)


def kept_folder(name: str) -> str:
    """Makes it if need be, and marks it as used."""
    folder = os.path.join(root(), name)
    os.makedirs(folder, exist_ok=True)
    os.utime(folder)
    return folder


def keep(digest: str, contents: Mapping[str, bytes], mode: int) -> str:
    """Returns their folder."""
    folder = kept_folder(digest)
    if sum(write(os.path.join(folder, name), text, mode) for name, text in contents.items()):
        _trim(os.path.dirname(folder))
    return folder


def keep_sources(texts: Mapping[str, str]) -> str:
    """Returns their folder."""
    digest = hashlib.sha256(ascii(sorted(texts.items())).encode()).hexdigest()
    return keep(digest, {os.path.basename(n): os.fsencode(t) for n, t in texts.items()}, 0o400)
