"""Misses of nvcc commands, whose stages kerncache overlaps, beside nvcc itself.

The daemon has hashed the compilers, and no header is precompiled. The builds with PyTorch's headers
run once each, four at a time, longest first. The 32 sources sum with Thrust, and `xargs -P 4`
builds them on four cores for each side at once. Their memory is the peak of the processes' summed
resident sizes.
"""

import os
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor

from harness import write
from harness.system import children, process_status
from rows import report
from stage import open_stage, settle
from torch.utils.cpp_extension import COMMON_NVCC_FLAGS, include_paths

SOURCES, CORES = 32, 4
EXTENSION = """#include <torch/extension.h>
__global__ void kernel(float *x) { x[threadIdx.x] *= 2; }
void scale(torch::Tensor x) { kernel<<<1, x.numel()>>>(x.data_ptr<float>()); }
"""
INLINE = f"""
import time, torch
from torch.utils.cpp_extension import load_inline
started = time.perf_counter()
module = load_inline("scaling", "void scale(torch::Tensor);", {EXTENSION!r}, functions=["scale"])
print(time.perf_counter() - started)
x = torch.ones(2, device="cuda")
module.scale(x)
assert x.tolist() == [2, 2]
"""
SUM = """#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
float sum{0}(float *x, int n) {{ return thrust::reduce(thrust::device, x, x + n); }}
"""


def resident_mb(pid):
    own = int(process_status(pid).get("VmRSS", "0").split()[0]) * 1024 / 1e6
    return own + sum(map(resident_mb, children(pid)))


def measured(*command, cwd=None):
    """Its seconds, and its peak of memory."""
    start, peak_mb = time.perf_counter(), 0
    process = subprocess.Popen(command, cwd=cwd)
    while process.poll() is None:
        peak_mb = max(peak_mb, resident_mb(process.pid))
        time.sleep(0.1)
    assert process.returncode == 0
    return time.perf_counter() - start, peak_mb


def report_pytorch(folder, launcher):
    source = write(folder / "scale.cu", EXTENSION)
    includes = [f"-I{path}" for path in (*include_paths(), sysconfig.get_path("include"))]
    one = ["nvcc", "-std=c++20", *COMMON_NVCC_FLAGS, *includes, "-MD", "-c", source]
    three = [*one, *(f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 86, 90))]
    one.append("-arch=sm_90")
    settle()

    def nvcc(name, *words):
        return measured(*words, "-o", folder / f"{name}.o")[0]

    def inline(name, *prefix):
        env = {**os.environ, "TORCH_EXTENSIONS_DIR": folder / name}
        return float(subprocess.check_output([*prefix, sys.executable, "-c", INLINE], env=env))

    jobs = [
        (nvcc, "three", *three),
        (nvcc, "threads", *three, "--threads=0"),
        (nvcc, "our three", launcher, *three),
        (nvcc, "one", *one),
        (nvcc, "our one", launcher, *one),
        (inline, "inline"),
        (inline, "our inline", launcher, "run", "--"),
    ]
    with ThreadPoolExecutor(4) as pool:
        started = {job[1]: pool.submit(*job) for job in jobs}
    for work, ours, peer_name, peer, at_most in [
        ("a `.cu` with `torch/extension.h`", "our one", "nvcc", "one", 0.7),
        ("the same for three architectures", "our three", "nvcc", "three", 0.5),
        ("the same for three architectures", "our three", "`nvcc --threads 0`", "threads", 0.75),
        ("a cold `load_inline` with a CUDA source", "our inline", "PyTorch", "inline", 0.7),
    ]:
        report(
            work, started[ours].result(), peer_name, started[peer].result(), "s", at_most=at_most
        )


def report_saturated(folder, launcher):
    allowed = sorted(os.sched_getaffinity(0))

    def build(side, prefix):
        for number in range(SOURCES):
            write(folder / f"{side}/sum{number}.cu", SUM.format(number))
        settle()
        cores = ",".join(map(str, allowed[side * len(allowed) // 2 :][:CORES]))
        script = f'ls *.cu | xargs -n 1 -P {CORES} "$@" nvcc -arch=sm_90 -c'
        return measured(
            "taskset", "-c", cores, "sh", "-c", script, "-", *prefix, cwd=folder / str(side)
        )

    with ThreadPoolExecutor() as pool:
        ours, theirs = pool.map(build, (0, 1), ([launcher], []))
    work = f"{SOURCES} sources on {CORES} cores"
    report(work, ours[0], "nvcc", theirs[0], "s", at_most=1.03)
    report(f"{work}, peak memory", ours[1], "nvcc", theirs[1], "MB", at_most=1.03)


if __name__ == "__main__" and len(os.sched_getaffinity(0)) >= 4 * CORES:
    with open_stage() as stage:
        kerncache = stage.programs.bin / "kerncache"
        os.environ.update(stage.daemon().env, KERNCACHE_PRECOMPILE="0")
        measured(kerncache, "nvcc", "-c", stage.small, "-o", stage.folder / "small.o")
        if os.path.exists("/dev/nvidiactl"):
            report_pytorch(stage.folder, kerncache)
        report_saturated(stage.folder, kerncache)
