"""A job's entries from a tier that is 20 ms away.

A proxy on loopback holds each request to a server back, and a FUSE file system each operation on
the folder. Like NFS, that remembers for 3 s the names that exist. Each node has an empty store.
The entries have 8 kB that do not compress. For the prolog's row they were last used over a minute
ago, so the node also writes each use down, but for a bucket, which does so hourly.
The job with a manifest asks for one after another.

The cold job compiles Triton kernels, none of which the tier has. It is timed after its imports,
beside the same job on a node without a tier.
"""

import json
import os
import sys
import time

from harness import write
from harness.latency import far
from harness.many_entries import publish
from rows import report
from stage import open_stage, open_tiers

DELAY_S, ENTRIES, ENTRY_BYTES, KERNELS = 0.02, 2000, 8000, 40
USE_RESOLUTION_S = 61
TORCH_PYTHON = os.environ.get("KERNCACHE_TEST_TORCH_NEW", sys.executable)

ASKING_JOB = """
import sys
from kerncache import _native

for number in range(int(sys.argv[1])):
    claim = _native.recipe_request(b"module", f"entry {number}", "command").claim()
    assert isinstance(claim, _native.Result)
"""

TRITON_JOB = """
import sys, time
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def softmax(x, n, SCALE: tl.constexpr):
    columns = tl.arange(0, 4096)
    at = x + tl.program_id(0) * n + columns
    row = tl.load(at, columns < n, float("-inf")) * SCALE
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(at, weights / tl.sum(weights, 0), columns < n)

start = time.perf_counter()
for scale in range(*map(int, sys.argv[1:])):
    signature = {"x": "*fp32", "n": "i32", "SCALE": "constexpr"}
    source = triton.compiler.ASTSource(softmax, signature, {"SCALE": scale})
    triton.compile(source, target=GPUTarget("cuda", 90, 32))
print(time.perf_counter() - start)
"""


def fetching(stage, name, tier, manifest):
    job = [sys.executable, write(stage.folder / "asking.py", ASKING_JOB), ENTRIES]
    own = write(stage.folder / "own.json", manifest.read_text())
    for work, arguments in {
        "for the prolog": ["warm", "--check", manifest],
        "for a job with a manifest": ["run", "--record", own, "--", *job],
    }.items():
        with far(tier, DELAY_S) as link:
            node = stage.daemon(link.settings, env=link.env)
            start = time.perf_counter()
            node.run(*arguments)
            seconds = time.perf_counter() - start
            assert node.stats()["cluster"]["fetched"] == ENTRIES
            node.stop()
        note = f"{link.requests / ENTRIES:.1f} requests each, {link.most_in_flight} at once"
        work = f"{ENTRIES:,} entries from {name}, {work}"
        report(work, seconds, "limit", 5, "s", at_most=1, note=note)


def missing(stage, tiers):
    job, recorded = write(stage.folder / "cold.py", TRITON_JOB), stage.folder / "recorded.json"

    def seconds(link, first, *options):
        node = stage.daemon(link.settings, env=link.env) if link else stage.daemon()
        env = {"TRITON_CACHE_DIR": node.dir.parent / "triton", "XDG_CACHE_HOME": node.dir.parent}
        command = [TORCH_PYTHON, job, first, first + KERNELS]
        elapsed = float(node.run("run", *options, "--", *command, env=env).stdout)
        node.stop()
        return elapsed

    def with_manifest(link):
        copy = write(stage.folder / "copy.json", recorded.read_text())
        return seconds(link, 2, "--record", copy)

    def without_manifest(link):
        return seconds(link, 2 + KERNELS)

    seconds(None, 2, "--record", recorded)
    assert len(json.loads(recorded.read_text())["recipes"]) == KERNELS
    for work, run in {"with": with_manifest, "without": without_manifest}.items():
        alone = run(None)
        for name, tier in tiers.items():
            with far(tier, DELAY_S) as link:
                ours = run(link)
            label = f"{KERNELS} Triton kernels that {name} lacks, {work} a manifest"
            report(label, ours, "no tier", alone, "s", at_most=1.1)


def main(parts):
    with open_stage() as stage:
        os.environ["TMPDIR"] = str(stage.folder)
        tiers = open_tiers(stage)
        manifest = stage.folder / "job.json"
        for tier in tiers.values() if "fetch" in parts else ():
            publish(stage.daemon(tier.settings), manifest, ENTRIES, ENTRY_BYTES)
        aged = time.monotonic() + USE_RESOLUTION_S
        if "miss" in parts:
            missing(stage, tiers)
        for name, tier in tiers.items() if "fetch" in parts else ():
            time.sleep(max(aged - time.monotonic(), 0))
            fetching(stage, name, tier, manifest)


main(sys.argv[1:] or ["fetch", "miss"])
