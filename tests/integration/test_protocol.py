"""What the daemon does with messages that are cut short, out of turn or past a limit."""

import random

import pytest
from harness import wait_until
from harness.kernels import kernel
from harness.wire import (
    MSG,
    STAMP,
    TAG,
    Client,
    artifact,
    field,
    frame,
    recipe_spec,
    source_spec,
    values,
)

LOOKUP = frame(MSG.LOOKUP, recipe_spec("r"))


def assert_nothing_is_charged(daemon):
    def only_the_asker_is_left():
        stats = daemon.stats()
        return (stats["connections"], stats["queued_bytes"], stats["running"]) == (1, 0, 0)

    wait_until(only_the_asker_is_left)


@pytest.mark.parametrize(
    ("sent", "refusal"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "EPROTOCOL: the peer does not speak"),
        (frame(MSG.STATS, version=2), "its peer protocol 2"),
        (frame(999), "does not know message 999"),
        (frame(MSG.LOOKUP, size=2**32 - 1), "ELIMIT: a message of 4294967295 bytes"),
        (frame(MSG.LOOKUP), "a request is incomplete"),
        (frame(MSG.LOOKUP, b"\x40\0\xff\0\0\0"), "broken field"),
        (frame(MSG.LOOKUP, field(9999, "") * 500_001), "ELIMIT: the fields of a message"),
        (frame(MSG.LOOKUP, field(TAG.SPEC, field(TAG.KIND, 2) * 500_001)), "ELIMIT: the fields"),
        (frame(MSG.FILES), "EPROTOCOL"),
        (frame(MSG.BUILT), "EPROTOCOL"),
        (frame(MSG.LOOKUP, source_spec("", "--pch")), "'--pch' is refused"),
        (frame(MSG.LOOKUP, source_spec("") + field(TAG.FILE, "short")), "broken file stamp"),
        (frame(MSG.PUBLISH, recipe_spec("r") + field(TAG.PATH, "a\0b")), "malformed path"),
        (frame(MSG.PUBLISH, recipe_spec("r") + field(TAG.ARTIFACT, "?")), "broken field"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_ends_only_its_own_exchange(module_daemon, sent, refusal):
    with Client(module_daemon) as client:
        client.socket.sendall(sent)
        assert refusal in client.refusal()
    assert_nothing_is_charged(module_daemon)


def test_a_field_of_a_later_release_is_skipped(module_daemon):
    with Client(module_daemon) as client:
        assert client.ask(MSG.STATS, field(9999, "news"))[0] == MSG.REPORT


def test_a_message_may_come_byte_by_byte_or_stop_anywhere(module_daemon):
    for size in range(len(LOOKUP)):
        with Client(module_daemon) as client:
            client.socket.sendall(LOOKUP[:size])
    with Client(module_daemon) as client:
        for byte in LOOKUP:
            client.socket.sendall(bytes([byte]))
        assert client.receive()[0] == MSG.LEASE
    assert_nothing_is_charged(module_daemon)


def test_a_client_that_stops_within_a_frame_is_dropped(start_daemon):
    daemon = start_daemon({"server.client_timeout": "500ms"})
    with Client(daemon) as client:
        client.socket.sendall(frame(MSG.LOOKUP, b"x", size=50 << 20))
        assert client.socket.recv(1) == b""
    assert_nothing_is_charged(daemon)


def test_a_client_may_leave_at_any_step_of_a_build(daemon):
    for steps in range(8):
        with Client(daemon, files={"a.h": '#include "b.h"', "b.h": ""}) as client:
            client.send(MSG.LOOKUP, source_spec(kernel(steps, "a.h")))
            for _ in range(steps):
                if (message := client.receive())[0] == MSG.RESULT:
                    break
                client.answer(*message)
    assert_nothing_is_charged(daemon)
    wait_until(lambda: not daemon.workers())


def test_messages_in_any_order_leave_the_daemon_sound(daemon):
    paths = field(TAG.PATH, "/kerncache/source/a.h")
    messages = [
        *(frame(MSG.LOOKUP, recipe_spec(name)) for name in "ab"),
        *(frame(MSG.PUBLISH, recipe_spec(name) + artifact(name)) for name in "ab"),
        *(frame(MSG.PUBLISH, recipe_spec(name) + paths + artifact(name)) for name in "ab"),
        frame(MSG.PUBLISH, recipe_spec("a") + field(TAG.CODE, 2)),
        frame(MSG.LOOKUP, source_spec(kernel(1, "a.h"))),
        frame(MSG.FILES, field(TAG.FILE, bytes(56))),
        frame(MSG.FILES, field(TAG.FILE, b"\1" + bytes(55))),
        frame(MSG.CHUNK, b"bytes"),
        frame(MSG.GC, field(TAG.IDLE_MS, 0)),
        frame(MSG.REMOVE, field(TAG.IDLE_MS, 0) + field(TAG.FORCE, 1)),
        *map(frame, (MSG.UNPIN, MSG.CANCEL)),
        *map(frame, (MSG.HEARTBEAT, MSG.STATS, MSG.LIST, MSG.VERIFY, MSG.PS)),
    ]
    chance = random.Random(1)
    clients = [Client(daemon) for _ in range(6)]
    for _ in range(4000):
        index = chance.randrange(len(clients))
        try:
            clients[index].socket.sendall(chance.choice(messages))
        except ConnectionError:
            clients[index].socket.close()
            clients[index] = Client(daemon)
        if chance.random() < 0.3:  # lets the daemon catch up
            with Client(daemon) as bystander:
                assert bystander.ask(MSG.STATS)[0] == MSG.REPORT
    for client in clients:
        client.socket.close()
    assert_nothing_is_charged(daemon)
    with Client(daemon) as client:
        client.ask(MSG.PUBLISH, recipe_spec("c") + artifact("sound"))
        assert values(client.ask(MSG.LOOKUP, recipe_spec("c"))[1], TAG.PART) == [b"sound"]


def test_a_trace_of_very_long_paths_is_refused(module_daemon):
    paths = b"".join(field(TAG.PATH, f"/{number:04000}") for number in range(8500))
    with Client(module_daemon) as client:
        client.send(MSG.PUBLISH, recipe_spec("long") + paths + artifact(b""))
        assert client.receive()[0] == MSG.STAT
        client.send(MSG.FILES, field(TAG.FILE, bytes(STAMP.size)) * 8500)
        assert "past the limit of 32 MiB" in client.refusal()
    assert_nothing_is_charged(module_daemon)


def test_the_greeting_is_answered_with_the_feature_level(daemon):
    with Client(daemon) as client:
        assert client.ask(MSG.PS, field(TAG.LEVEL, 99)) == (MSG.REPORT, field(TAG.LEVEL, 1))
        assert client.ask(MSG.PS) == (MSG.REPORT, field(TAG.JSON, '{"requests":[]}'))
