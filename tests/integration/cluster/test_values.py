"""Graphs and tuning results, which are stored without a lease and replace each other."""

import base64
import random
import sys

import pytest
from harness import ALICE, BOB, CAROL, needs_root
from harness.programs import finish
from harness.tiers import await_quiet

# The package is loaded as root, since other users may not reach the checkout.
PROGRAM = """
import os, sys
from kerncache._cache import values
_, user, kind, *value = sys.argv
os.setuid(int(user or os.getuid()))
if value:
    values.put(kind, "a name", "a key", value[0].encode(), 1000)
else:
    print((values.get(kind, "a name", "a key") or b"").decode(), end="")
"""


def call(node, *value, user="", kind="graph"):
    env = {**node.env, "PYTHONPATH": node.programs.lib}
    command = "-c", PROGRAM, user, kind, *value
    done = finish(node.programs.spawn(*command, program=sys.executable, env=env))
    assert done.stderr == ""
    return done.stdout


@pytest.mark.parametrize("kind", ["graph", "tuning"])
def test_a_put_replaces_the_value_here_and_in_the_tier(start_node, tier, kind):
    first, second = start_node(tier), start_node(tier)
    assert call(first, kind=kind) == ""
    assert not tier.leases()
    for count, value in enumerate(["old", "new", "old", "newest"], 1):
        call(first, value, kind=kind)
        assert call(first, kind=kind) == value
        await_quiet(first, tier, count)
        assert call(start_node(tier), kind=kind) == value
    assert first.stats()["entries"] == 1
    first.restart()
    assert call(first, kind=kind) == "newest"

    call(second, "from the second", kind=kind)
    await_quiet(second, tier)
    assert call(start_node(tier), kind=kind) == "from the second"


def test_a_pinned_value_is_replaced_too_and_stays_pinned(start_node, tier, work):
    node, manifest = start_node(tier), work / "job.json"
    command = sys.executable, "-c", PROGRAM, "", "graph", "old"
    node.run("run", "--record", manifest, "--", *command)
    await_quiet(node, tier)
    assert node.json("warm", "--pin", "1h", manifest)["cached"] == 1
    sent = node.stats()["cluster"]["sent"]
    call(node, "new")
    await_quiet(node, tier, sent + 1)
    assert call(start_node(tier)) == call(node) == "new"
    node.run("gc", "--all", status=None)
    assert [entry["pinned_until_ms"] > 0 for entry in node.json("ls")["entries"]] == [True]


def test_a_value_that_outgrows_the_room_for_pins_loses_its_pin(start_daemon, work):
    node, manifest = start_daemon({"store.max_size_per_user": "64K"}), work / "job.json"
    node.run("run", "--record", manifest, "--", sys.executable, "-c", PROGRAM, "", "graph", "old")
    node.run("warm", "--pin", "1h", manifest)
    call(node, base64.b64encode(random.Random(1).randbytes(55 << 10)).decode())
    assert [entry["pinned_until_ms"] for entry in node.json("ls")["entries"]] == [0]


@needs_root
def test_none_passes_between_users_but_a_trusted_publishers(start_node, tier):
    first, second = (start_node(tier, {"server.trusted_publishers": CAROL}) for _ in range(2))
    call(first, "alice's", user=ALICE)
    await_quiet(first, tier)
    for node in (first, second):
        assert [call(node, user=user) for user in (ALICE, BOB, CAROL)] == ["alice's", "", ""]

    call(first, "carol's", user=CAROL)
    await_quiet(first, tier, 2)
    assert call(first, user=BOB) == call(second, user=BOB) == "carol's"
    call(second, "bob's", user=BOB)
    assert [call(second, user=user) for user in (BOB, CAROL)] == ["bob's", "carol's"]


@needs_root
def test_a_publishers_bundle_has_no_graph_of_another_user(start_daemon, work):
    first, second = (start_daemon({"server.trusted_publishers": 0}) for _ in range(2))
    call(first, "alice's", user=ALICE)
    call(first, "root's", kind="tuning")
    first.run("export", work / "bundle")
    second.run("import", work / "bundle")
    assert [call(second, user=BOB, kind=kind) for kind in ("graph", "tuning")] == ["", "root's"]
