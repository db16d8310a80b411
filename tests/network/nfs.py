"""Linux's own NFS server on one host, and its client on others. Each host has caches of its own."""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from harness import wait_until, write
from hosts import check, libc

IN_GUEST = "User Mode Linux" in Path("/proc/cpuinfo").read_text()
MOUNT_PORT = 20048
MNT_DETACH = 2

# rpcbind wants its account, and the others their folders.
PREPARE = """
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /var/lib
mkdir /var/lib/nfs /run/rpcbind
touch /var/lib/nfs/etab /var/lib/nfs/rmtab
echo _rpc:x:1:1::/: | cat /etc/passwd - >/run/passwd
mount --bind /run/passwd /etc/passwd
mount -t nfsd nfsd /proc/fs/nfsd
exportfs -i -o rw,fsid=0,no_root_squash,no_subtree_check "192.0.2.0/24:$1"
"""


# Without delegations, which many servers do not grant, nothing tells a client of a change.
VARIANTS = {"nfs3": ("3", False), "nfs4": ("4.2", False), "nfs4-delegations": ("4.2", True)}


class Share:
    """A new folder of the server's. At `exported` it is as it truly is, past every cache."""

    def __init__(self, server, root, work, variant):
        require_guest()
        self.server, self.work, self.exported = server, work, root / work.name
        self.exported.mkdir()
        self.version, self.delegates = VARIANTS[variant]
        write(Path("/proc/sys/fs/leases-enable"), str(int(self.delegates)))
        self.mounts = []

    def mount(self, client, *options, flags=0):
        """Gives a path to it through this host: hard, and with the default caches."""
        path = Path(tempfile.mkdtemp(dir=self.work))
        options = ["hard", f"vers={self.version}", f"addr={self.server.address}", *options]
        if self.version == "3":
            source = f"{self.server.address}:{self.exported}"
            options += ["nolock", "mountproto=tcp", f"mountport={MOUNT_PORT}"]
        else:
            source = f"{self.server.address}:/{self.exported.name}"
            options += [f"clientaddr={client.address}"]
        text = ",".join(options).encode()
        with client.network():
            check(libc.mount(source.encode(), bytes(path), b"nfs", flags, text))
        self.mounts.append(path)
        return path

    def close(self):
        for path in self.mounts:
            check(libc.umount2(bytes(path), MNT_DETACH))


def pass_time(seconds):
    """Sets the guest's clock forward, for the server and all its clients."""
    require_guest()
    time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)


def require_guest():
    """The helpers here change the kernel's settings and clock, which must not be the machine's."""
    if not IN_GUEST:
        pytest.skip("needs the guest kernel of scripts/soak network", allow_module_level=True)


@contextlib.contextmanager
def serving(server, exported):
    """Exports a folder that is on a tmpfs, as all temporary ones in the guest are."""
    require_guest()
    guest = Path(os.environ["KERNCACHE_TEST_GUEST"])
    env = {
        "PATH": f"{guest}/usr/sbin:{guest}/sbin:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": str(next(guest.glob("usr/lib/*-linux-gnu"))),
    }
    server.run("sh", "-ec", PREPARE, "-", exported, env=env)
    with contextlib.ExitStack() as stack:

        def start(*words):
            process = stack.enter_context(subprocess.Popen(server.command(*words), env=env))
            stack.callback(process.kill)

        def is_listening(port):
            return f":{port:04X} " in Path(f"/proc/{server.holder.pid}/net/tcp").read_text()

        start("rpcbind", "-f")
        wait_until(lambda: is_listening(111), "rpcbind")
        start("rpc.mountd", "--foreground", f"--port={MOUNT_PORT}")
        wait_until(lambda: is_listening(MOUNT_PORT), "mountd")
        server.run("rpc.nfsd", "--grace-time=10", "4", env=env)
        stack.callback(server.run, "rpc.nfsd", "0", env=env)
        yield
