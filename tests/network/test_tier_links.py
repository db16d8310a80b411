"""Each backend of the tier, over links that delay, lose and drop packets, and with wrong clocks.

KC_RUNS is the number of entries that the nodes race for, and KC_SEED chooses the lost packets.
"""

import contextlib
import fcntl
import os
import random
import time
from pathlib import Path

import pytest
from harness import ARCH, wait_until, write
from harness.forked import Forked
from harness.kernels import mark_of, marked
from harness.library import Lease
from harness.programs import TIMEOUT_S
from harness.tiers import Bucket, await_quiet
from hosts import skewed
from nfs import IN_GUEST

pytestmark = pytest.mark.slow

RUNS = int(os.environ.get("KC_RUNS", "4"))
DAY_S = 86400
FOLDERS = ["nfs3", "nfs4"] if IN_GUEST else ["folder"]
WAITING = "waiting for another node"
IMPATIENT = {"cluster.timeout": "2s", "cluster.lease": "2s"}


def artifact(recipe, size=20_000):
    return random.Random(recipe).randbytes(size)


def await_up(node):
    wait_until(lambda: node.stats()["cluster"]["up"], "the tier", timeout_s=150)


def is_unlocked(path):
    with path.open() as file, contextlib.suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True


def race(nodes, on):
    def job(library, order):
        return {recipe: library.build(recipe, artifact(recipe)).code for recipe in order}

    recipes = [f"recipe {number}" for number in range(RUNS)]
    before = sum(node.stats()["builds"] for node in nodes)
    orders = [recipes, recipes, recipes[::-1]]
    for client in [Forked(job, on(node), order) for node, order in zip(nodes, orders)]:
        assert client.result() == {recipe: artifact(recipe) for recipe in recipes}
    assert sum(node.stats()["builds"] for node in nodes) == before + RUNS


def test_nodes_build_once_over_slow_links_that_lose_packets(hosts, start_node, on, work):
    nodes = [start_node(host, nvrtc=True) for host in hosts]
    for host, delay_s in zip(hosts, (0.002, 0.01, 0.02)):
        host.link.delay_s, host.link.loss = delay_s, 0.03
    source = write(work / "k.cu", marked('"shared"'))
    results = [client.result() for client in [Forked(on(node).compile, source) for node in nodes]]
    assert sorted(result.outcome for result in results) == ["compiled", "fetched", "fetched"]
    assert {mark_of(result.code) for result in results} == {"shared"}
    race(nodes, on)
    assert sum(host.link.lost for host in hosts) > 0


def test_nodes_build_once_whatever_their_clocks_say(tier, hosts, start_node, on):
    limited = isinstance(tier, Bucket)  # S3 refuses a signature that is 15 minutes off
    offsets = (600, -600, 0) if limited else (DAY_S, -DAY_S, 400 * DAY_S)
    nodes = [start_node(host, env=skewed(by)) for host, by in zip(hosts, offsets)]
    race(nodes, on)
    assert len({node.log[:15] for node in nodes}) == 3  # the time, to ten minutes


@pytest.mark.parametrize("tier", FOLDERS, indirect=True)
def test_a_node_whose_clock_is_ahead_ends_no_entry_or_lease(tier, hosts, start_node, on):
    right, late = start_node(hosts[0]), start_node(hosts[1])
    ahead = start_node(hosts[2], {"cluster.max_size": "512K"}, env=skewed(400 * DAY_S))
    on(right).build("kept", "shared")
    await_quiet(right, tier)
    with on(right).claim("under way"):
        leases = tier.leases()
        for sent in (1, 2):  # each enough for a sweep
            on(ahead).build(sent, artifact(sent))
            wait_until(lambda sent=sent: ahead.stats()["cluster"]["sent"] == sent, "the upload")
        ahead.stop()
        assert tier.leases() == leases
    assert on(late).build("kept", "its own").code == b"shared"


@pytest.mark.parametrize("tier", FOLDERS, indirect=True)
def test_a_pin_in_a_folder_ends_by_the_file_servers_clock(tier, hosts, start_node, work):
    behind = start_node(hosts[0], nvrtc=True, env=skewed(-3 * DAY_S))
    ahead = start_node(hosts[1], nvrtc=True, env=skewed(3 * DAY_S))
    source = write(work / "k.cu", marked('"pinned"'))
    behind.run("warm", "--arch", ARCH, "--pin", "1d", source)
    assert ahead.compile(source)["outcome"] == "fetched"
    assert {round((path.stat().st_mtime - time.time()) / 3600) for path in tier.objects()} == {24}


def test_a_node_fetches_what_it_has_just_missed(tier, hosts, start_node, on):
    """A file system's client remembers which names were absent."""
    first, second = start_node(hosts[0]), start_node(hosts[1])
    on(first).build("r", artifact("r"))
    await_quiet(first, tier)
    stored = {name: tier.read(name) for name in tier.objects()}
    piece = max(stored, key=lambda name: len(stored[name]))
    tier.remove(piece)
    with on(second).claim("r") as lease:
        assert isinstance(lease, Lease)
    wait_until(lambda: not tier.leases())
    third = start_node(hosts[2])
    on(third).build("r", artifact("r"))
    await_quiet(third, tier)
    assert piece in tier.objects()
    assert on(second).build("r", "its own").code == artifact("r")


def test_a_lease_holds_from_the_moment_that_it_shows(tier, hosts, start_node, on):
    """On NFS it takes several round trips to make, and has nonsense for a time until the second."""
    far, near = start_node(hosts[0]), start_node(hosts[1])
    on(far).build("first", "so that it is connected")
    await_quiet(far, tier)
    hosts[0].link.delay_s = 0.3
    builder = Forked(on(far).build, "r", "the far one's")
    wait_until(tier.leases, "the lease")
    with hosts[0].cut_off():
        waiter = Forked(on(near).build, "r", "the near one's")
        wait_until(lambda: near.requests(WAITING) or near.stats()["builds"], "its decision")
        hosts[0].link.delay_s = 0
    assert waiter.result().code == builder.result().code == b"the far one's"


def test_a_waiter_takes_over_from_a_builder_that_is_cut_off(tier, hosts, start_node, on):
    builder, waiter, late = (start_node(host, IMPATIENT) for host in hosts)
    with on(builder).claim("r") as lease:
        waiting = Forked(on(waiter).build, "r", "right")
        waiter.await_requests(WAITING)
        with hosts[0].cut_off():
            result = waiting.result()
            assert (result.outcome, result.code) == ("compiled", b"right")
            assert on(builder) and lease.publish("right").code == b"right"
            assert on(builder).build("r", "unused").outcome == "hit"
            assert on(builder).build("alone", "its own").code == b"its own"
            assert not builder.stats()["cluster"]["up"]
            assert on(late).build("r", "unused").code == b"right"
    await_up(builder)
    on(waiter).build("afterwards", "shared")
    assert on(builder).build("afterwards", "unused").code == b"shared"


def test_nodes_build_for_themselves_while_the_server_is_away(server_host, hosts, start_node, on):
    builder, waiter, stopped = (start_node(host, IMPATIENT) for host in hosts)
    with on(builder).claim("r") as lease:
        waiting = [Forked(on(node).build, "r", "right") for node in (waiter, stopped)]
        waiter.await_requests(WAITING)
        stopped.await_requests(WAITING)
        with server_host.cut_off():
            assert on(builder) and lease.publish("right").code == b"right"
            assert [client.result().code for client in waiting] == [b"right"] * 2
            # The kernel may keep a process that has a file open on NFS 4 until the server is back.
            old, lock = stopped.process, Path(f"{stopped.socket}.lock")
            old.terminate()
            wait_until(lambda: is_unlocked(lock), "the daemon's end")
            with hosts[2].network():
                stopped.start()
            assert on(stopped).build("r", "unused").outcome == "hit"
            assert on(stopped).build("alone", "its own").code == b"its own"
    assert old.wait(TIMEOUT_S) == 0
    for node in (builder, waiter, stopped):
        await_up(node)
    on(builder).build("afterwards", "shared")
    for node in (waiter, stopped):
        assert on(node).build("afterwards", "unused").code == b"shared"


@pytest.mark.parametrize("transfer", ["upload", "fetch"])
def test_a_transfer_that_is_cut_short_serves_nothing(tier, hosts, start_node, on, transfer):
    code, cut = artifact("large", 1 << 20), hosts[transfer == "fetch"]
    first, second = (
        start_node(host, IMPATIENT if host is cut else {"cluster.lease": "2s"})
        for host in hosts[:2]
    )
    if transfer == "fetch":
        on(first).build("large", code)
        await_quiet(first, tier)
    with cut.cut_off(after_bytes=len(code) // 4):
        if transfer == "upload":
            on(first).build("large", code)
        result = on(second).build("large", code)
        assert (result.outcome, result.code == code) == ("compiled", True)
        assert cut.link.lost > 0
    assert on(start_node(hosts[2])).build("large", code).code == code
