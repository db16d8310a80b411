"""Runs Triton's autotuner without a GPU. It prints the best block size, and how many it timed.

The arguments are the block size that is to be fastest, and whether it asks for results to be kept.
"""

import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


class Driver:
    def get_current_target(self):
        return GPUTarget("cuda", 80, 32)

    def get_current_device(self):
        return 0


@triton.jit
def fill(x, size, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), size)


def time_it(launch, quantiles):
    launch()
    return [1.0 if launched[-1] == int(sys.argv[1]) else 2.0] * 3


launched = []
triton.runtime.driver.set_active(Driver())
fill.run = lambda *arguments, BLOCK, **options: launched.append(BLOCK)
configs = [triton.Config({"BLOCK": size}) for size in (32, 64)]
tuned = triton.autotune(configs, ["size"], do_bench=time_it, cache_results=sys.argv[2] == "keep")
tuned(fill)[(1,)](None, 100)
print(launched[-1], len(launched) - 1)
