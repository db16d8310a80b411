"""This user's folder on the node: artifacts, generated sources, Triton's files and scratch.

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
from collections.abc import Iterator, Mapping
from typing import Union

from kerncache import _native

TEMPORARY_PREFIX = ".kerncache-"
_MAX_BYTES = 2 << 30
_IN_USE_SECONDS = 3600  # a build may still be reading it
_ABANDONED_SECONDS = 7 * 24 * 3600
SCRATCH_PREFIX = "scratch-"
_PIECE_BYTES = 64 << 10
_TRIM_INTERVAL_SECONDS = 600

Content = Union[bytes, mmap.mmap]


def _is_own(path: str) -> bool:
    with contextlib.suppress(OSError):
        os.makedirs(path, mode=0o700, exist_ok=True)
        status = os.lstat(path)
        private = status.st_uid == os.geteuid() and not status.st_mode & 0o077
        return stat.S_ISDIR(status.st_mode) and private
    return False


@functools.cache
def _choose_root(uid: int, must_be_local: bool) -> str:
    chosen = tempfile.tempdir
    parent = os.path.realpath(tempfile.gettempdir())
    tempfile.tempdir = chosen  # the program may yet set TMPDIR for itself
    if must_be_local and not _native.is_local(os.fsencode(parent)):
        parent = "/tmp"
    path = os.path.join(parent, f"kerncache-{uid}-extensions")
    return path if _is_own(path) else tempfile.mkdtemp(prefix="kerncache-", dir=parent)


def root(must_be_local: bool = False) -> str:
    """Checked on every use: a cleaner of /tmp may have freed the name for somebody else."""
    if not _is_own(_choose_root(os.geteuid(), must_be_local)):
        _choose_root.cache_clear()
    return _choose_root(os.geteuid(), must_be_local)


def allows_execution(folder: str) -> bool:
    return not os.statvfs(folder).f_flag & os.ST_NOEXEC


def holds(path: str, content: Content) -> bool:
    """In pieces, since fresh memory for the whole would take longer than the reading."""
    with contextlib.suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
        for start in range(0, len(content), _PIECE_BYTES):
            if file.read(_PIECE_BYTES) != content[start : start + _PIECE_BYTES]:
                return False
        return os.fstat(file.fileno()).st_size == len(content)
    return False


@contextlib.contextmanager
def temporary_name(path: str) -> Iterator[str]:
    """A free name beside `path`. Whatever is left under it is removed."""
    name = os.path.join(os.path.dirname(path), TEMPORARY_PREFIX + os.urandom(8).hex())
    try:
        yield name
    finally:
        with contextlib.suppress(OSError):
            os.unlink(name)


def create(path: str, content: Content, mode: int) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content)


def write(path: str, content: Content, mode: int) -> bool:
    """Give a file this content in one step. Returns whether that changed anything."""
    if holds(path, content):
        return False
    with temporary_name(path) as temporary:
        create(temporary, content, mode)
        os.replace(temporary, path)
    return True


def _trim(home: str) -> None:
    """Drop what was used longest ago."""
    folders = []
    for entry in os.scandir(home):
        with contextlib.suppress(OSError):
            size = sum(file.stat().st_size for file in os.scandir(entry))
            folders.append((time.time() - entry.stat().st_mtime, size, entry.name))
    total = 0
    for age, size, name in sorted(folders):
        if not name.startswith(SCRATCH_PREFIX):
            total += size
        surplus = total > _MAX_BYTES and not name.startswith(SCRATCH_PREFIX)
        if age > (_IN_USE_SECONDS if surplus else _ABANDONED_SECONDS):
            shutil.rmtree(os.path.join(home, name), ignore_errors=True)


def trim_if_due(home: str) -> None:
    """For a caller that adds too many folders to trim after each."""
    marker = os.path.join(home, "trimmed")
    with contextlib.suppress(FileNotFoundError):
        if abs(time.time() - os.stat(marker).st_mtime) < _TRIM_INTERVAL_SECONDS:
            return
    os.makedirs(marker, exist_ok=True)
    os.utime(marker)
    _trim(home)


def kept_folder(name: str) -> str:
    """Makes it if need be, and marks it as used."""
    folder = os.path.join(root(), name)
    os.makedirs(folder, exist_ok=True)
    os.utime(folder)
    return folder


def keep(digest: str, contents: Mapping[str, Content], mode: int) -> str:
    """Returns their folder."""
    folder = kept_folder(digest)
    if sum(write(os.path.join(folder, name), text, mode) for name, text in contents.items()):
        _trim(os.path.dirname(folder))
    return folder


def keep_sources(texts: Mapping[str, str]) -> str:
    """Returns their folder."""
    digest = hashlib.sha256(ascii(sorted(texts.items())).encode()).hexdigest()
    return keep(digest, {os.path.basename(n): os.fsencode(t) for n, t in texts.items()}, 0o400)
