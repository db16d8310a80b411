"""Remembers the digests of large files by their stamps, until a reboot, as the daemon does."""

from __future__ import annotations

import contextlib
import hashlib

from kerncache import _native
from kerncache._cache import files

_SMALL_BYTES = 512 << 10  # which are hashed as fast as they are looked up
_FILE_NAME = "sha256"


def _memo_name(descriptor: int) -> str | None:
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id", "rb", 0) as boot:
        if stamp := _native.settled_stamp(b"/proc/self/fd/%d" % descriptor):
            return f"stamp-{hashlib.sha256(stamp + boot.read()).hexdigest()}"
    return None


def of_file(descriptor: int, content: files.Content) -> str:
    """`content` is a mapping of the open file."""
    name = _memo_name(descriptor) if len(content) > _SMALL_BYTES else None
    if name:
        with (
            contextlib.suppress(OSError),
            open(f"{files.root()}/{name}/{_FILE_NAME}", "rb") as memo,
        ):
            return memo.read().decode()
    digest = hashlib.sha256(content).hexdigest()
    if name:
        with contextlib.suppress(OSError):
            files.keep(name, {_FILE_NAME: digest.encode()}, 0o400)
    return digest
