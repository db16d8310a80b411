"""The package as pip installs it, from a wheel and from git, with the checkout gone afterwards."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from harness import ALICE, ARCH, as_user, write
from harness.packages import commit_checkout

pytestmark = pytest.mark.slow

KERNEL = """#include <cub/block/block_reduce.cuh>
#include <cuda_fp16.h>
extern "C" __global__ void total(const __half *x, float *sum)
{
    *sum = cub::BlockReduce<float, 64>().Sum(x[threadIdx.x]);
}
"""
JOB = f"""
import kerncache, pathlib
module = kerncache.compile(pathlib.Path("total.cu"), arch={ARCH!r})
print(module.outcome, module.toolchain)
"""
EXTENSION_JOB = """
from torch.utils.cpp_extension import load
load("answer", ["answer.cpp"], is_python_module=False, verbose=True)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def repository(work):
    return commit_checkout(work / "repository")


class Installation:
    """A virtual environment that is never activated, used without root and without CUDA_HOME."""

    def __init__(self, work):
        self.folder, self.home = work / "an énv", work / "home"
        run("/usr/bin/python3", "-m", "venv", "--without-pip", self.folder)
        self.python, self.command = self.folder / "bin/python", self.folder / "bin/kerncache"
        self.user = ALICE if os.geteuid() == 0 else None
        write(self.home / "total.cu", KERNEL)
        os.chown(self.home, self.user or -1, -1)
        self.variables = {"PATH": os.defpath, "KERNCACHE_DIR": str(self.home / "store")}

    def pip(self, *arguments):
        run(sys.executable, "-m", "pip", "--python", self.python, *arguments)

    def run(self, *command):
        return run(*command, cwd=self.home, env=self.variables, **as_user(self.user))

    def check_main_job(self, nvrtc_major):
        built = json.loads(
            self.run(self.command, "compile", "total.cu", "--arch", ARCH, "--json").stdout
        )
        assert built["outcome"] == "compiled"
        assert self.run(self.python, "-c", JOB).stdout == f"hit {built['toolchain']}\n"

        (builtins,) = self.folder.rglob(f"libnvrtc-builtins.so.{nvrtc_major}.*")
        assert built["toolchain"].startswith(f"nvrtc-{builtins.name.partition('.so.')[2]}-")


@pytest.fixture
def installation(work):
    made = Installation(work)
    yield made
    if (made.home / "store").exists():
        made.run(made.command, "stop")


def test_the_wheel(work, repository, installation):
    installation.pip("wheel", "--wheel-dir", work / "dist", repository)
    shutil.rmtree(repository)
    (wheel,) = (work / "dist").glob("kerncache-*-cp39-abi3-*.whl")
    installation.pip("install", f"{wheel}[cu13]")
    installation.check_main_job(13)

    (package,) = installation.folder.glob("lib/*/site-packages/kerncache")
    binaries = [*package.glob("bin/*"), *package.rglob("*.so*")]
    needed = set(re.findall(r"NEEDED.*\[(.+?)[.-]", run("readelf", "-d", *binaries).stdout))
    assert needed <= {"ld", "libc", "libm"}

    # Its hook serves a Python that has PyTorch, but no kerncache.
    if python := os.environ.get("KERNCACHE_TEST_TORCH_OLD"):
        write(work / "answer.cpp", "int answer() { return 42; }\n")
        variables = {**installation.variables, "KERNCACHE_DIR": str(work / "store")}
        options = {"cwd": work, "env": variables}
        try:
            for outcome in ("compiled", "hit"):
                job = run(installation.command, "run", python, "-c", EXTENSION_JOB, **options)
                assert f"extension answer: {outcome}" in job.stderr
        finally:
            run(installation.command, "stop", **options)


def test_an_installation_from_git(repository, installation, monkeypatch):
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "Debug")  # which builds in half the time
    installation.pip("install", f"kerncache[cu12] @ git+file://localhost{repository}")
    shutil.rmtree(repository)
    installation.check_main_job(12)
