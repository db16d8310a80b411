"""`amp_C`'s functions for scaling and clipping gradients."""

from __future__ import annotations

import functools

import torch
from torch import Tensor

import kerncache

from . import build
from .tensor_lists import BLOCK, Lists, Operation, TensorLists

SCALE = Operation("gradients.cu", "SCALE", (2,), 4096)
AXPBY = Operation("gradients.cu", "AXPBY", (3,))
L2NORM = Operation("gradients.cu", "L2NORM", (1,), 8192)
L2NORM_SCALE = Operation("gradients.cu", "L2NORM", (2,), 4096)
MAX_NORM = Operation("gradients.cu", "MAX_NORM", (1,), 8192)


def multi_tensor_scale(chunk_size: int, noop_flag: Tensor, lists: Lists, scale: float) -> None:
    """out = x * scale for [x, out]. Sets the flag if an input is not finite."""
    tensors = TensorLists(SCALE, lists)
    with tensors.written_flag(noop_flag) as flag:
        tensors.launch("scale", flag, float(scale))


def multi_tensor_axpby(
    chunk_size: int, noop_flag: Tensor, lists: Lists, a: float, b: float, arg_to_check: int
) -> None:
    """out = a * x + b * y for [x, y, out]. Sets the flag if the checked input is not finite."""
    tensors = TensorLists(AXPBY, lists)
    with tensors.written_flag(noop_flag) as flag:
        tensors.launch("axpby", flag, float(a), float(b), arg_to_check)


def multi_tensor_l2norm(
    chunk_size: int, noop_flag: Tensor, lists: Lists, per_tensor: bool | None = None
) -> tuple[Tensor, Tensor]:
    """The norm of all tensors together and, on request, that of each."""
    return _norms(totals(L2NORM, noop_flag, lists), per_tensor)


# apex's differs only in leaving its results undefined while the flag is set.
multi_tensor_l2norm_mp = multi_tensor_l2norm


def multi_tensor_l2norm_scale(
    chunk_size: int, noop_flag: Tensor, lists: Lists, scale: float, per_tensor: bool | None = None
) -> tuple[Tensor, Tensor]:
    """out = x * scale for [x, out]. Returns the norms of x."""
    return _norms(totals(L2NORM_SCALE, noop_flag, lists, factor=scale), per_tensor)


def multi_tensor_unscale_l2norm(
    chunk_size: int,
    noop_flag: Tensor,
    lists: Lists,
    inv_scale: Tensor,
    per_tensor: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The norms of x * inv_scale. The tensors stay as they are."""
    return _norms(totals(L2NORM, noop_flag, lists, inv_scale), per_tensor)


def update_scale_hysteresis(
    current_scale: Tensor,
    growth_tracker: Tensor,
    hysteresis_tracker: Tensor,
    found_inf: Tensor,
    growth_factor: float,
    backoff_factor: float,
    growth_interval: int,
    hysteresis: int,
) -> Tensor:
    """Updates a loss scale in place. It shrinks from the `hysteresis`-th overflow in a row on."""
    state = current_scale, growth_tracker, hysteresis_tracker, found_inf
    if not all(tensor.is_cuda and tensor.numel() for tensor in state):
        raise RuntimeError("the scale, both trackers and found_inf must each hold a value on a GPU")
    kernel = _update_scale(current_scale.get_device())
    kernel(1, 1, *state, growth_factor, backoff_factor, growth_interval, hysteresis)
    return current_scale


def totals(
    operation: Operation,
    noop_flag: Tensor,
    lists: Lists,
    inv_scale: Tensor | None = None,
    factor: float = 1,
) -> Tensor:
    """Each tensor's sum of squares or largest magnitude. Sets the flag if one is not finite."""
    tensors = TensorLists(operation, lists)
    reduce_chunks, reduce_tensors = (tensors.module[f"reduce_{x}"] for x in ("chunks", "tensors"))
    unscale = None if inv_scale is None else tensors.values("inv_scale", inv_scale)
    with tensors.written_flag(noop_flag) as flag:
        results = flag.new_zeros(tensors.count, dtype=torch.float64)
        for blocks, count, words in tensors.tables():
            chunk_totals = flag.new_empty(blocks, dtype=torch.float32)
            reduce_chunks(blocks, BLOCK, flag, words, chunk_totals, unscale, float(factor))
            reduce_tensors(count, BLOCK, chunk_totals, words, results)
    return results


def _norms(squares: Tensor, per_tensor: bool | None) -> tuple[Tensor, Tensor]:
    total = squares.sum(0, keepdim=True).sqrt().float()
    return total, squares.sqrt().float() if per_tensor else total.new_empty(0)


@functools.cache
def _update_scale(device: int) -> kerncache.Kernel:
    return build("loss_scale.cu", device)["update_scale"]
