"""Runs the programs of tests/programs/nvcc_callers."""

import json
import sys
import tempfile

from .programs import ROOT


def first_call(programs, name, daemon=None, python=sys.executable, option="--summary"):
    """What a program prints, with an empty home. Given a daemon, it goes under `kerncache run`."""
    command = [python, ROOT / f"tests/programs/nvcc_callers/{name}.py"]
    with tempfile.TemporaryDirectory() as home:
        variables = {"HOME": home, "XDG_CACHE_HOME": None}
        if daemon:
            ended = daemon.run("run", option, "--", *command, env=variables, cwd=home)
        else:
            ended = programs.run(*command[1:], program=python, env=variables, cwd=home)
    print(ended.stderr, file=sys.stderr)
    printed = next(line for line in ended.stdout.splitlines() if line.startswith('{"sec'))
    return {**json.loads(printed), "ended": ended}
