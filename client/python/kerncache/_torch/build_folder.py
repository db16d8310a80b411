"""An extension's file in PyTorch's build folder, which unlike processes and nodes may share.

Each content is a file of its own, `.NAME.so.DIGEST`, which never changes: on NFS, a file that is
replaced kills the processes that have it mapped. `NAME.so` is a hard link to the latest.
"""

from __future__ import annotations

import contextlib
import errno
import mmap
import os
import time

from kerncache._cache import digests, files

_DIGEST_LENGTH = 16
_KEPT_SECONDS = 7 * 24 * 3600  # since a content was last the current one
_KEPT_COUNT = 32


def _identity(path: str) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None


class Output:
    def __init__(self, folder: str, file_name: str) -> None:
        if not os.path.isabs(folder):
            folder = os.path.join(os.getcwd(), folder)  # not normalized, as Python's import has it
        self.path = os.path.join(folder, file_name)
        self._folder = folder
        self._prefix = f".{file_name}."
        self._hashed: tuple[str, tuple[int, int]] | None = None  # a digest, and whose it is

    def read(self) -> tuple[files.Content, str] | None:
        """What is there now, and its digest."""
        with contextlib.suppress(OSError, ValueError):
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                status = os.fstat(descriptor)
                content = mmap.mmap(descriptor, 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
                digest = digests.of_file(descriptor, content)
            finally:
                os.close(descriptor)
            self._hashed = digest, (status.st_dev, status.st_ino)
            return content, digest
        return None

    def place(self, content: files.Content, digest: str) -> str:
        """Makes this the current content, and returns its own path. Raises OSError."""
        own = os.path.join(self._folder, self._prefix + digest[:_DIGEST_LENGTH])
        is_new = self._hashed != (digest, _identity(own)) and not files.holds(own, content)
        if is_new:
            os.makedirs(self._folder, exist_ok=True)
            self._write(own, content)
        self.link(own)
        if is_new:
            self._trim()
        if not files.allows_execution(self._folder):
            raise OSError(errno.EACCES, "its file system forbids execution", own)
        return own

    def _write(self, own: str, content: files.Content) -> None:
        with files.temporary_name(own) as temporary:
            files.create(temporary, content, 0o777)
            with contextlib.suppress(OSError):
                os.link(temporary, own)  # which leaves alone a file that another rank has loaded
            if not files.holds(own, content):
                os.replace(temporary, own)

    def link(self, own: str) -> None:
        if _identity(self.path) == _identity(own):
            return
        if os.path.exists(os.path.join(self._folder, ".ninja_log")):
            with contextlib.suppress(OSError):
                os.utime(own, (1, 1))  # so that plain PyTorch does not take it for its own result
        with files.temporary_name(own) as temporary:
            try:
                os.link(own, temporary)
            except FileNotFoundError:
                raise
            except OSError:  # another user's file, or a file system without hard links
                os.symlink(os.path.relpath(own, self._folder), temporary)
            os.replace(temporary, self.path)

    def _trim(self) -> None:
        """With what killed writers left. A ctime moves when a file gains or loses a name."""
        ages = []
        with contextlib.suppress(OSError):
            for entry in os.scandir(self._folder):
                is_ours = len(entry.name) == len(self._prefix) + _DIGEST_LENGTH
                is_ours = is_ours and entry.name.startswith(self._prefix)
                if is_ours or entry.name.startswith(files.TEMPORARY_PREFIX):
                    status = entry.stat(follow_symlinks=False)
                    ages.append((time.time() - status.st_ctime, entry.path))
            for rank, (age, path) in enumerate(sorted(ages)):
                is_old = age > _KEPT_SECONDS or rank >= _KEPT_COUNT
                if is_old and _identity(path) != _identity(self.path):
                    os.unlink(path)
