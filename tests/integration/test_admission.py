"""Compiler commands wait for memory: first the daemon's rules, then real compilers in cgroups."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys

import pytest
from harness import ALICE, BOB, BUILD, needs_root, wait_until, write
from harness.cgroups import memory_cgroup
from harness.programs import TIMEOUT_S
from harness.system import children, suspended
from harness.tiers import Folder
from harness.wire import MSG, TAG, Build, Client, field, recipe_spec

KERNCACHE = BUILD / "bin/kerncache"
MIB = 1 << 20
WAITING = "waiting for memory"


@pytest.fixture
def ask(daemon):
    """ask(source) gives a Build. Of its limit, 1500 are for builds."""
    with contextlib.ExitStack() as builds:
        yield lambda source, guess=1000, limit=1600, on=daemon, **options: builds.enter_context(
            Build(on, source, guess, limit, **options)
        )


def reserved(daemon, status=""):
    return [row["memory_bytes"] for row in daemon.requests(status)]


def peaks(daemon):
    with contextlib.closing(sqlite3.connect(daemon.dir / "store.db")) as store:
        return [size for (size,) in store.execute("SELECT bytes FROM peaks ORDER BY serial")]


def test_as_many_run_as_fit_and_the_rest_follow_in_order(daemon, ask):
    builds = [ask(source, guess) for source, guess in enumerate([700, 700, 700, 10])]
    assert [build.state for build in builds] == ["leased", "leased", WAITING, WAITING]
    builds[0].socket.close()
    assert [build.outcome() for build in builds[2:]] == ["leased"] * 2


def test_a_prefetch_gives_its_memory_up_unless_a_program_waits_for_its_build(daemon, ask):
    speculative = field(TAG.SPECULATIVE, 1)
    wanted, _ = ask(1, 500, more=speculative), ask(2, 900, more=speculative)
    follower, behind = ask(1, 500), ask(3, 900, more=speculative)
    assert behind.state == WAITING
    assert ask(4, 900).outcome() == "leased"
    assert sorted(reserved(daemon)) == [0, 500, 900]
    wanted.finish(peak=100)
    assert follower.outcome() == "served"


def test_one_build_of_each_cgroup_always_runs(ask):
    builds = [ask(n, guess=9000, free=0, cgroup=cgroup) for n, cgroup in enumerate([1, 2, 1])]
    assert [build.state for build in builds] == ["leased", "leased", WAITING]


def test_what_else_the_cgroup_uses_counts(ask):
    assert [ask(n, 500, free=1000).state for n in range(2)] == ["leased", WAITING]


@needs_root
def test_what_one_user_reports_never_delays_another(daemon, ask):
    ask(1, user=ALICE).finish(peak=2**64 - 1)
    wait_until(lambda: peaks(daemon))
    assert [ask(n, free=0, user=ALICE).state for n in (2, 3)] == ["leased", WAITING]
    assert [ask(n, guess=500, user=BOB).state for n in (1, 2, 3)] == ["leased"] * 3


def test_nobody_waits_for_a_build_that_is_queued_in_another_cgroup(ask):
    ask(1)
    queued, elsewhere = ask(2), ask(2, cgroup=2)
    assert (queued.state, elsewhere.state) == (WAITING, "leased")
    elsewhere.finish(peak=100)
    assert queued.outcome() == "served"


def test_no_node_waits_for_a_build_that_is_queued_on_another(start_daemon, ask, work):
    here, there = map(start_daemon, [Folder(work).settings] * 2)
    ask(1, on=here)
    assert ask(2, on=here).state == WAITING
    assert ask(2, on=there).outcome() == "leased"
    assert len(here.requests(WAITING)) == 1


def test_a_build_that_waits_for_another_node_keeps_no_memory(start_daemon, ask, work):
    here, there = map(start_daemon, [Folder(work).settings] * 2)
    first, queued = ask(1, on=here), ask(2, on=here)
    elsewhere = ask(2, on=there)
    assert elsewhere.outcome() == "leased"
    first.socket.close()
    wait_until(lambda: reserved(here, "waiting for another node") == [0])
    elsewhere.finish(peak=100)
    assert queued.outcome() == "served"


def test_a_recipe_neither_waits_nor_is_charged(daemon, ask):
    with Client(daemon) as parent, Client(daemon) as other:
        assert parent.ask(MSG.LOOKUP, recipe_spec("parent"))[0] == MSG.LEASE
        assert [ask(n).state for n in (1, 2)] == ["leased", WAITING]
        assert other.ask(MSG.LOOKUP, recipe_spec("other"))[0] == MSG.LEASE
        assert reserved(daemon) == [0, 1000, 1000, 0]


def test_peaks_outlast_the_daemon_and_serve_siblings(daemon, ask):
    ask(1).finish(peak=80)
    ask(2).finish(peak=400)
    ask(3).finish(peak=8, complete=False)  # as with a typo
    ask(1, command=2).finish(peak=4000, complete=False)  # as when it is killed
    daemon.run("gc", "--all")
    daemon.restart()
    for source, command in [(1, 1), (3, 1), (1, 2), (1, 3)]:
        ask(source, command=command, limit=10**6)
    assert reserved(daemon) == [90, 500, 4500, 1000]


def test_those_that_wait_learn_from_a_sibling(daemon, ask):
    first, *others = (ask(source) for source in range(4))
    first.finish(peak=100)
    assert [build.outcome() for build in others] == ["leased"] * 3
    assert reserved(daemon) == [500] * 3


def shares(count):
    return field(TAG.SHARES, count)


def test_further_shares_take_only_the_memory_and_the_cores_that_are_left(daemon, ask):
    """Each build reports five cores."""
    for source in range(4):
        ask(source, guess=100, more=shares(3))
    ask(4, guess=400, more=shares(8), cgroup=2)
    assert reserved(daemon) == [300, 200, 100, 100, 1200]


def test_a_build_gets_one_share_while_another_is_queued(daemon, ask):
    first, *others = ask(1, 1500), ask(2, 100, more=shares(3)), ask(3, 100, more=shares(2))
    first.socket.close()
    assert [build.outcome() for build in others] == ["leased"] * 2
    assert reserved(daemon) == [100, 200]


def test_a_daemon_that_stops_does_not_let_the_queue_loose(daemon, ask):
    _, queued = ask(1), ask(2)
    daemon.stop()
    with pytest.raises((ConnectionResetError, BrokenPipeError)):
        queued.outcome()


class Project:
    """Its header includes itself, so gcc soon holds 8 MiB for each level."""

    def __init__(self, folder, running):
        self.folder, self.running = folder, running
        nesting = '#if __INCLUDE_LEVEL__ < DEPTH\n#include "large.h"\n#endif\n'
        write(folder / "large.h", f"/*{' ' * 8 * MIB}*/\n{nesting}")
        os.mkfifo(folder / "gate")

    def source(self, name, depth=1):
        write(self.folder / name, f'#define DEPTH {depth}\n#include "large.h"\nint x;\n')
        return name

    def spawn(self, *words, cgroup=None):
        words = cgroup.command(*words) if cgroup else words
        process = subprocess.Popen(words, cwd=self.folder, stdin=subprocess.DEVNULL)
        self.running.callback(process.wait)
        self.running.callback(process.kill)
        return process

    def compile(self, name, compiler="gcc", **options):
        return self.spawn(KERNCACHE, compiler, "-c", name, "-o", f"{name}.o", **options)

    def compiler(self, first):
        """A gcc that first runs a line of shell."""
        path = write(self.folder / "tools/cc", f'#!/bin/sh\n{first}\nexec gcc "$@"\n')
        path.chmod(0o755)
        return path

    def hold(self, daemon, cgroup):
        """A build that never ends."""
        compiler = self.compiler(f"read line < {self.folder}/gate")
        holder = self.compile(self.source("held.c"), compiler, cgroup=cgroup)
        daemon.await_requests("building under a lease")
        return holder


@pytest.fixture
def project(work):
    with contextlib.ExitStack() as running:
        yield Project(work, running)


@pytest.fixture
def cgroup():
    """It fits four compilers of depth 10, and one guess."""
    with memory_cgroup(480 * MIB) as made:
        yield made


def test_64_jobs_finish_under_a_limit_that_kills_the_plain_build(daemon, project, cgroup):
    objects = [project.source(f"{n}.c", depth=10)[:-1] + "o" for n in range(64)]
    make = ["make", "--silent", "--jobs=64", *objects]
    assert project.spawn(*make, f"CC={KERNCACHE} gcc", cgroup=cgroup).wait(TIMEOUT_S) == 0
    assert cgroup.kills() == 0
    assert daemon.stats()["builds"] == 64
    assert daemon.stats()["queued_ms"] > 0

    assert project.spawn(*make, "--always-make", "CC=gcc", cgroup=cgroup).wait(TIMEOUT_S) != 0
    assert cgroup.kills() > 0


def test_builds_that_are_killed_for_a_wrong_estimate_run_again_alone(daemon, project, cgroup):
    objects = [project.source(f"{n}.c")[:-1] + "o" for n in range(8)]
    make = ["make", "--silent", "--jobs", "--always-make", f"CC={KERNCACHE} gcc", *objects]
    assert project.spawn(*make, cgroup=cgroup).wait(TIMEOUT_S) == 0
    for n in range(8):
        project.source(f"{n}.c", depth=35)
    assert project.spawn(*make, cgroup=cgroup).wait(TIMEOUT_S) == 0
    assert cgroup.kills() > 0


def test_a_build_that_cannot_fit_fails_in_the_end(daemon, project, cgroup):
    assert project.compile(project.source("a.c", depth=99), cgroup=cgroup).wait(TIMEOUT_S) == 1
    assert cgroup.kills() > 0


def test_an_edited_source_and_a_sibling_are_expected_to_need_as_much(daemon, project):
    compiler = project.compiler(f'[ -z "$HOLD" ] || read line < {project.folder}/gate')
    for name, depth in ("small.c", 1), ("large.c", 12):
        assert project.compile(project.source(name, depth), compiler).wait(TIMEOUT_S) == 0
    small, large = wait_until(lambda: len(peaks(daemon)) == 2 and peaks(daemon))
    assert large - small == pytest.approx(88 * MIB, rel=0.2)

    names = ["large.c", "sibling.c", "other/large.c"]
    for count, name in enumerate(names, 1):
        words = [compiler, "-c", project.source(name, depth=2), "-o", f"{name}.o"]
        project.spawn("env", "HOLD=1", KERNCACHE, *words)
        daemon.await_requests("building under a lease", count)
    assert reserved(daemon) == [large + large // 8, large + large // 4, 512 * MIB]


def test_the_peak_is_that_of_all_processes_at_once(daemon, project):
    stage = f"{sys.executable} -ISc 'import time; x = b\"x\" * (100 << 20); time.sleep(2)'"
    compiler = project.compiler(f"{stage} & {stage} & wait")
    assert project.compile(project.source("a.c"), compiler).wait(TIMEOUT_S) == 0
    assert 200 * MIB < wait_until(lambda: peaks(daemon))[0] < 250 * MIB


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_the_guess_grows_with_the_stages_that_nvcc_runs_at_once(daemon, project):
    source = write(project.folder / "k.cu", f'#include "{project.folder}/gate"\n')
    architectures = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 90)]
    for count, threads in enumerate([[], ["--threads", "4"]], 1):
        output = "-fatbin", "-o", f"{count}.fatbin"  # an object would get further shares
        project.spawn(KERNCACHE, "nvcc", *architectures, *threads, source, *output)
        wait_until(lambda count=count: len(list(filter(None, reserved(daemon)))) == count)
    assert reserved(daemon) == [5 << 30, 10 << 30]


def test_small_builds_with_room_to_spare_all_run_at_once(daemon, project):
    if os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGESIZE") < 6 << 30:
        pytest.skip("needs 6 GiB of free memory")
    with memory_cgroup(6 << 30) as cgroup:
        compiler = project.compiler(f"read line < {project.folder}/gate")
        for n in range(8):
            project.compile(project.source(f"{n}.c"), compiler, cgroup=cgroup)
        daemon.await_requests("building under a lease", 8)


def test_ps_shows_who_waits_for_what_and_a_dead_holder_blocks_nothing(daemon, project, cgroup):
    holder = project.hold(daemon, cgroup)
    waiter = project.compile(project.source("next.c"), cgroup=cgroup)
    daemon.await_requests(WAITING)
    _, held, waiting = (" ".join(line.split()) for line in daemon.run("ps").stdout.splitlines())
    assert f" {holder.pid} " in held and "512 MiB building under a lease held.c" in held
    assert f" {waiter.pid} " in waiting
    assert f"512 MiB waiting for memory behind {holder.pid} next.c" in waiting

    assert project.compile("next.c").wait(TIMEOUT_S) == 0  # outside the cgroup
    assert waiter.wait(TIMEOUT_S) == 0
    waiter = project.compile(project.source("last.c"), cgroup=cgroup)
    daemon.await_requests(WAITING)
    holder.kill()
    assert waiter.wait(TIMEOUT_S) == 0


@pytest.mark.parametrize("part", ["caller", "command"])
def test_a_stopped_holder_or_waiter_blocks_nothing(use_daemon, project, cgroup, part):
    daemon = use_daemon({"server.client_timeout": "1h"})
    holder = project.hold(daemon, cgroup)
    waiters = []
    for count in 1, 2:
        waiters.append(project.compile(project.source(f"{count}.c"), cgroup=cgroup))
        daemon.await_requests(WAITING, count)
    stopped = holder.pid if part == "caller" else wait_until(lambda: children(holder.pid))[0]
    with suspended(waiters[0].pid), suspended(stopped):
        assert waiters[1].wait(TIMEOUT_S) == 0


def test_a_build_inside_a_build_does_not_wait_for_it(daemon, project, cgroup):
    inner = (
        f"{KERNCACHE} gcc -c {project.folder}/{project.source('inner.c')} -o {project.folder}/i.o"
    )
    compiler = project.compiler(f"env -i PATH=$PATH KERNCACHE_SOCKET={daemon.socket} {inner}")
    assert project.compile(project.source("outer.c"), compiler, cgroup=cgroup).wait(TIMEOUT_S) == 0
    assert (project.folder / "i.o").exists()
