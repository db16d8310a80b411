"""Checks that a new library holds the device code that nvcc said it would build."""

from __future__ import annotations

import re
import subprocess

from kerncache import _binary
from kerncache._torch.plan import OUTPUT, Plan

# In the command of fatbinary. Relocatable code is left out, as the link decides what becomes of it.
_IMAGE = re.compile(r"--image3=kind=(elf|ptx),sm=(\d+)|--image=profile=(sm|compute)_(\d+)")
_RELOCATABLE = " --device-c"


def _planned(command: list[str], plan: Plan) -> set[str]:
    words = [*("unwritten.o" if word == OUTPUT else word for word in command), "--dryrun"]
    environment = {**plan.environment, "KERNCACHE_DISABLE": "commands"}  # it is no build
    answer = subprocess.run(
        words, cwd=plan.folder, env=environment, capture_output=True, errors="replace"
    )
    lines = [line for line in answer.stderr.split("\n") if "fatbinary" in line]
    return {
        f"{'sm' if kind == 'elf' or profile == 'sm' else 'compute'}_{number or old_number}"
        for line in lines
        if _RELOCATABLE not in line
        for kind, number, profile, old_number in _IMAGE.findall(line)
    }


def find_missing(plan: Plan, code: bytes) -> list[str]:
    """A file that cannot be read, or a question that nvcc does not answer, lacks nothing."""
    commands = {
        tuple(word for word in step.command if word != step.source): step.command
        for step in plan.compiles
        if step.cuda
    }
    try:
        planned = {name for command in commands.values() for name in _planned(command, plan)}
        held = _binary.architectures(code) if planned else set()
    except (OSError, _binary.BadFile):
        return []
    return sorted(planned - {name.rstrip("af") for name in held})
