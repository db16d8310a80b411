"""A new client replaces an older private daemon, and no other."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ARCH, Programs, wait_until, write
from harness.kernels import kernel
from harness.library import Library
from harness.nvrtc import TOOLKIT
from harness.programs import finish
from harness.system import children, process_status, suspended

pytestmark = pytest.mark.slow


@pytest.fixture
def old_pid(old, private_dir):
    """Of a private daemon that a client of the release has started."""
    return old.json("stats")["pid"]


def compile_arguments(work, value):
    source = write(work / f"{value}.cu", kernel(value))
    return ["compile", source, "--arch", ARCH, "--nvrtc", TOOLKIT]


def serving_program(client):
    return os.readlink(f"/proc/{client.json('stats')['pid']}/exe")


def log_of(folder):
    return (folder / "kerncached.log").read_text()


def test_a_new_client_replaces_it_and_old_clients_carry_on(
    old, programs, old_pid, private_dir, work
):
    assert old.json(*compile_arguments(work, 1))["outcome"] == "compiled"
    assert programs.json(*compile_arguments(work, 1))["outcome"] == "hit"
    wait_until(lambda: not process_status(old_pid))
    for client in 2 * [old, programs]:
        assert client.json(*compile_arguments(work, 1))["outcome"] == "hit"
        assert serving_program(client) == str(programs.bin / "kerncached")
    assert log_of(private_dir).count(" serves ") == 2


def test_builds_and_leases_under_way_ride_through(old, programs, old_pid, private_dir, work):
    old.run(*compile_arguments(work, 1))
    (zygote,) = children(old_pid)
    with Library(old).claim("a recipe") as lease:
        with suspended(zygote):
            building = old.spawn(*compile_arguments(work, 2), "--json")
            wait_until(lambda: "building" in [row["status"] for row in old.json("ps")["requests"]])
            replacing = programs.spawn(*compile_arguments(work, 2), "--json")
            wait_until(lambda: "stopping" in log_of(private_dir))
            latecomer = old.spawn(*compile_arguments(work, 2), "--json")
        clients = building, replacing, latecomer
        outcomes = [json.loads(finish(client).stdout)["outcome"] for client in clients]
        assert outcomes == ["compiled", "hit", "hit"]
        assert lease.publish("built meanwhile").key
    assert Library(programs).build("a recipe", "built again").code == b"built meanwhile"


def test_crowds_of_old_and_new_clients_end_with_one_replacement(
    old, programs, old_pid, private_dir
):
    def keep_asking(library):
        while not done.is_set():
            assert library.build("a recipe", "code").code == b"code"

    done = threading.Event()
    with ThreadPoolExecutor(8) as pool:
        asking = [pool.submit(keep_asking, Library(old)) for _ in range(8)]
        try:
            clients = [programs.spawn("stats", "--json") for _ in range(16)]
            pids = {json.loads(finish(client).stdout)["pid"] for client in clients}
        finally:
            done.set()
        for future in asking:
            future.result()
    assert len(pids) == 1 and old_pid not in pids
    assert log_of(private_dir).count(" serves ") == 2


def test_one_named_by_its_socket_stays(programs, old_pid, private_dir):
    env = {"KERNCACHE_SOCKET": private_dir / "socket"}
    assert programs.json("stats", env=env)["pid"] == old_pid


@pytest.mark.parametrize("arguments", [[], ["--private"]], ids=["as root's", "private"])
def test_one_that_no_client_started_stays(old, programs, private_dir, arguments):
    """As under systemd, which would start the same program again."""
    daemon = old.spawn("--dir", private_dir, *arguments, program="kerncached")
    try:
        wait_until((private_dir / "socket").exists)
        assert programs.json("stats")["pid"] == daemon.pid
    finally:
        daemon.terminate()
        finish(daemon)


@pytest.mark.parametrize("own_program", ["missing", "broken", "as old"])
def test_it_stays_if_the_client_has_no_newer_daemon(old, old_pid, work, own_program):
    client = Programs(work)
    program = client.bin / "kerncached"
    program.unlink()
    if own_program == "broken":
        write(program, "#!/bin/sh\necho cannot start >&2; exit 3").chmod(0o755)
    elif own_program == "as old":
        shutil.copy(old.bin / "kerncached", program)
    assert client.json(*compile_arguments(work, 1))["outcome"] == "compiled"
    assert client.json("stats")["pid"] == old_pid


def test_stop_starts_no_other(programs, old_pid, private_dir):
    assert programs.json("stop")["pid"] == old_pid
    assert log_of(private_dir).count(" serves ") == 1
