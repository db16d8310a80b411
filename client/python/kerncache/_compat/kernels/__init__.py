"""Kernels of our own for the modules that frameworks expect. They need NVRTC and nothing else."""

from __future__ import annotations

from pathlib import Path

import torch

import kerncache
from kerncache import _arrays

_FOLDER = Path(__file__).parent

EXCHANGE_API = _arrays.exchange_api(torch.Tensor)

TYPE_NAMES = {
    torch.float16: "Half",
    torch.bfloat16: "BFloat16",
    torch.float32: "float",
    torch.float64: "double",
}


def build(source: str, device: int, **macros: object) -> kerncache.Module:
    major, minor = torch.cuda.get_device_capability(device)
    definitions = [f"-D{name}={value}" for name, value in macros.items()]
    return kerncache.compile(
        _FOLDER / source, options=["-std=c++17", *definitions], arch=f"sm_{major}{minor}"
    )
