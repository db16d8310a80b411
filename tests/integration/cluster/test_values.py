"""Graphs and tuning results, which are stored without a lease and replace each other."""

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


def test_a_pinned_value_is_replaced_too(start_node, tier, work):
    node, manifest = start_node(tier), work / "job.json"
    command = sys.executable, "-c", PROGRAM, "", "graph", "old"
    node.run("run", "--record", manifest, "--", *command)
    await_quiet(node, tier)
    assert node.json("warm", "--pin", "1h", manifest)["cached"] == 1
    sent = node.stats()["cluster"]["sent"]
    call(node, "new")
    await_quiet(node, tier, sent + 1)
    assert call(start_node(tier)) == call(node) == "new"
    assert node.stats()["entries"] == 1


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
