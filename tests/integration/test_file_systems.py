"""Homes and stores on FUSE. Two bindfs mounts of a folder share no lock or socket, as two nodes."""

import gzip
import json
import os
import re
import shutil

import pytest
from harness import ARCH, ROOT, needs_root, write
from harness.kernels import kernel
from harness.nvrtc import TOOLKIT

pytestmark = needs_root

PRELUDE = f"""
    mount -t tmpfs none /run && mount -t tmpfs none /var/tmp
    trap 'kill $started 2>/dev/null || :' EXIT
    fuse() {{
        mkdir -p $1 $2
        bindfs -f $1 $2 >/dev/null 2>&1 & started="$started $!"
        until mountpoint -q $2; do kill -0 $! && sleep 0.02 || exit; done
    }}
    compile="kerncache compile --json $PWD/k.cu --arch {ARCH} --nvrtc {TOOLKIT}"
"""


@pytest.fixture
def run(programs, work):
    """Runs a script that has its own /run and /var/tmp, and returns the objects that it prints."""
    if not shutil.which("bindfs") or not os.access("/dev/fuse", os.W_OK):
        pytest.skip("needs bindfs and /dev/fuse")
    write(work / "k.cu", kernel())

    def run_script(script):
        env = {"KERNCACHE_SOCKET": None, "XDG_CACHE_HOME": None, "HOME": work / "a"}
        done = programs.run_with_own_mounts(PRELUDE + script, env=env, cwd=work)
        return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]

    return run_script


def write_released_store(folder):
    """It has two entries."""
    packed = (ROOT / "tests/releases/0.1.0/store.db.gz").read_bytes()
    return write(folder / "store.db", gzip.decompress(packed))


def test_two_nodes_with_one_home_have_a_store_each_and_share_builds(run, work):
    built, first, fetched, second = run("""
        fuse home a && fuse home b
        $compile && kerncache stats --json && kerncache stop
        mount -t tmpfs none /var/tmp && export HOME=$PWD/b
        $compile && kerncache stats --json && kerncache stop
    """)
    assert (built["outcome"], fetched["outcome"]) == ("compiled", "fetched")
    assert first["dir"] == second["dir"] == "/var/tmp/kerncache-0"
    assert [path.name for path in (work / "home/.cache/kerncache").iterdir()] == ["cluster"]


def test_a_new_store_on_fuse_is_refused_unless_it_is_assumed_to_be_local(run, work):
    (built,) = run("""
        fuse home a && export KERNCACHE_DIR=a/store
        $compile 2>said || echo status $? >>said
        kerncached --private --check 2>>said || echo status $? >>said
        printf '[store]\\nassume_local = yes' >a/store/kerncached.conf
        $compile && kerncache stop
    """)
    refusal = r"a/store is on a file system that is not known .* set store.assume_local\nstatus 3"
    assert len(re.findall(refusal, (work / "said").read_text())) == 2
    assert built["outcome"] == "compiled"


def test_a_released_store_on_fuse_opens_where_it_is_named(run, work):
    write_released_store(work / "home/store")
    verified, stats = run("""
        fuse home a && export KERNCACHE_DIR=a/store
        kerncache verify --json && kerncache stats --json && kerncache stop
    """)
    assert verified == {"checked": 2, "damaged": 0}
    assert "not known to be local" in stats["warnings"][0]


def test_a_released_store_in_the_home_is_copied_with_its_log_and_keeps_its_settings(run, work):
    folder = write_released_store(work / "home/.cache/kerncache").parent
    write(folder / "kerncached.conf", "[store]\nmax_size = 3G\n")
    _, verified, stats, hit = run("""
        old="env KERNCACHE_DIR=home/.cache/kerncache"
        $old $compile
        kill -9 $($old kerncache stats --json | sed 's/.*"pid": \\([0-9]*\\).*/\\1/')
        test -s home/.cache/kerncache/store.db-wal
        fuse home a
        kerncache verify --json && kerncache stats --json && $compile && kerncache stop
    """)
    assert verified == {"checked": 3, "damaged": 0} and hit["outcome"] == "hit"
    assert (stats["dir"], stats["max_size"]) == ("/var/tmp/kerncache-0", 3 << 30)


def test_a_store_that_is_too_large_to_copy_is_named_in_a_warning(run, work):
    os.truncate(write_released_store(work / "home/.cache/kerncache"), 1 << 30)
    (stats,) = run("""
        fuse home a && mount -t tmpfs -o size=100m none /var/tmp
        $compile >/dev/null && kerncache stats --json && kerncache stop
    """)
    assert f"the store in {work}/a/.cache/kerncache was not copied" in stats["warnings"][0]
    assert stats["entries"] == 1


def test_a_container_whose_root_is_on_fuse_keeps_its_store_in_its_home(run, work):
    (work / "a").mkdir()
    (work / "volume").mkdir()
    stats, named = run("""
        mkdir /run/plain && mount --bind / /run/plain && mount --bind $PWD /run/plain$PWD
        fuse /run/plain /run/root
        mount --rbind /proc /run/root/proc && mount --rbind /dev /run/root/dev
        fuse elsewhere volume && mount --bind volume /run/root$PWD/volume
        chroot /run/root sh -ec "
            kerncache verify && kerncache stats --json && kerncache stop
            export KERNCACHE_DIR=$PWD/volume/named
            kerncache verify && kerncache stats --json && kerncache stop"
    """)
    assert (stats["dir"], named["dir"]) == (f"{work}/a/.cache/kerncache", f"{work}/volume/named")
    assert stats["warnings"] == [] and "not known to be local" in named["warnings"][0]


def test_the_users_unit_takes_the_place_of_the_daemon_that_a_client_started(run):
    command = re.search("ExecStart=(.*)", (ROOT / "systemd/user/kerncached.service").read_text())[1]
    _, hit, stats, unit = run(f"""
        fuse home a && $compile
        {command} 2>log & started="$started $!"
        until grep -q serves log; do kill -0 $! && sleep 0.02 || exit; done
        $compile && kerncache stats --json && echo '{{"pid":' $! '}}' && kerncache stop
    """)
    assert hit["outcome"] == "hit"
    assert (stats["pid"], stats["dir"]) == (unit["pid"], "/var/tmp/kerncache-0")
