"""`srun -N 4 kerncache warm`, beside one node.

A node is a slurmd, and a daemon with an empty store that has one core to itself and its `warm`.
There are as many as there are cores, up to 4. The tier is a folder on local disk. The kernels use
CUB, and each has its own macro. Where Slurm cannot run, the rows say that plain processes did.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from harness import ARCH, write
from harness.programs import finish
from harness.slurm import can_run_slurm, running_slurm
from harness.tiers import Folder
from rows import report
from stage import open_stage, settle

CORES = sorted(os.sched_getaffinity(0))[:4]
KERNELS = int(sys.argv[1]) if sys.argv[1:] else 12 * len(CORES)


def seconds(stage, slurm, manifest, cores):
    tier = Folder(Path(tempfile.mkdtemp(dir=stage.folder)))
    nodes = []
    for core in cores:
        own = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [core])
        nodes.append(stage.daemon({**tier.settings, "build.jobs": 1}))
        os.sched_setaffinity(0, own)

    script = f'set -- {" ".join(map(str, cores))}; shift "$SLURM_NODEID"; '
    script += f'exec taskset -c "$1" {stage.programs.bin}/kerncache warm {manifest}'
    start = time.perf_counter()
    if slurm:
        slurm.run_on_each([node.socket for node in nodes], "sh", "-c", script)
    else:
        for process in [
            node.spawn("-c", script, program="/bin/sh", env={"SLURM_NODEID": number})
            for number, node in enumerate(nodes)
        ]:
            finish(process)
    elapsed = time.perf_counter() - start
    builds = [node.stats()["builds"] for node in nodes]
    assert sum(builds) == KERNELS, builds
    return elapsed, builds


with open_stage() as stage:
    count = len(CORES)
    slurm = can_run_slurm() and stage.stack.enter_context(running_slurm(stage.programs, count))
    kernels = [
        {"file": "cub.cu", "arch": ARCH, "options": [f"-DVARIANT={n}"]} for n in range(KERNELS)
    ]
    manifest = write(stage.folder / "job.json", json.dumps({"version": 1, "kernels": kernels}))
    settle()
    one = seconds(stage, slurm, manifest, CORES[:1])[0]
    ours, builds = seconds(stage, slurm, manifest, CORES)
    work = f"{KERNELS} kernels on {count} nodes, {'under Slurm' if slurm else 'as plain processes'}"
    note = "they built " + ", ".join(map(str, builds))
    report(work, ours, "one node", one, "s", at_most=1.2 / count, note=note)
