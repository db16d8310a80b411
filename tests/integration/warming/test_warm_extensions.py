"""Recording and warming PyTorch extensions. They use Python.h alone, which compiles quickly."""

import json
import os
import shutil
import subprocess

import pytest
from harness import write
from jobs import assert_runs_without_a_build, counts, record

pytestmark = pytest.mark.slow

JOB = """
import pathlib, tempfile
from torch.utils.cpp_extension import load

with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "value.h").write_text("#define VALUE 7")
    module = load(
        "example",
        ["module.cpp", "kernel.cu"],
        extra_include_paths=[folder],
        extra_cflags=["-march=native"],
    )
assert module.value() == 7
"""

MODULE = """
#include <Python.h>
#include "value.h"
static PyObject *value(PyObject *, PyObject *) { return PyLong_FromLong(VALUE); }
static PyMethodDef methods[] = {{"value", value, METH_NOARGS}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "example", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_example() { return PyModule_Create(&definition); }
"""

JOB_WITH_OWN_FOLDERS = """
import ctypes, os, pathlib, tempfile
from torch.utils.cpp_extension import load, load_inline

options = {"extra_cflags": ["-g"], "is_python_module": False}
ctypes.CDLL(os.path.abspath("lib/libdep.so"))  # as a wheel does with those that it ships
for _ in range(2):
    with tempfile.TemporaryDirectory(prefix="build_") as folder:
        flags = ["-L" + os.path.abspath("lib"), "-ldep"]
        load("again", ["a.cpp"], build_directory=folder, extra_ldflags=flags, **options)

options["no_implicit_headers"] = True
load_inline("inline", "int g() { return 1; }", **options)
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "value.h").write_text("int h() { return 1; }")
    load_inline("beside", '#include "value.h"', build_directory=folder, **options)
"""


@pytest.fixture
def torch_python():
    return os.environ.get("KERNCACHE_TEST_TORCH_NEW") or pytest.skip(
        "needs a Python with PyTorch, named by KERNCACHE_TEST_TORCH_NEW"
    )


def test_an_extension_is_warmed_for_another_gpu_and_checkout(daemon, work, torch_python):
    first, second = work / "first", work / "second"
    write(first / "module.cpp", MODULE)
    write(first / "kernel.cu", "__global__ void k() {}")
    job = [torch_python, "-c", JOB]
    env = {"TMPDIR": work, "TORCH_CUDA_ARCH_LIST": "8.0", "KERNCACHE_PRECOMPILE": "0"}
    manifest = record(daemon, first / "job.json", job, env=env)
    assert manifest.keys() == {"version", "extensions"}
    (entry,) = manifest["extensions"]
    assert (entry["name"], entry["arch"], entry["follows_gpu"]) == ("example", "sm_80", False)
    assert [file["text"] for file in entry["written"]] == ["#define VALUE 7"]
    words = entry["plan"]["compiles"][0]["command"]
    assert "-march=native" not in words
    assert any(word.startswith("-march=") for word in words)

    shutil.move(first, second)
    path = second / "job.json"
    report = daemon.json("warm", "--check", "--arch", "sm_90", path, env=env, status=1)
    assert [(e["name"], e["outcome"]) for e in report["entries"]] == [
        ("example for sm_80", "cached"),
        ("example for sm_90", "missing"),
    ]
    report = daemon.json("warm", "--arch", "sm_90", "--pin", "1h", path, env=env)
    assert counts(report) == {"built": 1, "cached": 1}
    assert_runs_without_a_build(daemon, job, cwd=second, env={**env, "TORCH_CUDA_ARCH_LIST": "9.0"})

    write(second / "module.cpp", "nonsense")
    assert f"{second}/module.cpp:1:1: error" in daemon.run("warm", path, env=env, status=1).stderr

    entry["compilers"][0]["sha256"] = "0" * 64
    write(path, json.dumps(manifest))
    assert "is not the one that the job used" in daemon.run("warm", path, env=env, status=1).stderr


def test_whatever_ran_is_recorded_once_and_can_be_warmed(daemon, work, torch_python):
    def of_job(name):
        (work / name).mkdir()
        return {"TMPDIR": work / name, "TORCH_EXTENSIONS_DIR": work / name / "extensions"}

    write(work / "a.cpp", "int dep(); int f() { return dep(); }")
    source = write(work / "lib/dep.cpp", "int dep() { return 5; }")
    command = ["c++", "-shared", "-fPIC", source, "-Wl,-soname,libdep.so", "-o", "libdep.so"]
    subprocess.run(command, cwd=source.parent, check=True)
    job = [torch_python, "-c", JOB_WITH_OWN_FOLDERS]
    manifest = record(daemon, work / "job.json", job, env=of_job("first"))
    found = [(entry["name"], entry.get("versions")) for entry in manifest["extensions"]]
    assert found == [("again", [0, 1]), ("beside", None), ("inline", None)]
    assert str(work) not in json.dumps(manifest)

    daemon.run("gc", "--all")
    assert counts(daemon.json("warm", work / "job.json", env=of_job("login"))) == {"built": 4}
    builds = daemon.stats()["builds"]
    assert record(daemon, work / "anew.json", job, env=of_job("second")) == manifest
    assert daemon.stats()["builds"] == builds


@pytest.mark.parametrize("plan", [{}, {"format": 1, "generated": 3}, {"format": 9}])
def test_a_malformed_plan_is_reported_with_its_place(daemon, work, plan):
    text = json.dumps({"version": 1, "extensions": [{"name": "x", "plan": plan}]})
    done = daemon.run("warm", write(work / "job.json", text), status=1)
    assert done.stderr.startswith(f"failed: {work}/job.json: extensions[0]: x: ")
    assert "Traceback" not in done.stderr
