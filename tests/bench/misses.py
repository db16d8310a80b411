"""Misses, beside NVRTC called directly.

Medians of rounds in which the two take turns, each on a kernel that neither has seen. Every compile
runs in a fresh process and is timed from loading its library, libkerncache or NVRTC, to holding
the cubin. NVRTC's own cache is off, and the daemon has NVRTC loaded. "Includes seen before" follows
one other kernel with the same #include lines. The autotuner's variants differ in a macro and are
asked for all at once; linear is `build.jobs` times the rate of NVRTC called directly on one core,
and the same variants shared out among as many processes show what the machine can reach.
"""

import ctypes
import itertools
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context

from harness import wait_until
from harness.library import Library
from harness.nvrtc import TOOLKIT, nvrtc_files
from rows import report
from stage import CUB, SMALL, open_stage

ARCH = "sm_90"
VARIANTS = 64
NVRTC = "NVRTC called directly"

TEMPLATE = """#include <cub/block/block_reduce.cuh>
template <int N> __global__ void total(const float *x, float *sum)
{
    __shared__ typename cub::BlockReduce<float, N>::TempStorage storage;
    *sum = cub::BlockReduce<float, N>(storage).Sum(x[threadIdx.x]);
}
"""

TUNED = """extern "C" __global__ void multiply(const float *a, const float *b, float *c, int n)
{
    __shared__ float left[16][64 + PAD], right[16][64 + PAD];
    float sums[8][8] = {};
    for (int base = 0; base < n; base += 16) {
        for (int i = threadIdx.x; i < 16 * 64; i += 64) {
            left[i % 16][i / 16] = a[(blockIdx.y * 64 + i / 16) * n + base + i % 16];
            right[i / 64][i % 64] = b[(base + i / 64) * n + blockIdx.x * 64 + i % 64];
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 16; k++)
#pragma unroll
            for (int i = 0; i < 64; i++)
                sums[i / 8][i % 8] +=
                    left[k][threadIdx.x / 8 * 8 + i / 8] * right[k][threadIdx.x % 8 * 8 + i % 8];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 64; i++)
        c[(blockIdx.y * 64 + threadIdx.x / 8 * 8 + i / 8) * n + blockIdx.x * 64 +
          threadIdx.x % 8 * 8 + i % 8] = sums[i / 8][i % 8];
}
"""

numbers = itertools.count(1)


def directly(source, options=(), names=()):
    library, builtins = nvrtc_files()
    folders = [f"-I{TOOLKIT}/include", f"-I{TOOLKIT}/include/cccl"]
    words = [word.encode() for word in (f"-arch={ARCH}", "--no-cache", *options, *folders)]
    program, size = ctypes.c_void_p(), ctypes.c_size_t()

    started = time.perf_counter()
    ctypes.CDLL(str(builtins))
    nvrtc = ctypes.CDLL(str(library))
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"k.cu", 0, None, None)
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    array = (ctypes.c_char_p * len(words))(*words)
    assert nvrtc.nvrtcCompileProgram(program, len(words), array) == 0
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetCUBIN(program, ctypes.create_string_buffer(size.value))
    return (time.perf_counter() - started) * 1e3


def through(daemon, *requests):
    """Each request is a source, options and names."""
    os.environ.update(daemon.env)

    def miss(request):
        source, options, names = request
        result = library.compile(
            daemon.dir.parent / "k.cu", source, options, names=names, arch=ARCH, timeout_ms=600_000
        )
        assert result.outcome == "compiled"

    started = time.perf_counter()
    library = Library(daemon.programs)
    if len(requests) == 1:
        miss(requests[0])
    else:
        with ThreadPoolExecutor(len(requests)) as threads:
            list(threads.map(miss, requests))
    return (time.perf_counter() - started) * 1e3


def in_fresh_process(function, *arguments):
    ours, theirs = get_context("fork").Pipe()
    process = get_context("fork").Process(target=lambda: theirs.send(function(*arguments)))
    process.start()
    process.join()
    assert process.exitcode == 0
    return ours.recv()


def await_idle(daemon):
    wait_until(lambda: daemon.stats()["running"] == 0, "precompiling to end")


def compare(work, daemon, rounds, make_request, target):
    times = []
    for _ in range(rounds):
        request = make_request(next(numbers))
        ours = in_fresh_process(through, daemon, request)
        await_idle(daemon)
        times.append((ours, in_fresh_process(directly, *request)))
    ours, theirs = map(statistics.median, zip(*times))
    report(work, ours, NVRTC, theirs, "ms", at_most=target)


def renamed(source):
    return lambda number: (source.replace("void ", f"void k{number}_"), (), ())


def with_new_macro(number):
    return CUB, (f"-DUNSEEN={number}",), ()


def with_new_argument(number):
    return TEMPLATE, (), (f"total<{32 + number}>",)


def autotune(loaded_daemon, cores):
    work = f"{VARIANTS} variants from an autotuner"
    requests = [(TUNED, (f"-DPAD={pad}",), ()) for pad in range(VARIANTS)]
    one_ms = statistics.mean(in_fresh_process(directly, *request) for request in requests[::8])

    def beside_linear(jobs, **target):
        rate = VARIANTS / in_fresh_process(through, loaded_daemon(jobs), *requests) * 1e3
        report(work, rate, f"linear over {jobs} cores", jobs / one_ms * 1e3, "/s", **target)
        return rate

    for jobs in (cores // 4, cores // 2):
        if jobs > 1:
            beside_linear(jobs)
    ours = beside_linear(cores, at_least=0.85)

    started = time.perf_counter()
    with get_context("fork").Pool(cores) as processes:
        crowded_ms = statistics.mean(processes.starmap(directly, requests, chunksize=1))
    rate = VARIANTS / (time.perf_counter() - started)
    note = f"a direct compile takes {one_ms:.0f} ms alone, and {crowded_ms:.0f} ms among them"
    report(work, ours, f"{NVRTC} in {cores} processes", rate, "/s", note=note)


def main():
    cores = len(os.sched_getaffinity(0))
    with open_stage() as stage:

        def loaded_daemon(jobs=cores):
            daemon = stage.daemon({"build.jobs": jobs})
            in_fresh_process(through, daemon, (SMALL, (), ()))
            return daemon

        daemon = loaded_daemon()
        compare("miss on a small kernel", daemon, 21, renamed(SMALL), 1)
        compare("miss on a CUB kernel, nothing precompiled", daemon, 3, with_new_macro, 1.15)

        daemon = loaded_daemon()
        in_fresh_process(through, daemon, (CUB, (), ()))
        await_idle(daemon)
        compare("miss on a new CUB kernel, includes seen before", daemon, 3, renamed(CUB), 0.25)
        compare("miss on a new template argument, CUB", daemon, 3, with_new_argument, 0.25)

        autotune(loaded_daemon, min(cores, VARIANTS))


if __name__ == "__main__":
    main()
