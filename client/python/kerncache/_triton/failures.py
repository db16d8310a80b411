"""A failed compile's exception, as the log that reaches the processes that waited for it."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys

_SHELL_SIGNALS = range(129, 255)  # 255 is ptxas's own


def _would_recur(error: BaseException) -> bool:
    """A full disk or a killed ptxas need not befall the next process."""
    cause = error.__context__
    if isinstance(cause, subprocess.CalledProcessError):
        return cause.returncode > 0 and cause.returncode not in _SHELL_SIGNALS
    return type(error) is RuntimeError or type(error).__module__.startswith("triton.")


def to_log(error: BaseException) -> str | None:
    """None if the others should compile for themselves."""
    kind = type(error)
    with contextlib.suppress(TypeError, ValueError):
        if _would_recur(error):
            return json.dumps([kind.__module__, kind.__name__, error.args, vars(error)])
    return None


def from_log(log: str) -> Exception | None:
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        module, name, arguments, attributes = json.loads(log)
        kind = getattr(sys.modules[module], name)
        if issubclass(kind, Exception):
            error: Exception = kind.__new__(kind, *arguments)
            vars(error).update(attributes)
            return error
    return None
