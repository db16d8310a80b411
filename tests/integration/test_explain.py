"""explain, log and ps: why something builds again, and who builds it."""

import contextlib
import json
import re
import sqlite3

from harness import ALICE, ARCH, BOB, needs_root, write
from harness.programs import finish
from harness.wire import MSG, TAG, Client, error_of, field, recipe_spec, values

KERNEL = """
#include "size.h"
#if __has_include("extra.h")
#endif
template <int N> __global__ void fill(int *x) { x[0] = SIZE + N; }
"""


def explain(daemon, source, *arguments, arch=ARCH, **options):
    done = daemon.run("explain", source, "--arch", arch, *arguments, status=None, **options)
    assert done.returncode == (0 if done.stdout == "hit\n" else 1), done.stderr
    return done.stdout.strip()


def test_each_change_is_named_and_nothing_is_built(daemon, work):
    source = write(work / "fill.cu", KERNEL)
    header = write(work / "size.h", "#define SIZE 1\n")
    assert explain(daemon, source) == "miss: it was not built before"
    daemon.compile(source, "--", "-DA=1")
    same = ("--", "-DA=1")
    assert explain(daemon, source, *same) == "hit"

    assert re.fullmatch(
        r"miss: the option \S+A=1 became \S+A=2", explain(daemon, source, "--", "-DA=2")
    )
    assert re.fullmatch(r"miss: the option \S+A=1 is gone", explain(daemon, source))
    assert explain(daemon, source, "--name", "fill<1>", *same) == "miss: the name fill<1> is new"
    assert explain(daemon, source, *same, arch="sm_90") == (
        "miss: the architecture sm_80 became sm_90"
    )

    extra = write(work / "extra.h", "")
    assert explain(daemon, source, *same) == f"miss: {extra} appeared"
    extra.unlink()
    write(header, "#define SIZE 2\n")
    assert explain(daemon, source, *same) == f"miss: {header} changed"
    header.unlink()
    assert explain(daemon, source, *same) == f"miss: {header} is gone"
    write(source, KERNEL + "\n")
    assert explain(daemon, source, *same) == "miss: the source changed"
    assert daemon.stats()["builds"] == 1


def test_a_kernels_name_is_explained_but_a_missing_source_is_an_error(daemon, work):
    daemon.compile(write(work / "src/k.cu", "__global__ void k() {}"))
    assert daemon.run("explain", "k.cu", cwd=work).stdout.startswith("hit: k.cu: key ")
    done = daemon.run("explain", "k.cu", "--arch", ARCH, cwd=work, status=1)
    assert (done.stdout, "No such file" in done.stderr) == ("", True)


def test_an_eviction_is_dated_and_outlives_a_restart(daemon, work):
    source = write(work / "k.cu", "__global__ void k() {}")
    daemon.compile(source)
    daemon.run("gc", "--all")
    daemon.restart()
    assert re.fullmatch(r"miss: it was evicted at [-\d]{10} [:\d]{8} UTC", explain(daemon, source))


def test_the_log_and_the_stats_give_each_builds_reason(daemon, work):
    source = write(work / "fill.cu", KERNEL)
    for text in ("#define SIZE 1\n", "#define SIZE 2\n", "#define SIZE 2\n"):
        write(work / "size.h", text)
        daemon.compile(source)
    write(source, "nonsense")
    for _ in range(2):
        daemon.run("compile", source, "--arch", ARCH, status=1)

    assert [(row["reason"], row["failed"]) for row in daemon.json("log")["builds"]] == [
        ("it was not built before", False),
        ("size.h changed", False),
        ("the source changed", True),
        ("its last build failed", True),
    ]
    assert "fill.cu: size.h changed" in daemon.run("log").stdout
    misses = {cause: count for cause, count in daemon.stats()["misses"].items() if count}
    assert misses == {"new": 1, "header": 1, "source": 1, "failed": 1}


@needs_root
def test_another_users_builds_explain_nothing(daemon, work):
    source = write(work / "fill.cu", KERNEL)
    write(work / "size.h", "#define SIZE 1\n")
    daemon.compile(source, "--", "-DSECRET", user=ALICE)
    assert explain(daemon, source, user=BOB) == "miss: it was not built before"
    assert daemon.json("log", user=BOB)["builds"] == []


def test_ps_shows_who_builds_and_who_waits(daemon, work):
    source = write(work / "slow.cu", "__global__ void k() {}")
    with daemon.builds_held():
        builder = daemon.spawn("compile", source, "--arch", ARCH)
        daemon.await_requests("building")
        waiter = daemon.spawn("compile", source, "--arch", ARCH)
        daemon.await_requests("waiting")
        lines = daemon.run("ps").stdout
    assert re.search(rf"\b{builder.pid} .*building", lines), lines
    assert re.search(rf"\b{waiter.pid} .*waiting for process {builder.pid}\b", lines), lines
    assert lines.count("slow.cu") == 2
    finish(builder)
    finish(waiter)
    assert daemon.json("ps")["requests"] == []


def test_an_entry_without_a_history_was_still_built_before(daemon, work):
    """As after the import of a bundle of release 0.1.0."""
    source = write(work / "k.cu", "__global__ void k() {}")
    daemon.compile(source)
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.dir / "store.db")) as store:
        store.executescript("DELETE FROM history")
    daemon.start()
    assert explain(daemon, source, "--", "-DA").startswith("miss: the entry of this name has")


@needs_root
def test_only_a_holder_may_ask_by_name_or_key(daemon, work):
    source = write(work / "k.cu", "__global__ void k() {}")
    key = daemon.compile(source, user=ALICE)["key"]
    assert daemon.json("explain", key, user=ALICE)["key"] == key
    with Client(daemon) as client:
        assert json.loads(values(client.ask(MSG.FIND, field(TAG.NAME, key))[1], TAG.JSON)[0]) == {
            "entries": []
        }
        with contextlib.closing(sqlite3.connect(daemon.dir / "store.db")) as store:
            (request,) = store.execute("SELECT request FROM entries").fetchone()
        named = field(TAG.REQUEST_DIGEST, request) + field(TAG.KEY, bytes.fromhex(key))
        _, answer = client.ask(MSG.LOOKUP, recipe_spec("") + field(TAG.EXPLAIN, 1) + named)
    assert error_of(answer).endswith("you hold no entry with that key")

    daemon.compile(source, user=BOB)
    assert explain(daemon, source, "--", "-DA", user=BOB).endswith("A is new")
