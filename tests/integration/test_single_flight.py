"""Each thing is built once, and nobody is stranded by whoever asked first."""

import json
import multiprocessing
import os
import select
import signal

import pytest
from harness import ARCH, wait_until, write
from harness.forked import Forked
from harness.kernels import kernel, mark_of, marked
from harness.library import Failure
from harness.programs import finish
from harness.system import suspended
from harness.wire import MSG, SOURCE_FOLDER, TAG, Client, artifact, field, recipe_spec

SOURCE = marked("MARK", "mark.h")


def checkout(folder, mark):
    write(folder / "mark.h", f'#define MARK "{mark}"\n')
    return write(folder / "k.cu", SOURCE)


def ask_in_turn(daemon, library, sources):
    """The first builds, and the others wait for it."""
    askers = [Forked(library.compile, sources[0])]
    daemon.await_requests("building")
    askers += [Forked(library.compile, source) for source in sources[1:]]
    daemon.await_requests("waiting", len(sources) - 1)
    return askers


def test_64_clients_cause_one_compile(daemon, work):
    source = checkout(work, "once")
    with daemon.builds_held():
        before = daemon.stats()["builds"]
        clients = [daemon.spawn("compile", source, "--arch", ARCH, "--json") for _ in range(64)]
        daemon.await_requests("waiting", 63)
    answers = [json.loads(finish(client).stdout) for client in clients]
    assert sorted(answer["outcome"] for answer in answers) == ["compiled"] + ["joined"] * 63
    assert len({answer["key"] for answer in answers}) == 1
    assert daemon.stats()["builds"] == before + 1


def test_killing_the_first_asker_strands_no_one(daemon, library, work):
    with daemon.builds_held():
        first, *others = ask_in_turn(daemon, library, [checkout(work, "a")] * 8)
        first.kill()
    results = [other.result() for other in others]
    assert {mark_of(result.code) for result in results} == {"a"}
    assert [result.outcome for result in results].count("compiled") == 1


def test_a_suspended_first_asker_is_taken_over_and_later_served(use_daemon, library, work):
    daemon = use_daemon({"server.client_timeout": "1s", "build.jobs": 1})
    with daemon.builds_held():
        first, second = ask_in_turn(daemon, library, [checkout(work, "a")] * 2)
        os.kill(first.pid, signal.SIGSTOP)
    assert second.result().outcome == "compiled"
    os.kill(first.pid, signal.SIGCONT)
    assert mark_of(first.result().code) == "a"


def test_a_waiter_with_other_headers_builds_for_itself(daemon, library, work):
    sources = [checkout(work / str(number), mark) for number, mark in enumerate("abab")]
    with daemon.builds_held():
        askers = ask_in_turn(daemon, library, sources)
    results = [asker.result() for asker in askers]
    assert [mark_of(result.code) for result in results] == list("abab")
    assert [result.outcome for result in results].count("compiled") == 2


def test_a_failure_reaches_only_waiters_with_the_same_files(daemon, library, work):
    sources = [checkout(work / name, "good") for name in ("first", "same", "fixed")]
    for name in ("first", "same"):
        write(work / name / "mark.h", "__device__ int x = unfinished;")
    with daemon.builds_held():
        first, same, fixed = ask_in_turn(daemon, library, sources)
        failures = daemon.stats()["failures"]
    for asker, name in ((first, "first"), (same, "same")):
        with pytest.raises(Failure, match=rf"EBUILD: {work}/{name}/mark.h\(1\).*unfinished"):
            asker.result()
    assert mark_of(fixed.result().code) == "good"
    assert daemon.stats()["failures"] == failures + 1


def test_the_pool_is_bounded(use_daemon, library, work):
    daemon = use_daemon({"build.jobs": 2})
    with daemon.builds_held():
        askers = [Forked(library.compile, work / "k.cu", kernel(value)) for value in range(5)]
        daemon.await_requests("queued", 3)
        assert len(daemon.requests("building")) == 2
    assert len({asker.result().code for asker in askers}) == 5


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_clients_ride_through_a_restart(use_daemon, library, work, end):
    daemon = use_daemon({"server.drain_timeout": "100ms"})
    with daemon.builds_held():
        askers = ask_in_turn(daemon, library, [checkout(work, "a")] * 3)
        getattr(daemon, end)()
    daemon.start()
    assert [mark_of(asker.result().code) for asker in askers] == ["a"] * 3


def test_an_entry_survives_even_a_kill_and_serves_another_checkout(daemon, work):
    built = daemon.compile(checkout(work / "one", "a"))
    wait_until(lambda: daemon.stats()["entries"] == 1)
    daemon.kill()
    daemon.start()
    again = daemon.compile(checkout(work / "another é", "a"))
    assert (again["outcome"], again["key"]) == ("hit", built["key"])


def test_a_suspended_daemon_is_given_up(daemon, library, work):
    with suspended(daemon.pid), pytest.raises(Failure, match="ETIMEOUT"):
        library.compile(work / "k.cu", kernel(), timeout_ms=300)
    assert library.compile(work / "k.cu", kernel()).code


@pytest.mark.slow
def test_a_client_that_comes_while_the_daemon_drains_is_served_by_the_next(daemon, library, work):
    statuses = multiprocessing.RawValue("i")

    def count(_):
        statuses.value += 1

    with daemon.builds_held():
        early = Forked(library.compile, work / "k.cu", marked('"early"'))
        daemon.await_requests("building")
        daemon.process.terminate()
        wait_until(lambda: "stopping" in daemon.log)
        late = Forked(library.compile, work / "k.cu", marked('"late"'), on_wait=count)
        # Some 5 s, where a dead socket is given up after 3.
        wait_until(lambda: statuses.value > 50 or not late.process.is_alive())
    daemon.wait()
    daemon.start()
    assert [mark_of(client.result().code) for client in (early, late)] == ["early", "late"]


def publish_until_read(client, recipe):
    """Hands in a build that ran the client's `compiler`, and answers the question of its stamp."""
    path = field(TAG.PATH, f"{SOURCE_FOLDER}/compiler")
    client.send(MSG.PUBLISH, recipe_spec(recipe) + path + artifact("code"))
    client.answer(*client.receive())


@pytest.mark.parametrize("sender", ["finishes", "falls silent", "leaves"])
def test_a_file_that_two_lookups_lack_is_sent_once(daemon, sender):
    files = {"compiler": "bytes"}
    with Client(daemon, files=files) as first, Client(daemon, files=files) as second:
        publish_until_read(first, "one")
        question = first.receive()
        publish_until_read(second, "another")
        if sender == "finishes":
            while not select.select([second.socket], [], [], 0.01)[0]:  # until its status comes
                first.send(MSG.CHUNK, b"more")
            first.answer(*question)
        elif sender == "leaves":
            first.socket.close()

        assert second.converse()[0] == MSG.RESULT
        assert [kind for kind, _ in second.questions].count(MSG.READ) == (sender != "finishes")
