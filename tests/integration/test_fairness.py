"""What one user does to the daemon holds up no other user."""

import contextlib
import os
import socket

import pytest
from harness import ALICE, BOB, needs_root, wait_until
from harness.forked import Forked
from harness.kernels import kernel
from harness.library import Failure
from harness.wire import MSG, TAG, Client, artifact, frame, recipe_spec, source_spec, values

pytestmark = needs_root


@pytest.fixture
def connect():
    """Opens connections that stay until the test ends."""
    with contextlib.ExitStack() as clients:
        yield lambda *arguments: clients.enter_context(Client(*arguments))


def test_a_flood_of_builds_holds_up_no_hit_and_yields_the_next_slot(use_daemon, connect):
    daemon = use_daemon({"build.jobs": 1, "server.client_timeout": "1h"})
    bob = connect(daemon, BOB, {"a.h": ""})
    bob.ask(MSG.LOOKUP, source_spec(kernel("0")))
    with daemon.builds_held():
        for value in range(1, 201):
            connect(daemon, ALICE).send(MSG.LOOKUP, source_spec(kernel(value)))
        daemon.await_requests("queued", 199)
        assert bob.ask(MSG.LOOKUP, source_spec(kernel("0")))[0] == MSG.RESULT
        bob.send(MSG.LOOKUP, source_spec(kernel(0, "a.h")))
        daemon.await_requests("queued", 200)
    question = bob.receive()  # while it is open, the only slot is Bob's for a second
    assert question[0] == MSG.READ
    assert daemon.stats(user=ALICE)["builds"] < 100
    bob.answer(*question)
    assert bob.converse()[0] == MSG.RESULT


def test_a_request_does_not_wait_in_anothers_queue(use_daemon, connect):
    daemon = use_daemon({"build.jobs": 1, "server.client_timeout": "1h"})
    connect(daemon, ALICE).send(MSG.LOOKUP, source_spec(kernel(0, "never answered.h")))
    daemon.await_requests("building")
    alice = connect(daemon, ALICE)
    alice.send(MSG.LOOKUP, source_spec(kernel(1)))
    daemon.await_requests("queued")
    assert connect(daemon, BOB).ask(MSG.LOOKUP, source_spec(kernel(1)))[0] == MSG.RESULT
    assert alice.converse()[0] == MSG.RESULT


def test_a_silent_builder_holds_up_no_other_user_of_the_same_source(use_daemon, connect):
    daemon = use_daemon({"build.jobs": 1, "server.client_timeout": "1h"})
    spec = source_spec(kernel(1, "a.h"))
    alice = connect(daemon, ALICE)
    alice.send(MSG.LOOKUP, spec)
    assert alice.receive()[0] == MSG.READ
    assert connect(daemon, BOB, {"a.h": ""}).ask(MSG.LOOKUP, spec)[0] == MSG.RESULT


def test_a_client_that_stops_reading_is_charged_and_then_dropped(use_daemon, connect):
    daemon = use_daemon({"server.client_timeout": "2s", "server.trusted_publishers": BOB})
    module = os.urandom(4 << 20)
    bob = connect(daemon, BOB)
    bob.ask(MSG.PUBLISH, recipe_spec("r") + artifact(module))
    connect(daemon, ALICE).send(MSG.LOOKUP, recipe_spec("r"))
    wait_until(lambda: daemon.stats(user=ALICE)["queued_bytes"] > len(module))
    assert values(bob.ask(MSG.LOOKUP, recipe_spec("r"))[1], TAG.PART) == [module]
    wait_until(lambda: daemon.stats(user=ALICE)["queued_bytes"] == 0)


def test_connections_are_charged_to_each_user(use_daemon, connect):
    daemon = use_daemon({"server.max_connections_per_user": 3})
    held = [connect(daemon, ALICE) for _ in range(3)]
    assert "server.max_connections_per_user" in daemon.run("stats", user=ALICE, status=3).stderr
    assert daemon.stats(user=BOB)["connections"] == 1
    held[0].socket.close()
    wait_until(lambda: daemon.run("stats", user=ALICE, status=None).returncode == 0)


def test_a_refusal_is_not_left_for_a_later_request(use_daemon, library, work, connect):
    daemon = use_daemon({"server.max_connections_per_user": 1})
    held = connect(daemon, ALICE)
    assert held.ask(MSG.STATS)[0] == MSG.REPORT

    def compile_after_a_fault():
        with pytest.raises(Failure, match="No such file"):
            library.compile(work / "missing.cu")
        assert held.ask(MSG.STATS)[0] == MSG.REPORT  # by now the other connection is refused
        held.socket.shutdown(socket.SHUT_WR)
        assert held.socket.recv(1) == b""
        # Unlike a source's, a recipe's miss takes one connection, so the limit has no say.
        return library.build("recipe", b"artifact")

    assert Forked(compile_after_a_fault, user=ALICE).result().outcome == "compiled"


def test_queued_bytes_are_charged_to_each_user(use_daemon, library, work, connect):
    daemon = use_daemon({"server.max_queued_per_user": "4M", "server.client_timeout": "1h"})
    source = kernel() + "\n" * (2 << 20)
    connect(daemon, ALICE).socket.sendall(frame(MSG.LOOKUP, b"x", size=3 << 20))
    with pytest.raises(Failure, match=r"ELIMIT.*server\.max_queued_per_user"):
        Forked(library.compile, work / "k.cu", source, user=ALICE).result()
    assert Forked(library.compile, work / "k.cu", source, user=BOB).result().code


def test_an_answer_past_a_users_limit_is_refused_by_name(use_daemon, connect):
    daemon = use_daemon({"server.trusted_publishers": BOB})
    connect(daemon, BOB).ask(MSG.PUBLISH, recipe_spec("r") + artifact(os.urandom(2 << 20)))
    daemon.settings["server.max_queued_per_user"] = "1M"
    daemon.restart()
    alice = connect(daemon, ALICE)
    alice.send(MSG.LOOKUP, recipe_spec("r"))
    assert "server.max_queued_per_user" in alice.refusal()


@pytest.mark.parametrize("limit", ["store.max_size", "store.max_size_per_user"])
def test_a_flood_of_entries_evicts_its_own(use_daemon, connect, limit):
    daemon = use_daemon({limit: "1M"})
    alice, bob = connect(daemon, ALICE), connect(daemon, BOB)
    bob.ask(MSG.PUBLISH, recipe_spec("old") + artifact(os.urandom(100_000)))
    for number in range(30):
        alice.ask(MSG.PUBLISH, recipe_spec(f"{number}") + artifact(os.urandom(100_000)))
    assert 500_000 < daemon.stats(user=ALICE)["bytes"] <= 1 << 20
    assert daemon.stats(user=BOB)["entries"] == 1
    assert bob.ask(MSG.LOOKUP, recipe_spec("old"))[0] == MSG.RESULT


def test_jobs_follow_the_cores_and_memory_that_the_daemon_has(start_daemon):
    one_core = {min(os.sched_getaffinity(0))}
    pinned = start_daemon(
        {"build.max_memory": "1M"}, preexec_fn=lambda: os.sched_setaffinity(0, one_core)
    )
    assert pinned.stats()["jobs"] == 1
    assert start_daemon({"build.max_memory": "100T"}).stats()["jobs"] == 1
