"""Notices for the user."""

import functools
import sys


def say(message: str) -> None:
    if sys.stderr is not None:
        sys.stderr.write(f"kerncache: {message}\n")  # in one piece, as ranks share a terminal
        sys.stderr.flush()


say_once = functools.cache(say)
