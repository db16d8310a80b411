"""Hosts in namespaces of their own, joined by links that can delay, lose and drop packets.

Nothing here touches the machine's interfaces, routes, mounts or clock, and no host has a way out.
"""

import contextlib
import ctypes
import fcntl
import heapq
import math
import multiprocessing
import os
import random
import select
import shutil
import struct
import subprocess
import time
from pathlib import Path

import pytest
from harness.forked import Forked
from harness.programs import BUILD, TIMEOUT_S

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000

libc = ctypes.CDLL(None, use_errno=True)


def check(result):
    assert result == 0, os.strerror(ctypes.get_errno())


class Link(ctypes.Structure):
    """Between a host and the router. Delay and loss hold for each direction."""

    _fields_ = [
        ("delay_s", ctypes.c_double),
        ("loss", ctypes.c_double),
        ("bytes", ctypes.c_long),  # so far
        ("cut_at_bytes", ctypes.c_double),
        ("lost", ctypes.c_long),
    ]

    def carries(self, packet, chance):
        self.bytes += len(packet)
        is_lost = self.bytes > self.cut_at_bytes or chance.random() < self.loss
        self.lost += is_lost
        return not is_lost


class Host:
    def __init__(self, number):
        self.address = f"192.0.2.{number}"
        self.link = multiprocessing.RawValue(Link)
        self.link.cut_at_bytes = math.inf
        script = f"hostname host{number}; echo; exec sleep 1d"
        self.holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", "sh", "-ec", script], stdout=subprocess.PIPE
        )
        with self.holder.stdout:
            assert self.holder.stdout.readline(), "cannot make the namespaces"
        with self.network():
            self.tunnel = os.open("/dev/net/tun", os.O_RDWR)
            fcntl.ioctl(self.tunnel, TUNSETIFF, struct.pack("16sH22x", b"tun", IFF_TUN | IFF_NO_PI))
        commands = (
            f"link set lo up\nlink set tun mtu 9000 up\naddress add {self.address}/24 dev tun\n"
        )
        self.run("ip", "-batch", "-", input=commands)

    @contextlib.contextmanager
    def network(self):
        """This thread, and what it starts or mounts, has the host's network and name meanwhile."""
        with contextlib.ExitStack() as stack:
            for kind in ("net", "uts"):
                before = stack.enter_context(Path(f"/proc/thread-self/ns/{kind}").open())
                with Path(f"/proc/{self.holder.pid}/ns/{kind}").open() as own:
                    check(libc.setns(own.fileno(), 0))
                stack.callback(lambda before=before: check(libc.setns(before.fileno(), 0)))
            yield

    def command(self, *words):
        """The words that run a program on the host, with its mounts too."""
        inside = [f"--target={self.holder.pid}", "--net", "--uts", "--mount"]
        return [shutil.which("nsenter"), *inside, *map(str, words)]

    def run(self, *words, **options):
        subprocess.run(self.command(*words), check=True, text=True, timeout=TIMEOUT_S, **options)

    @contextlib.contextmanager
    def cut_off(self, after_bytes=0):
        """Packets vanish, so neither end is told."""
        self.link.cut_at_bytes = self.link.bytes + after_bytes
        try:
            yield
        finally:
            self.link.cut_at_bytes = math.inf

    def close(self):
        self.holder.kill()
        self.holder.wait()
        os.close(self.tunnel)


def route(hosts):
    """Does what netem would, which many kernels are built without."""
    by_tunnel = {host.tunnel: host for host in hosts}
    by_address = {bytes(map(int, host.address.split("."))): host for host in hosts}
    chance, queue = random.Random(int(os.environ.get("KC_SEED", "1"))), []
    while True:
        wait_s = max(0, queue[0][0] - time.monotonic()) if queue else None
        for tunnel in select.select(list(by_tunnel), [], [], wait_s)[0]:
            packet = os.read(tunnel, 1 << 16)
            if packet[0] >> 4 != 4 or not (receiver := by_address.get(packet[16:20])):
                continue
            links = by_tunnel[tunnel].link, receiver.link
            if all(link.carries(packet, chance) for link in links):
                due = time.monotonic() + sum(link.delay_s for link in links)
                heapq.heappush(queue, (due, receiver.tunnel, packet))
        while queue and queue[0][0] <= time.monotonic():
            os.write(*heapq.heappop(queue)[1:])


@contextlib.contextmanager
def network(count):
    """Gives so many hosts."""
    trial = ["unshare", "--net", "--uts", "--mount", "ip", "tuntap", "add", "mode", "tun"]
    if subprocess.run(trial, capture_output=True).returncode != 0:
        pytest.skip("needs ip, /dev/net/tun and the right to make namespaces")
    with contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(contextlib.closing(Host(n + 1))) for n in range(count)]
        stack.callback(Forked(route, hosts).kill)
        yield hosts


def skewed(seconds):
    """Variables for a process whose wall clock is off by so much."""
    library = BUILD / "tests/integration/libpretend_clock.so"
    return {"LD_PRELOAD": library, "PRETEND_CLOCK_S": seconds}
