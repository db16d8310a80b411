"""The tier on Valkey or Redis: outages, passwords and TLS."""

import contextlib
import os
import random
import re
import signal
import subprocess

import pytest
from harness import wait_until, write
from harness.disk import small_disk
from harness.forked import Forked
from harness.kernels import mark_of, marked
from harness.manual import read_page
from harness.system import suspended
from harness.tiers import await_quiet, make_certificate, slow_link, write_secret

IMPATIENT = {"cluster.timeout": "1s"}


@contextlib.contextmanager
def killed(server):
    server.kill()
    yield
    server.start()


def stalled(server):
    return suspended(server.process.pid)


@contextlib.contextmanager
def writes_paused(server):
    server.ask("CLIENT", "PAUSE", 3_600_000, "WRITE")
    yield
    server.ask("CLIENT", "UNPAUSE")


def is_up(node):
    return node.stats()["cluster"]["up"]


@pytest.mark.slow
@pytest.mark.parametrize("outage", [killed, stalled, writes_paused])
def test_an_outage_during_a_build_costs_only_the_sharing(server, start_node, on, work, outage):
    builder, *others = nodes = [start_node(server, IMPATIENT) for _ in range(3)]
    source = write(work / "k.cu", marked('"right"'))
    with contextlib.ExitStack() as held:
        held.enter_context(builder.builds_held())
        own = Forked(on(builder).compile, source)
        builder.await_requests("building")
        waiters = [Forked(on(node).compile, source) for node in others for _ in range(2)]
        for node in others:
            node.await_requests("waiting for another node", 2)
        with outage(server):
            results = [waiter.result() for waiter in waiters]
            held.close()
            assert {mark_of(result.code) for result in [*results, own.result()]} == {"right"}
            wait_until(lambda: not any(map(is_up, nodes)))
            assert "out of reach" in builder.run("stats").stdout
            assert on(builder).build("meanwhile", "built").code == b"built"

    wait_until(lambda: all(map(is_up, nodes)), "the nodes to find the server again")
    on(builder).build("afterwards", "shared again")
    assert on(others[0]).build("afterwards", "unused").code == b"shared again"


def test_a_node_starts_and_stops_without_its_server(unstarted_server, start_node, on):
    node = start_node(unstarted_server)
    assert on(node).build("r", "built").outcome == "compiled"
    assert node.stats()["cluster"]["trouble"] == "Connection refused"
    assert node.log.count("Connection refused") == 1


def test_an_idle_node_knows_whether_its_server_takes_writes(server, start_node):
    node = start_node(server)
    assert is_up(node) and not server.objects()
    server.ask("ACL", "SETUSER", "default", "-set")
    assert "kerncache_cluster_up 0" in node.run("stats", "--prometheus").stdout
    server.ask("ACL", "SETUSER", "default", "+set")
    assert is_up(node)
    for outage in (stalled, killed):
        with outage(server):
            assert not is_up(node)
        wait_until(lambda: is_up(node))


def test_a_fetch_takes_three_commands_and_a_local_hit_none(server, start_node, on):
    def commands_for(outcome):
        node = second.start()
        server.ask("CONFIG", "RESETSTAT")
        assert on(node).build("r", "unused").outcome == outcome
        node.stop()
        counts = {name: stat for name, stat in server.info().items() if "cmdstat_" in name}
        return sum(
            int(re.match(r"calls=(\d+)", stat)[1])
            for name, stat in counts.items()
            if not re.search("config|ping", name)
        )

    first, second = start_node(server), start_node(server)
    on(first).build("r", "built")
    first.stop()
    second.stop()
    assert commands_for("fetched") == 3
    assert commands_for("hit") == 0


def test_a_restarted_server_is_no_outage(server, start_node, on):
    node = start_node(server)
    on(node).build("before", "built")
    await_quiet(node, server)
    with killed(server):
        pass
    on(node).build("after", "built")
    await_quiet(node, server, sent=2)
    assert node.stats()["cluster"]["failures"] == 0


def test_a_node_builds_rather_than_wait_for_a_trickle(server, start_node, on):
    first = start_node(server)
    on(first).build("r", random.Random(1).randbytes(3 << 20))
    await_quiet(first, server)
    with slow_link(server, bytes_per_s=10_000) as url:
        second = start_node(server, {"cluster.url": url, **IMPATIENT})
        assert on(second).build("r", "its own").code == b"its own"
        assert "no answer within" in second.log


def test_a_full_server_still_serves_what_it_has(server, start_node, on):
    first, second = start_node(server), start_node(server)
    on(first).build("old", "shared")
    await_quiet(first, server)
    server.ask("CONFIG", "SET", "maxmemory", 1)
    assert on(second).build("old", "unused").code == b"shared"
    assert on(second).build("new", "its own").code == b"its own"
    assert "OOM" in second.stats()["cluster"]["trouble"]
    assert not is_up(second) and "refuses writes" in second.run("stats").stdout


def test_every_key_expires(server, start_node, on):
    node = start_node(server, {"cluster.retention": "2h"})
    on(node).build("r", "built")
    await_quiet(node, server)
    lives = [server.ask("TTL", name) for name in server.ask("KEYS", "*")]
    assert len(lives) == 3
    assert all(3600 < life <= 7200 for life in lives)


def test_a_fetch_renews_an_entry_that_was_long_unused(server, start_node, on):
    first, second = start_node(server), start_node(server)
    on(first).build("r", "built")
    first.stop()
    (index,) = server.ask("KEYS", "kerncache:shelf:*")
    server.ask("ZINCRBY", index, -120_000, *server.ask("ZRANGE", index, 0, 0))
    for name in server.ask("KEYS", "*"):
        server.ask("EXPIRE", name, 3600)
    assert on(second).build("r", "unused").outcome == "fetched"
    assert [server.ask("TTL", name) > 3600 for name in server.ask("KEYS", "*")] == [True] * 3


def test_keys_of_the_wrong_kind_cost_only_the_sharing(server, start_node, on):
    first, second = start_node(server), start_node(server)
    on(first).build("r", "right")
    await_quiet(first, server)
    for name in server.ask("KEYS", "*"):
        server.remove(name)
        server.ask("LPUSH", name, "junk")
    assert on(second).build("r", "right").code == b"right"
    assert "WRONGTYPE" in second.stats()["cluster"]["trouble"]


def trouble_of(node, on):
    """Empty if a build reaches the server."""
    assert on(node).build(f"by {node.pid}", "built").code == b"built"
    wait_until(lambda: (tier := node.stats()["cluster"])["sent"] or tier["trouble"])
    return node.stats()["cluster"]["trouble"]


def test_a_password_comes_from_the_url_or_a_file(server, start_node, on, work):
    def node_with(login, settings=()):
        url = f"redis://{login}127.0.0.1:{server.port}/3"
        return start_node(server, {"cluster.url": url, **dict(settings)})

    rights = re.search(r">PASSWORD (.*)", read_page("cluster.md"))[1].split()
    server.ask("ACL", "SETUSER", "nodes", "on", ">sécret @/:", *rights)
    saved = write_secret(work / "password", "\ufeffsécret @/:\r\n")

    assert trouble_of(node_with("nodes:s%C3%A9cret%20%40%2F%3A@"), on) == ""
    restricted = node_with("nodes:@", {"cluster.password_file": saved})
    assert trouble_of(restricted, on) == ""
    assert (
        on(node_with("nodes:@", restricted.settings)).build(f"by {restricted.pid}", "").code
        == b"built"
    )
    assert server.ask("ACL", "LOG") == []

    server.ask("CONFIG", "SET", "requirepass", "hunter2")
    assert trouble_of(node_with(":hunter2@"), on) == ""
    assert "NOAUTH" in trouble_of(node_with(""), on)
    wrong = node_with(":hunter3@")
    assert "WRONGPASS" in trouble_of(wrong, on)
    assert "hunter" not in wrong.log + wrong.run("stats").stdout


def test_tls_checks_both_sides(unstarted_server, start_node, on, work):
    server = unstarted_server
    own = make_certificate(work / "server.pem", "IP:127.0.0.1")
    client = make_certificate(work / "node.pem", "DNS:node")
    files = ["--tls-cert-file", own, "--tls-key-file", own, "--tls-ca-cert-file", client]
    server.start("--port", 0, "--tls-port", server.port, *files)
    url = f"rediss://127.0.0.1:{server.port}"
    right = {"cluster.url": url, "cluster.ca_file": own, "cluster.cert_file": client}

    code = random.Random(1).randbytes(5 << 20)
    on(start_node(server, right)).build("r", code)
    assert on(start_node(server, right)).build("r", "unused").code == code

    def trouble(setting, value):
        return trouble_of(start_node(server, {**right, f"cluster.{setting}": value}), on)

    assert "certificate is refused" in trouble("ca_file", client)
    assert "certificate is refused" in trouble("ca_file", "")
    assert "hostname mismatch" in trouble("url", url.replace("127.0.0.1", "localhost"))
    assert trouble("cert_file", "")
    assert trouble("url", url.replace("rediss", "redis"))


def test_tls_trusts_the_systems_authorities(unstarted_server, start_node, on, work):
    server, own = unstarted_server, make_certificate(work / "server.pem", "IP:127.0.0.1")
    files = ["--tls-cert-file", own, "--tls-key-file", own, "--tls-auth-clients", "no"]
    server.start("--port", 0, "--tls-port", server.port, *files)
    settings = {"cluster.url": f"rediss://127.0.0.1:{server.port}"}
    node = start_node(server, settings, env={"SSL_CERT_FILE": None, "SSL_CERT_DIR": None})
    with small_disk(work) as disk:
        node.keep_store_on(disk)
        trust = ["mount", "--bind", own, "/etc/ssl/certs/ca-certificates.crt"]
        subprocess.run(["nsenter", f"--target={node.namespace}", "--mount", *trust], check=True)
        node.restart()
        assert trouble_of(node, on) == ""


@pytest.mark.parametrize("setting", ["cluster.ca_file", "cluster.cert_file"])
def test_a_reload_names_a_renewed_certificate(unstarted_server, start_node, work, setting):
    url = f"rediss://127.0.0.1:{unstarted_server.port}"
    certificate = make_certificate(work / "node.pem", "DNS:node")
    node = start_node(unstarted_server, {"cluster.url": url, setting: certificate})
    make_certificate(certificate, "DNS:node")
    os.kill(node.pid, signal.SIGHUP)
    (warning,) = wait_until(lambda: node.stats()["warnings"])
    assert warning == f"{setting} holds another certificate, which needs a restart"


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("url", "http://host", "cluster.url: it must start with redis://"),
        ("url", "file://relative", "cluster.url: a folder needs its whole path"),
        ("key_file", "", "cluster.key_file: cluster.url needs it"),
        ("key_file", "gone", "cluster.key_file: cannot read gone"),
        ("key_file", "short", "holds 31 bytes, and needs 32"),
        ("key_file", "public", "is open to every user"),
        ("password_file", "gone", "cluster.password_file: cannot read gone"),
    ],
)
def test_a_bad_setting_stops_the_start_and_the_check(
    unstarted_server, programs, work, setting, value, cause
):
    write_secret(work / "short", "x" * 31)
    write(work / "public", "x" * 32)
    settings = {**unstarted_server.settings, f"cluster.{setting}": value}
    arguments = [f"--set={key}={value}" for key, value in settings.items()]
    for how in (["--dir", "store"], ["--dir", "store", "--check"]):
        done = programs.run(*how, *arguments, program="kerncached", cwd=work, status=2)
        assert cause in done.stderr
