"""A CuPy job of filters and reductions, from its imports and CUDA's start to its checked result.

It calls NVRTC 18 times. A cold job has an empty home and store. The next node is such a one with a
filled tier in a local folder, and a warm job the second on its node. The first kernel is one
addition, in a job that has to start its own daemon. Figures are medians of 3 rounds, but for those
of 8 ranks.
"""

import importlib.util
import os
import statistics
import time
from collections import defaultdict

from harness.jit_jobs import Machine
from harness.tiers import Folder, await_quiet
from rows import report
from stage import open_stage

JOB, FIRST_KERNEL = "cupy_filters", "cupy_first_kernel"
RANKS, ROUNDS = 8, 3
NEXT_NODE_GOAL_S = 0.3


class NoDaemon:
    """In a daemon's place, for a job that starts its own."""

    def __init__(self, programs, folder):
        self.programs, self.env = programs, {"KERNCACHE_SOCKET": None, "KERNCACHE_DIR": folder}

    def spawn(self, *arguments, env, **options):
        return self.programs.spawn(*arguments, env=self.env | env, **options)

    def stop(self):
        self.programs.run("stop", env=self.env)


def machine(stage, daemon=None):
    return Machine(stage.programs, stage.folder / "node", daemon)


def run_round(stage, folder, seconds):
    def run(label, node, job=JOB, **options):
        started = time.perf_counter()
        seconds[label].append(node.run(job, **options).seconds)
        seconds[label + ", whole"].append(time.perf_counter() - started)

    plain = machine(stage)
    run("plain, cold", plain)
    run("plain, warm", plain)

    folder.mkdir()
    tier, recording = Folder(folder), ["--record", folder / "job.json"]
    first = stage.daemon(tier.settings)
    ours = machine(stage, first)
    run("cold", ours)
    run("warm", ours)
    ours.run(JOB, run=recording)
    await_quiet(first, tier, first.stats()["entries"])

    second = stage.daemon(tier.settings)
    run("next node", machine(stage, second))
    assert second.stats()["builds"] == 0
    run("manifest", machine(stage, stage.daemon()), run=recording)

    run("plain, first", machine(stage), FIRST_KERNEL)
    private = NoDaemon(stage.programs, folder / "private")
    try:
        run("first", machine(stage, private), FIRST_KERNEL)
    finally:
        private.stop()


def measure(stage):
    seconds = defaultdict(list)
    for number in range(ROUNDS):
        run_round(stage, stage.folder / f"round{number}", seconds)
    median = {label: statistics.median(values) for label, values in seconds.items()}

    def row(work, ours, peer, at_most=None):
        note = f"whole process: {median[ours + ', whole']:.2f} s, {median[peer + ', whole']:.2f} s"
        report(work, median[ours], peer, median[peer], "s", at_most=at_most, note=note)

    row("the CuPy job, cold", "cold", "plain, cold", 1.0)
    row("with its manifest and an empty store", "manifest", "plain, cold", 0.4)
    report("on the next node", median["next node"], "the goal", NEXT_NODE_GOAL_S, "s", at_most=1)
    row("warm", "warm", "plain, warm")
    row("the first kernel, with no daemon running", "first", "plain, first", 1.0)

    theirs, daemon = machine(stage).run(JOB, ranks=RANKS), stage.daemon()
    ours = machine(stage, daemon).run(JOB, ranks=RANKS)
    note = f"{daemon.stats()['builds']} builds"
    report(
        f"{RANKS} cold ranks", ours.seconds, "plain", theirs.seconds, "s", at_most=0.9, note=note
    )


if __name__ == "__main__" and os.path.exists("/dev/nvidiactl") and importlib.util.find_spec("cupy"):
    with open_stage() as stage:
        measure(stage)
