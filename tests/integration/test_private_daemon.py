"""The daemon that starts by itself, and the order in which a client looks for one."""

import collections
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import ALICE, ARCH, BUILD, needs_root, wait_until, write
from harness.forked import Forked
from harness.kernels import kernel
from harness.library import Failure
from harness.nvrtc import TOOLKIT
from harness.programs import finish
from harness.system import process_status


@pytest.fixture
def compile_arguments(work):
    return ["compile", write(work / "k.cu", kernel()), "--arch", ARCH, "--nvrtc", TOOLKIT]


def daemons_of(folder):
    def serves(process):
        try:
            return (process / "cmdline").read_bytes().endswith(os.fsencode(f"--dir\0{folder}\0"))
        except OSError:
            return False

    return [int(process.name) for process in Path("/proc").glob("[0-9]*") if serves(process)]


def test_64_processes_start_one_daemon_and_one_compile(programs, private_dir, compile_arguments):
    clients = [programs.spawn(*compile_arguments, "--json") for _ in range(64)]
    outcomes = collections.Counter(
        json.loads(finish(client).stdout)["outcome"] for client in clients
    )
    stats = programs.json("stats")
    assert outcomes["compiled"] == stats["builds"] == 1
    wait_until(lambda: daemons_of(private_dir) == [stats["pid"]])


def test_it_keeps_nothing_of_its_starter(programs, private_dir, compile_arguments, work):
    reader, writer = os.pipe()
    programs.run(*compile_arguments, pass_fds=[writer], cwd=work, env={"JOB_SECRET": "1"})
    os.close(writer)
    with os.fdopen(reader) as pipe:
        os.set_blocking(reader, False)
        assert os.read(pipe.fileno(), 1) == b""
    stats = programs.json("stats")
    process = Path(f"/proc/{stats['pid']}")
    assert b"JOB_SECRET" not in (process / "environ").read_bytes()
    assert os.readlink(process / "cwd") == "/" and os.getsid(stats["pid"]) != os.getsid(0)
    assert not stats["shared"] and private_dir.stat().st_mode & 0o777 == 0o700


def test_it_exits_when_idle_and_returns_with_its_entries(programs, private_dir, compile_arguments):
    write(private_dir / "kerncached.conf", "[server]\nidle_timeout = 300ms\n")
    assert programs.json(*compile_arguments)["outcome"] == "compiled"
    wait_until(lambda: not daemons_of(private_dir))
    assert programs.json(*compile_arguments)["outcome"] == "hit"


@pytest.mark.parametrize("fault", ["kill", "folder removed", "socket removed"])
def test_a_running_process_gets_over_its_loss(programs, library, private_dir, work, fault):
    library.compile(work / "k.cu", kernel(1), nvrtc=TOOLKIT)
    pid = programs.json("stats")["pid"]
    if fault == "kill":
        os.kill(pid, signal.SIGKILL)
    elif fault == "folder removed":
        shutil.rmtree(private_dir)
    else:
        (private_dir / "socket").unlink()
    assert programs.json("stats")["pid"] != pid
    assert library.compile(work / "k.cu", kernel(2), nvrtc=TOOLKIT).outcome == "compiled"
    wait_until(lambda: not process_status(pid))


def test_why_it_cannot_start_reaches_the_caller(programs, private_dir, compile_arguments):
    config = write(private_dir / "kerncached.conf", "[store]\nmax_size = lots\n")
    assert f"{config}:2: store.max_size" in programs.run(*compile_arguments, status=3).stderr


def test_its_folder_may_lie_deep(programs, private_dir, compile_arguments):
    env = {"KERNCACHE_DIR": private_dir / ("deep é " * 30)}
    assert programs.json(*compile_arguments, env=env)["outcome"] == "compiled"
    assert programs.json("stop", env=env)["stopped"]


@needs_root
def test_the_order_of_places(programs, work):
    """In a mount namespace with its own /run and /var/tmp, so the machine's are never reached."""
    script = f"""
        mount -t tmpfs none /run && mount -t tmpfs none /var/tmp
        install -d -o {ALICE} home nfs cache named
        alice() {{ setpriv --reuid {ALICE} --regid {ALICE} --clear-groups env "$@"; }}
        private() {{ alice "$@" kerncache stats --json && alice "$@" kerncache stop; }}
        private HOME=$PWD/home
        private HOME=$PWD/home XDG_CACHE_HOME=$PWD/cache
        private HOME=$PWD/nfs LD_PRELOAD=$PWD/nfs.so
        private HOME=/nonexistent
        mkdir -m 700 closed && private HOME=$PWD/closed

        kerncached --socket /run/kerncache/socket --dir system >log 2>&1 &
        trap "kill $! 2>/dev/null || :" EXIT
        until [ -S /run/kerncache/socket ]; do kill -0 $! && sleep 0.1 || exit; done
        alice HOME=$PWD/home kerncache stats --json
        private KERNCACHE_DIR=named
        alice KERNCACHE_DIR=named KERNCACHE_SOCKET=/run/kerncache/socket kerncache stats --json
        kerncache stop
    """
    shutil.copy(BUILD / "tests/integration/libpretend_nfs.so", work / "nfs.so")
    env = {"KERNCACHE_SOCKET": None, "XDG_CACHE_HOME": None, "XDG_CONFIG_HOME": None}
    done = programs.run_with_own_mounts(script, env=env, cwd=work)
    assert re.findall(r'"dir": "([^"]+)"', done.stdout.replace(f"{work}/", "")) == [
        "home/.cache/kerncache",
        "cache/kerncache",
        *[f"/var/tmp/kerncache-{ALICE}"] * 3,
        "system",
        "named",
        "system",
    ]


def test_a_daemon_that_hangs_on_its_settings_is_given_up(private_dir, library):
    private_dir.mkdir()
    os.mkfifo(private_dir / "kerncached.conf")
    with pytest.raises(Failure, match="ETIMEOUT"):
        Forked(library.build, "r", "unused", timeout_ms=500).result()
    with pytest.raises(OSError, match="No such device"):  # nobody is left reading it
        os.open(private_dir / "kerncached.conf", os.O_WRONLY | os.O_NONBLOCK)
