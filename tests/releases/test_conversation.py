"""What each release's client and daemon said must stay understood."""

import contextlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import release_job
from harness.kernels import mark_of
from harness.nvrtc import TOOLKIT
from harness.wire import FRAME, MSG, TAG, Client, number, values

COMPILED, HIT = 0, 1


@pytest.fixture
def conversation(samples):
    messages = map(json.loads, (samples / "conversation.jsonl").read_text().splitlines())
    return [{**message, "frame": bytes.fromhex(message["hex"])} for message in messages]


def test_the_daemon_serves_the_old_client(conversation, start_daemon):
    daemon = start_daemon({"toolchains.paths": TOOLKIT})
    results = []
    with contextlib.ExitStack() as stack:
        clients = {n: stack.enter_context(Client(daemon)) for n in connections(conversation)}
        for message in conversation:
            client = clients[message["connection"]]
            if message["from"] == "client":
                client.socket.sendall(message["frame"])
                continue
            kind, body = client.receive()
            assert kind == getattr(MSG, message["type"]), body
            assert values(body, TAG.PATH) == values(message["frame"][FRAME.size :], TAG.PATH)
            results += [body] * (kind == MSG.RESULT)

    assert [number(result, TAG.OUTCOME) for result in results] == [COMPILED, HIT, COMPILED, HIT]
    parts = [part for result in results for part in values(result, TAG.PART)]
    assert [mark_of(part) for part in parts[:2]] == 2 * ["from the header"]
    assert parts[2:] == [release_job.ARTIFACT]  # its builder is not sent it back


def connections(conversation):
    return {message["connection"] for message in conversation}


def play_the_hit(listener, conversation):
    """The daemon's part, from after its first result to its second."""
    ends = [i + 1 for i, message in enumerate(conversation) if message["type"] == "RESULT"]
    with listener.accept()[0] as client, client.makefile("rb") as stream:
        for message in conversation[ends[0] : ends[1]]:
            if message["from"] == "daemon":
                client.sendall(message["frame"])
            else:
                _, _, kind, size = FRAME.unpack(stream.read(FRAME.size))
                stream.read(size)
                assert kind == getattr(MSG, message["type"])


def test_the_client_understands_the_old_daemon(conversation, library, work, monkeypatch):
    release_job.write_files(work)
    monkeypatch.setenv("KERNCACHE_SOCKET", str(work / "socket"))
    listener = socket.create_server(str(work / "socket"), family=socket.AF_UNIX)
    listener.settimeout(60)
    with listener, ThreadPoolExecutor() as pool:
        played = pool.submit(play_the_hit, listener, conversation)
        result = release_job.compile_kernel(library, work)
        played.result()
    assert (result.outcome, mark_of(result.code)) == ("hit", "from the header")
    assert result.names == {"fill<4>": "_Z4fillILi4EEvPi"}
