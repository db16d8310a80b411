"""A job's entries arrive together, and nodes that warm one manifest divide it."""

import json
import os
import re
import threading

import pytest
from harness import ARCH, wait_until, write
from harness.forked import Forked
from harness.kernels import kernel, mark_of, marked
from harness.latency import can_mount_fuse, far
from harness.many_entries import publish
from harness.tiers import Folder, await_quiet

WAITING = "waiting for another node"


def far_link(tier, delay_s):
    if isinstance(tier, Folder) and not can_mount_fuse():
        pytest.skip("needs FUSE and a mount namespace")
    return far(tier, delay_s)


def manifest_of(work, sources):
    kernels = [{"file": str(source), "arch": ARCH} for source in sources]
    return write(work / "job.json", json.dumps({"version": 1, "kernels": kernels}))


def numbered_sources(work, count):
    return [write(work / f"k{number}.cu", kernel(number)) for number in range(count)]


@pytest.mark.slow
def test_a_manifests_entries_are_fetched_many_at_a_time_and_once(tier, start_node, work):
    count, size = 100, 10_000
    manifest = publish(start_node(tier), work / "job.json", count, size)
    with far_link(tier, 0.1) as link:
        node = start_node(link, env=link.env)
        assert node.json("warm", "--check", manifest)["cached"] == count
        assert node.stats()["cluster"]["fetched"] == count
        node.stop()
    assert link.most_in_flight >= 16
    assert count * size < link.answered_bytes < 1.5 * count * size


def test_a_prefetch_fetches_all_and_on_few_connections(server, start_node, work):
    manifest = publish(start_node(server), work / "job.json", 200, 100)
    with far(server, 0.02) as link:
        node = start_node(link)
        job = node.spawn("run", "--record", manifest, "--", "sleep", 600)
        wait_until(lambda: node.stats()["cluster"]["fetched"] == 200)
        job.terminate()
        job.communicate()
        node.stop()
    assert link.most_in_flight >= 32
    assert link.connections <= 8


@pytest.mark.slow
def test_a_fetch_that_a_program_joins_goes_before_the_rest(bucket, gateway, start_node, on, work):
    count, window, gates, warms, over = 15, 8, [], [], threading.Event()

    def hold_pieces(request):
        if re.search("/[0-9a-f]{64}$", request.path):
            gates.append(gate := threading.Event())
            over.is_set() or gate.wait()

    def start_warm(entries):
        manifest = json.dumps({"version": 1, "recipes": entries})
        warms.append(node.spawn("warm", "--check", write(work / f"{len(warms)}.json", manifest)))

    manifest = publish(start_node(bucket), work / "job.json", count, 100)
    *others, last = json.loads(manifest.read_text())["recipes"]
    gateway.intercept = hold_pieces
    node = start_node(bucket, {"cluster.timeout": "10m"}, env=gateway.env)
    try:
        start_warm(others)
        node.await_requests("delivering", count - 1)
        start_warm([last])
        node.await_requests("delivering", count)
        job = Forked(on(node).build, last["recipe"], "unused")
        node.await_requests("delivering", count + 1)
        wait_until(lambda: len(gates) == window)
        gates[0].set()
        wait_until(lambda: len(gates) == window + 4)
        for gate in gates[:]:
            gate.set()
        assert job.result().outcome == "fetched"
    finally:
        over.set()
        for gate in gates:
            gate.set()
        for warm in warms:
            warm.communicate()


@pytest.mark.parametrize("limit", [{"max_connections_per_user": 20}, {"max_queued_per_user": "8M"}])
def test_a_low_limit_of_the_daemons_fails_no_entry(server, start_node, work, limit):
    manifest = publish(start_node(server), work / "job.json", 60, 300_000)
    with far(server, 0.02) as link:
        node = start_node(link, {f"server.{name}": value for name, value in limit.items()})
        assert node.json("warm", "--check", "--jobs", 2, manifest)["cached"] == 60
        node.stop()


def test_what_was_just_fetched_is_still_pinned_in_the_tier(server, start_node, work):
    settings = {"cluster.retention": "1h"}
    manifest = publish(start_node(server, settings), work / "job.json", 3, 100)
    start_node(server, settings).run("warm", "--pin", "48h", manifest)
    assert [server.ask("TTL", name) // 86400 for name in server.objects()] == [2] * 6


def test_a_node_builds_all_that_is_free_before_it_waits(tier, start_node, work):
    busy, node = start_node(tier), start_node(tier)
    sources = numbered_sources(work, 6)
    with busy.builds_held():
        held = [busy.spawn("compile", source, "--arch", ARCH) for source in sources[:3]]
        wait_until(lambda: len(busy.requests("building") + busy.requests("queued")) == 3)
        warm = node.spawn("warm", "--json", "--jobs", 1, manifest_of(work, sources))
        wait_until(lambda: node.stats()["builds"] == 3, "the builds that are free")

        held[1].kill()  # so its lease is given back, while the others still are held
        wait_until(lambda: node.stats()["builds"] == 4, "the build that has become free")
    report = json.loads(warm.communicate()[0])
    assert (report["built"], report["cached"]) == (4, 2)
    for process in held:
        process.communicate()


def test_a_node_takes_no_more_leases_than_it_has_cores_for(folder, start_node, work):
    node = start_node(folder)
    manifest = manifest_of(work, numbered_sources(work, 4))
    other, core = start_node(folder), min(os.sched_getaffinity(0))
    with node.builds_held():
        await_quiet(node, folder, sent=0)
        warm = node.spawn("warm", manifest, preexec_fn=lambda: os.sched_setaffinity(0, [core]))
        node.await_requests("building")
        rest = other.spawn("warm", "--jobs", 1, manifest)
        other.await_requests(WAITING)
        assert other.stats()["builds"] == 3
    assert warm.communicate()[0].startswith("4 of 4 warm: 1 built")
    assert rest.communicate()[0].startswith("4 of 4 warm: 3 built")


@pytest.mark.slow
def test_many_entries_that_differ_only_in_their_includes(tier, start_node, on, work):
    count = 70
    sources = [write(work / f"{n}/k.cu", marked("MARK", "mark.h")) for n in range(count)]
    for number in range(count):
        write(work / f"{number}/mark.h", f'#define MARK "variant{number}"')
    manifest = manifest_of(work, sources)
    nodes = [start_node(tier) for _ in range(2)]
    warms = [node.spawn("warm", "--json", manifest) for node in nodes]
    reports = [json.loads(warm.communicate()[0]) for warm in warms]
    assert [report["built"] + report["cached"] for report in reports] == [count] * 2
    assert sum(report["built"] for report in reports) == count

    last = start_node(tier)
    last.run("warm", "--check", manifest)
    last.restart()
    for number, source in enumerate(sources):
        result = on(last).compile(source)
        assert (result.outcome, mark_of(result.code)) == ("hit", f"variant{number}")
