"""Runs the programs of tests/programs/jit, which check their results against eager PyTorch."""

import contextlib
import json
import resource
import shutil
import sys
from typing import NamedTuple

from .programs import ROOT

_TIMEOUT_S = 600


class Times(NamedTuple):
    seconds: float  # from the end of the imports to the first result, of the slowest rank
    cpu_seconds: float  # of all the ranks, imports included


def _children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Machine:
    """A home and a TMPDIR, both empty at first. With a daemon, jobs go under `kerncache run`."""

    def __init__(self, programs, folder, daemon=None):
        self.programs, self.folder, self.daemon = programs, folder, daemon
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "tmp").mkdir(parents=True)
        self.env = {"HOME": folder, "TMPDIR": folder / "tmp", "TRITON_CACHE_DIR": None}

    def _start(self, command, run, env):
        options = {"env": {**self.env, **env}, "cwd": self.folder, "stderr": None}
        if self.daemon:
            return self.daemon.spawn("run", *run, "--", sys.executable, *command, **options)
        return self.programs.spawn(*command, program=sys.executable, **options)

    def run(self, name, *arguments, run=(), ranks=1):
        """Each of several ranks has an Inductor folder of its own."""
        command = [ROOT / f"tests/programs/jit/{name}.py", *arguments]
        folders = [self.folder / f"tmp/rank{rank}" if ranks > 1 else None for rank in range(ranks)]
        cpu_before, seconds = _children_cpu_seconds(), []
        with contextlib.ExitStack() as stack:
            jobs = [self._start(command, run, {"TORCHINDUCTOR_CACHE_DIR": f}) for f in folders]
            for job in jobs:
                stack.callback(job.kill)
            for job in jobs:
                output = job.communicate(timeout=_TIMEOUT_S)[0]
                assert job.returncode == 0, output
                seconds.append(json.loads(output.splitlines()[-1])["seconds"])
        return Times(max(seconds), _children_cpu_seconds() - cpu_before)
