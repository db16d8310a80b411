"""A user's folder of Triton kernels, and the ways to run its job."""

import copy
import json
import re
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, write
from harness.programs import finish
from harness.system import require_mounts

HERE = Path(__file__).parent
READ_ONLY_CACHE = 'mount --bind -o ro "$TRITON_CACHE_DIR" "$TRITON_CACHE_DIR"'
PRETEND_GPUS = BUILD / "tests/integration/libpretend_gpus.so"

KERNELS = """\
import triton
import triton.language as tl

import helpers
import settings


@triton.jit
def scale(x, BLOCK: tl.constexpr):
    at = x + tl.arange(0, BLOCK)
    tl.store(at, helpers.shift(tl.load(at)) * settings.FACTOR)


@triton.jit
def unassembled(x, BLOCK: tl.constexpr):
    value = tl.load(x + tl.arange(0, BLOCK))
    value = tl.inline_asm_elementwise("nonsense $0, $1;", "=r,r", [value], tl.float32, True, 1)
    tl.store(x + tl.arange(0, BLOCK), value)


@triton.jit
def mistyped(x, BLOCK: tl.constexpr):
    tl.store(x, undefined)
"""
HELPERS = "import triton\n\n\n@triton.jit\ndef shift(value):\n    return value + {}\n"
SETTINGS = "import triton.language as tl\n\nFACTOR = tl.constexpr({})\n"


def code_of(answer):
    """The PTX without what names a path."""
    body = answer["ptx"].partition(".section")[0]
    return re.sub(r"\s*(//|\.file\s).*", "", body)


def answers_in(output):
    return [json.loads(line[7:]) for line in output.splitlines() if line.startswith("answer ")]


class Checkout:
    def __init__(self, python, folder, programs):
        self.python, self.folder, self.programs = python, folder, programs
        write(folder / "kernels.py", KERNELS)
        self.edit(factor=2.0, shift=1.0)
        # Triton 3.1 cannot have a space in TMPDIR.
        self.home, self.tmp = folder / "home", folder.with_name(f"tmp-{folder.name.split()[-1]}")
        self.forget()
        self.env = {
            "HOME": self.home,
            "TMPDIR": self.tmp,
            "TRITON_CACHE_DIR": None,
            "CUDA_VISIBLE_DEVICES": "",
        }

    def another(self, name):
        return Checkout(self.python, self.folder.with_name(name), self.programs)

    def edit(self, factor=None, shift=None):
        if factor is not None:
            write(self.folder / "settings.py", SETTINGS.format(factor))
        if shift is not None:
            write(self.folder / "helpers.py", HELPERS.format(shift))
        shutil.rmtree(self.folder / "__pycache__", ignore_errors=True)

    def forget(self):
        """As on a node that has never run it."""
        for folder in (self.home, self.tmp):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()

    def pretend_driver(self, version="580.1"):
        """The variables for a machine that has this CUDA driver."""
        folder = self.folder.parent / f"driver-{version}"
        if not folder.exists():
            write(folder / f"libcuda.so.{version}", PRETEND_GPUS.read_bytes())
            for name in ("libcuda.so", "libcuda.so.1"):
                (folder / name).symlink_to(f"libcuda.so.{version}")
        return {"LD_LIBRARY_PATH": folder, "TRITON_LIBCUDA_PATH": folder}

    def start(self, node, *arguments, run=(), env=None, **options):
        """Runs Python under `kerncache run`, or plain if `node` is None."""
        options.update(env={**self.env, **(env or {})}, cwd=self.folder)
        if node is None:
            return self.programs.spawn(*arguments, program=self.python, **options)
        return node.spawn("run", *run, "--", self.python, *arguments, **options)

    def with_own_mounts(self, script):
        """The same checkout, whose Python starts after this script has changed its mounts."""
        require_mounts()
        text = (
            f'#!/bin/sh\nexec unshare --mount sh -ec \'{script}; exec "$@"\' - {self.python} "$@"\n'
        )
        confined = copy.copy(self)
        confined.python = write(self.folder / "confined", text)
        confined.python.chmod(0o755)
        return confined

    def start_job(self, node, *calls, **options):
        return self.start(node, HERE / "triton_job.py", json.dumps(calls or [{}]), **options)

    def compile(self, node, *calls, says="", **options):
        """The answer to the one call, or a list of them."""
        done = finish(self.start_job(node, *calls, **options))
        notices = [line for line in done.stderr.splitlines() if line.startswith("kerncache:")]
        assert len(notices) == bool(says) and says in done.stderr, done.stderr
        answers = answers_in(done.stdout)
        return answers if len(calls) > 1 else answers[0]

    def fresh(self, *calls, env=None):
        """Plain, and with no cache at all."""
        folder = self.folder / "plain cache"
        shutil.rmtree(folder, ignore_errors=True)
        return self.compile(None, *calls, env={"TRITON_CACHE_DIR": folder, **(env or {})})

    def evaluate(self, expression):
        command = [self.python, "-c", f"import triton; print({expression})"]
        return subprocess.check_output(command, text=True).strip()

    def package(self):
        return Path(self.evaluate("triton.__file__")).parent

    def release(self):
        return tuple(map(int, self.evaluate("triton.__version__").split(".")[:2]))


def counts(node, kind="triton"):
    """Builds, hits and uncached builds."""
    found = node.stats()["kinds"][kind]
    return found["builds"], found["hits"], found["uncached"]


def reasons(node, name):
    """For the builds of this name, the latest last."""
    return [row["reason"] for row in node.json("log")["builds"] if row["name"] == name]
