"""Checks the arguments of a layer norm or RMS norm, and picks and launches its kernels."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Optional

import torch
from torch import Tensor

import kerncache
from kerncache import _native

from . import EXCHANGE_API, TYPE_NAMES, build
from .allocation import Allocation, allocator, contiguous

_PACK_BYTES = 16
_WARP = 32
_MAX_THREADS = 1024
_BLOCK_REGISTERS = 65536
_MAX_PLANS = 4096

_Inputs = tuple[Optional[Tensor], ...]


class Layout(NamedTuple):
    """How threads share out the rows; norm.cu explains the terms."""

    team: int
    block: int
    packs: int
    keep: bool
    resident: int


_LOOPED = Layout(team=512, block=512, packs=0, keep=False, resident=1)


class Variant(NamedTuple):
    device: int
    x: torch.dtype
    y: torch.dtype
    w: torch.dtype | None
    centered: bool
    width: int
    aligned: bool
    backward: bool = False
    from_output: bool = False

    @property
    def real(self) -> torch.dtype:
        return torch.float64 if self.x == torch.float64 else torch.float32

    @property
    def element_bytes(self) -> int:
        return max(torch.finfo(dtype).bits // 8 for dtype in (self.x, self.y, self.w or self.x))

    @property
    def vector(self) -> int:
        return math.gcd(self.width, _PACK_BYTES // self.element_bytes) if self.aligned else 1


class _Plan(NamedTuple):
    """All that follows from the shapes and types of a call, which is most of its work."""

    main: kerncache.Kernel
    sum_partials: kerncache.Kernel | None
    device: int
    rows: int
    width: int
    blocks: int
    block: int
    sums_in_memory: bool
    result: Allocation  # the output or, going backward, the input's gradient
    statistic: Allocation
    partials: Allocation
    weight_gradient: Allocation


_plans: dict[object, _Plan] = {}


def forward(
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    output_type: torch.dtype,
    *,
    centered: bool,
) -> list[Tensor]:
    """Returns the output, and each row's mean (if centered) and inverse deviation."""
    plan, inputs = _prepare(_plan_forward, (x, weight, bias), tuple(shape), centered, output_type)
    kernel, _, device, rows, width, blocks, block, _, result, statistic, _, _ = plan
    empty = allocator(device)
    y, inverse_deviation = empty(*result), empty(*statistic)
    mean = empty(*statistic) if centered else None
    if rows:
        kernel(blocks, block, *inputs, y, mean, inverse_deviation, rows, width, epsilon)
    return [y, inverse_deviation] if mean is None else [y, mean, inverse_deviation]


def backward(
    dy: Tensor,
    mean: Tensor | None,
    inverse_deviation: Tensor,
    saved: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    *,
    centered: bool,
    from_output: bool,
) -> list[Tensor]:
    """Returns the gradients of the input and of those weights that there are.

    `saved` is the input of the forward pass or, with `from_output`, its output.
    """
    given = dy, saved, None if from_output else mean, inverse_deviation, weight, bias
    plan, inputs = _prepare(_plan_backward, given, tuple(shape), centered, from_output)
    kernel, sum_partials, device, rows, width, blocks, block, sums_in_memory, result, *_ = plan
    empty = allocator(device)
    dx = empty(*result)
    partials = None if weight is None else empty(*plan.partials)
    if sums_in_memory and partials is not None:
        partials.zero_()
    if rows:
        kernel(blocks, block, *inputs, dx, partials, rows, width, epsilon)
    if weight is None or sum_partials is None:
        return [dx]

    dw = empty(*plan.weight_gradient)
    db = empty(*plan.weight_gradient) if centered else None
    if width:
        grid = -(-width // _WARP), 1 + centered
        sum_partials(grid, (_WARP, _WARP), partials, dw, db, blocks, width)
    return [dx, dw] if db is None else [dx, dw, db]


def _prepare(
    make_plan: Callable[..., _Plan], inputs: _Inputs, *options: object
) -> tuple[_Plan, _Inputs]:
    """The plan, which is kept for inputs like these, and the inputs made contiguous."""
    description: object = _native.describe(EXCHANGE_API, inputs)
    if description is None:
        inputs = tuple([None if t is None else t.contiguous() for t in inputs])
        description = tuple(map(_describe, inputs))
    key = description, options
    plan = _plans.get(key)
    if plan is None:
        if len(_plans) >= _MAX_PLANS:
            _plans.clear()
        plan = _plans[key] = make_plan(*inputs, *options)
    return plan, inputs


def _describe(t: Tensor | None) -> object:
    return None if t is None else (t.get_device(), t.dtype, t.data_ptr() % _PACK_BYTES, t.shape)


def _plan_forward(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    shape: tuple[int, ...],
    centered: bool,
    output_type: torch.dtype,
) -> _Plan:
    return _plan(_variant(x, output_type, shape, weight, bias, centered), x.shape, shape)


def _plan_backward(
    dy: Tensor,
    saved: Tensor,
    mean: Tensor | None,
    inverse_deviation: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    shape: tuple[int, ...],
    centered: bool,
    from_output: bool,
) -> _Plan:
    if dy.shape != saved.shape:
        raise RuntimeError(f"the gradient has shape {list(dy.shape)}, not {list(saved.shape)}")
    variant = _variant(saved, dy.dtype, shape, weight, bias, centered)
    aligned = variant.aligned and _are_aligned(dy)
    variant = variant._replace(aligned=aligned, backward=True, from_output=from_output)
    plan = _plan(variant, saved.shape, shape)
    for values in (inverse_deviation, mean)[: 1 + (centered and not from_output)]:
        if values is None or values.dtype != variant.real or values.numel() != plan.rows:
            raise RuntimeError(
                f"mean and invvar must each hold {plan.rows} values of {variant.real}"
            )
    return plan


def _variant(
    x: Tensor,
    y: torch.dtype,
    shape: tuple[int, ...],
    weight: Tensor | None,
    bias: Tensor | None,
    centered: bool,
) -> Variant:
    if not shape or x.shape[-len(shape) :] != shape:
        raise RuntimeError(f"an input of shape {list(x.shape)} does not end in {list(shape)}")
    if weight is not None:
        if weight.shape != shape:
            raise RuntimeError(f"the weight has shape {list(weight.shape)}, not {list(shape)}")
        if centered and (bias is None or bias.shape != shape or bias.dtype != weight.dtype):
            raise RuntimeError("the bias must have the shape and the type of the weight")
    w, aligned = None if weight is None else weight.dtype, _are_aligned(x, weight, bias)
    return Variant(x.get_device(), x.dtype, y, w, centered, math.prod(shape), aligned)


def _are_aligned(*tensors: Tensor | None) -> bool:
    return all(t is None or t.data_ptr() % _PACK_BYTES == 0 for t in tensors)


def _plan(variant: Variant, sizes: Sequence[int], shape: Sequence[int]) -> _Plan:
    module, layout, resident_blocks = _kernels(variant)
    rows = math.prod(sizes[: -len(shape)])
    blocks = -(-rows // (layout.block // layout.team))
    if variant.backward and variant.w:
        blocks = min(blocks, resident_blocks)
    return _Plan(
        main=module["backward" if variant.backward else "forward"],
        sum_partials=module["sum_partials"] if variant.backward else None,
        device=variant.device,
        rows=rows,
        width=variant.width,
        blocks=blocks,
        block=layout.block,
        sums_in_memory=layout.packs == 0,
        result=contiguous(sizes, variant.x if variant.backward else variant.y),
        statistic=contiguous([rows], variant.real),
        partials=contiguous([blocks * (1 + variant.centered) * variant.width], variant.real),
        weight_gradient=contiguous(shape, variant.w or variant.x),
    )


@functools.lru_cache(maxsize=1024)
def _kernels(variant: Variant) -> tuple[kerncache.Module, Layout, int]:
    """With their layout, and the number of blocks that the GPU holds at once."""
    if variant.device < 0:
        raise RuntimeError("the input must be a CUDA tensor")
    types = {variant.x, variant.y, variant.w or variant.x}
    if not types <= TYPE_NAMES.keys() or (torch.float64 in types and len(types) > 1):
        raise RuntimeError(f"cannot normalize with {' and '.join(sorted(map(str, types)))}")

    layout = choose_layout(variant)
    module = build("norm.cu", variant.device, **macros(variant, layout))
    processors = torch.cuda.get_device_properties(variant.device).multi_processor_count
    return module, layout, processors * layout.resident


def macros(variant: Variant, layout: Layout) -> dict[str, object]:
    return {
        "X": TYPE_NAMES[variant.x],
        "Y": TYPE_NAMES[variant.y],
        "W": TYPE_NAMES[variant.w or variant.x],
        "Real": TYPE_NAMES[variant.real],
        "CENTERED": int(variant.centered),
        "AFFINE": int(variant.w is not None),
        "VECTOR": variant.vector,
        **{name.upper(): int(value) for name, value in layout._asdict().items()},
        **({"BACKWARD": 1, "FROM_OUTPUT": int(variant.from_output)} if variant.backward else {}),
    }


def choose_layout(variant: Variant) -> Layout:
    """Four packs a thread hide the memory's latency best; wider rows get what registers allow."""
    row_packs = max(variant.width // variant.vector, 1)
    team = min(_team(-(-row_packs // 4)), _MAX_THREADS)
    packs = -(-row_packs // team)
    registers = packs * variant.vector * torch.finfo(variant.real).bits // 32
    if not variant.backward:
        if registers > 32:
            return _LOOPED
        block = team * max(1, 128 // team)
        return Layout(team, block, packs, keep=True, resident=_MAX_THREADS // block)

    # Going backward, a thread also holds two sums for each of its columns.
    if 2 * registers + 32 > _BLOCK_REGISTERS // team:
        return _LOOPED
    block = team * max(1, 256 // team)
    return Layout(team, block, packs, keep=team <= 512, resident=max(1, 512 // block))


def _team(threads: int) -> int:
    """The smallest team of at least so many threads."""
    return 1 << (threads - 1).bit_length() if threads < _WARP else -(-threads // _WARP) * _WARP
