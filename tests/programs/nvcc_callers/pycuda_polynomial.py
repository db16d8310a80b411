"""A kernel of PyCUDA, which preprocesses it and then runs `nvcc --cubin` in a temporary folder."""

import pycuda.autoprimaryctx  # noqa: F401
import torch
from first_call import check, random
from pycuda.compiler import SourceModule
from pycuda.driver import InOut

SOURCE = """#include <math_constants.h>
__global__ void polynomial(float *x) { x[threadIdx.x] *= x[threadIdx.x] + CUDART_PI_F; }
"""
x = random(256, dtype=torch.float32).cpu()


def evaluate():
    result = x.clone()
    SourceModule(SOURCE).get_function("polynomial")(InOut(result.numpy()), block=(len(x), 1, 1))
    return result


check(evaluate, x * (x + torch.pi), 1e-5)
