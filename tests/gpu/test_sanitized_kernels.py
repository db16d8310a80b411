"""The tests of our kernels once more, under compute-sanitizer."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD

torch = pytest.importorskip("torch", reason="needs a GPU and PyTorch")
usable = torch.cuda.is_available() and shutil.which("compute-sanitizer")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not usable, reason="needs a GPU and compute-sanitizer"),
]

KERNELS = (
    "forward|backward|sum_partials|scale|axpby|reduce_chunks|reduce_tensors|update_scale|"
    "adam|sgd|adagrad|novograd|lamb_stage1|lamb_stage2"
)

ONE_ROW_TOO_MANY = """
import torch
from kerncache._compat.kernels import layer_norm, norm
plan = norm._plan
norm._plan = lambda *given: plan(*given)._replace(rows=5, blocks=5)
layer_norm.forward(torch.ones(4, 1024, device="cuda"), [1024], 1e-5)
torch.cuda.synchronize()
"""


def sanitize(tool, *arguments, **environment):
    command = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=9"]
    command += ["--target-processes=application-only", "--report-api-errors=no"]
    command += ["--kernel-name", f"regex=_Z[0-9]+({KERNELS})P", sys.executable, *arguments]
    # PyTorch's allocator would hide a step past one tensor's end inside its own large block.
    environment = {**os.environ, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1", **environment}
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    print(ended.stdout[-5000:], ended.stderr)
    return ended


def test_the_sanitizer_sees_these_kernels(daemon):
    ended = sanitize("memcheck", "-c", ONE_ROW_TOO_MANY, PYTHONPATH=str(BUILD / "python"))
    assert "Invalid __global__" in ended.stdout


@pytest.mark.parametrize("tests", ["norm", "multi_tensor", "optimizer"])
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_the_sanitizer_finds_nothing(tool, tests):
    path = Path(__file__).with_name(f"test_{tests}_kernels.py")
    # LAMB allocates as it is captured, which PyTorch can do only from its cache.
    chosen = "not two_to_the_31 and not lamb_replays_in_a_graph"
    ended = sanitize(tool, "-m", "pytest", "-q", path, "-k", chosen)
    assert ended.returncode == 0
    assert " passed" in ended.stdout
