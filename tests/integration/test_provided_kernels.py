"""Our kernels build with each NVRTC, in every way that they branch. tests/gpu runs them."""

import os
from pathlib import Path

import pytest

TORCH = os.environ.get("KERNCACHE_TEST_TORCH_OLD")
NVRTCS = {"KERNCACHE_TEST_NVRTC11": "sm_70", "KERNCACHE_TEST_NVRTC13": "sm_90"}

BUILD_ALL = """
import sys, kerncache
from kerncache._compat.kernels import _FOLDER, multi_tensor, norm
from torch import bfloat16, float16, float32, float64

def build(source, macros):
    options = ["-std=c++17", *(f"-D{name}={value}" for name, value in macros.items())]
    print(repr(kerncache.compile(_FOLDER / source, options=options, arch=sys.argv[1]).log))

for backward in (False, True):
    for fields in [
        (bfloat16, float16, float16, True, 768, True, backward),
        (float64, float64, None, False, 7, False, backward, True),
        (float32, float32, float32, True, 40002, True, backward, True),
    ]:
        variant = norm.Variant(0, *fields)
        build("norm.cu", norm.macros(variant, norm.choose_layout(variant)))
for operation, lists in {"ADAM": 5, "SCALE": 2, "AXPBY": 3, "L2NORM": 1}.items():
    types = [bfloat16, float16, float32, float32, float32][:lists]
    build("multi_tensor.cu", multi_tensor.macros(operation, types, capturable=lists == 5))
"""


@pytest.mark.slow
@pytest.mark.parametrize(("variable", "arch"), NVRTCS.items())
def test_every_branch_builds_without_a_warning(private_dir, programs, variable, arch):
    if not TORCH or variable not in os.environ:
        pytest.skip(f"needs KERNCACHE_TEST_TORCH_OLD and {variable}")
    environment = {"KERNCACHE_NVRTC": Path(os.environ[variable]).parents[1]}
    ended = programs.run("run", "--", TORCH, "-c", BUILD_ALL, arch, env=environment)
    assert ended.stdout.splitlines() == ["''"] * 10
