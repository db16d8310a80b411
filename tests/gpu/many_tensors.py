"""Inputs for the multi-tensor functions."""

import torch

CHUNK = 65536
# Odd, empty and large tensors, and more of them than one launch takes.
SIZES = [0, 1, 3, 1024, 0, 4097, 8192, 300_001, *range(200), 0]


def tensors(dtype=torch.float32):
    """Away from zero, where float16 moments underflow. The last is not aligned."""
    values = [torch.randn(size, device="cuda") for size in [*SIZES, 20_001]]
    made = [(value + value.sign()).to(dtype) for value in values]
    return [*made[:-1], made[-1][1:]]


def like(values, dtype=None, fill=torch.zeros_like):
    return [fill(value, dtype=dtype) for value in values]


def copies(values, dtype):
    return [value.to(dtype, copy=True) for value in values]
