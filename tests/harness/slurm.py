"""A real Slurm on one host: munged, slurmctld and a slurmd for each node, all in one folder.

Slurm listens on every address, so it runs in a network namespace that has loopback alone.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from .system import wait_until

# Of Debian's packages, installed or unpacked.
PREFIX = Path(shutil.which("sbatch") or "/usr/bin/sbatch").parents[1]
SLURMCTLD = PREFIX / "sbin/slurmctld-wlm"

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
PluginDir={plugins}
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
DependencyParameters=kill_invalid_depend
KillWait=1
Prolog={folder}/prolog
GresTypes=gpu
NodeName=DEFAULT Sockets=1 CoresPerSocket=32 RealMemory=65536 Gres=gpu:1
{nodes}
PartitionName=all Nodes=ALL Default=YES State=UP
"""

# getaddrinfo() takes a machine with no address but 127.0.0.1 for one without IPv4.
NETWORK = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo ready && exec cat"


class Slurm:
    def __init__(self, folder, node_count):
        self.nodes = [f"node{number}" for number in range(node_count)]
        self.folder, self.processes = folder, []
        self.plugins = next(PREFIX.glob("lib/*/slurm-wlm"))
        libraries = f"{self.plugins}:{self.plugins.parent}"
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "LD_LIBRARY_PATH": libraries}

    def start(self):
        folder = self.folder
        host = socket.gethostname().partition(".")[0]
        nodes = "\n".join(
            f"NodeName={node} NodeHostname={host} NodeAddr=127.0.0.1 Port={port}"
            for port, node in enumerate(self.nodes, 7000)
        )
        settings = CONFIGURATION.format(host=host, folder=folder, plugins=self.plugins, nodes=nodes)
        (folder / "slurm.conf").write_text(settings)
        (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\n")  # any device will do
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        self.set_prolog("")
        for name in ("slurmctld", "slurmd", "slurmstepd"):  # each looks at the name that it has
            (folder / name).symlink_to(PREFIX / f"sbin/{name}-wlm")

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.processes.append(subprocess.Popen(["unshare", "--net", "sh", "-c", NETWORK], **pipes))
        assert self.processes[0].stdout.readline() == b"ready\n"

        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self.serve(
            PREFIX / "sbin/munged", "--foreground", f"--socket={folder}/munge.socket", *files
        )
        wait_until((folder / "munge.socket").exists, "munged")
        self.serve(folder / "slurmctld", "-D")
        wait_until(lambda: self.run("scontrol", "ping", check=False), "slurmctld")
        for node in self.nodes:
            (folder / f"spool-{node}").mkdir()
            self.serve(folder / "slurmd", "-D", "-N", node, "-d", folder / "slurmstepd")
        wait_until(lambda: self.run("sinfo", "--noheader", "--format=%t") == "idle", "the nodes")

    def stop(self):
        if len(self.processes) == 3 + len(self.nodes):
            self.run("scancel", "--partition=all", check=False)
            wait_until(lambda: not self.run("squeue", "--noheader"), "the last jobs")
        for process in reversed(self.processes):
            process.terminate()
            process.communicate()
        for log in self.folder.glob("*.log"):
            print(log.read_text(errors="replace"), file=sys.stderr)

    def inside(self, command):
        return ["nsenter", f"--net=/proc/{self.processes[0].pid}/ns/net", *map(str, command)]

    def serve(self, *command):
        with (self.folder / f"{Path(command[0]).name}.log").open("a") as log:
            env = {"PATH": os.environ["PATH"], **self.env}
            self.processes.append(
                subprocess.Popen(self.inside(command), env=env, stdout=log, stderr=log)
            )

    def set_prolog(self, commands):
        (self.folder / "prolog").write_text(f"#!/bin/sh\n{commands}\n")
        (self.folder / "prolog").chmod(0o755)

    def run(self, *command, env=None, cwd=None, check=True):
        """What the command prints."""
        merged = {**os.environ, **self.env, **(env or {})}
        done = subprocess.run(
            self.inside(command),
            env={name: str(value) for name, value in merged.items() if value is not None},
            cwd=cwd,
            capture_output=True,
            text=True,
            check=False,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip() if done.returncode == 0 else ""

    def run_on_each(self, sockets, *command):
        """`srun` on as many nodes, each of which has the daemon with that socket."""
        cases = "".join(f"{n}) KERNCACHE_SOCKET={path};; " for n, path in enumerate(sockets))
        script = f'case $SLURM_NODEID in {cases}esac; export KERNCACHE_SOCKET; exec "$@"'
        return self.run("srun", "-N", len(sockets), "sh", "-c", script, "sh", *command)

    def state(self, job):
        return self.run("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T")

    def wait(self, job):
        """The state in which the job ends."""
        active = ("PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "COMPLETING")
        return wait_until(lambda: (state := self.state(job)) not in active and state, f"job {job}")


def can_run_slurm():
    return (
        SLURMCTLD.exists()
        and os.geteuid() == 0
        and subprocess.run(["unshare", "--net", "true"], check=False).returncode == 0
    )


@contextlib.contextmanager
def running_slurm(programs, node_count):
    folder = programs.bin.parent / "slurm"
    folder.mkdir()
    cluster = Slurm(folder, node_count)
    cluster.env["PATH"] = f"{programs.bin}:{os.environ['PATH']}"
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()
