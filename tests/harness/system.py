"""Users, processes, files and waiting."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

# The kernel needs no account for a uid.
ALICE, BOB, CAROL, SERVICE = 61001, 61002, 61003, 61000

SETTLING_S = 2.1

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as other users")


def require_mounts():
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("needs the right to mount")


def as_user(uid):
    """Arguments for subprocess that run a program as this user, or as ourselves for None."""
    return {} if uid is None else {"user": uid, "group": uid, "extra_groups": []}


def wait_until(condition, what="", timeout_s=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what or condition}"
        time.sleep(0.01)
    return value


def write(path, content):
    """Writes text or bytes, creating the folders on the way. Returns the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def process_status(pid):
    """The fields of /proc/PID/status; none once the process has ended."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return {}
    status = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return {} if status["State"][0] in "ZX" else status


def cpu_seconds(pid):
    """0 once the process has ended."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return 0


@contextlib.contextmanager
def suspended(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: process_status(pid)["State"][0] == "T")
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def let_settle(*paths):
    """Waits until the daemon believes the metadata of these files."""
    time.sleep(max(0, max(path.stat().st_ctime for path in paths) + SETTLING_S - time.time()))


def overwrite(path, text):
    """In place, keeping the modification time."""
    before = path.stat()
    with path.open("r+") as file:
        file.write(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def children(pid):
    found = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            found += map(int, (task / "children").read_text().split())
    return [child for child in found if process_status(child)]
