"""Builds by the caller: kc_claim() and what follows it."""

import multiprocessing
import os
import random
import time
from pathlib import Path

import pytest
from harness import wait_until, write
from harness.forked import Forked
from harness.kernels import kernel
from harness.library import Failure, Lease
from harness.programs import SANITIZED
from harness.system import let_settle, overwrite, suspended


def hold_lease(library, recipe, released, *paths):
    with library.claim(recipe) as lease:
        lease.note(*paths)
        while not released.value:
            time.sleep(0.01)
        return lease.publish("the holder's")


@pytest.fixture
def released():
    return multiprocessing.RawValue("b")


def test_an_entry_follows_its_files_present_and_absent(daemon, library, work):
    def outcome(folder, artifact):
        result = library.build("r", artifact, folder / "a.h", folder / "b.h", folder=folder)
        return result.outcome, result.code

    header = write(work / "one/a.h", "1")
    write(work / "two/a.h", "1")
    assert outcome(work / "one", "first") == ("compiled", b"first")
    assert outcome(work / "two", "unused") == ("hit", b"first")
    write(work / "two/b.h", "")
    assert outcome(work / "two", "shadowed") == ("compiled", b"shadowed")
    overwrite(header, "2")
    assert outcome(work / "one", "edited") == ("compiled", b"edited")
    overwrite(header, "1")
    assert outcome(work / "one", "unused") == ("hit", b"first")


@pytest.mark.parametrize("size", [1 << 20, (1 << 20) + 1, 5 << 20])
def test_a_large_artifact_comes_whole_with_its_facts_time_after_time(daemon, library, size):
    code = random.Random(size).randbytes(size)
    with library.claim("r") as lease:
        built = lease.publish(code, "a warning")
    for _ in range(2):
        hit = library.build("r", "unused")
        assert (hit.outcome, hit.key, hit.log) == ("hit", built.key, "a warning")
        assert hit.code == built.code == code


def loop_page_faults(daemon):
    stat = Path(f"/proc/{daemon.pid}/task/{daemon.pid}/stat").read_text()
    return int(stat.rpartition(")")[2].split()[7])


@pytest.mark.skipif(bool(SANITIZED), reason="a sanitizer has page faults of its own")
def test_the_loop_receives_a_large_artifact_but_does_not_copy_it(daemon, library):
    """Each copy touches as many new pages as the artifact has."""
    size = 48 << 20
    before = loop_page_faults(daemon)
    assert library.build("r", "x" * size).outcome == "compiled"
    assert loop_page_faults(daemon) - before < 1.5 * size / os.sysconf("SC_PAGE_SIZE")


def change_and_revert(header):
    overwrite(header, "2")
    overwrite(header, "1")


@pytest.mark.parametrize("settled", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "change", [lambda path: overwrite(path, "2"), change_and_revert, os.unlink]
)
def test_nothing_is_filed_if_a_file_changed_meanwhile(daemon, library, work, change, settled):
    header = write(work / "a.h", "1")
    if settled:
        let_settle(header)
    with library.claim("r") as lease:
        lease.note(header)
        change(header)
        result = lease.publish("of doubtful origin")
    assert (result.code, result.key) == (b"of doubtful origin", "")
    assert daemon.stats()["entries"] == 0


def test_nothing_is_filed_if_a_file_appeared_meanwhile(daemon, library, work):
    with library.claim("r") as lease:
        lease.note(work / "a.h")
        write(work / "a.h", "")
        assert lease.publish("built without it").key == ""


def test_a_lease_outlives_the_client_timeout_and_takes_no_slot(use_daemon, library, work, released):
    daemon = use_daemon({"server.client_timeout": "1s", "build.jobs": 1})
    holder = Forked(hold_lease, library, "r", released)
    daemon.await_requests("building under a lease")
    waiter = Forked(library.build, "r", "the waiter's")
    daemon.await_requests(f"waiting for process {holder.pid}")
    assert library.compile(work / "k.cu", kernel()).outcome == "compiled"
    wait_until(lambda: daemon.requests("waiting")[0]["elapsed_ms"] > 2000)
    released.value = True
    joined = waiter.result()
    assert (joined.outcome, joined.code) == ("joined", holder.result().code)


def test_a_waiter_takes_over_from_a_holder_that_dies(daemon, library, released):
    holder = Forked(hold_lease, library, "r", released)
    daemon.await_requests("building under a lease")
    waiters = [Forked(library.build, "r", "a waiter's") for _ in range(4)]
    daemon.await_requests("waiting", 4)
    holder.kill()
    assert [waiter.result().outcome for waiter in waiters].count("compiled") == 1


def test_a_waiter_takes_over_from_a_holder_that_is_suspended(use_daemon, library, released):
    daemon = use_daemon({"server.client_timeout": "500ms"})
    holder = Forked(hold_lease, library, "r", released)
    daemon.await_requests("building under a lease")
    with suspended(holder.pid):
        assert library.build("r", "the waiter's").code == b"the waiter's"
    released.value = True
    assert holder.result().code == b"the holder's"


def test_a_waiter_takes_over_from_a_holder_that_never_ends(use_daemon, library):
    use_daemon({"build.lease_timeout": "300ms"})
    with library.claim("r"):
        assert Forked(library.build, "r", "the waiter's").result().code == b"the waiter's"


def test_a_forked_child_does_not_keep_its_parents_lease_alive(use_daemon, library):
    def fork_and_die():
        with library.claim("r"):
            if (child := os.fork()) == 0:
                time.sleep(600)
            orphan.value = child
            os._exit(0)

    daemon = use_daemon({"server.client_timeout": "1h"})
    orphan = multiprocessing.RawValue("i")
    parent = Forked(fork_and_die)
    wait_until(lambda: orphan.value)
    try:
        wait_until(lambda: not daemon.requests())
    finally:
        os.kill(orphan.value, 9)
        parent.kill()


def test_a_failure_reaches_the_waiters_and_is_not_kept(daemon, library):
    with library.claim("r") as lease:
        waiter = Forked(library.build, "r", "unused")
        daemon.await_requests("waiting")
        lease.fail("a.cpp:1: error")
        with pytest.raises(Failure, match=r"EBUILD: a\.cpp:1: error"):
            waiter.result()
    with library.claim("r") as again:
        assert isinstance(again, Lease)


def test_a_build_outlives_its_daemon(daemon, library):
    with library.claim("r") as lease:
        daemon.restart()
        assert lease.publish("kept").key
    assert library.build("r", "unused").code == b"kept"

    with library.claim("other") as lease:
        daemon.kill()
        daemon.socket.unlink()
        result = lease.publish("still the caller's")
    assert (result.code, result.key) == (b"still the caller's", "")
