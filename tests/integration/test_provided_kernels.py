"""Our kernels build with each NVRTC, in every way that they branch. tests/gpu runs them."""

import os
from pathlib import Path

import pytest

TORCH = os.environ.get("KERNCACHE_TEST_TORCH_OLD")
NEW_TORCH = os.environ.get("KERNCACHE_TEST_TORCH_NEW")
NVRTCS = {"KERNCACHE_TEST_NVRTC11": "sm_70", "KERNCACHE_TEST_NVRTC13": "sm_90"}

BUILD_ALL = """
import sys, kerncache
from kerncache._compat.kernels import _FOLDER, gradients, lamb, norm, optimizers, tensor_lists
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
known = [*vars(gradients).values(), *vars(lamb).values(), *vars(optimizers).values()]
for operation in {value for value in known if isinstance(value, tensor_lists.Operation)}:
    for depth in operation.depths:
        types = [bfloat16, float16, float32, float32, float16][:depth]
        build(operation.source, tensor_lists.macros(operation, types))
build("loss_scale.cu", {})
"""

READ_LISTS = """
import torch
from kerncache import _native
from kerncache._compat.kernels import EXCHANGE_API, allocation, tensor_lists

def quickly(*tensors):
    return _native.addresses_and_sizes(EXCHANGE_API, tensors)

x = torch.ones(4, 6)
alike = x, x[1:], x[2, 3], x[:0], x[1:2, :2], x[None, :, None], torch.nn.Parameter(x)
assert quickly(*alike) == tensor_lists._read_by_methods(alike)
for other in (x.t(), x[:, :2], x[0].expand(2, 6), x.int(), x.to("meta"), x.to_sparse(), None, 1):
    assert quickly(x, other) is None, other
assert quickly(x.half(), x.bfloat16()) is None
assert _native.addresses_and_sizes(None, [x]) is None

def describe(*tensors):
    return _native.describe(EXCHANGE_API, tensors)

flat = x.view(-1)
unlike = x, x.view(6, 4), x[None], x.half(), x.bfloat16(), flat[:8], flat[1:9], flat[0], None
assert len({None, *map(describe, unlike)}) == 1 + len(unlike)
assert describe(x, None) == describe(x.clone(), None) != describe(None, x)
assert describe(x, x.t()) is describe(*[x] * 100) is None
for sizes in [(5,), (2, 3, 4), (2, 0, 4), (3, 1)]:
    assert allocation.contiguous(sizes, x.dtype) == (sizes, torch.empty(sizes).stride(), x.dtype)
"""


@pytest.mark.slow
@pytest.mark.skipif(not NEW_TORCH, reason="needs KERNCACHE_TEST_TORCH_NEW")
def test_tensors_read_in_c_are_as_pytorch_describes_them(private_dir, programs):
    programs.run("run", "--", NEW_TORCH, "-c", READ_LISTS, status=0)


@pytest.mark.slow
@pytest.mark.parametrize(("variable", "arch"), NVRTCS.items())
def test_every_branch_builds_without_a_warning(private_dir, programs, variable, arch):
    if not TORCH or variable not in os.environ:
        pytest.skip(f"needs KERNCACHE_TEST_TORCH_OLD and {variable}")
    environment = {"KERNCACHE_NVRTC": Path(os.environ[variable]).parents[1]}
    ended = programs.run("run", "--", TORCH, "-c", BUILD_ALL, arch, env=environment)
    assert ended.stdout.splitlines() == ["''"] * 23
