"""A bar for a build, from what setuptools, ninja and make print. It is drawn as `warm`'s is."""

from __future__ import annotations

import os
import re
import sys
import time

from kerncache._cache.log import say

_BAR_COLUMNS = 24
_ERASE_TO_END = "\033[K"
_MODULE = re.compile(r"building '(.+)' extension")
_STEP = re.compile(r"\[(\d+)/(\d+)\] |\[ *(\d+)%\] ")


class Progress:
    def __init__(self, modules: int) -> None:
        self._modules = max(modules, 1)
        self._begun = 0
        self._share = 0.0  # of the module under way
        self._activity = "getting the source"
        self._started = time.monotonic()
        self._is_shown = os.isatty(2) and os.environ.get("TERM") != "dumb"

    def take(self, line: str) -> None:
        if module := _MODULE.match(line):
            self._begun += 1
            self._share, self._activity = 0, module[1]
            if not self._is_shown:
                say(f"building {module[1]}")
        elif step := _STEP.match(line):
            self._share = int(step[3] or step[1]) / max(int(step[2] or 100), 1)

    def draw(self) -> None:
        if not self._is_shown:
            return
        total = max(self._modules, self._begun)
        done = (self._begun - 1 + self._share) / total if self._begun else self._share
        bar = ("#" * int(_BAR_COLUMNS * done)).ljust(_BAR_COLUMNS, "-")
        minutes, seconds = divmod(int(time.monotonic() - self._started), 60)
        line = f"[{bar}] {done:4.0%}  {minutes}:{seconds:02}  {self._activity}"
        self._write(line[: (os.get_terminal_size(2).columns or 80) - 1])

    def erase(self) -> None:
        if self._is_shown:
            self._write("")

    def _write(self, line: str) -> None:
        print(f"\r{line}{_ERASE_TO_END}", end="", file=sys.stderr, flush=True)
