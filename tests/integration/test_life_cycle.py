"""The daemon as an operator runs it: its configuration, its signals, and systemd's protocols."""

import os
import shutil
import signal
import socket

import pytest
from harness import ARCH, wait_until, write
from harness.forked import Forked
from harness.kernels import kernel
from harness.programs import finish
from harness.system import children, process_status


def refusal(programs, work, *arguments, status=2):
    places = ["--dir", work / "store", "--socket", work / "socket"]
    return programs.run(*places, *arguments, program="kerncached", status=status).stderr


def test_a_bad_configuration_names_its_file_line_and_key(programs, work):
    config = write(work / "my é.conf", "[store]\n\nmax_size = plenty\n")
    assert f"{config}:3: store.max_size: 'plenty'" in refusal(programs, work, "--config", config)
    assert "none.conf: No such file" in refusal(programs, work, "--config", work / "none.conf")
    assert "Is a directory" in refusal(programs, work, "--config", work)
    assert "build.jbos: there is no such" in refusal(programs, work, "--set", "build.jbos=1")
    assert "--help" in refusal(programs, work, "--frobnicate")


def test_sighup_reloads_a_good_configuration_and_keeps_the_old_for_a_bad(use_daemon, library, work):
    config = write(work / "k.conf", "[build]\njobs = 3\ntimeout = 1m\n")
    daemon = use_daemon({"store.memory": "1M"}, "--config", config)
    for number in range(8):
        library.build(number, os.urandom(200_000))
    write(config, "[build]\njobs = 5\n[store]\nmax_size = 1M\n")
    os.kill(daemon.pid, signal.SIGHUP)
    wait_until(lambda: daemon.stats()["jobs"] == 5)
    assert daemon.stats()["bytes"] <= 1 << 20

    write(config, "[build]\njobs = 7\ntimeout = soon\n")
    os.kill(daemon.pid, signal.SIGHUP)
    wait_until(lambda: f"{config}:3: build.timeout" in daemon.log)
    assert daemon.stats()["jobs"] == 5


def test_sigterm_lets_builds_finish_and_keeps_them(use_daemon, library, work):
    daemon = use_daemon({"build.jobs": 1})
    with daemon.builds_held():
        askers = [Forked(library.compile, work / "k.cu", kernel(value)) for value in range(2)]
        daemon.await_requests("queued")
        forkers = children(daemon.pid)
        daemon.process.terminate()
        wait_until(lambda: "stopping" in daemon.log)
    assert [asker.result().outcome for asker in askers] == ["compiled"] * 2
    daemon.wait()
    assert not any(map(process_status, forkers))
    assert daemon.start().stats()["entries"] == 2


def test_one_spare_worker_waits_holds_nothing_and_goes_with_the_daemon(daemon, library, work):
    def spare_after(value):
        assert library.compile(work / "k.cu", kernel(value)).outcome == "compiled"
        wait_until(lambda: daemon.workers("kerncache-spare"))
        (spare,) = daemon.workers("kerncache-spare")
        return spare

    first, second = spare_after(1), spare_after(2)
    assert first != second
    # Standard output, standard error, and the socket that its order will come by.
    wait_until(lambda: len(os.listdir(f"/proc/{second}/fd")) == 3)
    os.kill(second, signal.SIGKILL)
    wait_until(lambda: not process_status(second))
    third = spare_after(3)
    daemon.stop()
    wait_until(lambda: not process_status(third))


def test_a_second_daemon_takes_neither_socket_nor_store(daemon, programs, work):
    for option, taken in (("--socket", daemon.socket), ("--dir", daemon.dir)):
        assert f"{taken} is in use" in refusal(programs, work, option, taken, status=3)
    assert daemon.stats()["pid"] == daemon.pid


def test_a_file_in_the_sockets_place_is_left_alone(programs, work):
    write(work / "socket", "somebody's")
    assert "is not a socket" in refusal(programs, work, status=3)
    assert (work / "socket").read_text() == "somebody's"


def test_systemd_hears_of_readiness_life_and_the_end(start_daemon, work):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(work / "notify"))
        manager.settimeout(60)
        daemon = start_daemon(env={"NOTIFY_SOCKET": work / "notify", "WATCHDOG_USEC": 400_000})
        assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        daemon.stop()
        assert b"STOPPING=1" in iter(lambda: manager.recv(99), b"")


def test_the_first_client_activates_it(programs, work):
    if not (activator := shutil.which("systemd-socket-activate")):
        pytest.skip("needs systemd-socket-activate")
    command = [programs.bin / "kerncached", "--dir", work / "store"]
    service = programs.spawn("--listen", work / "activated", *command, program=activator)
    try:
        wait_until((work / "activated").exists)
        source, env = write(work / "k.cu", kernel()), {"KERNCACHE_SOCKET": work / "activated"}
        assert programs.json("compile", source, "--arch", ARCH, env=env)["outcome"] == "compiled"
    finally:
        service.terminate()
        finish(service)
    assert (work / "activated").is_socket() and not (work / "store/socket").exists()


def test_sigterm_is_handled_from_the_moment_that_the_socket_listens(daemon):
    for _ in range(20):
        daemon.stop()
        daemon.launch()
        while not daemon.is_listening():
            pass
