"""Checks the arguments of a layer norm or RMS norm, and picks and launches its kernels."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

import kerncache

from . import TYPE_NAMES, build

_PACK_BYTES = 16
_WARP = 32
_MAX_THREADS = 1024
_BLOCK_REGISTERS = 65536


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
    main: kerncache.Kernel
    sum_partials: kerncache.Kernel | None
    real: torch.dtype
    block: int
    rows_per_block: int
    resident_blocks: int
    sums_in_memory: bool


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
    rows, width = _matrix(x, shape)
    x = x.contiguous()
    weight, bias, addresses = _weights(shape, weight, bias, centered)
    aligned = (addresses | x.data_ptr()) % _PACK_BYTES == 0
    weight_type = None if weight is None else weight.dtype
    plan = _plan(x.get_device(), x.dtype, output_type, weight_type, centered, width, aligned)

    y = torch.empty_like(x, dtype=output_type)
    inverse_deviation = x.new_empty(rows, dtype=plan.real)
    mean = torch.empty_like(inverse_deviation) if centered else None
    if rows:
        blocks = -(-rows // plan.rows_per_block)
        plan.main(
            blocks, plan.block, x, weight, bias, y, mean, inverse_deviation, rows, width, epsilon
        )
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
    rows, width = _matrix(saved, shape)
    if dy.shape != saved.shape:
        raise RuntimeError(f"the gradient has shape {list(dy.shape)}, not {list(saved.shape)}")
    dy, saved = dy.contiguous(), saved.contiguous()
    weight, bias, addresses = _weights(shape, weight, bias, centered)
    aligned = (addresses | saved.data_ptr() | dy.data_ptr()) % _PACK_BYTES == 0
    types = saved.dtype, dy.dtype, None if weight is None else weight.dtype
    plan = _plan(saved.get_device(), *types, centered, width, aligned, True, from_output)
    inverse_deviation = _statistic(inverse_deviation, rows, plan.real)
    mean = _statistic(mean, rows, plan.real) if centered and not from_output else None

    dx = torch.empty_like(saved)
    blocks = -(-rows // plan.rows_per_block)
    partials = None
    if weight is not None:
        blocks = min(blocks, plan.resident_blocks)
        allocate = saved.new_zeros if plan.sums_in_memory else saved.new_empty
        partials = allocate(blocks * (1 + centered) * width, dtype=plan.real)
    if rows:
        inputs = dy, saved, mean, inverse_deviation, weight, bias
        plan.main(blocks, plan.block, *inputs, dx, partials, rows, width, epsilon)
    if weight is None or plan.sum_partials is None:
        return [dx]

    dw = torch.empty_like(weight)
    db = torch.empty_like(weight) if centered else None
    if width:
        grid = -(-width // _WARP), 1 + centered
        plan.sum_partials(grid, (_WARP, _WARP), partials, dw, db, blocks, width)
    return [dx, dw] if db is None else [dx, dw, db]


def _matrix(x: Tensor, shape: Sequence[int]) -> tuple[int, int]:
    sizes = x.shape
    if not shape or sizes[-len(shape) :] != tuple(shape):
        raise RuntimeError(f"an input of shape {list(sizes)} does not end in {list(shape)}")
    return math.prod(sizes[: -len(shape)]), math.prod(shape)


def _weights(
    shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, centered: bool
) -> tuple[Tensor | None, Tensor | None, int]:
    """The weights made contiguous, and their addresses merged for a test of alignment."""
    if weight is None:
        return None, None, 0
    if weight.shape != tuple(shape):
        raise RuntimeError(f"the weight has shape {list(weight.shape)}, not {list(shape)}")
    weight = weight.contiguous()
    if not centered:
        return weight, None, weight.data_ptr()
    if bias is None or bias.shape != weight.shape or bias.dtype != weight.dtype:
        raise RuntimeError("the bias must have the shape and the type of the weight")
    bias = bias.contiguous()
    return weight, bias, weight.data_ptr() | bias.data_ptr()


def _statistic(values: Tensor | None, rows: int, real: torch.dtype) -> Tensor:
    if values is None or values.dtype != real or values.numel() != rows:
        raise RuntimeError(f"mean and invvar must each hold {rows} values of {real}")
    return values.contiguous()


@functools.lru_cache(maxsize=1024)
def _plan(*fields: object) -> _Plan:
    variant = Variant(*fields)  # type: ignore[arg-type]
    if variant.device < 0:
        raise RuntimeError("the input must be a CUDA tensor")
    types = {variant.x, variant.y, variant.w or variant.x}
    if not types <= TYPE_NAMES.keys() or (torch.float64 in types and len(types) > 1):
        raise RuntimeError(f"cannot normalize with {' and '.join(sorted(map(str, types)))}")

    layout = choose_layout(variant)
    module = build("norm.cu", variant.device, **macros(variant, layout))
    processors = torch.cuda.get_device_properties(variant.device).multi_processor_count
    return _Plan(
        main=module["backward" if variant.backward else "forward"],
        sum_partials=module["sum_partials"] if variant.backward else None,
        real=variant.real,
        block=layout.block,
        rows_per_block=layout.block // layout.team,
        resident_blocks=processors * layout.resident,
        sums_in_memory=layout.packs == 0,
    )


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
