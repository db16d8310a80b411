"""Answers `kerncache warm`. Each question and each answer is a line of JSON."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any

from kerncache._errors import Error

_NICENESS = 10  # behind the builds that somebody waits for


def is_prefetch() -> bool:
    """Whether the job is running, and so may wait for a build or write its own files."""
    return "KERNCACHE_SPECULATIVE" in os.environ


def _decode_word(members: dict[str, Any]) -> object:
    return os.fsdecode(bytes.fromhex(members["hex"])) if list(members) == ["hex"] else members


def serve(answer: Callable[..., dict[str, object]]) -> None:
    """`answer` takes a question's members, and gives "key" and "outcome", or else "missing"."""
    if not is_prefetch():
        os.nice(_NICENESS)
    with open(os.dup(0), "rb") as questions, open(os.dup(1), "w") as answers:
        with open(os.devnull, "r+b") as null:  # so that no compiler reads or writes ours
            os.dup2(null.fileno(), 0)
            os.dup2(null.fileno(), 1)
        for line in questions:
            try:
                reply = answer(**json.loads(line, object_hook=_decode_word))
            except (Error, OSError) as error:
                reply = {"failure": os.fsencode(str(error)).decode(errors="replace")}
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                reply = {"failure": f"its plan is malformed: {error!r}"}
            print(json.dumps(reply), file=answers, flush=True)
