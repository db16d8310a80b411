"""Builds, hits and entries by kind."""

import contextlib
import sqlite3

from harness import write
from harness.wire import MSG, TAG, Client, artifact, field

KINDS = ("nvrtc", "extension", "command", "triton", "graph", "tuning", "repair")


def publish(daemon, name, kind=None):
    """As a client of release 0.1.0 does, unless it names a kind."""
    spec = field(TAG.KIND, 2) + field(TAG.NAME, name) + field(TAG.SOURCE, "recipe")
    message = field(TAG.SPEC, spec) + (field(TAG.BUILD_KIND, kind) if kind else b"")
    with Client(daemon) as client:
        if client.ask(MSG.LOOKUP, message)[0] == MSG.LEASE:
            assert client.ask(MSG.PUBLISH, message + artifact(name))[0] == MSG.RESULT


def kinds_of_entries(daemon):
    return {entry["name"]: entry["kind"] for entry in daemon.json("ls")["entries"]}


def test_stats_count_by_kind_and_a_kind_is_in_no_key(daemon, work):
    source = write(work / "k.cu", "__global__ void k() {}")
    daemon.compile(source)
    daemon.compile(source)
    for name in ("old.so", "old.cpp.o", "old.cu (nvcc)"):
        publish(daemon, name)
    publish(daemon, "add", "triton")
    publish(daemon, "add", "graph")
    with Client(daemon) as client:
        client.ask(MSG.UNCACHED)
        client.ask(MSG.UNCACHED, field(TAG.BUILD_KIND, "tuning"))

    stats = daemon.stats()
    rows = [(1, 1, 1), (2, 0, 0), (1, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0)]
    assert stats["kinds"] == {
        kind: {"builds": builds, "hits": hits, "uncached": uncached}
        for kind, (builds, hits, uncached) in zip(KINDS, rows)
    }
    assert (stats["builds"], stats["hits"], stats["uncached"]) == (5, 2, 2)
    assert ["extension", "0", "2", "0"] in map(str.split, daemon.run("stats").stdout.splitlines())
    metrics = daemon.run("stats", "--prometheus").stdout.splitlines()
    (line,) = (line for line in metrics if "kind_builds" in line and "extension" in line)
    assert line.endswith(',kind="extension"} 2')


def test_an_entry_keeps_its_kind_in_the_store_and_in_a_bundle(daemon, work):
    daemon.compile(write(work / "k.cu", "__global__ void k() {}"))
    publish(daemon, "add", "triton")
    publish(daemon, "m.so", "extension")
    expected = {"k.cu": "nvrtc", "add": "triton", "m.so": "extension"}
    daemon.restart()
    assert kinds_of_entries(daemon) == expected
    daemon.run("export", work / "bundle")
    daemon.run("gc", "--all")
    daemon.run("import", work / "bundle")
    assert kinds_of_entries(daemon) == expected

    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.dir / "store.db")) as store:
        assert store.execute("PRAGMA user_version").fetchone() == (1,)
        assert store.execute("SELECT count(*) FROM kinds").fetchone() == (3,)
        store.executescript("DROP TRIGGER kind_removed; DROP TABLE kinds")
    daemon.start()
    assert kinds_of_entries(daemon) == {**expected, "add": "command"}
