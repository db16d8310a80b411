"""torch.compile's graphs and tuning results. docs/triton.md says what is promised."""

import functools
import re
import sys
from collections.abc import Callable
from types import ModuleType

_OLDEST, _NEWEST = (2, 5), (2, 16)


def is_known() -> bool:
    numbers = tuple(map(int, re.findall(r"\d+", sys.modules["torch"].__version__)[:2]))
    return _OLDEST <= numbers <= _NEWEST


def if_known(install: Callable[[ModuleType], None]) -> Callable[[ModuleType], None]:
    @functools.wraps(install)
    def guarded(module: ModuleType) -> None:
        if is_known():
            install(module)

    return guarded
