"""Whole jobs of Triton and `torch.compile`, from the end of their imports to their first result.

The matmul has eight autotuned configurations, and the Llama four layers. Each job checks its result
against eager PyTorch. A cold job has an empty home, `TMPDIR` and store. The next node is such a
one with a filled tier in a local folder. A warm job is the second on its node. The packages have
their bytecode. Each figure is of one run.
"""

import torch
from harness.jit_jobs import Machine
from harness.tiers import Folder, await_quiet
from rows import report
from stage import open_stage

RANKS = 8


def measure(stage, job, label):
    def machine(daemon=None):
        return Machine(stage.programs, stage.folder / "node", daemon)

    def row(work, times, peer_name, peer, at_most, note=""):
        ours, theirs = times.seconds, peer.seconds
        report(f"{label}, {work}", ours, peer_name, theirs, "s", at_most=at_most, note=note)

    def kernels(daemon):
        return daemon.stats()["kinds"]["triton"]["builds"]

    plain = machine()
    plain_cold, plain_warm = plain.run(job), plain.run(job)

    tier, manifest = Folder(stage.folder / job), stage.folder / f"{job}.json"
    first, second, apart = stage.daemon(tier.settings), stage.daemon(tier.settings), stage.daemon()
    ours = machine(first)
    row("cold", ours.run(job), "plain, cold", plain_cold, 1.05)
    row("warm", ours.run(job), "plain, warm", plain_warm, 1.0)
    await_quiet(first, tier, first.stats()["entries"])

    is_matmul = job == "tuned_matmul"
    fetched = machine(second).run(job)
    note = f"{second.stats()['builds']} builds"
    row("next node", fetched, "plain, warm", plain_warm, 1.0 if is_matmul else 1.15, note)

    machine(first).run(job, run=["--record", manifest])
    warmed = machine(apart)
    apart.run("warm", manifest, env=warmed.env)
    before = kernels(apart)
    times = warmed.run(job)
    peer = ("plain, warm", plain_warm, 1.0) if is_matmul else ("plain, cold", plain_cold, 0.65)
    row("after `warm` alone", times, *peer, f"{kernels(apart) - before} kernels compiled")

    if not is_matmul:
        daemon = stage.daemon()
        theirs, times = machine().run(job, ranks=RANKS), machine(daemon).run(job, ranks=RANKS)
        note = f"{kernels(daemon)} kernels compiled, and {kernels(first)} by one rank"
        row(f"{RANKS} cold ranks", times, "plain", theirs, 0.7, note)
        work = f"{label}, the CPU time of {RANKS} cold ranks"
        report(work, times.cpu_seconds, "plain", theirs.cpu_seconds, "s", at_most=0.6)


if __name__ == "__main__" and torch.cuda.is_available():
    with open_stage() as stage:
        measure(stage, "tuned_matmul", "the matmul")
        measure(stage, "llama_step", "the Llama")
