"""kerncache stats --prometheus, as promtool and a scraper read it."""

import os
import shutil
import subprocess

import pytest
from harness import ALICE, ARCH, BOB, CAROL, needs_root, wait_until, write
from harness.programs import finish

KERNEL = 'extern "C" __global__ void fill(int *out) { *out = 1; }\n'

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")


def checked_samples(text):
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    pairs = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {series: float(value) for series, value in pairs}


def metrics(daemon, **options):
    return checked_samples(daemon.run("stats", "--prometheus", **options).stdout)


def of_user(samples, name, uid):
    return [n for series, n in samples.items() if series.startswith(f'{name}{{uid="{uid}",')]


def test_the_figures_are_those_of_stats(daemon, work):
    assert metrics(daemon)["kerncache_store_entries"] == 0
    source = write(work / "fill.cu", KERNEL)
    for _ in range(3):
        daemon.compile(source)

    samples, stats, uid = metrics(daemon), daemon.stats(), os.geteuid()
    assert of_user(samples, "kerncache_builds_total", uid) == [1]
    assert of_user(samples, "kerncache_hits_total", uid) == [2]
    assert of_user(samples, "kerncache_saved_seconds_total", uid) == [stats["saved_ms"] / 1000]
    assert samples["kerncache_store_bytes"] == stats["bytes"] > 0
    assert samples["kerncache_store_limit_bytes"] == 10 << 30
    assert samples["kerncache_store_failing"] == 0
    assert of_user(samples, "kerncache_misses_total", uid) == list(stats["misses"].values())
    assert sum(stats["misses"].values()) == 1


def test_a_cluster_tier_adds_its_own(start_daemon, work):
    key = write(work / "key", os.urandom(32))
    key.chmod(0o600)
    (work / "tier").mkdir()
    daemon = start_daemon({"cluster.url": f"file://{work}/tier", "cluster.key_file": key})
    daemon.compile(write(work / "fill.cu", KERNEL))
    wait_until(lambda: metrics(daemon)["kerncache_cluster_sent_total"] == 1)
    assert metrics(daemon)["kerncache_cluster_up"] == 1


@needs_root
def test_only_an_administrator_sees_other_users(daemon, work):
    source = write(work / "fill.cu", KERNEL)
    daemon.compile(source, user=ALICE)
    daemon.compile(source, user=BOB)
    assert of_user(metrics(daemon), "kerncache_builds_total", ALICE) == [1]
    seen_by_bob = metrics(daemon, user=BOB)
    assert of_user(seen_by_bob, "kerncache_hits_total", BOB) == [1]
    assert not [series for series in seen_by_bob if str(ALICE) in series]


@needs_root
def test_a_user_name_stays_text(daemon, programs, work):
    passwd = write(work / "passwd", b'LAB\\"j\xe9r\xf4me}:x:0:0::/:/bin/sh\n')
    script = 'mount --bind "$0" /etc/passwd && exec "$1" stats --prometheus'
    command = ["unshare", "--mount", "sh", "-c", script, passwd, programs.bin / "kerncache"]
    samples = checked_samples(subprocess.check_output(command, text=True))
    assert 'kerncache_hits_total{uid="0",user="LAB\\\\\\"j\ufffdr\ufffdme}"}' in samples


@needs_root
def test_builds_show_their_wait_and_users_their_cpu_time(start_daemon, work):
    daemon = start_daemon({"build.jobs": 1})
    sources = [write(work / f"{name}.cu", KERNEL + text) for name, text in (("a", ""), ("b", "?"))]
    with daemon.builds_held():
        first = daemon.spawn("compile", sources[0], "--arch", ARCH, user=ALICE)
        daemon.await_requests("building")
        second = daemon.spawn("compile", sources[1], "--arch", ARCH, user=BOB)
        daemon.await_requests("queued")
        start_ms = daemon.requests("queued")[0]["elapsed_ms"]
        wait_until(lambda: daemon.requests("queued")[0]["elapsed_ms"] > start_ms + 200)
    finish(first), finish(second, status=1)
    daemon.compile(sources[0], user=CAROL)

    waits = {build["name"]: build["queued_ms"] for build in daemon.json("log")["builds"]}
    assert waits["b.cu"] > max(200, waits["a.cu"])
    assert of_user(metrics(daemon), "kerncache_queued_seconds_total", BOB) == [waits["b.cu"] / 1000]
    for uid in (ALICE, BOB):
        wait_until(lambda uid=uid: daemon.stats(user=uid)["cpu_ms"] > 0)
    assert of_user(metrics(daemon), "kerncache_cpu_seconds_total", CAROL) == [0]
