"""Under programs/old_kernel.c, as on Linux 4.18. scripts/soak runs many other tests so."""

import json
import os
import resource
import subprocess
import sys

import pytest
from harness import ARCH, BUILD, write
from harness.kernels import mark_of
from harness.nvrtc import TOOLKIT
from harness.system import let_settle, overwrite

OLD_KERNEL = BUILD / "tests/integration/old_kernel"
SOURCE = '#include "mark.h"\nextern "C" { __device__ char mark[] = "<<" MARK ">>"; }\n'


@pytest.fixture
def run(programs, private_dir, work):
    """Runs kerncache, whose first use starts the daemon."""

    def run_command(*arguments, **options):
        command = programs.bin / "kerncache", *arguments
        return programs.run(*command, program=OLD_KERNEL, cwd=work, **options).stdout

    return run_command


def test_the_filter_refuses_a_newer_call():
    code = "import ctypes; print(ctypes.CDLL(None).syscall(436, 100, 100, 0))"  # close_range
    assert subprocess.check_output([OLD_KERNEL, sys.executable, "-c", code]) == b"-1\n"


def test_kernels_and_caught_commands_hit_and_are_never_stale(run, work):
    header = write(work / "mark.h", '#define MARK "one"\n')
    let_settle(write(work / "k.cu", SOURCE), write(work / "a.cpp", SOURCE), header)
    options = "--json", "--arch", ARCH, "--nvrtc", TOOLKIT
    for mark, outcome in ("one", "compiled"), ("one", "hit"), ("two", "compiled"), ("two", "hit"):
        if (mark, outcome) == ("two", "compiled"):
            overwrite(header, '#define MARK "two"\n')
        assert json.loads(run("compile", "k.cu", "-o", "k.cubin", *options))["outcome"] == outcome
        run("run", "--", "g++", "-D__device__=", "-c", "a.cpp", "-o", "a.o")
        assert {mark_of((work / name).read_bytes()) for name in ("k.cubin", "a.o")} == {mark}
    kinds = json.loads(run("stats", "--json"))["kinds"]
    assert kinds["nvrtc"] == kinds["command"] == {"builds": 2, "hits": 2, "uncached": 0}


def test_the_daemon_closes_what_it_inherits_without_trying_each_number(run, work):
    """One above the limit shows it. A container's limit may be a billion."""
    reader, writer = os.pipe()
    high = os.dup2(writer, 900)
    os.close(writer)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    run(
        "verify",
        pass_fds=[high],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard)),
    )
    os.close(high)
    os.set_blocking(reader, False)
    with os.fdopen(reader, "rb", 0) as pipe:
        assert pipe.read(1) == b""
