"""`kerncache cancel` ends a build for good, wherever it runs."""

import sys

import pytest
from harness import ALICE, ARCH, BOB, needs_root, wait_until, write
from harness.forked import Forked
from harness.kernels import ENDLESS, kernel
from harness.library import Failure
from harness.nvrtc import TOOLKIT
from harness.programs import finish
from harness.system import children
from harness.wire import MSG, Client, recipe_spec


@pytest.fixture
def endless(work):
    return ["compile", write(work / "endless.cu", ENDLESS), "--arch", ARCH]


def cancel(daemon, doing, **options):
    """Cancels the request with this status, once there is one."""
    daemon.await_requests(doing)
    return daemon.json("cancel", daemon.requests(doing)[0]["id"], **options)["canceled"]


def test_the_worker_ends_and_so_do_the_same_users_waiters(daemon, endless):
    ranks = [daemon.spawn(*endless) for _ in range(3)]
    daemon.await_requests("waiting for process", 2)
    wait_until(daemon.workers, "the worker")
    assert cancel(daemon, "building") == 1
    for rank in ranks:
        assert "canceled by its user" in finish(rank, 3).stderr
    wait_until(lambda: not daemon.workers(), "the worker's end")
    stats = daemon.stats()
    assert (daemon.requests(), stats["running"], stats["queued_bytes"]) == ([], 0, 0)


def test_a_queued_build_and_a_waiter_go_alone(use_daemon, work):
    daemon = use_daemon({"build.jobs": 1})
    first, second = (["compile", write(work / f"{n}.cu", kernel()), "--arch", ARCH] for n in "ab")
    with daemon.builds_held():
        builder = daemon.spawn(*first)
        daemon.await_requests("building")
        waiter, queued = daemon.spawn(*first), daemon.spawn(*second)
        assert cancel(daemon, "waiting for process") == 1
        daemon.await_requests("queued")
        assert daemon.json("cancel", "--pid", queued.pid)["canceled"] == 1
        finish(waiter, 3), finish(queued, 3)
    finish(builder)
    assert daemon.run(*second).stdout.startswith("compiled")


@needs_root
def test_only_its_user_or_an_administrator_may_and_another_user_takes_over(daemon, library, work):
    source = write(work / "k.cu", kernel())
    with daemon.builds_held():
        alice = Forked(library.compile, source, user=ALICE)
        assert cancel(daemon, "building", user=BOB, status=1) == 0
        daemon.run("cancel", "--pid", alice.pid, user=BOB, status=1)
        assert "administrator" in daemon.run("cancel", "--user", ALICE, user=BOB, status=3).stderr
        bob = Forked(library.compile, source, user=BOB)
        daemon.await_requests("waiting for the same build")
        assert daemon.json("cancel", "--user", ALICE)["canceled"] == 1
        with pytest.raises(Failure, match="EABORTED: the build was canceled by an administrator"):
            alice.result()
    assert bob.result().outcome == "compiled"


def test_a_builder_and_its_waiters_go_at_once(daemon):
    clients = [Client(daemon) for _ in range(4)]
    for client in clients:
        client.send(MSG.LOOKUP, recipe_spec("r"))
    daemon.await_requests("waiting for process", 3)
    assert daemon.json("cancel", *(row["id"] for row in daemon.requests()))["canceled"] == 4
    for client in clients:
        with client:
            answer = client.receive()[0]
            assert answer == MSG.ERROR or (answer, client.receive()[0]) == (MSG.LEASE, MSG.ERROR)


def test_the_callers_own_nvrtc_is_stopped(use_daemon, endless):
    daemon = use_daemon({"toolchains.search": "no"})
    if not daemon.stats()["shared"]:
        pytest.skip("needs root, since a private daemon loads its user's NVRTC")
    builder = daemon.spawn(*endless, "--nvrtc", TOOLKIT)
    wait_until(lambda: children(builder.pid), "the caller's worker")
    assert cancel(daemon, "building under a lease") == 1
    assert "canceled" in finish(builder, 3).stderr


def test_the_callers_compiler_is_stopped(daemon, work):
    source = write(work / "k.cu", "#include <string>\n" + ENDLESS)
    builder = daemon.spawn("compile", source, "--arch", ARCH, "--", "-Xcompiler", "-O1")
    assert cancel(daemon, "building under a lease") == 1
    assert "canceled" in finish(builder, 3).stderr


def test_a_program_under_run_does_not_build_it_itself(daemon):
    job = f"""
import ctypes
nvrtc, program = ctypes.CDLL({str(next(TOOLKIT.glob("lib*/libnvrtc.so")))!r}), ctypes.c_void_p()
nvrtc.nvrtcCreateProgram(ctypes.byref(program), {ENDLESS.encode()!r}, b"k.cu", 0, None, None)
print(nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"-arch=sm_80")))
log = ctypes.create_string_buffer(1000)
nvrtc.nvrtcGetProgramLog(program, log)
print(log.value.decode())"""
    program = daemon.spawn("run", "--", sys.executable, "-c", job)
    assert cancel(daemon, "building") == 1
    assert finish(program).stdout.startswith("6\nthe build was canceled")


def test_it_needs_to_be_told_which(daemon):
    for arguments in ([], ["k.cu"], ["--pid", 0]):
        daemon.run("cancel", *arguments, status=2)
