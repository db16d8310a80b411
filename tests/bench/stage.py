"""What the daemon's benchmarks share: a folder, daemons in it, and the sources that they time."""

import contextlib
import json
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

from harness import Daemon, Programs, write
from harness.latency import can_mount_fuse
from harness.seaweed import WEED, Seaweed
from harness.tiers import SERVER, Bucket, Folder, Server

SMALL = """extern "C" __global__ void scale(float *x, float factor, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        x[i] *= factor;
}
"""

CUB = """#include <cub/block/block_reduce.cuh>
extern "C" __global__ void total(const float *x, float *sum)
{
    using Reduce = cub::BlockReduce<float, 256>;
    __shared__ Reduce::TempStorage storage;
    *sum = Reduce(storage).Sum(x[threadIdx.x]);
}
"""

SETTLING_S = 2.2  # a newer file is hashed at every lookup


class Stage:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.programs = Programs(folder)
        self.small = write(folder / "small.cu", SMALL)
        self.cub = write(folder / "cub.cu", CUB)

    def daemon(self, settings=(), **options):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        folder.chmod(0o755)
        daemon = Daemon(self.programs, folder, settings, **options).start()
        self.stack.callback(lambda: daemon.process and daemon.stop())
        return daemon


@contextlib.contextmanager
def open_stage():
    os.environ.setdefault("CUDA_HOME", "/usr/local/cuda")
    with tempfile.TemporaryDirectory(prefix="kc-") as folder, contextlib.ExitStack() as stack:
        os.chmod(folder, 0o755)
        yield Stage(Path(folder), stack)


def open_tiers(stage):
    """Each backend that harness.latency can reach here, by its name in a row."""
    tiers = {}
    if shutil.which(SERVER):
        server = stage.stack.enter_context(contextlib.closing(Server(stage.folder)))
        tiers["a server"] = server.start()
    if can_mount_fuse():
        tiers["a folder"] = Folder(stage.folder)
    if WEED.exists():
        (stage.folder / "seaweed").mkdir()
        seaweed = stage.stack.enter_context(contextlib.closing(Seaweed(stage.folder / "seaweed")))
        tiers["a bucket"] = Bucket(stage.folder, seaweed.start())
        os.environ.update(seaweed.env)
    return tiers


def drive(daemon, *arguments, **options):
    """The figures of one mode of kerncache-bench."""
    return json.loads(daemon.run(*arguments, program="kerncache-bench", **options).stdout)


def settle():
    time.sleep(SETTLING_S)


def resident_mb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) * 1024 / 1e6
