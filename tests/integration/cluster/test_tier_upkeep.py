"""The operator measures and purges the tier, lifts its pins, and changes its key."""

import time

import pytest
from harness import ALICE, ARCH, BOB, needs_root, write
from harness.kernels import kernel
from harness.tiers import Bucket, Folder, Server, await_quiet, write_secret


@pytest.fixture(autouse=True)
def arch(monkeypatch):
    monkeypatch.setenv("KERNCACHE_ARCH", ARCH)


def test_the_tier_is_measured_and_purged(tier, start_node, on):
    node = start_node(tier)
    for number in range(3):
        on(node).build(number, f"code {number}")
    await_quiet(node, tier, sent=3)
    report, plain = node.json("tier"), sum(len(tier.read(name)) for name in tier.objects())
    # In a folder, each entry takes a block for its index, its header and its piece.
    assert (report["objects"], report["bytes"]) == (
        6,
        9 << 12 if isinstance(tier, Folder) else plain,
    )
    assert node.run("tier").stdout.startswith("objects: 6, with ")

    assert node.json("tier", "--purge")["objects"] == 6
    assert (tier.objects(), node.json("tier")["bytes"]) == ([], 0)
    assert on(node).build(0, "unused").outcome == "hit"
    assert on(start_node(tier)).build(0, "again").outcome == "compiled"


def test_a_purge_takes_a_large_tier_and_leaves_the_servers_other_keys(server, start_node):
    server.ask("MSET", *(word for n in range(5000) for word in (f"kerncache:object:{n}", "xy")))
    server.ask("MSET", "other", 1, "kerncache:lease:0", 1, "kerncache:shelf:0", 1)
    node = start_node(server)
    assert node.json("tier")["bytes"] == 10000
    node.run("tier", "--purge")
    assert sorted(server.ask("KEYS", "*")) == [b"kerncache:lease:0", b"other"]


@needs_root
def test_only_an_administrator_may_and_a_failure_is_told(unstarted_server, start_node, daemon):
    node = start_node(unstarted_server)
    assert "administrator" in node.run("tier", "--purge", user=ALICE, status=3).stderr
    assert "Connection refused" in node.run("tier", status=3).stderr
    assert "no cluster tier" in daemon.run("tier", status=3).stderr


def pinned_objects(tier):
    if isinstance(tier, Server):
        return sum(tier.ask("TTL", name) > 3600 for name in tier.objects())
    if isinstance(tier, Bucket):
        return len(tier.keys(".pin-"))
    return sum(path.stat().st_mtime > time.time() + 60 for path in tier.objects())


def test_a_pin_is_lifted_in_the_tier_from_any_node(tier, start_node, work):
    login, other = (start_node(tier, {"cluster.retention": "1h"}) for _ in range(2))
    sources = [write(work / f"{n}.cu", kernel(n)) for n in range(2)]
    login.run("warm", "--pin", "2d", *sources)
    await_quiet(login, tier, sent=2)
    assert pinned_objects(tier) == 4
    other.run("warm", "--pin", "0", sources[0])
    assert pinned_objects(tier) == 2
    login.run("unpin", "--all")
    assert (pinned_objects(tier), len(tier.objects())) == (0, 4)


@needs_root
def test_a_user_cannot_lift_the_tiers_pin_on_what_others_share(tier, start_node, work):
    node, source = start_node(tier, {"cluster.retention": "1h"}), write(work / "k.cu", kernel())
    for user in (ALICE, BOB):
        node.run("warm", "--pin", "2d", source, user=user)
    assert node.json("unpin", "--all", user=BOB) == {"unpinned": 1, "kept_in_tier": 1}
    node.run("warm", "--pin", "2d", source, user=BOB)
    assert node.json("unpin", "--user", BOB) == {"unpinned": 1, "kept_in_tier": 1}
    assert pinned_objects(tier) == 2


def test_a_second_key_is_read_and_never_written(tier, start_node, on, work):
    new_key = {"cluster.key_file": write_secret(work / "new.key", "n" * 32)}
    rotating = {**new_key, "cluster.second_key_file": tier.key_file}
    old, both, new = (start_node(tier, settings) for settings in ({}, rotating, new_key))
    for recipe in ("used", "unused"):
        on(old).build(recipe, "old")
    await_quiet(old, tier, sent=2)
    assert on(both).build("used", "").outcome == "fetched"
    on(both).build("later", "new")
    await_quiet(both, tier, sent=2)
    assert [on(new).build(each, "own").code for each in ("used", "later", "unused")] == [
        b"old",
        b"new",
        b"own",
    ]
    assert on(old).build("later", "own").code == b"own"
    ids = [node.stats()["cluster"]["key_id"] for node in (new, old)]
    assert [both.stats()["cluster"][name] for name in ("key_id", "second_key_id")] == ids


def test_a_job_stays_warm_during_a_rotation(folder, start_node, work):
    login, source = start_node(folder), write(work / "k.cu", kernel())
    login.run("warm", source)
    new_key = {"cluster.key_file": write_secret(work / "new.key", "n" * 32)}
    login.settings |= {**new_key, "cluster.second_key_file": folder.key_file}
    login.restart()
    login.run("warm", "--check", source)
    login.run("warm", source)
    start_node(folder, new_key).run("warm", "--check", source)


def test_a_second_key_is_checked_like_the_first(folder, programs, work):
    settings = {**folder.settings, "cluster.second_key_file": write_secret(work / "short", "s")}
    arguments = [word for item in settings.items() for word in ("--set", "{}={}".format(*item))]
    done = programs.run("--dir", work / "store", *arguments, program="kerncached", status=None)
    assert done.returncode != 0 and "cluster.second_key_file: " in done.stderr
