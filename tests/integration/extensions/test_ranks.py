"""Many processes that load one extension, beside plain PyTorch."""

import os
import re
import signal
import socket
import subprocess

import pytest
from harness import BUILD, wait_until
from projects import CACHED, PLAIN

pytestmark = pytest.mark.slow

RANK = """
import os, pathlib, time
from torch.utils.cpp_extension import load

for name, source in (("good", "module.cpp"), ("bad", "broken.cpp")):
    pathlib.Path(f"ready-{name}-{os.environ['RANK']}").touch()
    while len(list(pathlib.Path().glob(f"ready-{name}-*"))) < 8:
        time.sleep(0.01)
    try:
        outcome = load(NAME + name, [source]).value()
    except Exception as error:
        outcome = error
    pathlib.Path(f"{name}-{os.environ['RANK']}").write_text(str(outcome))
"""


def torchrun(project, *prefix):
    """What eight ranks get from a source that builds, and from one that does not."""
    project.write("broken.cpp", "#error the real cause\n")
    project.write("job.py", f"NAME = {project.name!r}\n{RANK}")
    project.use_compiler(before="sleep 1")
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=8", "--master-addr=127.0.0.1"]
    environment = {**project.forks.environment, **project.environment}
    del environment["PYTHONPATH"]
    subprocess.run(
        [*prefix, project.forks.python, *launch, f"--master-port={free_port()}", "job.py"],
        cwd=project.folder,
        env=environment,
        check=True,
    )
    return [
        [(project.folder / f"{n}-{rank}").read_text() for rank in range(8)] for n in ("good", "bad")
    ]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_eight_ranks_build_once_and_all_learn_why_a_build_failed(project):
    good, bad = torchrun(project, BUILD / "bin/kerncache", "run", "--")
    assert good == ["1"] * 8
    assert all("the real cause" in message and "broken.cpp" in message for message in bad)
    assert project.compiled() == ["module.cpp", "broken.cpp"]
    assert not list((project.root / "torch_extensions").rglob("lock"))


def test_plain_pytorch_hides_the_cause_from_ranks_or_fails_once_for_each(project):
    project.write("value.h", "#error the real cause\n")
    project.use_compiler(before="sleep 1")
    ranks = [project.start(PLAIN) for _ in range(3)]
    hidden = sum("cannot open shared object file" in rank.wait() for rank in ranks)
    assert (hidden, len(project.compiled())) == (
        (2, 1) if project.forks.version < (2, 14) else (0, 3)
    )


def stuck_builder(project, side):
    """Only the first compile is stuck, and it says so by making a folder."""
    project.use_compiler(before=f'mkdir "{project.root}/stuck" 2>/dev/null && sleep 600')
    builder = project.start(side)
    wait_until((project.root / "stuck").exists, "the build to start")
    return builder


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_a_waiter_takes_over(project, fate):
    builder = stuck_builder(project, CACHED)
    waiter = project.start()
    notice = rf"extension {project.name}: waiting for process {builder.pid}\b.*, \d+ s so far"
    wait_until(lambda: re.search(notice, waiter.stderr), "the waiter to say for whom it waits")
    os.kill(builder.pid, fate)
    assert waiter.wait() == "1"
    project.compiled()
    assert (project.load(), project.compiled()) == ("1", [])
    builder.kill()


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_plain_pytorch_hangs_instead(project, fate):
    builder = stuck_builder(project, PLAIN)
    os.killpg(builder.pid, fate)
    waiter = project.run(
        f"import faulthandler\nfaulthandler.dump_traceback_later(2)\n{project.code(PLAIN)}"
    )
    if fate == signal.SIGKILL and project.forks.version >= (2, 14):
        assert waiter.wait() == "1"
    else:
        wait_until(lambda: "_jit_compile" in waiter.stderr, "its stack")
        assert re.search("file_baton|filelock", waiter.stderr)
    waiter.kill()
    builder.kill()


def test_ctrl_c_ends_a_wait_and_a_build(newest):
    builder = stuck_builder(newest, CACHED)
    waiter = newest.start()
    wait_until(lambda: "waiting" in waiter.stderr, "the wait")
    for process in (waiter, builder):
        os.kill(process.pid, signal.SIGINT)
        assert process.wait().endswith("KeyboardInterrupt")
    wait_until(lambda: not group_is_alive(builder.pid), "the compiler to end")


@pytest.mark.parametrize(
    ("suffix", "first"),
    [(".so", ""), (".o", ""), (".o", "*prefix-map*) exit 1;;")],
    ids=["the module", "an object", "an object that is run again as given"],
)
def test_a_canceled_build_is_not_left_to_pytorch(newest, torch_daemon, suffix, first):
    stuck = newest.root / "stuck"
    newest.use_compiler(before=f'case "$*" in {first} *" -c "*) mkdir "{stuck}"; sleep 600;; esac')
    builder = newest.hooked()
    wait_until(stuck.exists, "the compiler")
    assert len(newest.compiled()) == (2 if first else 1)
    (request,) = (row for row in torch_daemon.requests() if row["name"].endswith(suffix))
    torch_daemon.run("cancel", request["id"])
    assert "the build was canceled" in builder.wait()
    wait_until(lambda: not group_is_alive(builder.pid), "the compiler to end")
    assert newest.compiled() == []


def group_is_alive(group):
    listing = subprocess.check_output(["ps", "-eo", "pgid=,stat="], text=True)
    return re.search(rf"^ *{group} +[^Z ]", listing, re.MULTILINE)
