"""Runs one of a plan's commands under a lease."""

from __future__ import annotations

import os

from kerncache import _native
from kerncache._errors import BuildError
from kerncache._torch.plan import OUTPUT


def run(
    lease: _native.Lease,
    command: list[str],
    environment: dict[str, str],
    folder: str | None,
    scratch: str,
) -> tuple[str, str]:
    """Returns the path of its output, which lies in `scratch`, and its log."""
    output = os.path.join(scratch, "output")
    log = lease.run(
        tuple(os.fsencode(word.replace(OUTPUT, output)) for word in command),
        tuple(os.fsencode(f"{name}={value}") for name, value in environment.items()),
        os.fsencode(folder or scratch),
        os.fsencode(scratch),
    )
    if not os.path.exists(output):
        raise BuildError(f"{log}{command[0]} succeeded, but wrote no output")
    return output, log
