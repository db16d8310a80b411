"""A matrix product with DeepGEMM, whose C++ runs `nvcc -cubin` in a folder of a random name."""

import deep_gemm
import torch
from first_call import check, random

a, b = random(256, 512, dtype=torch.bfloat16), random(1024, 512, dtype=torch.bfloat16)
product = a.new_empty(256, 1024)


def multiply():
    deep_gemm.bf16_gemm_nt(a, b, product)
    return product


check(multiply, a.float().cpu() @ b.float().cpu().T, 1e-2)
