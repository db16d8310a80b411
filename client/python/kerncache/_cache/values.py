"""Graphs and tuning results: values that a program makes in its own time, under keys of its own.

Nobody waits for one, since ranks that waited for each other could deadlock on a collective.
"""

from __future__ import annotations

from kerncache import _native
from kerncache._cache import daemon
from kerncache._cache.log import say_once
from kerncache._errors import Error

_FORMAT = "kerncache-value-1"
_PLURALS = {"graph": "torch.compile's graphs", "tuning": "tuning results"}


def _request(kind: str, name: str, key: str) -> _native.Request:
    return _native.recipe_request(name.encode(), f"{_FORMAT} {kind} {key}", kind)


def get(kind: str, name: str, key: str) -> bytes | None:
    try:
        result = daemon.ask(_request(kind, name, key).get_value)
    except Error as error:
        say_once(f"{_PLURALS[kind]} are not cached: {error}")
        return None
    return result.code() if result else None


def put(kind: str, name: str, key: str, value: bytes, cost_ms: int) -> None:
    try:
        trouble = daemon.ask(lambda: _request(kind, name, key).put_value(value, cost_ms))[1]
    except Error as error:
        trouble = str(error)
        daemon.count_uncached(kind, name, trouble)
    if trouble:
        say_once(f"{_PLURALS[kind]} are not cached: {trouble}")
