"""What `ls`, `log`, `gc` and `unpin` reach, for a user and for an administrator."""

import sqlite3

import pytest
from harness import ALICE, ARCH, BOB, CAROL, SERVICE, needs_root, write
from harness.forked import Forked
from harness.kernels import kernel
from harness.wire import MSG, TAG, Client, field

pytestmark = needs_root

ADMIN = SERVICE
ALL = {"alices.cu", "bobs.cu", "both.cu", "module"}


@pytest.fixture
def node(use_daemon, library, work, monkeypatch):
    """Has a kernel of Alice's, one of Bob's, one of both, and Carol's module, which Bob uses."""
    monkeypatch.setenv("KERNCACHE_ARCH", ARCH)
    monkeypatch.chdir(work)
    node = use_daemon({"server.admins": ADMIN, "server.trusted_publishers": CAROL})
    for name, user in (("alices", ALICE), ("bobs", BOB), ("both", ALICE), ("both", BOB)):
        node.compile(write(work / f"{name}.cu", kernel()), user=user)
    for user in (CAROL, BOB):
        Forked(library.build, "r", "code", user=user).result()
    return node


def entries(node, user=ADMIN):
    return {entry["name"]: entry for entry in node.json("ls", user=user)["entries"]}


def pins(node):
    return {name: each["pinned_by"] for name, each in entries(node).items() if each["pinned_by"]}


def pin(node, *users_and_names):
    for user, name in users_and_names:
        node.run("warm", "--pin", "2d", name, user=user)


def test_ls_shows_an_administrator_the_owner_publisher_users_and_pin(node, library):
    pin(node, (BOB, "both.cu"))
    node.run("gc", "--kind", "command")
    Forked(library.build, "own", "code", user=ALICE).result()
    facts = {
        name: [entry[key] for key in ("owner", "publisher", "holders", "pinned_by")]
        for name, entry in entries(node).items()
    }
    assert facts["both.cu"] == [None, "daemon", [ALICE, BOB], [BOB]]
    assert facts["module"] == [ALICE, ALICE, [ALICE], []]
    heading, *rows = node.run("ls", user=ADMIN).stdout.splitlines()
    assert heading.split()[:3] == ["OWNER", "PUBLISHER", "USERS"]
    assert rows[2].split()[:3] == ["everyone", "daemon", f"{ALICE},{BOB}"]
    assert [row[heading.index("PIN") + 2] == "-" for row in rows] == [True, True, False, True]


def test_a_user_sees_no_other_users_name_or_pin(node):
    pin(node, (ALICE, "both.cu"))
    assert entries(node, BOB)["both.cu"]["pinned_until_ms"] == 0
    assert node.json("gc", "--older-than", "1d", user=BOB)["pinned"] == 0
    for ask in (["ls"], ["ls", "--json"], ["log"], ["log", "--json"]):
        words = node.run(*ask, user=BOB).stdout.replace(",", " ").split()
        assert not {str(ALICE), str(CAROL), "alices.cu"} & {word.strip('[]{}":') for word in words}


def test_log_shows_everyone_and_private_reasons_only_to_root(node):
    node.compile("alices.cu", "--", "-DSECRET", user=ALICE)
    for user in (None, ADMIN):
        builds = node.json("log", user=user)["builds"]
        assert [build["uid"] for build in builds] == [ALICE, BOB, ALICE, CAROL, ALICE]
        assert ("SECRET" in builds[-1]["reason"]) == (user is None)
        assert node.run("log", user=user).stdout.splitlines()[2].startswith(f"{BOB} ")


def test_a_long_log_comes_whole(node):
    node.stop()
    database = sqlite3.connect(node.dir / "store.db")
    columns = "uid, name, request, source, outline, cause, reason, built_ms, cost_ms, failed"
    for _ in range(10):
        database.execute(f"INSERT INTO history ({columns}) SELECT {columns} FROM history")
    database.commit()
    database.close()
    assert len(node.start().json("log")["builds"]) == 4 << 10


def test_an_administrator_selects_by_user_publisher_kind_and_key(node):
    def removed_by(*selection):
        before = entries(node).keys()
        node.run("gc", *selection, user=ADMIN)
        return before - entries(node).keys()

    keys = {name: entry["key"] for name, entry in entries(node).items()}
    assert removed_by("--user", CAROL, "--kind", "nvrtc") == set()
    assert removed_by("--kind", "nvrtc", "--older-than", "1h") == set()
    assert removed_by("--publisher", "root") == removed_by("--key", "0" * 64) == set()
    assert removed_by("--user", ALICE) == {"alices.cu"}
    assert entries(node)["both.cu"]["holders"] == [BOB]
    assert removed_by("--publisher", CAROL) == {"module"}
    assert removed_by("--key", keys["bobs.cu"][:11].upper(), "--key", keys["module"]) == {"bobs.cu"}
    assert removed_by("--kind", "nvrtc") == {"both.cu"}
    assert node.compile("both.cu", user=BOB)["outcome"] == "compiled"
    assert removed_by("--publisher", "daemon") == {"both.cu"}


@pytest.mark.parametrize("command", [["gc", "--force"], ["unpin"]], ids=lambda each: each[0])
def test_a_user_selects_only_their_own(node, command):
    pin(node, (ALICE, "alices.cu"), (ALICE, "both.cu"), (BOB, "both.cu"))
    for option in ("--user", "--publisher"):
        assert "administrator" in node.run(*command, option, ALICE, user=BOB, status=3).stderr
    with Client(node, BOB) as bob:
        bob.send(MSG.REMOVE, field(TAG.IDLE_MS, 0) + field(TAG.HOLDER, 2**64 - 1))
        assert bob.refusal().startswith("EDENIED")
    report = node.json(*command, "--key", entries(node)["alices.cu"]["key"], user=BOB)
    assert set(report.values()) == {0}
    node.run(*command, "--publisher", CAROL, user=CAROL)
    assert entries(node).keys() == ALL
    node.run(*command, "--all", user=BOB)
    assert pins(node) == {"alices.cu": [ALICE], "both.cu": [ALICE]}


def test_gc_says_what_pins_held_back_and_can_override_them(node):
    pin(node, (ALICE, "alices.cu"), (ALICE, "both.cu"), (BOB, "both.cu"))
    report = node.json("gc", "--all")
    kept = entries(node)
    assert (report["removed"], report["pinned"], kept.keys()) == (2, 2, {"alices.cu", "both.cu"})
    assert report["pinned_bytes"] == sum(entry["bytes"] for entry in kept.values())
    assert "held back by pins: 1" in node.run("gc", "--all", user=BOB).stdout
    report = node.json("gc", "--all", "--force", user=ADMIN)
    assert (report["removed"], report["pinned"], entries(node)) == (2, 0, {})


def test_pins_are_lifted_by_selection_or_by_warming_with_none(node):
    pin(node, (ALICE, "alices.cu"), (ALICE, "both.cu"), (BOB, "both.cu"), (BOB, "bobs.cu"))
    node.run("warm", "bobs.cu", user=BOB)
    node.run("warm", "--pin", "0", "bobs.cu", user=ADMIN)
    node.run("warm", "--pin", "0", "both.cu", user=BOB)
    assert pins(node) == {"alices.cu": [ALICE], "both.cu": [ALICE], "bobs.cu": [BOB]}
    assert node.json("unpin", "--user", ALICE, user=ADMIN)["unpinned"] == 2
    assert (pins(node), entries(node).keys()) == ({"bobs.cu": [BOB]}, ALL)


def test_a_selection_that_is_not_understood_removes_nothing(node):
    for ask, complaint in (
        (["gc", "--key", ""], "no key"),
        (["gc", "--key", "abc"], "no key"),
        (["gc", "--key", "alices.cu"], "no key"),
        (["gc", "--key", "a" * 65], "no key"),
        (["gc", "--kind", ""], "none of the kinds nvrtc, "),
        (["gc", "--user", ""], "no user"),
        (["gc", "--user", ALICE, "--user", BOB], "more than once"),
        (["gc", "--publisher", "no such user"], "no user"),
        (["gc", "--force"], "needs --all"),
        (["unpin"], "needs --all"),
    ):
        assert complaint in node.run(*ask, status=2).stderr
    with Client(node) as later:
        later.send(MSG.REMOVE, field(TAG.IDLE_MS, 0) + field(9999, "a later condition"))
        assert "upgrade the daemon" in later.refusal()
    assert entries(node).keys() == ALL
