"""Copies of artifacts that can be loaded or run, each in a folder named by its digest."""

from __future__ import annotations

import contextlib
import hashlib
import os
from typing import BinaryIO

from kerncache import _native
from kerncache._cache import files

_POINTER = "digest"

_memory_files: dict[str, str] = {}


def _allows_execution(folder: str) -> bool:
    return not os.statvfs(folder).f_flag & os.ST_NOEXEC


def _digest_of(file: BinaryIO) -> str:
    hasher = hashlib.sha256()
    while piece := file.read(files.PIECE_BYTES):
        hasher.update(piece)
    return hasher.hexdigest()


def _stamp_of(file: BinaryIO) -> bytes | None:
    """None where a reboot could go unnoticed."""
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id", "rb", 0) as boot:
        status = os.fstat(file.fileno())
        facts = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns, boot.read()
        return ascii(facts).encode()
    return None


def _is_whole(path: str, digest: str, now_ns: int) -> bool:
    """As with the daemon's memo, an unchanged stamp saves the hashing."""
    memo = f"{path}.whole"
    with open(path, "rb", 0) as file:
        stamp = _stamp_of(file)
        if stamp and files.holds(memo, stamp):
            return True
        if _digest_of(file) != digest:
            return False
        is_settled = os.fstat(file.fileno()).st_ctime_ns < now_ns  # so any change will show
    if stamp and is_settled:
        with contextlib.suppress(OSError):
            files.write(memo, stamp, 0o400)
    return True


def _pointer_folder(name: str) -> str:
    return f"latest-{hashlib.sha256(os.fsencode(name)).hexdigest()}"


def note_latest(name: str, digest: str) -> None:
    with contextlib.suppress(OSError):
        folder = files.kept_folder(_pointer_folder(name))
        files.write(os.path.join(folder, _POINTER), digest.encode(), 0o400)


def latest(name: str) -> tuple[str, str] | None:
    """The digest that was last noted for this name, and its path, if that copy is whole."""
    with contextlib.suppress(OSError, ValueError):
        home = files.root()
        pointer_folder = os.path.join(home, _pointer_folder(name))
        with open(os.path.join(pointer_folder, _POINTER), "rb", 0) as pointer:
            digest = pointer.read().decode()
        os.utime(pointer_folder)
        folder = os.path.join(home, digest)
        if digest not in _memory_files and _allows_execution(folder):
            os.utime(folder)  # marks it as used, and tells the time by its file system's clock
            path = os.path.join(folder, name)
            return (digest, path) if _is_whole(path, digest, os.stat(folder).st_mtime_ns) else None
    return None


def keep(name: str, content: bytes, digest: str) -> str:
    """Returns a path that is the same for the same content."""
    if digest not in _memory_files:
        with contextlib.suppress(OSError):
            if _allows_execution(files.root()):
                return os.path.join(files.keep(digest, {name: content}, 0o500), name)
        with open(_native.memory_file(os.fsencode(name)), "wb") as file:
            file.write(content)
            # A program cannot be run while it is open for writing.
            descriptor = os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY)
        _memory_files[digest] = f"/proc/{os.getpid()}/fd/{descriptor}"
    return _memory_files[digest]
