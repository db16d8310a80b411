"""Builds or looks up one extension for `kerncache warm`. Question and answer are JSON."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from kerncache._errors import Error
from kerncache._torch import manifest
from kerncache._torch.build import Extension
from kerncache._torch.plan import Unsupported

_NICENESS = 10  # behind the builds that somebody waits for


def _answer(extension: dict[str, Any], check: bool, jobs: int) -> dict[str, object]:
    """The library is not loaded, since only the job knows what it loads beforehand."""
    wanted = Extension(manifest.plan_of(extension))
    if check:
        found = wanted.explain()
        if isinstance(found, str):
            return {"missing": found}
        return {"key": found.facts()["key"], "built": False}

    os.nice(_NICENESS)
    os.environ.setdefault("MAX_JOBS", str(jobs))
    artifact = wanted.get()
    return {"key": artifact.key, "built": artifact.outcome == "compiled"}


def main() -> None:
    question = json.load(sys.stdin.buffer, object_hook=manifest.decode_word)
    try:
        answer = _answer(**question)
    except (Error, Unsupported, OSError) as error:
        answer = {"failure": os.fsencode(str(error)).decode(errors="replace")}
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        answer = {"failure": f"its plan is malformed: {error!r}"}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
