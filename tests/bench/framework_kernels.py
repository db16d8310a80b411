"""The provided layer norm and Adam beside PyTorch's own, on a GPU.

Both sides are called eagerly from Python, in turns, 20 calls between two CUDA events; a figure is
the median of 7 turns, and includes the cost of the call, which is all that the smallest inputs
measure. First use is the time from the import of a module to its first results, in a new process
with an empty store and no daemon running.
"""

import importlib.util
import os
import statistics
import sys
import tempfile
from functools import partial

from harness import BUILD
from rows import report
from stage import open_stage

if not importlib.util.find_spec("torch") or not os.path.exists("/dev/nvidiactl"):
    sys.exit(0)
sys.path.insert(0, str(BUILD / "python"))

import torch
from kerncache._compat.kernels import layer_norm, multi_tensor

EPS = 1e-5
CALL_BOUND = 1.1  # the target where the call takes longer than the kernel
GPT2_LAYER = [768 * rows for rows in (1, 1, 2304, 3, 768, 1, 1, 1, 3072, 4, 3072, 1)]
GPT2 = [50257 * 768, 1024 * 768, *GPT2_LAYER * 12, 768, 768]

FIRST_USE = """
import time, torch
x, w = torch.randn(64, 1024).half().cuda(), torch.randn(1024).half().cuda()
start = time.perf_counter()
import fused_layer_norm_cuda as norm
y, mean, invvar = norm.forward_affine(x, [1024], w, w, 1e-5)
norm.backward_affine(y, mean, invvar, x, [1024], w, w, 1e-5)
torch.cuda.synchronize()
print(time.perf_counter() - start)
"""


def microseconds(*calls, repeats=20):
    times = [[] for _ in calls]
    for _ in range(7):
        for call, taken in zip(calls, times):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            call()
            start.record()
            for _ in range(repeats):
                call()
            end.record()
            end.synchronize()
            taken.append(start.elapsed_time(end) * 1000 / repeats)
    return [statistics.median(taken) for taken in times]


def compare(work, dtype, ours, theirs, at_most):
    our_time, their_time = microseconds(ours, theirs)
    work += f", {str(dtype).removeprefix('torch.')}"
    report(work, our_time, f"PyTorch {torch.__version__}", their_time, "µs", at_most=at_most)


def time_layer_norm(rows, width, dtype, at_most=1):
    name = f"{rows:,} rows of {width:,}"
    x, dy = torch.randn(2, rows, width, device="cuda", dtype=dtype)
    w, b = torch.randn(2, width, device="cuda", dtype=dtype)
    _, mean, invvar = torch.native_layer_norm(x, [width], w, b, EPS)
    their_backward = torch.ops.aten.native_layer_norm_backward.default
    compare(
        f"Layer norm forward, {name}",
        dtype,
        partial(layer_norm.forward_affine, x, (width,), w, b, EPS),
        partial(torch.native_layer_norm, x, (width,), w, b, EPS),
        at_most,
    )
    compare(
        f"Layer norm backward, {name}",
        dtype,
        partial(layer_norm.backward_affine, dy, mean, invvar, x, (width,), w, b, EPS),
        partial(their_backward, dy, x, (width,), mean, invvar, w, b, [True] * 3),
        at_most,
    )


def time_adam(name, sizes, dtype, at_most=1):
    g, p, m, v = ([torch.rand(n, device="cuda", dtype=dtype) for n in sizes] for _ in range(4))
    flag = torch.zeros(1, dtype=torch.int32, device="cuda")
    steps = [torch.ones((), device="cuda") for _ in sizes]
    same = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.1, "eps": 1e-8}
    ours = {"step": 1, "mode": 1, "bias_correction": 1}
    compare(
        f"AdamW, {name}",
        dtype,
        partial(multi_tensor.multi_tensor_adam, 0, flag, [g, p, m, v], **same, **ours),
        partial(torch._fused_adamw_, p, g, m, v, [], steps, **same, amsgrad=False, maximize=False),
        at_most,
    )


def time_first_use(programs):
    with tempfile.TemporaryDirectory() as store:
        private = {"KERNCACHE_DIR": store, "KERNCACHE_SOCKET": None}
        command = "run", "--", sys.executable, "-c", FIRST_USE
        provide = {"KERNCACHE_PROVIDE": "fused_layer_norm_cuda"}
        seconds = float(programs.run(*command, env=private | provide).stdout)
        programs.run("stop", env=private)
    report(
        "First use of layer norm, forward and backward, cold",
        seconds,
        "the limit",
        2,
        "s",
        at_most=1,
    )


def main():
    with open_stage() as stage:
        os.environ["KERNCACHE_SOCKET"] = str(stage.daemon().socket)
        time_layer_norm(43690, 768, torch.bfloat16)
        time_layer_norm(16384, 2048, torch.float32)
        time_layer_norm(16, 768, torch.bfloat16, at_most=CALL_BOUND)
        time_adam("the 148 tensors of GPT-2", GPT2, torch.float32)
        time_adam("1,000 tensors of 1,024", [1024] * 1000, torch.float32, at_most=CALL_BOUND)
        time_first_use(stage.programs)


if __name__ == "__main__":
    main()
