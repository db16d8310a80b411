"""What a launch needs to know of PyTorch and CuPy. Neither is imported here."""

from __future__ import annotations

import sys
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple


class Library(NamedTuple):
    """The launcher calls these by position, on every launch: prefer functions written in C."""

    address: Callable[[Any], int]
    device: Callable[[Any], int]  # negative for memory that is not a GPU's
    is_contiguous: Callable[[Any], bool]
    dtype: Callable[[Any], object]
    current_stream: Callable[[int], int]
    exchange_api: object = None  # DLPack's, which answers for the first four in one call


def _torch_stream(torch: Any) -> Callable[[int], int]:
    # The public call makes a Stream object, which takes longer than the launch.
    raw: Callable[[int], int] | None = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return raw or (lambda device: torch.cuda.current_stream(device).cuda_stream)


def exchange_api(array_class: type) -> object:
    return getattr(array_class, "__dlpack_c_exchange_api__", None)


def library_of(value: object) -> Library | None:
    """How to read a tensor or an array; None for any other value."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        tensor = torch.Tensor
        return Library(
            tensor.data_ptr,
            tensor.get_device,
            tensor.is_contiguous,
            attrgetter("dtype"),
            _torch_stream(torch),
            exchange_api(tensor),
        )
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(value, cupy.ndarray):
        get_stream = cupy.cuda.get_current_stream
        return Library(
            attrgetter("data.ptr"),
            attrgetter("data.device_id"),
            attrgetter("flags.c_contiguous"),
            attrgetter("dtype"),
            lambda device: get_stream(device).ptr,
        )
    return None


def current_stream(device: int) -> int:
    """For a launch without arrays: PyTorch's current stream or, if that is the default, CuPy's."""
    torch = sys.modules.get("torch")
    stream = _torch_stream(torch)(device) if torch and torch.cuda.is_initialized() else 0
    cupy = sys.modules.get("cupy")
    return stream or (cupy.cuda.get_current_stream(device).ptr if cupy else 0)


def stream_handle(stream: object) -> int:
    for attribute in ("cuda_stream", "ptr"):
        handle = getattr(stream, attribute, None)
        if isinstance(handle, int):
            return handle
    raise TypeError(f"stream takes a PyTorch or CuPy stream, or its handle, not {stream!r}")
