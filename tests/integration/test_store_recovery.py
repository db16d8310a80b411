"""The store stays within its size, and no trouble with it costs a result."""

import contextlib
import random
import re
import resource
import sqlite3

import pytest
from harness import ARCH, BUILD, wait_until, write
from harness.kernels import kernel, mark_of, marked
from harness.library import Failure


def module(number, size=100_000):
    return random.Random(number).randbytes(size)


def bytes_on_disk(daemon):
    return sum(file.stat().st_blocks * 512 for file in daemon.dir.iterdir())


def change_store(daemon, statement):
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.dir / "store.db")) as store, store:
        store.execute(statement)


def damage(daemon, content):
    """Flips a bit in the middle of stored bytes that do not compress."""
    daemon.stop()
    stored = bytearray((daemon.dir / "store.db").read_bytes())
    stored[stored.index(content[len(content) // 2 :][:8])] ^= 1
    (daemon.dir / "store.db").write_bytes(stored)
    daemon.start()


def test_the_store_stays_within_its_size_and_keeps_what_is_used(use_daemon, library):
    daemon = use_daemon({"store.max_size": "2M"})
    library.build("favourite", module("favourite"))
    for number in range(60):
        library.build(number, module(number))
        assert library.build("favourite", "unused").outcome == "hit"
        assert bytes_on_disk(daemon) < 2.5 * 2**20
    assert daemon.stats()["bytes"] <= 2 << 20
    assert library.build(0, module(0)).outcome == "compiled"


def test_the_space_shown_is_what_the_limit_counts(use_daemon, library):
    daemon = use_daemon({"store.max_size": "256K"})
    for number in range(400):
        library.build(number, module(number, 100))
    stats = daemon.stats()
    assert stats["entries"] < 400 and 0.8 < stats["bytes"] / stats["max_size"] <= 1


def test_gc_gives_the_space_back(daemon, library):
    for number in range(5):
        library.build(number, module(number, 1 << 20))
    assert daemon.json("gc")["removed"] == 0
    assert bytes_on_disk(daemon) > 5 << 20
    assert daemon.json("gc", "--all")["removed"] == 5
    assert bytes_on_disk(daemon) < 200_000
    assert library.build(0, "anew").code == b"anew"


def test_artifacts_are_compressed_and_stored_once(daemon, library):
    for recipe in range(3):
        library.build(recipe, module(0) * 10)
    stats = daemon.stats()
    assert stats["entries"] == 3 and stats["entry_bytes"] < 1.5 * len(module(0))


def test_an_artifact_larger_than_the_store_is_still_served(use_daemon, library, work):
    daemon = use_daemon({"store.max_size": "0", "store.memory": "0"})
    for _ in range(2):
        assert mark_of(library.compile(work / "k.cu", marked('"a"')).code) == "a"
    assert daemon.stats()["entries"] == 0


def test_a_damaged_artifact_is_rebuilt(daemon, library):
    library.build("r", module(1))
    damage(daemon, module(1))
    assert library.build("r", module(1)).outcome == "compiled"
    daemon.restart()
    assert library.build("r", "unused").code == module(1)


def test_verify_finds_and_drops_what_is_damaged(daemon, library):
    for number in range(3):
        library.build(number, module(number))
    damage(daemon, module(1))
    assert daemon.json("verify", status=1).items() >= {"checked": 3, "damaged": 1}.items()
    assert daemon.json("verify").items() >= {"checked": 2, "damaged": 0}.items()


@pytest.mark.parametrize("offset", [0, 100, 4096])
def test_a_damaged_database_is_set_aside(daemon, work, offset):
    source = write(work / "k.cu", kernel())
    daemon.compile(source)
    daemon.stop()
    with (daemon.dir / "store.db").open("r+b") as store:
        store.seek(offset)
        store.write(b"\x55" * 30000)
    daemon.start()
    assert daemon.compile(source)["outcome"] == "compiled"
    assert (daemon.dir / "store.db.damaged").exists() and "set aside" in daemon.log
    daemon.restart()
    assert daemon.compile(source)["outcome"] == "hit"


def test_a_store_of_a_newer_release_is_refused_untouched(daemon):
    change_store(daemon, "PRAGMA user_version = 999")
    before = (daemon.dir / "store.db").read_bytes()
    daemon.launch()
    assert daemon.process.wait(60) == 3
    daemon.kill()
    assert "format 999, of a newer release" in daemon.log
    assert (daemon.dir / "store.db").read_bytes() == before


def test_writes_that_fail_cost_only_the_caching(daemon, library):
    library.build("before", module(0))
    unlimited = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (4096, unlimited[1]))
    assert library.build("during", module(1)).code == module(1)
    wait_until(lambda: "trouble" in daemon.stats())
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, unlimited)
    library.build("after", module(2))
    assert "trouble" not in daemon.stats()
    daemon.restart()
    outcomes = [library.build(recipe, "anew").outcome for recipe in ("before", "during", "after")]
    assert outcomes == ["hit", "compiled", "hit"]


@pytest.mark.parametrize("fault", ["cat /dev/zero >disk/filler || :", "mount -o remount,ro disk"])
@pytest.mark.parametrize("ending", ["kerncache stop", "kill -9 $!"])
def test_a_full_or_read_only_disk_still_serves(programs, work, fault, ending):
    script = f"""
        start() {{
            kerncached --socket socket --dir disk/store &
            until kerncache stats >/dev/null 2>&1; do kill -0 $! && sleep 0.1 || exit; done
        }}
        mkdir disk && mount -t tmpfs -o size=2m none disk
        start
        kerncache compile old.cu --arch {ARCH} --json
        kerncache stats >/dev/null # answered after the entry is written
        {ending} >/dev/null
        wait
        {fault}
        start
        kerncache compile old.cu --arch {ARCH} --json
        kerncache compile new.cu --arch {ARCH} --json
        kerncache stop >/dev/null
    """
    write(work / "old.cu", kernel(1)), write(work / "new.cu", kernel(2))
    done = programs.run_with_own_mounts(script, env={"KERNCACHE_SOCKET": work / "socket"}, cwd=work)
    assert re.findall(r'"outcome": *"(\w+)"', done.stdout) == ["compiled", "hit", "compiled"]


@pytest.fixture
def stuck(use_daemon, library, work):
    """A daemon with an entry on disk alone. Its disks do not answer while this file exists."""
    preload = BUILD / "tests/integration/libpretend_stuck_disk.so"
    env = {
        "LD_PRELOAD": preload,
        "KC_STUCK": work / "stuck",
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
    daemon = use_daemon(env=env)
    library.build("first", module(1))
    daemon.settings["server.disk_timeout"] = "300ms"
    daemon.restart()
    yield work / "stuck"
    (work / "stuck").unlink(missing_ok=True)


def test_a_stuck_store_costs_only_the_caching(stuck, library):
    stuck.touch()
    assert library.build("first", "anew").code == b"anew"


def test_a_stuck_toolchain_is_an_error(stuck, library, work):
    stuck.touch()
    with pytest.raises(Failure, match=r"ETIMEOUT.*server\.disk_timeout"):
        library.compile(work / "k.cu", kernel())
