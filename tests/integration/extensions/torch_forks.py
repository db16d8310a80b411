"""Fresh processes that have PyTorch imported, for the price of a fork."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from harness import wait_until

TIMEOUT_S = 600


class Child:
    def __init__(self, pid, prefix):
        self.pid = pid
        self._prefix = prefix

    def _read(self, suffix):
        path = Path(f"{self._prefix}.{suffix}")
        return path.read_text() if path.exists() else ""

    @property
    def stderr(self):
        return self._read("err")

    @property
    def done(self):
        return not os.path.exists(f"/proc/{self.pid}")

    def wait(self):
        """What it printed, which is the traceback if it raised."""
        wait_until(lambda: self.done, f"process {self.pid}", TIMEOUT_S)
        return self._read("out").strip()

    def kill(self):
        """With all that it has started."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)


class Forks:
    def __init__(self, python, folder, environment):
        self.python, self.environment = python, environment
        self._folder = folder
        self._children = []
        self._parent = subprocess.Popen(
            [python, Path(__file__).with_name("torch_parent.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        )
        self.version = tuple(json.loads(self._parent.stdout.readline()))

    def start(self, code, cwd, environment):
        prefix = f"{self._folder}/{len(self._children)}"
        job = {"code": code, "cwd": str(cwd), "environment": environment, "prefix": prefix}
        print(json.dumps(job), file=self._parent.stdin, flush=True)
        self._children.append(Child(int(self._parent.stdout.readline()), prefix))
        return self._children[-1]

    def close(self):
        for child in self._children:
            if not child.done:
                child.kill()
        self._parent.communicate()
