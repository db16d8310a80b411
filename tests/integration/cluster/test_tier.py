"""What the tier promises with each backend."""

import os
import random

import pytest
from harness import ALICE, BOB, CAROL, needs_root, wait_until, write
from harness.forked import Forked
from harness.kernels import kernel, mark_of, marked
from harness.library import Failure, Lease
from harness.system import suspended
from harness.tiers import await_quiet, write_secret
from harness.wire import MSG, Client, source_spec

WAITING = "waiting for another node"


@pytest.mark.slow
def test_sixteen_nodes_with_four_clients_each_build_once(tier, start_node, on, work):
    nodes = [start_node(tier) for _ in range(16)]
    source = write(work / "k.cu", marked("MARK", "mark.h"))
    write(work / "mark.h", '#define MARK "shared"')
    clients = [Forked(on(node).compile, source) for _ in range(4) for node in nodes]
    results = [client.result() for client in clients]
    assert {mark_of(result.code) for result in results} == {"shared"}
    assert len({result.code for result in results}) == 1
    stats = [node.stats() for node in nodes]
    assert sum(node["builds"] for node in stats) == 1
    assert sum(node["cluster"]["fetched"] for node in stats) == 15


def test_a_fetch_gives_all_that_the_build_gave_and_outlives_the_tier(tier, start_node, work):
    first, second = start_node(tier), start_node(tier)
    source = write(work / "k.cu", "template <int N> __global__ void k() { int unused; }")
    built = first.compile(source, "--name", "k<3>", "-o", work / "built")
    fetched = second.compile(source, "--name", "k<3>", "-o", work / "fetched")
    assert "unused" in built["log"]
    assert fetched == {**built, "outcome": "fetched"}
    assert (work / "fetched").read_bytes() == (work / "built").read_bytes()
    assert "fetched        1" in second.run("stats").stdout

    for name in tier.objects():
        tier.remove(name)
    second.restart()
    assert second.compile(source, "--name", "k<3>")["outcome"] == "hit"


def test_a_node_gets_the_entry_that_matches_its_own_files(tier, start_node, on, work):
    def compile_with(node, mark, shadow=None):
        checkout = work / f"{node.pid}-{mark}-{shadow}"
        write(checkout / "late/mark.h", f'#define MARK "{mark}"')
        write(checkout / f"early/{'mark.h' if shadow else 'other.h'}", f'#define MARK "{shadow}"')
        options = [f"-I{checkout}/early", f"-I{checkout}/late"]
        result = on(node).compile(checkout / "k.cu", marked("MARK", "mark.h"), options)
        return result.outcome, mark_of(result.code)

    first, second = start_node(tier), start_node(tier)
    assert compile_with(first, "one") == ("compiled", "one")
    assert compile_with(first, "two") == ("compiled", "two")
    await_quiet(first, tier, sent=2)
    assert compile_with(second, "one") == ("fetched", "one")
    assert compile_with(second, "one", "shadow") == ("compiled", "shadow")
    assert compile_with(second, "three") == ("compiled", "three")
    assert compile_with(second, "two")[1] == "two"
    assert (second.stats()["builds"], second.stats()["cluster"]["fetched"]) == (2, 2)


def test_explain_counts_the_tier_and_builds_nothing(tier, start_node, work):
    first, second = start_node(tier), start_node(tier)
    source = write(work / "k.cu", kernel())
    second.run("explain", source, "--arch", "sm_80", status=1)
    assert not tier.leases()
    first.compile(source)
    await_quiet(first, tier)
    second.run("explain", source, "--arch", "sm_80")
    assert second.stats()["builds"] == 0


def test_a_waiter_outlasts_a_lease_that_is_renewed(tier, start_node, on):
    first, second = (start_node(tier, {"cluster.lease": "2s"}) for _ in range(2))
    with on(first).claim("r") as lease:
        waiter = Forked(on(second).build, "r", "the waiter's")
        second.await_requests(WAITING)
        wait_until(lambda: second.requests(WAITING)[0]["elapsed_ms"] > 3000)
        on(first)
        lease.publish("the first's")
    assert waiter.result().code == b"the first's"


@pytest.mark.parametrize("fate", ["killed", "suspended"])
def test_a_waiter_takes_over_from_a_lost_node(tier, start_node, on, work, fate):
    builder, *others = (start_node(tier, {"cluster.lease": "1s"}) for _ in range(3))
    source = write(work / "k.cu", marked('"right"'))
    with builder.builds_held():
        own = Forked(on(builder).compile, source)
        builder.await_requests("building")
        waiters = [Forked(on(node).compile, source) for node in others for _ in range(2)]
        for node in others:
            node.await_requests(WAITING, 2)
        if fate == "killed":
            builder.kill()
            builder.start()
            results = [waiter.result() for waiter in waiters]
        else:
            with suspended(builder.pid):
                results = [waiter.result() for waiter in waiters]
    assert {mark_of(result.code) for result in [*results, own.result()]} == {"right"}


def test_a_wait_for_another_node_is_bounded(tier, start_node, on):
    first, second = start_node(tier), start_node(tier, {"cluster.max_wait": "200ms"})
    with on(first).claim("r") as lease:
        assert isinstance(lease, Lease)
        assert on(second).build("r", "its own").code == b"its own"


@needs_root
def test_a_lease_of_this_node_keeps_nobody_in_anothers_queue(tier, start_node):
    node = start_node(tier, {"build.jobs": 1, "server.client_timeout": "1h"})
    with Client(node, ALICE) as stalled, Client(node, ALICE) as alice, Client(node, BOB) as bob:
        stalled.send(MSG.LOOKUP, source_spec(kernel(0, "never answered.h")))
        node.await_requests("building")
        alice.send(MSG.LOOKUP, source_spec(kernel(1)))
        node.await_requests("queued")
        bob.send(MSG.LOOKUP, source_spec(kernel(1)))
        wait_until(lambda: node.stats(user=BOB)["builds"], "Bob's own build")
        assert bob.converse()[0] == alice.converse()[0] == MSG.RESULT


def test_a_failed_build_frees_the_lease_and_is_not_stored(tier, start_node, on, work):
    nodes = [start_node(tier) for _ in range(3)]
    for client in [Forked(on(node).compile, work / "k.cu", "#error broken") for node in nodes]:
        with pytest.raises(Failure, match=r"EBUILD.*broken"):
            client.result()
    wait_until(lambda: not tier.leases())
    assert not tier.objects()


def flip_a_bit(tier, name, _):
    content = bytearray(tier.read(name))
    content[len(content) // 2] ^= 1
    tier.replace(name, bytes(content))


DAMAGE = {
    "flipped": flip_a_bit,
    "cut": lambda tier, name, _: tier.replace(name, tier.read(name)[:-1]),
    "emptied": lambda tier, name, _: tier.replace(name, b""),
    "removed": lambda tier, name, _: tier.remove(name),
    "another entry's": lambda tier, name, other: tier.replace(name, tier.read(other)),
}


def test_a_damaged_entry_is_built_again_and_replaced(tier, start_node, on):
    first, second, third = (start_node(tier) for _ in range(3))

    def publish(recipe):
        """Gives the header and the piece, which is the larger."""
        before, sent = set(tier.objects()), first.stats()["cluster"]["sent"]
        on(first).build(recipe, random.Random(recipe).randbytes(5000))
        await_quiet(first, tier, sent + 1)
        return sorted(set(tier.objects()) - before, key=lambda name: len(tier.read(name)))

    others = publish("another")
    for kind, damage in DAMAGE.items():
        for part in (0, 1):
            recipe, sent = f"{kind} {part}", second.stats()["cluster"]["sent"]
            damage(tier, publish(recipe)[part], others[part])
            right = random.Random(recipe).randbytes(5000)
            result = on(second).build(recipe, right)
            assert (recipe, result.outcome, result.code) == (recipe, "compiled", right)
            await_quiet(second, tier, sent + 1)
            result = on(third).build(recipe, "unused")
            assert (recipe, result.outcome, result.code) == (recipe, "fetched", right)
    assert "altered or damaged" in second.log


def test_the_tier_shows_nothing_and_serves_only_its_key(tier, start_node, on, work):
    first = start_node(tier)
    stranger = start_node(tier, {"cluster.key_file": write_secret(work / "other", "x" * 32)})
    code = random.Random(1).randbytes(4000)
    result = on(first).build("recipe", code, write(work / "secret-header.h", ""))
    await_quiet(first, tier)
    visible = b"".join(os.fsencode(name) + tier.read(name) for name in tier.objects())
    digests = [
        form(text) for text in (result.key, result.digest) for form in (bytes.fromhex, os.fsencode)
    ]
    for secret in (b"module", b"secret-header", code[2000:2016], *digests):
        assert secret not in visible
    assert on(stranger).build("recipe", "planted").outcome == "compiled"
    await_quiet(stranger, tier)
    assert on(start_node(tier)).build("recipe", "unused").code == code
    assert first.stats()["cluster"]["key_id"] != stranger.stats()["cluster"]["key_id"]


@needs_root
def test_a_private_entry_stays_its_owners(tier, start_node, on, work):
    def build(node, user, recipe):
        return Forked(on(node).build, recipe, str(user), user=user).result().code.decode()

    first, second = (start_node(tier, {"server.trusted_publishers": CAROL}) for _ in range(2))
    build(first, ALICE, "private")
    build(first, CAROL, "published")
    source = write(work / "k.cu", kernel())
    first.compile(source, user=ALICE)
    await_quiet(first, tier, sent=3)
    assert build(second, BOB, "private") == str(BOB)
    assert build(second, BOB, "published") == str(CAROL)
    assert second.compile(source, user=BOB)["outcome"] == "fetched"
    assert Forked(on(second).build, "private", "unused", user=ALICE).result().outcome == "fetched"


def test_a_large_module_travels_in_pieces(tier, start_node, on):
    first, second = start_node(tier), start_node(tier)
    code = random.Random(2).randbytes(70 << 20)
    on(first).build("large", code)
    result = on(second).build("large", "unused")
    assert result.outcome == "fetched"
    assert result.code == code
    assert len(tier.objects()) == 1 + 18


def test_an_entry_too_large_for_the_tier_is_only_kept_on_its_node(tier, start_node, on):
    node = start_node(tier, {"cluster.max_size": "64K"})
    on(node).build("large", random.Random(3).randbytes(40 << 10))
    assert "cluster.max_size" in wait_until(lambda: node.stats()["cluster"]["trouble"])
    assert not tier.objects()
    assert on(node).build("large", "unused").outcome == "hit"


def test_a_node_that_stops_sends_what_it_built_first(tier, start_node, on):
    first, second = start_node(tier), start_node(tier)
    code = random.Random(4).randbytes(8 << 20)
    on(first).build("last", code)
    first.stop()
    assert not tier.leases()
    assert on(second).build("last", "unused").code == code
