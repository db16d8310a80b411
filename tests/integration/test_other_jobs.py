"""What befalls the job that started a daemon fails no other job, and holds none up for long."""

import os
import resource
import shutil
import signal
import time

import pytest
from harness import ALICE, ARCH, needs_root, wait_until, write
from harness.forked import Forked
from harness.kernels import ENDLESS, kernel, mark_of, marked
from harness.library import Failure
from harness.nvrtc import TOOLKIT
from harness.programs import finish
from harness.system import children, cpu_seconds, process_status, suspended

GIVING_UP_S = 4  # after which a client takes a daemon that stands still for suspended


# A private daemon would load the client's NVRTC itself.
@pytest.mark.parametrize("builder", ["daemon", pytest.param("client", marks=needs_root)])
@pytest.mark.parametrize("fate", ["SIGTERM", "SIGHUP", "SIGUSR1", "SIGSEGV"])
def test_a_worker_is_retried_if_it_was_killed_from_outside(use_daemon, work, builder, fate):
    daemon = use_daemon({"toolchains.search": "no"} if builder == "client" else {})
    header = write(work / "value.h", ENDLESS)
    source = write(work / "k.cu", kernel("VALUE", "value.h"))
    client = daemon.spawn("compile", source, "--arch", ARCH, "--nvrtc", TOOLKIT)
    workers = daemon.workers if builder == "daemon" else lambda: children(client.pid)
    (worker,) = wait_until(lambda: [pid for pid in workers() if cpu_seconds(pid) > 0.5])
    write(header, "#define VALUE 1\n")
    os.kill(worker, signal.Signals[fate])
    finish(client, 3 if fate == "SIGSEGV" else 0)


def test_a_build_is_not_timed_out_for_the_time_that_it_was_suspended(use_daemon, work):
    daemon = use_daemon({"build.timeout": "3s"})
    with daemon.builds_held():
        client = daemon.spawn("compile", write(work / "k.cu", kernel()), "--arch", ARCH)
        daemon.await_requests("building")
        with suspended(client.pid), suspended(daemon.pid):
            time.sleep(3.5)
    assert "not cached" not in finish(client).stderr


@pytest.fixture
def daemon_pid(programs, private_dir):
    return programs.json("stats")["pid"]


def test_clients_build_for_themselves_and_only_the_first_waits(daemon_pid, programs, library, work):
    write(work / "mark.h", '#define MARK "right"\n')
    source = write(work / "k.cu", marked("MARK", "mark.h"))
    cached = library.compile(source, nvrtc=TOOLKIT)  # which leaves a connection in the pool
    statuses = []
    with suspended(daemon_pid):
        arguments = ["compile", source, "--arch", ARCH, "-o", work / "k.cubin"]
        done = programs.run(*arguments, env={"CUDA_HOME": None})  # so it has to find an NVRTC
        assert f"not cached: the daemon (process {daemon_pid}) is suspended" in done.stderr
        assert mark_of((work / "k.cubin").read_bytes()) == "right"
        assert "is suspended" in programs.run("stats", status=3).stderr

        own = library.compile(source, nvrtc=TOOLKIT, on_wait=statuses.append)
        assert (own.code, own.outcome, own.key) == (cached.code, "compiled", "")
        built = library.build("recipe", b"module", source, on_wait=statuses.append)
        assert (built.code, built.key) == (b"module", "")
        with pytest.raises(Failure, match=r"EBUILD.*k\.cu.*undefined"):
            library.compile(source, kernel("unknown"), nvrtc=TOOLKIT)
    assert statuses.count("looking up") <= 2  # the ticks on the pooled connection

    assert library.compile(source, nvrtc=TOOLKIT).outcome == "hit"
    assert library.build("recipe", b"module", source).key


@pytest.mark.slow
def test_nvcc_builds_without_a_suspended_daemon(daemon_pid, library, work):
    with suspended(daemon_pid):
        built = library.compile(work / "k.cu", "#include <stdexcept>\n" + marked('"nvcc"'))
    assert (mark_of(built.code), built.toolchain[:4], built.key) == ("nvcc", "nvcc", "")


def test_a_build_under_a_lease_outlasts_the_daemons_suspension(daemon_pid, library):
    with library.claim("recipe") as lease, suspended(daemon_pid):
        built = lease.publish(b"module")
    assert (built.code, built.key) == (b"module", "")


def test_a_suspended_daemon_that_only_holds_its_locks_is_found(daemon_pid, library, private_dir):
    """As when it is suspended while it starts or drains."""
    with suspended(daemon_pid):
        (private_dir / "socket").unlink()
        assert Forked(library.build, "recipe", b"module").result().key == ""
    assert Forked(library.build, "recipe", b"module").result().key


def test_a_daemon_that_is_silent_but_at_work_is_waited_for(daemon, work):
    arguments = ["compile", write(work / "k.cu", kernel()), "--arch", ARCH]
    with daemon.builds_held():
        first = daemon.spawn(*arguments)
        daemon.await_requests("building")
        daemon.process.terminate()
        wait_until(lambda: "stopping" in daemon.log)
        second = daemon.spawn(*arguments)  # whom a draining daemon does not accept
        time.sleep(GIVING_UP_S + 2)
        assert second.poll() is None and not children(second.pid)
    finish(first)
    daemon.wait()
    daemon.start()
    assert finish(second).stdout.startswith("hit")


def limited(nice=0, **limits):
    def apply():
        os.nice(nice)
        for name, value in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))

    return {"preexec_fn": apply}


@needs_root
def test_a_daemon_with_the_right_to_sheds_its_jobs_nice_level(programs, private_dir):
    if os.getpriority(os.PRIO_PROCESS, 0) > 0:
        pytest.skip("needs to run at the usual priority")
    pid = programs.json("stats", **limited(nice=10))["pid"]
    assert os.getpriority(os.PRIO_PROCESS, pid) == 0


@pytest.fixture
def as_alice(programs, work):
    (work / "alice").mkdir()
    shutil.chown(work / "alice", ALICE, ALICE)
    options = {"user": ALICE, "env": {"KERNCACHE_SOCKET": None, "KERNCACHE_DIR": work / "alice"}}
    yield options
    programs.run("stop", status=None, **options)


@needs_root
@pytest.mark.parametrize(
    "limits", [{"nice": 5}, {"AS": 2 << 30}, {"FSIZE": 1 << 20}, {"CPU": 60}, {"STACK": 1 << 20}]
)
def test_a_job_with_looser_limits_replaces_the_daemon(programs, as_alice, limits):
    first = programs.json("stats", **as_alice, **limited(**limits))["pid"]
    assert programs.json("stats", **as_alice, **limited(**limits))["pid"] == first
    second = programs.json("stats", **as_alice)["pid"]
    wait_until(lambda: not process_status(first))
    assert programs.json("stats", **as_alice, **limited(**limits))["pid"] == second


@needs_root
def test_a_job_with_other_limits_builds_what_the_daemon_cannot(programs, as_alice, work):
    pid = programs.json("stats", **as_alice, **limited(DATA=100 << 20))["pid"]
    source = write(work / "k.cu", "#include <cub/block/block_reduce.cuh>\n" + kernel())
    other = {**as_alice, **limited(CPU=600)}
    done = programs.run("compile", source, "--arch", ARCH, **other)
    assert "not cached: the daemon is too limited" in done.stderr
    assert programs.json("stats", **other)["pid"] == pid


@pytest.mark.parametrize("size", [512 << 10, 1 << 40])
def test_a_daemon_sheds_its_jobs_stack_size(programs, private_dir, size):
    hard = resource.getrlimit(resource.RLIMIT_STACK)[1]
    if hard != resource.RLIM_INFINITY:
        pytest.skip("needs a stack without a hard limit")
    job = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_STACK, (size, hard))}
    pid = programs.json("stats", **job)["pid"]
    assert resource.prlimit(pid, resource.RLIMIT_STACK) == (8 << 20, hard)


def test_a_client_builds_if_a_limit_kills_every_load_of_nvrtc(daemon, work):
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    source = write(work / "k.cu", kernel())
    done = daemon.json("compile", source, "--arch", ARCH, "--nvrtc", TOOLKIT)
    assert done["outcome"] == "compiled"
