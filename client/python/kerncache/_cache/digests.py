"""Remembers the digests of large files by their stamps, until a reboot, as the daemon does."""

from __future__ import annotations

import contextlib
import hashlib
import mmap
import os
from collections.abc import Callable, Sequence

from kerncache import _native
from kerncache._cache import files

_SMALL_BYTES = 512 << 10  # which are hashed as fast as they are looked up
_PIECE_BYTES = 8 << 20
_READ_BYTES = 256 << 10  # which stay in the core's cache
_FILE_NAME = "sha256"

_by_stamp: dict[bytes, str] = {}


def _memo_name(paths: Sequence[str], purpose: str) -> str | None:
    stamps = [_native.settled_stamp(os.fsencode(path)) or b"" for path in paths]
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id", "rb", 0) as boot:
        if all(stamps):
            known = b"".join([*stamps, boot.read(), purpose.encode()])
            return f"stamp-{hashlib.sha256(known).hexdigest()}"
    return None


def remembered(paths: Sequence[str], compute: Callable[[], str], purpose: str = "") -> str:
    """What `compute` gives, which must follow from the purpose and the bytes of these files."""
    name = _memo_name(paths, purpose)
    if name:
        with (
            contextlib.suppress(OSError),
            open(f"{files.root()}/{name}/{_FILE_NAME}", "rb") as memo,
        ):
            if known := memo.read():  # a power cut can leave it empty
                return known.decode()
    digest = compute()
    if name:
        with contextlib.suppress(OSError):
            files.write(f"{files.kept_folder(name)}/{_FILE_NAME}", digest.encode(), 0o400)
            files.trim_if_due(files.root())
    return digest


def of_file(descriptor: int, content: files.Content) -> str:
    """`content` is a mapping of the open file."""

    def compute() -> str:
        return hashlib.sha256(content).hexdigest()

    if len(content) <= _SMALL_BYTES:
        return compute()
    return remembered([f"/proc/self/fd/{descriptor}"], compute)


def of_path(path: str) -> str:
    stamp = _native.settled_stamp(os.fsencode(path))
    if stamp in _by_stamp:
        return _by_stamp[stamp]
    with open(path, "rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size <= _SMALL_BYTES:
            digest = of_file(file.fileno(), file.read())
        else:
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
                digest = of_file(file.fileno(), content)
    if stamp:
        _by_stamp[stamp] = digest
    return digest


def _of_piece(piece: tuple[str, int]) -> bytes:
    digest = hashlib.sha256()
    with open(piece[0], "rb") as file:
        file.seek(piece[1])
        for _ in range(_PIECE_BYTES // _READ_BYTES):
            digest.update(file.read(_READ_BYTES))
    return digest.digest()


def of_tree(folder: str, paths: Sequence[str]) -> str:
    """Of these files' bytes and their names below `folder`. All cores hash pieces of them."""
    names = [path.removeprefix(folder) for path in paths]

    def compute() -> str:
        from concurrent.futures import ThreadPoolExecutor  # here, as it is slow to import

        sizes = list(map(os.path.getsize, paths))
        pieces = [(p, at) for p, size in zip(paths, sizes) for at in range(0, size, _PIECE_BYTES)]
        try:
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
                return of_texts(names, sizes, *threads.map(_of_piece, pieces))
        except RuntimeError:  # no more threads are allowed, as while Python exits
            return of_texts(names, sizes, *map(_of_piece, pieces))

    return remembered(paths, compute, ascii(names))


def of_texts(*texts: object) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()
