"""The requests behind each release's samples. They never change, or the old samples would miss."""

import os

import pytest
from harness import write

SOURCE = """#include "mark.cuh"
template <int N> __global__ void fill(int *out) { *out = N * SCALE; }
extern "C" { __device__ char mark[] = "<<" MARK ">>"; }
"""
ARTIFACT = b"what the caller built"

# Programs for `kerncache run`, in the folder of write_files().
KERNEL_JOB = """
import pathlib, kerncache
kerncache.compile(pathlib.Path("fill.cu"), options=["-DSCALE=2"], names=["fill<4>"], arch="sm_80")
"""
EXTENSION_JOB = """
import ctypes
from torch.utils.cpp_extension import load
assert ctypes.CDLL(load("answer", ["answer.cpp"], is_python_module=False)).answer() == 42
"""


def torch_python():
    name = "KERNCACHE_TEST_TORCH_NEW"
    return os.environ.get(name) or pytest.skip(f"needs a Python with PyTorch, named by {name}")


def write_files(folder):
    write(folder / "fill.cu", SOURCE)
    write(folder / "mark.cuh", '#define MARK "from the header"\n')
    write(folder / "answer.h", "#define ANSWER 42\n")
    write(folder / "answer.cpp", '#include "answer.h"\nextern "C" int answer() { return ANSWER; }')


def compile_kernel(library, folder, nvrtc=None):
    return library.compile(
        folder / "fill.cu", options=["-DSCALE=2"], names=["fill<4>"], arch="sm_80", nvrtc=nvrtc
    )


def build_recipe(library, folder):
    paths = folder / "mark.cuh", folder / "absent.h"
    return library.build("a recipe", ARTIFACT, *paths, folder=folder)
