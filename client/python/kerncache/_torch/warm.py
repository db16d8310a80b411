"""Builds or looks up one extension for `kerncache warm`. Question and answer are JSON."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from typing import Any

from kerncache._errors import Error
from kerncache._torch import manifest
from kerncache._torch.build import build
from kerncache._torch.plan import Plan
from kerncache._torch.recipes import Recipes

_NICENESS = 10  # behind the builds that somebody waits for
_LOAD = "import ctypes, sys, torch; ctypes.CDLL(sys.argv[1])"


def _load_in(python: str, plan: Plan, path: str) -> None:
    """A library that does not load is not published, unless this machine is to blame."""
    environment = {**os.environ, "LD_LIBRARY_PATH": plan.environment.get("LD_LIBRARY_PATH", "")}
    child = subprocess.run(
        [python, "-c", _LOAD, path],
        env=environment,
        capture_output=True,
        errors="replace",
        check=False,
    )
    reason = child.stderr.strip().rpartition("\n")[2]
    lacks_driver = "libcuda.so" in reason or "libnvidia-" in reason
    if child.returncode not in (0, -signal.SIGILL) and not lacks_driver:
        raise ImportError(reason or f"loading it ended with status {child.returncode}")


def _answer(extension: dict[str, Any], check: bool, jobs: int) -> dict[str, object]:
    plan = manifest.plan_of(extension)
    if check:
        found = Recipes(plan).for_extension().explain()
        if isinstance(found, str):
            return {"missing": found}
        return {"key": found.facts()["key"], "built": False}

    os.nice(_NICENESS)
    os.environ.setdefault("MAX_JOBS", str(jobs))
    python = extension.get("python") or sys.executable
    artifact = build(plan, False, lambda path, _: _load_in(python, plan, path))
    return {"key": artifact.key, "built": artifact.outcome == "compiled"}


def main() -> None:
    question = json.load(sys.stdin.buffer, object_hook=manifest.decode_word)
    try:
        answer = _answer(**question)
    except (Error, ImportError, OSError) as error:
        answer = {"failure": os.fsencode(str(error)).decode(errors="replace")}
    except (AttributeError, LookupError, TypeError) as error:
        answer = {"failure": f"its plan is malformed: {error!r}"}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
