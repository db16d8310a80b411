"""Wrong entries for `run --recheck` to find, and what it reports."""

import contextlib
import ctypes
import hashlib
import re
import sqlite3
import struct
from pathlib import Path
from types import SimpleNamespace

MAX_BYTES = 16 << 20


def through_zstd(function, data, *more):
    call = getattr(ctypes.CDLL("libzstd.so.1"), function)
    call.restype, room = ctypes.c_size_t, ctypes.create_string_buffer(MAX_BYTES)
    size = call(room, ctypes.c_size_t(MAX_BYTES), data, ctypes.c_size_t(len(data)), *more)
    return room.raw[:size]


def artifacts(daemon):
    """As any user who is served them gets them."""
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.dir / "store.db")) as store:
        rows = store.execute("SELECT data FROM entries JOIN blobs ON digest = artifact").fetchall()
    daemon.start()
    return [through_zstd("ZSTD_decompress", packed) for (packed,) in rows]


def plant(daemon, name, old, new):
    """Replaces bytes in the artifact of the entry with this name, under digests that are right."""
    assert len(old) == len(new)
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.dir / "store.db")) as store, store:
        rows = "SELECT id, request, trace, owner, data FROM entries JOIN blobs ON digest = artifact"
        ((row, request, trace, owner, packed),) = store.execute(f"{rows} WHERE name = ?", [name])
        artifact = through_zstd("ZSTD_decompress", packed)
        assert old in artifact
        artifact = artifact.replace(old, new)
        digest = hashlib.sha256(artifact).digest()
        seal = hashlib.sha256(request + trace + digest + struct.pack("<q", owner)).digest()
        packed = through_zstd("ZSTD_compress", artifact, 1)
        store.execute("INSERT INTO blobs VALUES (?, ?)", [digest, packed])
        store.execute("UPDATE entries SET artifact = ?, seal = ? WHERE id = ?", [digest, seal, row])
    daemon.start()


def report_of(done):
    """The counts of same, different and not compared hits, and the lines about the last two."""
    counts = re.search(r"recheck: (\d+) same, (\d+) different, (\d+) not compared", done.stderr)
    lines = re.findall(r"  different (.*): entry (\w+), (.*): (\S+) (\S+)", done.stderr)
    return SimpleNamespace(
        counts=tuple(map(int, counts.groups())),
        excuses="\n".join(re.findall("  not compared (.*)", done.stderr)),
        differences=[
            SimpleNamespace(
                name=name,
                key=key,
                what=what,
                hit=Path(hit).read_bytes(),
                fresh=Path(fresh).read_bytes(),
            )
            for name, key, what, hit, fresh in lines
        ],
    )
