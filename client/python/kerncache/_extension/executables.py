"""Copies of artifacts that can be loaded or run, each in a folder named by its digest."""

from __future__ import annotations

import contextlib
import hashlib
import os
from typing import BinaryIO

from kerncache._extension import files

_DIGEST_DIGITS = 64

_memory_files: dict[str, str] = {}


def _allows_execution(folder: str) -> bool:
    return not os.statvfs(folder).f_flag & os.ST_NOEXEC


def digests() -> list[bytes]:
    """Those of which there may be a copy."""
    with contextlib.suppress(OSError, ValueError):
        if _allows_execution(home := files.root()):
            return [bytes.fromhex(name) for name in os.listdir(home) if len(name) == _DIGEST_DIGITS]
    return []


def _digest_of(file: BinaryIO) -> str:
    hasher = hashlib.sha256()
    while piece := file.read(files.PIECE_BYTES):
        hasher.update(piece)
    return hasher.hexdigest()


def _is_whole(path: str, digest: str, now_ns: int) -> bool:
    """As with the daemon's memo, an unchanged stamp saves the hashing until a reboot."""
    memo = f"{path}.whole"
    with open(path, "rb", 0) as file, open("/proc/sys/kernel/random/boot_id", "rb", 0) as boot:
        status = os.fstat(file.fileno())
        facts = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns, boot.read()
        stamp = ascii(facts).encode()
        if files.holds(memo, stamp):
            return True
        if _digest_of(file) != digest:
            return False
    if status.st_ctime_ns < now_ns:  # else a change could still come within the same tick
        with contextlib.suppress(OSError):
            files.write(memo, stamp, 0o400)
    return True


def find(name: str, digest: str) -> str | None:
    """The path that `keep` gave, unless the file is gone or damaged."""
    with contextlib.suppress(OSError):
        folder = files.kept_folder(digest)
        now_ns = os.stat(folder).st_mtime_ns  # by the clock of its file system
        path = os.path.join(folder, name)
        return path if _is_whole(path, digest, now_ns) else None
    return None


def keep(name: str, content: bytes, digest: str) -> str:
    """Returns a path that is the same for the same content."""
    if digest not in _memory_files:
        with contextlib.suppress(OSError):
            if _allows_execution(files.root()):
                return os.path.join(files.keep(digest, {name: content}, 0o500), name)
        with open(os.memfd_create(name), "wb") as file:
            file.write(content)
            # A program cannot be run while it is open for writing.
            descriptor = os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY)
        _memory_files[digest] = f"/proc/{os.getpid()}/fd/{descriptor}"
    return _memory_files[digest]
