"""The build under test, and its command line."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from .system import as_user, require_mounts

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KC_BUILD_DIR", ROOT / "build")).resolve()

# A build with sanitizers, whose daemon is tested instead. Python could not load its library.
SANITIZED = os.environ.get("KC_SANITIZED_DIR") and Path(os.environ["KC_SANITIZED_DIR"]).resolve()

ARCH = "sm_80"  # which NVRTC 11, 12 and 13 all support
TIMEOUT_S = 180


class Programs:
    """A copy of a build's bin and lib that every user can run, wherever the checkout lies."""

    def __init__(self, folder, build=BUILD):
        self.bin, self.lib = folder / "bin", folder / "lib"
        shutil.copytree(build / "bin", self.bin, symlinks=True)
        shutil.copytree(build / "lib", self.lib, symlinks=True)
        if SANITIZED and build == BUILD:
            shutil.copy(SANITIZED / "bin/kerncached", self.bin)

    def spawn(self, *arguments, program="kerncache", user=None, env=None, **options):
        """Starts a program. `env` adds to the environment, and a value of None takes away."""
        merged = {**os.environ, "LD_LIBRARY_PATH": self.library_path(), **(env or {})}
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        return subprocess.Popen(
            [self.bin / program, *map(str, arguments)],
            env={name: str(value) for name, value in merged.items() if value is not None},
            errors="replace",
            **{**streams, **as_user(user), **options},
        )

    def library_path(self):
        return ":".join(filter(None, [str(self.lib), os.environ.get("LD_LIBRARY_PATH")]))

    def run(self, *arguments, status=0, **options):
        """Runs a program, which must end with this exit status (any, for None)."""
        return finish(self.spawn(*arguments, **options), status)

    def run_with_own_mounts(self, script, *arguments, env=None, **options):
        """Runs a shell script in a mount namespace of its own, with the programs on its PATH."""
        require_mounts()
        env = {"PATH": f"{self.bin}:{os.environ['PATH']}", **(env or {})}
        shell = ["--mount", "sh", "-ec", script, "-", *arguments]
        return self.run(*shell, program=shutil.which("unshare"), env=env, **options)

    def json(self, command, *arguments, **options):
        return json.loads(self.run(command, "--json", *arguments, **options).stdout)


def assert_no_sanitizer_report(log):
    """gcc's UBSan does not give its name."""
    assert not re.search(r"Sanitizer|\.[ch]:\d+:\d+: runtime error: ", log), log


def finish(process, status=0):
    """Waits for a spawned program, which must end with this exit status (any, for None)."""
    try:
        stdout, stderr = process.communicate(timeout=TIMEOUT_S)
    finally:
        process.kill()
    assert status in (None, process.returncode), (
        f"{process.args} ended with {process.returncode}, not {status}:\n{stdout}{stderr}"
    )
    assert_no_sanitizer_report(stderr or "")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
