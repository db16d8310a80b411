"""A small disk that a test may fill."""

import contextlib
import subprocess
from pathlib import Path

from .system import require_mounts


@contextlib.contextmanager
def small_disk(work):
    """A tmpfs of 8 MiB at work/disk in a mount namespace, as seen from outside."""
    require_mounts()
    (work / "disk").mkdir()
    script = "mount -t tmpfs -o size=8m,mode=755 none disk && echo $$ && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script], cwd=work, **pipes) as holder:
        try:
            yield Path(f"/proc/{int(holder.stdout.readline())}/root{work}/disk")
        finally:
            holder.kill()  # a forked process may hold its input open


def fill(disk):
    with contextlib.suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
