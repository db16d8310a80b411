"""The functions of apex's `fused_layer_norm_cuda`, by its names and in its order of arguments."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from . import norm

__all__ = [
    "backward",
    "backward_affine",
    "forward",
    "forward_affine",
    "forward_affine_mixed_dtypes",
    "rms_backward",
    "rms_backward_affine",
    "rms_forward",
    "rms_forward_affine",
    "rms_forward_affine_mixed_dtypes",
]

Shape = Sequence[int]


def forward(x: Tensor, shape: Shape, eps: float) -> list[Tensor]:
    return norm.forward(x, shape, None, None, eps, x.dtype, centered=True)


def forward_affine(x: Tensor, shape: Shape, w: Tensor, b: Tensor, eps: float) -> list[Tensor]:
    return norm.forward(x, shape, w, b, eps, x.dtype, centered=True)


def forward_affine_mixed_dtypes(
    x: Tensor, shape: Shape, w: Tensor, b: Tensor, eps: float
) -> list[Tensor]:
    return norm.forward(x, shape, w, b, eps, w.dtype, centered=True)


def rms_forward(x: Tensor, shape: Shape, eps: float) -> list[Tensor]:
    return norm.forward(x, shape, None, None, eps, x.dtype, centered=False)


def rms_forward_affine(x: Tensor, shape: Shape, w: Tensor, eps: float) -> list[Tensor]:
    return norm.forward(x, shape, w, None, eps, x.dtype, centered=False)


def rms_forward_affine_mixed_dtypes(x: Tensor, shape: Shape, w: Tensor, eps: float) -> list[Tensor]:
    return norm.forward(x, shape, w, None, eps, w.dtype, centered=False)


def backward(
    dy: Tensor,
    mean: Tensor | None,
    invvar: Tensor,
    x: Tensor,
    shape: Shape,
    eps: float,
    memory_efficient: bool = False,
) -> Tensor:
    return norm.backward(
        dy, mean, invvar, x, shape, None, None, eps, centered=True, from_output=memory_efficient
    )[0]


def backward_affine(
    dy: Tensor,
    mean: Tensor | None,
    invvar: Tensor,
    x: Tensor,
    shape: Shape,
    w: Tensor,
    b: Tensor,
    eps: float,
    memory_efficient: bool = False,
) -> list[Tensor]:
    return norm.backward(
        dy, mean, invvar, x, shape, w, b, eps, centered=True, from_output=memory_efficient
    )


def rms_backward(
    dy: Tensor, invvar: Tensor, x: Tensor, shape: Shape, eps: float, memory_efficient: bool = False
) -> Tensor:
    return norm.backward(
        dy, None, invvar, x, shape, None, None, eps, centered=False, from_output=memory_efficient
    )[0]


def rms_backward_affine(
    dy: Tensor,
    invvar: Tensor,
    x: Tensor,
    shape: Shape,
    w: Tensor,
    eps: float,
    memory_efficient: bool = False,
) -> list[Tensor]:
    return norm.backward(
        dy, None, invvar, x, shape, w, None, eps, centered=False, from_output=memory_efficient
    )
