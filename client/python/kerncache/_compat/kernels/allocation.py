"""New tensors at the least cost, since a small kernel takes less time than `torch.empty`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Allocation = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]  # sizes, strides and type
Allocator = Callable[[tuple[int, ...], tuple[int, ...], torch.dtype], Tensor]

# Inductor's allocator skips the parsing of arguments and the dispatcher. Old PyTorch lacks it.
_guards = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
_on_current_device: Allocator | None = getattr(_guards, "_empty_strided_cuda", None)


def allocator(device: int) -> Allocator:
    if _on_current_device and torch._C._cuda_getDevice() == device:
        return _on_current_device
    return lambda sizes, strides, dtype: torch.empty_strided(
        sizes, strides, dtype=dtype, device=torch.device("cuda", device)
    )


def contiguous(sizes: Sequence[int], dtype: torch.dtype) -> Allocation:
    strides = [1]
    for size in sizes[:0:-1]:
        strides.append(strides[-1] * max(size, 1))
    return tuple(sizes), tuple(reversed(strides)), dtype
