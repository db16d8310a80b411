"""The provided layer norm and Adam beside PyTorch's own, on a GPU.

Both sides are called eagerly from Python, in turns, 20 calls between two CUDA events; a figure is
the median of 7 turns, and includes the cost of the call. Layer norm has 2^25 elements unless its
rows are given. First use is the time from the import of a module to its first results, in a new
process with an empty store and no daemon running.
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
WIDTHS = 768, 1024, 2048, 4096, 8192, 12288, 16384
GPT2_LAYER = [768 * rows for rows in (1, 1, 2304, 3, 768, 1, 1, 1, 3072, 4, 3072, 1)]
GPT2 = [50257 * 768, 1024 * 768, *GPT2_LAYER * 12, 768, 768]

FIRST_USE = """
import time, torch
x, w = torch.randn(64, 1024).half().cuda(), torch.randn(1024).half().cuda()
lists, flag = [[x.clone()] for _ in range(4)], torch.zeros(1, dtype=torch.int32).cuda()
start = time.perf_counter()
{}
torch.cuda.synchronize()
print(time.perf_counter() - start)
"""
FIRST_CALLS = {
    "layer norm, forward and backward": """import fused_layer_norm_cuda as norm
y, mean, invvar = norm.forward_affine(x, [1024], w, w, 1e-5)
norm.backward_affine(y, mean, invvar, x, [1024], w, w, 1e-5)""",
    "Adam": "import amp_C; amp_C.multi_tensor_adam(0, flag, lists, 1, 0.9, 0.9, 1, 1, 1, 1, 0)",
}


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


def compare(work, dtype, ours, theirs):
    our_time, their_time = microseconds(ours, theirs)
    work += f", {str(dtype).removeprefix('torch.')}"
    report(work, our_time, f"PyTorch {torch.__version__}", their_time, "µs", at_most=1)


def time_layer_norm(name, rows, width, dtype):
    x, dy = torch.randn(2, rows, width, device="cuda", dtype=dtype)
    w, b = torch.randn(2, width, device="cuda", dtype=dtype)
    _, mean, invvar = torch.native_layer_norm(x, [width], w, b, EPS)
    their_backward = torch.ops.aten.native_layer_norm_backward.default
    compare(
        f"Layer norm forward, {name}",
        dtype,
        partial(layer_norm.forward_affine, x, (width,), w, b, EPS),
        partial(torch.native_layer_norm, x, (width,), w, b, EPS),
    )
    compare(
        f"Layer norm backward, {name}",
        dtype,
        partial(layer_norm.backward_affine, dy, mean, invvar, x, (width,), w, b, EPS),
        partial(their_backward, dy, x, (width,), mean, invvar, w, b, [True] * 3),
    )


def time_adam(name, sizes, dtype):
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
    )


def time_first_use(programs, name, calls):
    with tempfile.TemporaryDirectory() as store:
        private = {"KERNCACHE_DIR": store, "KERNCACHE_SOCKET": None}
        command = "run", "--", sys.executable, "-c", FIRST_USE.format(calls)
        provide = {"KERNCACHE_PROVIDE": "fused_layer_norm_cuda,amp_C"}
        seconds = float(programs.run(*command, env=private | provide).stdout)
        programs.run("stop", env=private)
    report(f"First use of {name}, cold", seconds, "the limit", 2, "s", at_most=1)


def main():
    with open_stage() as stage:
        os.environ["KERNCACHE_SOCKET"] = str(stage.daemon().socket)
        for dtype in (torch.bfloat16, torch.float32):
            for width in WIDTHS:
                time_layer_norm(f"width {width:,}", (1 << 25) // width, width, dtype)
            time_adam("one tensor of 2^26", [1 << 26], dtype)
            time_adam("the 148 tensors of GPT-2", GPT2, dtype)
        for rows in (16, 8192):
            time_layer_norm(f"{rows:,} rows of 768", rows, 768, torch.bfloat16)
        time_adam("1,000 tensors of 1,024", [1024] * 1000, torch.float32)
        for name, calls in FIRST_CALLS.items():
            time_first_use(stage.programs, name, calls)


if __name__ == "__main__":
    main()
