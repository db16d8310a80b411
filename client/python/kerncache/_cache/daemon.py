"""Asking the daemon on behalf of a hook that has thousands of requests, and can do without it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import TypeVar

from kerncache import _native
from kerncache._errors import BuildError, Error

T = TypeVar("T")

_PAUSE_PER_WAIT = 100  # so that waiting for a lost daemon takes a hundredth of the program's time
_SHORTEST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 3600

_next_attempt = 0.0
_last_error = ""


def ask(call: Callable[[], T]) -> T:
    """For a while after an Error, this raises it again at once."""
    global _next_attempt, _last_error
    started = time.monotonic()
    if started < _next_attempt:
        raise Error(_last_error)
    try:
        return call()
    except BuildError:
        raise
    except Error as error:
        pause = max((time.monotonic() - started) * _PAUSE_PER_WAIT, _SHORTEST_PAUSE_SECONDS)
        _last_error = str(error)
        _next_attempt = time.monotonic() + min(pause, _LONGEST_PAUSE_SECONDS)
        raise


def count_uncached(kind: str, name: str, reason: object) -> None:
    """For `stats`, `log` and the summary of `run`."""
    label, why = (text.replace("\0", "").encode(errors="replace") for text in (name, str(reason)))
    _native.count_uncached(kind, label, why, time.monotonic() >= _next_attempt)


def recheck_folder() -> str:
    """Empty but under `run --recheck`, where a framework's own cache must not answer first."""
    return os.environ.get("KERNCACHE_RECHECK", "")
