"""How far a build has come, by what setuptools, ninja and make print."""

from __future__ import annotations

import re
import time

from kerncache import _native
from kerncache._cache.log import say

_MODULE = re.compile(r"building '(.+)' extension")
_STEP = re.compile(r"\[(\d{1,9})/(\d{1,9})\] |\[ *(\d{1,3})%\] ")


class Progress:
    """The bar is that of the module under way, since nothing tells how many will follow."""

    def __init__(self) -> None:
        self._done, self._total = 0, 1
        self._activity = "getting the source"
        self._started = time.monotonic()

    def take(self, line: str) -> None:
        if module := _MODULE.match(line):
            self._done, self._total, self._activity = 0, 1, module[1]
            self.say(f"building {module[1]}")
        elif step := _STEP.match(line):
            self._done, self._total = int(step[3] or step[1]), int(step[2] or 100)
        elapsed_ms = int((time.monotonic() - self._started) * 1000)
        _native.draw_progress(self._done, self._total, elapsed_ms, self._activity.encode())

    def say(self, text: str) -> None:
        self.erase()
        say(text)

    def erase(self) -> None:
        _native.erase_progress()
