"""`kerncache run` with programs on glibc 2.31, and with an interposer that was built for it."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, Programs
from harness.nvrtc import nvrtc_of
from harness.starter import public_folder

SYSROOT = os.environ.get("KERNCACHE_TEST_OLD_GLIBC")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not SYSROOT, reason="needs an old glibc")]

PROGRAMS = Path(__file__).parent / "programs"
TRIPLET = f"{platform.machine()}-linux-gnu"
LIBRARIES = f"{SYSROOT}/lib/{TRIPLET}"
MORE_LIBRARIES = f"{SYSROOT}/usr/lib/{TRIPLET}"
WITH_JEMALLOC = {"LD_PRELOAD": f"{MORE_LIBRARIES}/libjemalloc.so.2"}
FLAGS = [
    f"--sysroot={SYSROOT}",
    f"-B{MORE_LIBRARIES}",
    "-pthread",
    f"-Wl,--disable-new-dtags,-rpath,{LIBRARIES}:{MORE_LIBRARIES}",
    f"-Wl,--dynamic-linker={LIBRARIES}/ld-2.31.so",
]


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(path, source, *flags):
    output_of("cc", "-D_GNU_SOURCE", *FLAGS, PROGRAMS / source, *flags, "-ldl", "-o", path)
    return path


@pytest.fixture(scope="module")
def old():
    with public_folder() as folder:
        programs = Programs(folder)
        flags = f"-DCMAKE_C_FLAGS={' '.join(FLAGS)}"
        output_of("cmake", "-S", ROOT, "-B", folder / "build", "-GNinja", flags)
        output_of("ninja", "-C", folder / "build", "kerncache-audit", "kerncache-nvrtc")
        for path in (folder / "build/lib").glob("libkerncache-*.so"):
            shutil.copy(path, programs.lib)
        yield programs


@pytest.mark.parametrize(
    ("binding", "expected"), [("lazy", "unbound, then bound\n"), ("now", "bound, then bound\n")]
)
def test_calls_are_bound_as_they_are_plain(old, work, binding, expected):
    flags = ["-fPIC", f"-Wl,-z,relro,-z,{binding}"]
    program = build(work / "program", "binds_calls.c", "-pie", *flags)
    library = build(work / "library.so", "binds_calls.c", "-shared", *flags)
    assert output_of(program, library) == 3 * expected
    done = old.run("run", "--", program, library)
    assert (done.stdout, done.stderr) == (3 * expected, "")


@pytest.mark.parametrize("variables", [{}, WITH_JEMALLOC, WITH_JEMALLOC | {"LD_BIND_NOW": 1}])
def test_nvrtc_is_cached(old, daemon, work, variables):
    nvrtc = nvrtc_of("toolkit")
    program = build(work / "program", "links_nvrtc.c", nvrtc, f"-Wl,-rpath,{nvrtc.parent}")
    words = [program, "__global__ void fill(int *out) { *out = 7; }"]
    done = old.run("run", "--", *words, env=variables)
    assert (done.stdout, done.stderr) == (output_of(*words), "")
    assert [daemon.stats()[name] for name in ("builds", "uncached")] == [1, 0]
