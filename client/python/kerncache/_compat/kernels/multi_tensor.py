"""The multi-tensor functions of apex's `amp_C` and DeepSpeed's `fused_adam`.

Each takes a chunk size, which only tunes those modules' own kernels and is ignored.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor

import kerncache

from . import TYPE_NAMES, build

__all__ = [
    "multi_tensor_adam",
    "multi_tensor_adam_capturable",
    "multi_tensor_adam_capturable_master",
    "multi_tensor_axpby",
    "multi_tensor_l2norm",
    "multi_tensor_scale",
]

Lists = Sequence[Sequence[Tensor]]

_BLOCK = 256
_CHUNKS = {"ADAM": 2048, "SCALE": 4096, "AXPBY": 2048, "L2NORM": 8192}
_MAX_LISTS = 5
_TABLE_BYTES = 3968  # of the 4096 that a kernel's parameters may take
_ADAM_SETTINGS = struct.Struct("10f2i")

_dtype = attrgetter("dtype")


class _Launch(NamedTuple):
    module: kerncache.Module
    blocks: int
    table: bytes
    tensors: slice


def multi_tensor_adam(
    chunk_size: int,
    noop_flag: Tensor,
    lists: Lists,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    step: int,
    mode: int,
    bias_correction: int,
    weight_decay: float,
) -> None:
    """Updates [gradients, parameters, m, v]. Mode 0 is Adam with L2 decay, and 1 is AdamW."""
    settings = _adam_settings(lr, beta1, beta2, eps, step, mode, bias_correction, weight_decay)
    for module, blocks, table, _ in _launches("ADAM", noop_flag, lists, 4):
        module["adam"](blocks, _BLOCK, noop_flag, table, settings, None, None, None)


def _capturable_adam(
    depth: int,
    chunk_size: int,
    noop_flag: Tensor,
    lists: Lists,
    lr: Tensor,
    beta1: float,
    beta2: float,
    eps: float,
    step: Tensor,
    mode: int,
    bias_correction: int,
    weight_decay: float,
    inv_scale: Tensor,
) -> None:
    """Unscales the gradients in place, and does nothing if the flag is set."""
    if not (lr.numel() and step.numel() and inv_scale.numel()):
        raise RuntimeError("lr, step and inv_scale must each hold a value")
    settings = _adam_settings(0, beta1, beta2, eps, 0, mode, bias_correction, weight_decay)
    for module, blocks, table, _ in _launches("ADAM", noop_flag, lists, depth, capturable=True):
        module["adam"](blocks, _BLOCK, noop_flag, table, settings, lr, step, inv_scale)


multi_tensor_adam_capturable = functools.partial(_capturable_adam, 4)
multi_tensor_adam_capturable_master = functools.partial(_capturable_adam, 5)


def multi_tensor_scale(chunk_size: int, noop_flag: Tensor, lists: Lists, scale: float) -> None:
    """out = x * scale for [x, out]. Sets the flag if an input is not finite."""
    for module, blocks, table, _ in _launches("SCALE", noop_flag, lists, 2):
        module["scale"](blocks, _BLOCK, noop_flag, table, float(scale))


def multi_tensor_axpby(
    chunk_size: int, noop_flag: Tensor, lists: Lists, a: float, b: float, arg_to_check: int
) -> None:
    """out = a * x + b * y for [x, y, out]. Sets the flag if the checked input is not finite."""
    for module, blocks, table, _ in _launches("AXPBY", noop_flag, lists, 3):
        module["axpby"](blocks, _BLOCK, noop_flag, table, float(a), float(b), arg_to_check)


def multi_tensor_l2norm(
    chunk_size: int, noop_flag: Tensor, lists: Lists, per_tensor: bool | None = None
) -> tuple[Tensor, Tensor]:
    """The norm of all tensors together and, on request, that of each."""
    launches = list(_launches("L2NORM", noop_flag, lists, 1))
    squares = noop_flag.new_zeros(len(lists[0]), dtype=torch.float64)
    for module, blocks, table, tensors in launches:
        chunk_sums = noop_flag.new_empty(blocks, dtype=torch.float32)
        tensor_sums = squares[tensors]
        module["square_chunks"](blocks, _BLOCK, noop_flag, table, chunk_sums)
        module["sum_chunks"](len(tensor_sums), _BLOCK, chunk_sums, table, tensor_sums)
    total = squares.sum(0, keepdim=True).sqrt().float()
    return total, squares.sqrt().float() if per_tensor else total.new_empty(0)


def _adam_settings(
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    step: int,
    mode: int,
    bias_correction: int,
    weight_decay: float,
) -> bytes:
    betas = [
        value
        for beta in (float(beta1), float(beta2))
        for value in (beta, 1 - beta, math.log(beta) if beta else -math.inf)
    ]
    return _ADAM_SETTINGS.pack(*betas, lr, step, eps, weight_decay, mode, bias_correction == 1)


def _launches(
    operation: str, flag: Tensor, lists: Lists, depth: int, *, capturable: bool = False
) -> Iterator[_Launch]:
    """Splits the lists into tables, each laid out as the Table of multi_tensor.cu."""
    sizes = _checked_sizes(flag, lists, depth)
    types = tuple(tensors[0].dtype for tensors in lists)
    module = _module(operation, flag.get_device(), types, capturable)
    chunk, capacity = _CHUNKS[operation], _capacity(depth)
    for first in range(0, len(sizes), capacity):
        part = slice(first, first + capacity)
        ends = list(accumulate([-(-size // chunk) for size in sizes[part]]))
        padding = [0] * (capacity - len(ends))
        words = [len(ends), *ends, *padding, *sizes[part], *padding]
        for tensors in lists:
            words += map(Tensor.data_ptr, tensors[part])
            words += padding
        if ends[-1]:
            yield _Launch(module, ends[-1], struct.pack(f"{len(words)}Q", *words), part)


def _checked_sizes(flag: Tensor, lists: Lists, depth: int) -> list[int]:
    # The loops run inside map(), as a model may have thousands of tensors.
    if len(lists) != depth or not lists[0]:
        raise RuntimeError(f"expected {depth} lists of tensors, none of them empty")
    if not flag.is_cuda or flag.dtype != torch.int32 or not flag.numel():
        raise RuntimeError("noop_flag must be an int32 CUDA tensor that holds a value")
    sizes = list(map(Tensor.numel, lists[0]))
    for tensors in lists:
        if tensors is not lists[0] and list(map(Tensor.numel, tensors)) != sizes:
            raise RuntimeError("the lists must hold tensors of the same sizes")
        if len(set(map(_dtype, tensors))) != 1:
            raise RuntimeError("the tensors of a list must have one type")
        if set(map(Tensor.get_device, tensors)) != {flag.get_device()}:
            raise RuntimeError(f"all tensors must be on {flag.device}, as noop_flag is")
    if not all(all(map(Tensor.is_contiguous, tensors)) for tensors in lists):
        for matched in zip(*lists):
            _check_layout(matched)
    return sizes


def _check_layout(matched: Sequence[Tensor]) -> None:
    formats = torch.contiguous_format, torch.channels_last, torch.channels_last_3d
    if not any(all(t.is_contiguous(memory_format=f) for t in matched) for f in formats):
        raise RuntimeError("matching tensors must be contiguous, in the same memory format")


def _capacity(depth: int) -> int:
    return (_TABLE_BYTES // 8 - 1) // (depth + 2)


@functools.cache
def _module(
    operation: str, device: int, types: tuple[torch.dtype, ...], capturable: bool
) -> kerncache.Module:
    return build("multi_tensor.cu", device, **macros(operation, types, capturable))


def macros(operation: str, types: Sequence[torch.dtype], capturable: bool) -> dict[str, object]:
    for dtype in types:
        if dtype not in (torch.float16, torch.bfloat16, torch.float32):
            raise RuntimeError(
                f"multi-tensor operations take float32, float16 and bfloat16, not {dtype}"
            )
    names = [TYPE_NAMES[dtype] for dtype in types] + ["void"] * (_MAX_LISTS - len(types))
    return {
        operation: 1,
        "LISTS": len(types),
        **{f"T{index}": name for index, name in enumerate(names)},
        "CAPACITY": _capacity(len(types)),
        "BLOCK": _BLOCK,
        "CHUNK": _CHUNKS[operation],
        "CAPTURABLE": int(capturable),
    }
