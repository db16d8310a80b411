"""`load` and `load_inline` of `torch.utils.cpp_extension`, through the cache.

They have the signatures and the results of the installed PyTorch's.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch.utils import cpp_extension

from kerncache._torch.pytorch import cached

__all__ = ["load", "load_inline"]

load: Callable[..., Any] = cached(cpp_extension, "load", fails_open=False)
load_inline: Callable[..., Any] = cached(cpp_extension, "load_inline", fails_open=False)
