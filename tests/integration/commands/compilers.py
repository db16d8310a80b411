"""Runs compiler commands plain, through the launcher, and under `kerncache run`."""

import os
import shutil
import subprocess

import pytest
from harness import write
from harness.programs import TIMEOUT_S

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
needs_clang = pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")

KERNEL = 'extern "C" __global__ void fill(int *out) { *out = 42; }\n'


class Shell:
    """Each result has `counts`: how many hits, builds and uncached commands it caused."""

    def __init__(self, daemon, folder):
        self.daemon, self.folder = daemon, folder
        self.kerncache = daemon.programs.bin / "kerncache"
        self.env = {**os.environ, **daemon.env}
        daemon.run("gc", "--all")

    def write(self, name, text):
        return write(self.folder / name, text)

    def script(self, name, text):
        path = self.write(name, f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def counts(self):
        kind = self.daemon.stats()["kinds"]["command"]
        return kind["hits"], kind["builds"], kind["uncached"]

    def spawn(self, *words, env=None, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": -1, "stderr": -1, "cwd": self.folder}
        merged = {**self.env, **(env or {})}
        merged = {name: str(value) for name, value in merged.items() if value is not None}
        return subprocess.Popen(words, env=merged, errors="replace", **{**streams, **options})

    def plain(self, *words, status=0, input=None, **options):
        before = self.counts()
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.spawn(*words, **options)
        streams = process.communicate(input, timeout=TIMEOUT_S)
        done = subprocess.CompletedProcess(words, process.returncode, *streams)
        assert status in (None, done.returncode), done
        done.counts = tuple(new - old for new, old in zip(self.counts(), before))
        names = {(1, 0, 0): "hit", (0, 1, 0): "built", (0, 0, 1): "uncached", (0, 0, 0): "unseen"}
        done.outcome = names.get(done.counts, done.counts)
        return done

    def launch(self, *words, **options):
        return self.plain(self.kerncache, *words, **options)

    def job(self, script, *arguments, **options):
        return self.launch("run", "--", "sh", "-ec", script, "-", *arguments, **options)

    def last_reason(self):
        return self.daemon.run("log").stdout.splitlines()[-1]
