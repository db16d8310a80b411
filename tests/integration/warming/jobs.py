"""Kernels, manifests and jobs for the tests of recording and warming."""

import json
import sys

from harness import ARCH, write

KERNEL = 'extern "C" __global__ void k(int *out) { *out = VALUE; }\n'
INCLUDING = '#include "value.h"\n' + KERNEL


def write_manifest(path, *kernels):
    return write(path, json.dumps({"version": 1, "kernels": kernels}, ensure_ascii=False))


def numbered(count, **members):
    """Entries for as many different kernels."""
    entry = {"file": "k.cu", "source": KERNEL, "arch": ARCH, **members}
    return [{**entry, "options": [f"-DVALUE={number}"]} for number in range(count)]


def counts(report):
    """Those of `warm --json` that are not 0."""
    return {name: count for name, count in report.items() if name != "entries" and count}


def python(code):
    """A job's command. KERNCACHE_ARCH stands in for its GPU."""
    preamble = (
        "import os, pathlib, tempfile, kerncache\n"
        f"os.environ.setdefault('KERNCACHE_ARCH', {ARCH!r})\n"
        f"KERNEL, INCLUDING = {KERNEL!r}, {INCLUDING!r}\n"
    )
    return [sys.executable, "-c", preamble + code]


def record(daemon, manifest, command, **options):
    """Runs the job in the manifest's folder, and returns the manifest. Only the job builds."""
    arguments = ["--record", manifest, "--prefetch", 0, "--", *command]
    daemon.run("run", *arguments, **{"cwd": manifest.parent, **options})
    return json.loads(manifest.read_text())


def assert_runs_without_a_build(daemon, command, **options):
    before = daemon.stats()
    daemon.run("run", "--", *command, **options)
    after = daemon.stats()
    assert after["builds"] == before["builds"]
    assert after["hits"] > before["hits"]
