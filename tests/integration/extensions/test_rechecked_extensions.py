"""kerncache run --recheck, of an extension's objects and library. The job needs no PyTorch."""

import sys

import pytest
from harness import BUILD, write
from harness.kernels import mark_of
from harness.recheck import plant, report_of

JOB = """
import hashlib, os, sys
from kerncache._torch.build import Extension
from kerncache._torch.plan import OBJECTS, OUTPUT, Compile, Plan

paths = [os.path.abspath(name) for name in ("a.cpp", "b.cpp")]
compiles = [Compile(path, ["g++", "-fPIC", "-o", OUTPUT, "-c", path]) for path in paths]
plan = Plan("m", compiles, ["g++", "-shared", OBJECTS, "-o", OUTPUT], {"PATH": os.defpath}, "")
copy = open("m.so", "rb").read() if os.path.exists("m.so") else b""
artifact = Extension(plan).get((copy, hashlib.sha256(copy).hexdigest()))
open("m.so", "wb").write(artifact.code)
print(artifact.outcome)
"""


@pytest.mark.parametrize("name", ["a.cpp.o", "m.so"])
def test_each_object_and_the_library_are_rechecked(daemon, work, name):
    def run(folder, *options, status=0):
        write(work / folder / "a.cpp", 'const char *mark = "<<right>>", *file = __FILE__;\n')
        write(work / folder / "b.cpp", "char too_large_to_send_in_vain[100000] = {1};\n")
        env = {"PYTHONPATH": BUILD / "python", "TMPDIR": work}
        job = ["run", *options, "--", sys.executable, "-c", JOB]
        return daemon.run(*job, cwd=work / folder, env=env, status=status)

    run("first")
    for folder in ("first", "another"):
        done = run(folder, "--recheck")
        assert (done.stdout, report_of(done).counts) == ("hit\n", (3, 0, 0))

    plant(daemon, name, b"<<right>>", b"<<wrong>>")
    report = report_of(run("first", "--recheck", status=1))
    (found,) = report.differences
    assert (report.counts, found.name, mark_of(found.hit)) == ((2, 1, 0), name, "wrong")
    assert mark_of((work / "first/m.so").read_bytes()) == "right"
