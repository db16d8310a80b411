"""`warm` of recorded Triton kernels, each time into an empty store, without a GPU.

The kernels are small, and differ in a constant. One job is timed on a tenth of them. The daemon's
memory is its peak over the whole `warm`.
"""

import json
import os
import sys
import time

from harness import write
from harness.system import process_status
from rows import report
from stage import open_stage

COUNT = 2000
CORES = len(os.sched_getaffinity(0))

JOB = """
import sys
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def add(x, AMOUNT: tl.constexpr):
    at = x + tl.arange(0, 128)
    tl.store(at, tl.load(at) + AMOUNT)

for amount in range(*map(int, sys.argv[1:])):
    signature = {"x": "*fp32", "AMOUNT": "constexpr"}
    source = triton.compiler.ASTSource(add, signature, {"AMOUNT": amount})
    triton.compile(source, target=GPUTarget("cuda", 90, 32))
"""


def kernels_a_second(daemon, manifest, jobs):
    start = time.perf_counter()
    output = daemon.spawn("warm", "--json", "--jobs", jobs, manifest).communicate()[0]
    return json.loads(output)["built"] / (time.perf_counter() - start)


with open_stage() as stage:
    os.environ["TMPDIR"] = str(stage.folder)
    job, whole = write(stage.folder / "job.py", JOB), stage.folder / "whole.json"
    recorder, command = stage.daemon(), ["run", "--record", whole, "--", sys.executable, job]
    ranks = [recorder.spawn(*command, rank, COUNT, CORES, stderr=None) for rank in range(CORES)]
    assert not any(rank.wait() for rank in ranks)
    document = json.loads(whole.read_text())
    assert len(document["recipes"]) == COUNT
    tenth = {**document, "recipes": document["recipes"][::10]}

    one = kernels_a_second(stage.daemon(), write(stage.folder / "tenth.json", json.dumps(tenth)), 1)
    daemon = stage.daemon()
    rate = kernels_a_second(daemon, whole, CORES)
    work = f"{COUNT:,} kernels on {CORES} cores"
    report(work, rate, f"one job, times {CORES}", one * CORES, "a second")
    peak_mb = int(process_status(daemon.pid)["VmHWM"].split()[0]) * 1024 / 1e6
    report("the daemon's memory", peak_mb, "the limit", 200, "MB", at_most=1)
