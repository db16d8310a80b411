"""Repairs of PyTorch extensions: one of the tests' own with a kernel, and a real one."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from harness import write
from harness.packages import import_path
from lab import library

pytestmark = pytest.mark.slow

# It asks for a C++ that PyTorch refuses, and for an architecture that nvcc 13 has dropped.
SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension
archs = ["-gencode", "arch=compute_50,code=sm_50", "-gencode=arch=compute_80,code=sm_80"]
flags = {"cxx": ["-std=c++14"], "nvcc": archs}
modules = [CUDAExtension("amp_C", ["amp.cpp"], extra_compile_args=flags),
           CUDAExtension("ops.kernels", ["k.cu"], extra_compile_args=flags),
           CUDAExtension("ops.library", ["library.cpp"], extra_compile_args=flags)]
setup(name="my-lab", version="1.0", ext_modules=modules,
      cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)})
"""
MODULE = """#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "%(name)s", "%(doc)s", -1};
PyMODINIT_FUNC PyInit_%(name)s() { return PyModule_Create(&definition); }
"""
# The part of it that torchsort uses, which takes a third of the time.
EXTENSION_HEADER = """#include <ATen/Dispatch.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/utils/pybind.h>
namespace torch { using namespace at; }
"""
RECORDS = """from kerncache._repair import packages, store
print(len(list(store.records(packages.named("my-lab"), [90]))))"""
OLD_ABI = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs"
JOB = """
import amp_C, ops, torch, ops.kernels
print(amp_C.__doc__[:8], ops.kernels.__doc__)
try:
    torch.ops.load_library(ops.__path__[0] + "/library.so")
    print(*torch.ops.loaded_libraries)
except OSError as error:
    print(error)
"""


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_all_that_doctor_finds_is_repaired_for_the_gpu_of_other_nodes(env):
    source = env.folder / "source"
    write(source / "setup.py", SETUP)
    write(source / "amp.cpp", MODULE % {"name": "amp_C", "doc": "repaired"})
    write(source / "library.cpp", "static_assert(__cplusplus > 201402 && __GNUC__ > 8);")
    kernel = "__global__ void k() {}\n" + MODULE
    write(source / "k.cu", kernel % {"name": "kernels", "doc": "repaired"})

    write(env.site / "ops/__init__.py", "")
    c10 = (env.site / "torch/lib/libc10.so").resolve()
    write(env.folder / "old.cu", kernel % {"name": "kernels", "doc": "prebuilt"})
    code = "import sysconfig; print(sysconfig.get_path('include'), end='')"
    nvcc = ["nvcc", "-shared", "-Xcompiler=-fPIC", "-gencode=arch=compute_80,code=sm_80", "old.cu"]
    nvcc += ["-I", env.plain(code, status=0).stdout, f"-Xlinker=--no-as-needed,{c10}"]
    subprocess.run([*nvcc, "-o", env.site / "ops/kernels.so"], cwd=env.folder, check=True)
    unfit = f"int {OLD_ABI}(void); int use(void) {{ return {OLD_ABI}(); }}", "-Wl,--no-as-needed"
    for name in ("amp_C.so", "ops/library.so"):
        library(env.site / name, *unfit, c10)
    files = "amp_C.so", "ops/kernels.so", "ops/library.so"
    env.record(*files, origin={"url": source.as_uri(), "dir_info": {}})

    cure = ". To build it for this machine: kerncache repair my-lab\n"
    ended = env.run(JOB, KERNCACHE_ARCH="sm_90")
    assert f"kernels.so holds code for sm_80, but the GPU is sm_90{cure}" in ended.stderr
    assert "amp_C is provided" in ended.stderr
    assert "prebuilt\nCould not load this library" in ended.stdout
    assert ended.stdout.endswith(f"(_GLIBCXX_USE_CXX11_ABI=0): undefined symbol {OLD_ABI}{cure}")

    gcc_8 = write(env.folder / "g++", '#!/bin/sh\nexec g++ -U__GNUC__ -D__GNUC__=8 "$@"\n')
    gcc_8.chmod(0o755)
    ended = env.kerncache("repair", "--all", "--arch=9.0", CXX=gcc_8)
    assert f"is repaired: {', '.join(files)}" in ended.stdout
    assert "my-lab is built with /" in ended.stderr
    ended = env.run(JOB, KERNCACHE_ARCH="sm_90")
    assert (ended.stdout, ended.stderr) == (f"repaired repaired\n{env.site}/ops/library.so\n", "")

    ended = env.run(JOB, KERNCACHE_ARCH="sm_100")
    assert "on sm_90 does not apply here. Repair it again" in ended.stderr
    assert ended.stdout.startswith("repaired prebuilt\n")

    # Another build of the same release of PyTorch.
    assert env.run(RECORDS).stdout == "2\n"
    torch = (env.site / "torch").resolve()
    (env.site / "torch").unlink()
    (env.site / "torch").mkdir()
    for entry in torch.iterdir():
        if entry.name != "version.py":
            (env.site / "torch" / entry.name).symlink_to(entry)
    write(env.site / "torch/version.py", f"{(torch / 'version.py').read_text()}git_version = ''\n")
    assert env.run(RECORDS).stdout == "0\n"


def test_torchsort_that_was_built_for_another_pytorch(env):
    if not {"KERNCACHE_TEST_SDISTS", "KERNCACHE_TEST_TORCH_OLD"} <= os.environ.keys():
        pytest.skip("needs KERNCACHE_TEST_SDISTS and KERNCACHE_TEST_TORCH_OLD")
    (sdist,) = Path(os.environ["KERNCACHE_TEST_SDISTS"]).glob("torchsort-*")
    env.publish(sdist, "torchsort")

    # The optimizer would take a minute, and so would the CUDA module that an nvcc on PATH brings.
    (tools := env.folder / "tools").mkdir()
    for name in ("as", "c++", "g++", "gcc", "ld", "which"):
        (tools / name).symlink_to(shutil.which(name))
    write(tools / "torch/extension.h", EXTENSION_HEADER)
    variables = {"PATH": tools, **dict.fromkeys(("CFLAGS", "CXXFLAGS"), f"-O0 -g0 -I{tools}")}

    old = os.environ["KERNCACHE_TEST_TORCH_OLD"]
    (old_site,) = (path for path in import_path(old) if "-packages" in path.name)
    (older := env.folder / "older").mkdir()
    (older / "torch").symlink_to(old_site / "torch")
    (older / "nvidia").symlink_to(old_site / "nvidia")
    subprocess.run(["tar", "xf", sdist], cwd=older, check=True)
    (source,) = older.glob("torchsort-*")
    before = {**env.variables, **variables, "PYTHONPATH": older}
    env.daemon.run("setup.py", "bdist_wheel", program=env.python, env=before, cwd=source)
    (wheel,) = source.glob("dist/*.whl")
    zipfile.ZipFile(wheel).extractall(env.site)

    job = "import torch, torchsort; x = torch.tensor([[8., 0., 5.]])\n"
    job += "print(torchsort.soft_rank(x, regularization_strength=0.01).tolist())"
    error = env.run(job, status=1).stderr.splitlines()
    assert error[-2].startswith("ImportError: ")
    assert "undefined symbol" in error[-2]
    assert "was built for another PyTorch" in error[-1]
    assert error[-1].endswith("kerncache repair torchsort")

    env.kerncache("repair", "torchsort", **variables)
    assert env.run(job).stdout == "[[3.0, 1.0, 2.0]]\n"
