"""A matrix product with TileLang, which runs nvcc with -lineinfo in a folder of a random name."""

import tilelang
import tilelang.language as T
import torch
from first_call import check, random

M, N, K, TILE = 256, 1024, 512, 64


@T.prim_func
def matmul(
    a: T.Tensor((M, K), "float16"), b: T.Tensor((K, N), "float16"), c: T.Tensor((M, N), "float16")
):
    with T.Kernel(N // TILE, M // TILE, threads=128) as (column, row):
        a_tile = T.alloc_shared((TILE, TILE), "float16")
        b_tile = T.alloc_shared((TILE, TILE), "float16")
        total = T.alloc_fragment((TILE, TILE), "float32")
        T.clear(total)
        for step in T.Pipelined(K // TILE, num_stages=2):
            T.copy(a[row * TILE, step * TILE], a_tile)
            T.copy(b[step * TILE, column * TILE], b_tile)
            T.gemm(a_tile, b_tile, total)
        T.copy(total, c[row * TILE, column * TILE])


a, b = random(M, K, dtype=torch.float16), random(K, N, dtype=torch.float16)
check(lambda: tilelang.compile(matmul, out_idx=-1)(a, b), a.float().cpu() @ b.float().cpu(), 1e-2)
