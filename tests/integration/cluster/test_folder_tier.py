"""The tier in a folder: its size, its modes, and the default for a home on the network."""

import os
import random
import re
import shutil

import pytest
from harness import ALICE, ARCH, BOB, BUILD, needs_root, write
from harness.forked import Forked
from harness.kernels import kernel
from harness.manual import run_examples
from harness.tiers import await_quiet, write_secret


@pytest.fixture
def start_private(start_daemon, work):
    """A private daemon of a user with that home. One named nfs is on the network."""
    pretend_nfs = shutil.copy(BUILD / "tests/integration/libpretend_nfs.so", work)

    def start(home, settings=()):
        (work / home).mkdir(exist_ok=True)
        env = {"HOME": work / home, "XDG_CACHE_HOME": None, "LD_PRELOAD": pretend_nfs}
        return start_daemon({"cluster.timeout": "1m", **dict(settings)}, "--private", env=env)

    return start


def test_a_home_on_the_network_carries_builds_to_the_next_node(start_private, on, work):
    first, second = start_private("nfs"), start_private("nfs")
    source = write(work / "k.cu", kernel())
    assert [node.compile(source)["outcome"] for node in (first, second)] == ["compiled", "fetched"]
    on(first).build("extension", "built")
    assert on(second).build("extension", "unused").code == b"built"

    tier = work / "nfs/.cache/kerncache/cluster"
    assert first.stats()["cluster"]["url"] == f"file://{tier}"
    assert all(path.stat().st_mode & 0o077 == 0 for path in [tier, *tier.glob("*")])


def test_there_is_no_tier_for_a_local_home_or_when_turned_off(start_private, work):
    assert "cluster" not in start_private("local").stats()
    assert "cluster" not in start_private("nfs", {"cluster.url": "none"}).stats()
    assert not [*(work / "local").iterdir(), *(work / "nfs").iterdir()]


def test_a_home_that_cannot_hold_the_tier_does_not_stop_the_daemon(start_private, on, work):
    write(work / "nfs/.cache", "a file")
    node = start_private("nfs")
    assert on(node).build("r", "built").code == b"built"
    assert "builds stay on this node" in node.log


@needs_root
def test_a_home_that_is_closed_counts_as_empty(start_daemon, work):
    (work / "home").mkdir(0o700)
    node = start_daemon(user=ALICE, env={"HOME": work / "home", "XDG_CONFIG_HOME": None})
    assert "cluster" not in node.stats(user=ALICE)


@needs_root
def test_a_private_daemon_refuses_the_operators_key(folder, programs, work):
    os.chown(folder.key_file, 0, ALICE)
    folder.key_file.chmod(0o640)
    arguments = [f"--set={key}={value}" for key, value in folder.settings.items()]
    (work / "store").mkdir()
    os.chown(work / "store", ALICE, ALICE)
    done = programs.run(
        "--dir", work / "store", *arguments, program="kerncached", user=ALICE, status=2
    )
    assert "a private daemon needs a key of its own" in done.stderr


@needs_root
def test_a_group_can_share_a_folder(folder, start_node, work):
    team = 61100
    folder.path.mkdir()
    os.chown(folder.path, 0, team)
    folder.path.chmod(0o2770)
    source = write(work / "k.cu", kernel())
    outcomes = []
    for user in (ALICE, BOB):
        key = write_secret(work / f"{user}.key")
        os.chown(key, user, user)
        node = start_node(folder, {"cluster.key_file": key}, user=user, extra_groups=[team])
        outcomes.append(node.compile(source, user=user)["outcome"])
        node.stop()
    assert outcomes == ["compiled", "fetched"]
    assert all(path.stat().st_mode & 0o007 == 0 for path in folder.path.rglob("*"))


def test_the_folder_stays_within_its_size_and_spares_other_files(folder, start_node, on):
    bystander = write(folder.path / "notes.txt", "mine")
    os.utime(bystander, (0, 0))
    node = start_node(folder, {"cluster.max_size": "1M"})
    for number in range(40):
        on(node).build(number, random.Random(number).randbytes(100 << 10))
        await_quiet(node, folder, number + 1)
    node.stop()
    assert 500 << 10 < sum(path.stat().st_size for path in folder.objects()) <= 1 << 20
    assert bystander.read_text() == "mine"
    other = start_node(folder)
    assert on(other).build(39, "unused").outcome == "fetched"
    assert on(other).build(0, "built again").outcome == "compiled"


def test_a_removed_folder_is_made_again(folder, start_node, on):
    first, second = start_node(folder), start_node(folder)
    on(first).build("before", "built")
    first.restart()
    shutil.rmtree(folder.path)
    on(first).build("after", "built")
    assert on(second).build("after", "unused").code == b"built"


@pytest.mark.parametrize(
    ("tier", "setup", "options"),
    [
        ("mnt/lab/tier", "", "--set cluster.key_file=key"),
        ("mnt/lab/tier", "", "--private"),
        ("mnt", "mount --bind fstab /etc/fstab", "--set cluster.key_file=key"),
        ("mnt/tier", "mount --bind fstab /etc/fstab", "--private"),
    ],
)
def test_a_tier_is_down_while_it_is_not_mounted(programs, work, tier, setup, options):
    script = f"""
        mkdir mnt
        {setup}
        kerncached --socket socket --dir store --set cluster.url=file://$PWD/{tier} {options} &
        trap "kill $!" EXIT
        until kerncache stats >/dev/null 2>&1; do kill -0 $! && sleep 0.1 || exit; done
        show() {{ kerncache stats --json; kerncache warm k.cu || echo not warm; }}
        show; rmdir mnt; mkdir mnt
        mount -t tmpfs none mnt && mkdir mnt/lab
        until kerncache stats --prometheus | grep -qx 'kerncache_cluster_up 1'; do sleep 0.1; done
        kerncache warm k.cu
        umount -l mnt
        show; rmdir mnt
    """
    write(work / "k.cu", kernel()), write_secret(work / "key")
    write(work / "fstab", f"server:/export {work}/mnt/ nfs defaults 0 0\n")
    env = {"KERNCACHE_SOCKET": work / "socket", "KERNCACHE_ARCH": ARCH}
    said = programs.run_with_own_mounts(script, env=env, cwd=work).stdout
    assert re.findall(r'"up": (\w+)', said) == ["false"] * 2
    assert said.count("not warm\n") == said.count("mounted") == 2


@needs_root
def test_a_folder_that_is_read_only_still_serves(folder, start_node, on, work):
    folder.path.mkdir()
    os.chown(folder.path, 0, ALICE)
    folder.path.chmod(0o2750)
    writer = start_node(folder)
    source = write(work / "k.cu", kernel())
    writer.compile(source)
    writer.stop()

    os.chown(folder.key_file, ALICE, ALICE)
    reader = start_node(folder, user=ALICE)
    assert reader.compile(source, user=ALICE)["outcome"] == "fetched"
    assert Forked(on(reader).build, "r", "built", user=ALICE).result().code == b"built"
    reader.stop()
    assert reader.log.count("Permission denied") == 1


def test_the_examples_of_the_manual(programs, work):
    env = {**os.environ, "PATH": f"{programs.bin}:{os.environ['PATH']}"}
    del env["KERNCACHE_SOCKET"]
    try:
        assert run_examples("cluster.md", work, env=env) == 8
    finally:
        for socket in work.glob("*/socket"):
            programs.run("stop", env={"KERNCACHE_SOCKET": socket})


def test_a_thread_that_outlasts_the_daemons_end_still_has_openssl(folder, start_node):
    library = BUILD / "tests/integration/libuses_openssl_last.so"
    start_node(folder, env={"LD_PRELOAD": library}).stop()
