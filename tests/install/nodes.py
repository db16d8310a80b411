"""A node is a container, whose root is a folder of this machine under a throwaway overlay."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import needs_root, wait_until
from harness.nvrtc import TOOLKIT
from harness.programs import TIMEOUT_S
from harness.starter import public_folder
from harness.system import children

NEEDS_NODES = [
    pytest.mark.slow,
    needs_root,
    pytest.mark.skipif(not shutil.which("systemd-nspawn"), reason="needs systemd-nspawn"),
]

# A container image's policy-rc.d would forbid the package to start its socket, and a minimal Debian
# has no kill. Indexing the machine's man pages and package lists would take longer than the tests.
START = """
for cgroup in $CGROUPS; do echo $$ >$cgroup/cgroup.procs; done
mount -t tmpfs tmpfs "$0" && cd "$0" && mkdir upper scratch root
mount -t overlay overlay -o lowerdir="$ROOT",upperdir=upper,workdir=scratch root
rm -rf root/usr/sbin/policy-rc.d root/usr/bin/kill \
    root/var/lib/man-db/auto-update root/var/lib/apt/lists/*_*
exec systemd-nspawn --quiet --directory=root --register=no --keep-unit \
    --console=pipe --link-journal=no "$@"
"""
SYSTEMD = ["--private-network", "--boot", "systemd.unit=basic.target", "systemd.mask=timers.target"]


class Node:
    """Commands start in /srv, which is `folder` outside. The toolkit is /opt/nvrtc."""

    def __init__(self, init, folder):
        self.folder = folder
        path = "PATH=/usr/sbin:/usr/bin:/sbin:/bin"
        enter = ["nsenter", "--all", f"--target={init}", "--wdns=/srv"]
        self.shell = [*enter, "env", "-i", path, "HOME=/root", "bash", "-c"]

    def attempt(self, command, timeout_s=TIMEOUT_S):
        return subprocess.run(
            [*self.shell, command],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout_s,
        )

    def run(self, command, **options):
        done = self.attempt(command, **options)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def install(self):
        self.run("dpkg --install kerncache_*.deb")

    def stats(self):
        return json.loads(self.run("kerncache stats --json"))


@contextlib.contextmanager
def new_cgroups(name):
    """One in each hierarchy that systemd manages, so that two nodes never meet."""
    mounts = map(str.split, Path("/proc/mounts").read_text().splitlines())
    made = [
        f"{target}/{name}"
        for _, target, kind, options, *_ in mounts
        if kind == "cgroup2" or "name=systemd" in options
    ]
    subprocess.run(["mkdir", *made], check=True)
    try:
        yield made
    finally:
        subprocess.run(["find", *made, "-type", "d", "-delete"], check=False)


@contextlib.contextmanager
def start_node(folder, root, arguments, sign):
    """`arguments` are nspawn's. The node is up once it has the file `sign`."""

    def find_init():
        assert container.poll() is None, "the container has ended"
        for pid in children(container.pid):
            if all(os.path.exists(f"/proc/{pid}/root/{path}") for path in ("run/host", sign)):
                return pid
        return None

    with public_folder() as overlay, new_cgroups(folder.name) as cgroups:
        binds = [f"--bind={folder}:/srv", f"--bind-ro={TOOLKIT.resolve()}:/opt/nvrtc"]
        command = ["unshare", "--mount", "sh", "-ec", START, overlay, *binds, *arguments]
        env = {**os.environ, "CGROUPS": " ".join(cgroups), "ROOT": str(root)}
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=env) as container:
            try:
                yield Node(wait_until(find_init, sign), folder)
            finally:
                container.terminate()


@contextlib.contextmanager
def boot_node(folder, root="/"):
    """With a real systemd, and without a network."""
    with start_node(folder, root, SYSTEMD, "run/systemd/private") as node:
        node.run("systemctl start basic.target")
        yield node
        print(node.attempt("journalctl --unit='kerncache*'").stdout)
