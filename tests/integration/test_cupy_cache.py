"""CuPy under `run`: its own cache, and the daemon that its import gets ready."""

import os

import pytest
from harness.programs import finish
from harness.system import wait_until

PYTHON = os.environ.get("KERNCACHE_TEST_CUPY")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PYTHON, reason="needs CuPy")]

# There may be no GPU to ask or to load on.
PROGRAM = """
import sys
from unittest import mock
from cupy.cuda import _compiler_cache, compiler

class Own(_compiler_cache.DiskKernelCacheBackend):
    def save(self, *arguments):
        print("saved")

compiler._set_kernel_cache_backend(Own(sys.argv[1]))
compiler._get_arch_for_options_for_nvrtc = lambda arch: ("-arch=sm_80", "cubin")
with mock.patch.object(compiler.function, "Module"):
    compiler._compile_module_with_cache(sys.argv[2], tuple(sys.argv[3:]), arch="80")
"""


@pytest.mark.parametrize(
    ("prefix", "options", "printed"),
    [("", [], "saved\n"), ("#include <a.h>\n", [], ""), ("", ["--pre-include=a.h"], "")],
)
def test_only_a_source_without_headers_is_kept(daemon, work, prefix, options, printed):
    (work / "include").mkdir()
    (work / "include/a.h").touch()
    source = prefix + "__global__ void k() {}"
    command = [PYTHON, "-c", PROGRAM, work / "cupy", source, f"-I{work}/include", *options]
    assert daemon.run("run", "--", *command).stdout == printed


def test_without_the_interposer_cupy_keeps_its_own_cache(programs, work):
    (work / "a.h").touch()
    command = ["-c", PROGRAM, work / "cupy", "#include <a.h>", f"-I{work}"]
    env = {"PYTHONPATH": programs.lib / "kerncache/_startup"}  # the hook alone, as after `enable`
    assert programs.run(*command, program=PYTHON, env=env).stdout == "saved\n"


def test_the_import_has_nvrtc_loaded_and_leaves_no_trace(daemon, work):
    program = "import cupy, os; assert not open(f'/proc/self/task/{os.getpid()}/children').read()"
    manifest = work / "job.json"
    done = daemon.run("run", "--record", manifest, "--", PYTHON, "-c", program)
    wait_until(lambda: daemon.workers("kerncache-spare"), "a spare worker")
    assert (done.stdout, done.stderr) == ("", "")
    assert "kernels" not in manifest.read_text()
    assert [daemon.stats()[name] for name in ("builds", "hits", "uncached")] == [0, 0, 0]


def test_only_an_import_starts_the_daemon(programs, private_dir):
    programs.run("run", "--", PYTHON, "-c", "import importlib.util as u; u.find_spec('cupy')")
    assert not (private_dir / "socket").exists()
    ranks = [programs.spawn("run", "--", PYTHON, "-c", "import cupy") for _ in range(2)]
    assert [finish(rank).stderr for rank in ranks] == ["", ""]
    wait_until((private_dir / "socket").exists, "the daemon")
    programs.run("stats")
    assert (private_dir / "kerncached.log").read_text().count(" serves ") == 1
