"""A store on a small disk of its own, which it or something else fills."""

import contextlib
import os
import random
import shutil

import pytest
from harness import ARCH, Daemon, wait_until, write
from harness.disk import fill, small_disk
from harness.kernels import kernel

MIB = 1 << 20


def module(number, size=300_000):
    return random.Random(number).randbytes(size)


def free_bytes(disk):
    return shutil.disk_usage(disk).free


@pytest.fixture
def disk(work):
    with small_disk(work) as disk:
        yield disk


@pytest.fixture
def start(programs, disk, work, monkeypatch):
    """Starts the daemon in that namespace."""
    daemon = Daemon(programs, work, {})
    daemon.keep_store_on(disk)
    monkeypatch.setenv("KERNCACHE_SOCKET", str(daemon.socket))

    def start(min_free):
        daemon.settings["store.min_free"] = min_free
        return daemon.start()

    yield start
    daemon.stop()
    print(daemon.log)
    assert "damaged" not in daemon.log


@pytest.mark.parametrize(
    ("min_free", "floor"), [("auto", 8 * MIB // 10), ("3M", 3 * MIB), ("0", 0)]
)
def test_a_store_larger_than_its_disk_evicts(start, disk, library, min_free, floor):
    daemon = start(min_free)
    for number in range(50):
        library.build(number, module(number))
        assert "trouble" not in daemon.stats() and free_bytes(disk) >= floor
    assert daemon.stats()["bytes"] > (8 * MIB - floor) * 0.6
    daemon.stop()
    start(min_free)
    assert library.build(49, "unused").code == module(49)
    assert library.build(0, "anew").outcome == "compiled"


def test_the_store_makes_way_for_other_files_but_keeps_its_pins(start, disk, library, work):
    daemon, source = start("2M"), write(work / "k.cu", kernel())
    daemon.run("warm", "--pin", "1h", "--arch", ARCH, source)
    for number in range(12):
        library.build(number, module(number))
    daemon.stats()
    fill(disk)
    wait_until(lambda: free_bytes(disk) >= 2 * MIB)
    assert daemon.stats()["entries"] > 1
    while daemon.stats()["entries"] > 1:
        fill(disk)
    fill(disk)
    assert "store.min_free" in daemon.stats()["trouble"]
    assert library.build("meanwhile", "built").code == b"built"

    (disk / "filler").unlink()
    daemon.run("warm", "--check", "--arch", ARCH, source)
    assert "trouble" not in daemon.stats()
    wait_until((disk / "store/store.db-wal").exists, "the log to be taken up again")


@pytest.mark.parametrize("ending", [None, "stop", "kill"])
def test_gc_frees_a_disk_that_is_full(start, disk, library, ending):
    daemon = start("0")
    for number in range(8):
        library.build(number, module(number))
    assert daemon.stats()["entries"] == 8
    if ending:
        getattr(daemon, ending)()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(disk / "store/store.db-shm")
    fill(disk)
    if ending:
        start("0")
    assert daemon.json("verify").items() >= {"checked": 8, "damaged": 0}.items()
    assert daemon.json("gc", "--all")["removed"] == 8
    assert free_bytes(disk) > 2 * MIB
    assert ("through memory" in daemon.log) == (ending != "stop")
    library.build("after", module(9))
    assert daemon.stats()["entries"] == 1


@pytest.mark.parametrize("from_the_start", [False, True])
def test_what_was_built_on_a_full_disk_is_stored_once_there_is_space(
    start, disk, work, from_the_start
):
    if from_the_start:
        fill(disk)
    daemon = start("auto")
    fill(disk)
    warm = ["warm", "--pin", "1h", "--arch", ARCH, write(work / "k.cu", kernel())]
    daemon.run("compile", work / "k.cu", "--arch", ARCH)
    assert "disk" in daemon.stats()["trouble"]

    (disk / "filler").unlink()
    wait_until(lambda: "trouble" not in daemon.stats())
    assert "1 cached" in daemon.run(*warm).stdout
    assert daemon.json("ls")["entries"][0]["pinned_until_ms"] > 0
