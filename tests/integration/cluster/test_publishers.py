"""What a publisher handed in serves others only while that user is trusted."""

import pytest
from harness import ALICE, BOB, CAROL, needs_root, write
from harness.forked import Forked
from harness.kernels import kernel
from harness.tiers import await_quiet
from harness.wire import MSG, TAG, Client, artifact, recipe_spec, values

pytestmark = needs_root


@pytest.fixture
def trust(work):
    """trust(uids, *nodes) rewrites the file that `trust.arguments` name, and reloads the nodes."""

    def trust(uids, *nodes):
        write(work / "conf", f"server.trusted_publishers = {' '.join(map(str, uids))}\n")
        for node in nodes:
            node.reload()

    trust([CAROL])
    trust.arguments = "--config", work / "conf"
    return trust


@pytest.fixture
def builder(on):
    """builder(node, user) gives the uid that built what the user gets."""
    return lambda node, user: int(Forked(on(node).build, "r", user, user=user).result().code)


@pytest.mark.parametrize("restarting", [False, True], ids=["in memory", "on disk"])
def test_even_those_who_used_it_build_for_themselves(start_daemon, trust, builder, restarting):
    node = start_daemon({}, *trust.arguments)
    assert [builder(node, user) for user in (CAROL, ALICE)] == [CAROL, CAROL]
    trust([], node)
    if restarting:
        node.restart()
    assert [builder(node, user) for user in (ALICE, BOB, CAROL)] == [ALICE, BOB, CAROL]
    assert node.stats()["users"][str(CAROL)]["hits"] == 1


def test_it_serves_again_once_the_trust_is_back(start_daemon, trust, builder):
    node = start_daemon({}, *trust.arguments)
    builder(node, CAROL)
    trust([], node)
    trust([CAROL], node)
    assert builder(node, BOB) == CAROL


def test_it_stops_on_every_node(tier, start_node, trust, builder):
    first, used, cold = nodes = [start_node(tier, {}, *trust.arguments) for _ in range(3)]
    builder(first, CAROL)
    await_quiet(first, tier)
    assert builder(used, 0) == CAROL
    trust([], *nodes)
    assert (builder(used, ALICE), builder(cold, BOB), builder(cold, CAROL)) == (ALICE, BOB, CAROL)
    used.restart()
    assert builder(used, 0) == 0


def test_a_build_under_way_is_not_passed_to_its_waiters(start_daemon, trust):
    node = start_daemon({}, *trust.arguments)
    with Client(node, CAROL) as carol, Client(node, BOB) as bob:
        assert carol.ask(MSG.LOOKUP, recipe_spec("r"))[0] == MSG.LEASE
        bob.send(MSG.LOOKUP, recipe_spec("r"))
        node.await_requests("waiting for the same build")
        trust([], node)
        assert carol.ask(MSG.PUBLISH, recipe_spec("r") + artifact("carol"))[0] == MSG.RESULT
        assert bob.converse()[0] == MSG.LEASE
    assert [entry["shared"] for entry in node.json("ls")["entries"]] == [False]
    with Client(node, CAROL) as carol:
        assert values(carol.ask(MSG.LOOKUP, recipe_spec("r"))[1], TAG.PART) == [b"carol"]


@pytest.fixture
def bundled(start_daemon, work):
    """A source, and a bundle with its entry."""
    maker, source = start_daemon(), write(work / "k.cu", kernel())
    maker.compile(source)
    maker.run("export", work / "bundle")
    (work / "bundle").chmod(0o644)
    return source, work / "bundle"


def test_an_import_stops_and_the_daemons_own_build_serves(folder, start_node, trust, bundled):
    source, bundle = bundled
    node, other = (start_node(folder, {}, *trust.arguments) for _ in range(2))
    node.run("import", bundle, user=CAROL)
    node.run("warm", source, "--arch", "sm_80", user=CAROL)
    assert other.compile(source, user=BOB)["outcome"] == "fetched"
    trust([], node, other)
    assert node.compile(source, user=BOB)["outcome"] == "compiled"
    await_quiet(node, folder, sent=2)
    assert other.compile(source, user=BOB)["outcome"] == "fetched"
    node.restart()
    assert node.compile(source, user=ALICE)["outcome"] == "hit"


def test_a_user_cannot_export_it_but_can_import_a_copy(start_daemon, trust, bundled, work):
    source, bundle = bundled
    node = start_daemon({}, *trust.arguments)
    node.run("import", bundle, user=CAROL)
    assert node.compile(source)["outcome"] == "hit"
    trust([], node)
    assert node.json("export", work / "again")["entries"] == 0
    assert node.json("import", bundle)["added"] == 1
    assert node.compile(source)["outcome"] == "hit"
