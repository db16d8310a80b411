"""What `warm`, --check and --pin do in the tier."""

import random
import time

import pytest
from harness import ARCH, wait_until, write
from harness.kernels import kernel
from harness.tiers import Bucket, Server, await_quiet

DAY_S = 86400


@pytest.fixture(autouse=True)
def arch(monkeypatch):
    monkeypatch.setenv("KERNCACHE_ARCH", ARCH)


def test_warm_sends_what_the_tier_has_lost(tier, start_node, work):
    login, source = start_node(tier), write(work / "job.cu", kernel(1))
    login.run("warm", source)
    await_quiet(login, tier)
    for name in tier.objects():
        tier.remove(name)
        assert "tier does not have it" in login.run("warm", "--check", source, status=1).stdout
        login.run("warm", source)
        start_node(tier).run("warm", "--check", source)
    assert login.stats()["builds"] == 1


def test_warm_mends_what_is_damaged_in_the_tier(tier, start_node, work):
    login, source = start_node(tier), write(work / "job.cu", kernel(1))
    login.run("warm", source)
    await_quiet(login, tier)
    for name in tier.objects():
        for damage in (lambda old: old[:-1] + bytes([old[-1] ^ 1]), lambda old: old[:-1]):
            tier.replace(name, damage(tier.read(name)))
            login.run("warm", source)
            assert start_node(tier).compile(source)["outcome"] == "fetched"
        tier.replace(name, b"")
        login.run("warm", "--check", source, status=1)
        login.run("warm", source)
    assert login.stats()["builds"] == 1


def test_a_job_is_not_warm_while_the_tier_is_down(unstarted_server, start_node, work):
    login, source = start_node(unstarted_server), write(work / "job.cu", kernel(1))
    assert "Connection refused" in login.run("warm", source, status=1).stderr
    assert "Connection refused" in login.run("warm", "--check", source, status=1).stdout
    unstarted_server.start()
    wait_until(lambda: login.stats()["cluster"]["up"])
    login.run("warm", source)
    start_node(unstarted_server).run("warm", "--check", source)


def test_a_pin_puts_off_the_expiry_and_no_use_brings_it_forward(server, start_node, work):
    login, node = (start_node(server, {"cluster.retention": "1h"}) for _ in range(2))
    source = write(work / "job.cu", kernel(1))
    login.run("warm", "--pin", "48h", source)
    await_quiet(login, server)
    node.run("warm", "--pin", "1h", source)
    assert [server.ask("TTL", name) // DAY_S for name in server.ask("KEYS", "*")] == [2] * 3


def test_a_pin_outlasts_eviction(tier, start_node, on, work):
    login, busy = (start_node(tier, {"cluster.max_size": "1M"}) for _ in range(2))
    pinned, unpinned = write(work / "pinned.cu", kernel(1)), write(work / "unpinned.cu", kernel(2))
    login.run("warm", "--pin", "48h", pinned)
    login.run("warm", unpinned)
    if isinstance(tier, Server):
        limit = int(tier.info()["used_memory"]) + (2 << 20)
        tier.ask("CONFIG", "SET", "maxmemory", limit, "maxmemory-policy", "volatile-ttl")
        tier.ask("CONFIG", "SET", "maxmemory-samples", 64)
    if isinstance(tier, Bucket):
        time.sleep(1)  # its times are whole seconds
    for number in range(60):
        on(busy).build(number, random.Random(number).randbytes(100 << 10))
        await_quiet(busy, tier, number + 1)
    busy.stop()
    node = start_node(tier)
    node.run("warm", "--check", pinned)
    node.run("warm", "--check", unpinned, status=1)
