"""Memory cgroups below the test's own."""

import contextlib
import os
import signal
import tempfile
from pathlib import Path

import pytest

from .system import wait_until


class Cgroup:
    def __init__(self, folder):
        self.folder = folder
        self.is_version_1 = (folder / "memory.limit_in_bytes").exists()

    def limit(self, size):
        name = "memory.limit_in_bytes" if self.is_version_1 else "memory.max"
        (self.folder / name).write_text(str(size))
        name = "memory.memsw.limit_in_bytes" if self.is_version_1 else "memory.swap.max"
        if (self.folder / name).exists():
            (self.folder / name).write_text(str(size if self.is_version_1 else 0))

    def command(self, *words):
        """The words that run a command inside."""
        return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', self.folder / "cgroup.procs", *words]

    def kills(self):
        name = "memory.oom_control" if self.is_version_1 else "memory.events"
        lines = (self.folder / name).read_text().splitlines()
        return int(dict(map(str.split, lines))["oom_kill"])

    def try_to_remove(self):
        for pid in (self.folder / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        with contextlib.suppress(OSError):
            self.folder.rmdir()
        return not self.folder.exists()


@contextlib.contextmanager
def memory_cgroup(size):
    """It ends what is left in it. The test skips where none can be made."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    paths = dict(line.split(":", 2)[1:] for line in lines)
    own = f"memory{paths['memory']}" if "memory" in paths else paths.get("", "")
    with contextlib.ExitStack() as made:
        try:
            cgroup = Cgroup(Path(tempfile.mkdtemp(prefix="kc-", dir=f"/sys/fs/cgroup/{own}")))
            made.callback(wait_until, cgroup.try_to_remove, "the cgroup's removal")
            cgroup.limit(size)
        except OSError as error:
            pytest.skip(f"needs the right to make a memory cgroup: {error}")
        yield cgroup
