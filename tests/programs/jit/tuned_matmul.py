"""A Triton matrix product with eight autotuned configurations."""

import itertools
import time

import torch
import triton
import triton.language as tl
from first_result import DEVICE, report

started = time.perf_counter()
SIZE = 1024
CONFIGS = [
    triton.Config({"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}, num_warps=4, num_stages=3)
    for rows, columns, depth in itertools.product((64, 128), (64, 128), (32, 64))
]


@triton.autotune(CONFIGS, key=["size"])
@triton.jit
def product(a, b, c, size, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for first in range(0, size, DEPTH):
        inner = first + tl.arange(0, DEPTH)
        left = tl.load(a + rows * size + inner[None, :])
        total = tl.dot(left, tl.load(b + inner[:, None] * size + columns), total)
    tl.store(c + rows * size + columns, total)


a, b = torch.randn(2, SIZE, SIZE, device=DEVICE, dtype=torch.float16)
c = torch.empty(SIZE, SIZE, device=DEVICE)
product[lambda chosen: (SIZE // chosen["ROWS"], SIZE // chosen["COLUMNS"])](a, b, c, SIZE)
report(started, c, lambda: a.float() @ b.float(), 1e-2)
