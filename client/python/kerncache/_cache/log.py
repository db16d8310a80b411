"""Notices for the user."""

import contextlib
import functools
import sys


def say(message: str) -> None:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # it is None, full or closed
        sys.stderr.write(f"kerncache: {message}\n")  # in one piece, as ranks share a terminal
        sys.stderr.flush()


say_once = functools.cache(say)
