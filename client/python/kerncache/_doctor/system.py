"""Findings on the GPU, the driver, NVRTC, the daemon and its store."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import kerncache
from kerncache._binary import Machine
from kerncache._doctor import Finding
from kerncache._doctor.extensions import hook_is_on
from kerncache._startup._kerncache_hook import disabled_hooks

_SOME_ARCH = 80


def gpus(machine: Machine) -> Iterator[Finding]:
    counts = Counter(f"{gpu.name} (sm_{gpu.arch})" for gpu in machine.gpus)
    if counts:
        yield Finding("gpu", "ok", ", ".join(f"{count} x {gpu}" for gpu, count in counts.items()))
    else:
        text = "none is visible, so device code is not checked; to check it for another node's:"
        yield Finding("gpu", "note", text, "KERNCACHE_ARCH=sm_90 kerncache doctor")

    if machine.cuda:
        yield Finding(
            "driver", "ok", f"{machine.driver}, for CUDA up to {machine.cuda[0]}.{machine.cuda[1]}"
        )
    elif os.path.exists("/dev/nvidiactl"):
        text = (
            "NVIDIA's kernel module is loaded, but its libraries are absent or of another version"
        )
        yield Finding("driver", "fault", text, "nvidia-smi")
    else:
        yield Finding("driver", "note", "no NVIDIA driver")


def service(machine: Machine, command: str) -> Iterator[Finding]:
    """Builds a kernel, as the only proof that all the parts work together."""
    compiler = _nvrtc(machine)
    answer = subprocess.run(
        [command, "stats", "--json"], capture_output=True, text=True, errors="replace", check=False
    )
    if answer.returncode:
        named = [name for name in ("KERNCACHE_SOCKET", "KERNCACHE_DIR") if os.environ.get(name)]
        fix = f"unset {named[0]}" if named else "export KERNCACHE_DIR=/tmp/kerncache-$USER"
        yield Finding("daemon", "fault", answer.stderr.strip().removeprefix("kerncache: "), fix)
        return
    stats = json.loads(answer.stdout)
    yield compiler
    yield _daemon(stats)
    yield _store(stats)
    if "cluster" in stats:
        yield _tier(stats["cluster"])


def _daemon(stats: dict[str, Any]) -> Finding:
    versions = ", ".join(toolchain["version"] for toolchain in stats["toolchains"])
    text = f"{'shared' if stats['shared'] else 'private'}, release {stats['version']}, "
    text += f"with NVRTC {versions}" if versions else "with no NVRTC of its own"
    if stats["version"] == kerncache.__version__:
        return Finding("daemon", "ok", text)
    fix = "sudo systemctl restart kerncached" if stats["shared"] else "kerncache stop"
    return Finding("daemon", "note", f"{text}; this command is {kerncache.__version__}", fix)


def _store(stats: dict[str, Any]) -> Finding:
    if trouble := stats.get("trouble"):
        fix = f"df -h {shlex.quote(stats['dir'])}; kerncache verify"
        return Finding("store", "fault", f"{stats['dir']}: {trouble}", fix)
    space = f"{stats['bytes'] / 2**20:.1f} of {stats['max_size'] / 2**20:.0f} MiB"
    return Finding("store", "ok", f"{stats['dir']} has {stats['entries']} entries, in {space}")


def _tier(tier: dict[str, Any]) -> Finding:
    if trouble := tier.get("trouble"):
        return Finding("cluster", "fault", f"{tier['url']}: {trouble}", "kerncache stats")
    return Finding("cluster", "ok", tier["url"])


def observer(command: str) -> Finding:
    program = os.path.join(os.path.dirname(command), "kerncache-observe")
    answer = subprocess.run([program, "--check"], capture_output=True, text=True, check=False)
    said = (answer.stdout or answer.stderr).strip() or f"{program} was killed"
    if answer.returncode == 0:
        return Finding("observer", "ok", f"compilers are observed by {said}")
    text = f"extensions and compiler commands that are built here are not cached: {said}. "
    text += "Those built elsewhere still hit, from the cluster tier or a bundle."
    return Finding("observer", "note", text)


def hook() -> Finding:
    if disabled := disabled_hooks():
        which = f" for {', '.join(sorted(disabled))}" if hook_is_on() else ""
        text = f"off{which}, by KERNCACHE_DISABLE"
        return Finding("hook", "note", text, "unset KERNCACHE_DISABLE")
    if hook_is_on():
        return Finding("hook", "ok", f"on in {sys.executable}")
    text = f"off in {sys.executable}, except under `kerncache run`"
    return Finding("hook", "note", text, "kerncache enable")


def _nvrtc(machine: Machine) -> Finding:
    package = "nvidia-cuda-nvrtc"
    if machine.cuda and machine.cuda[0] < 13:
        package += f"-cu{machine.cuda[0]}"
    fix = "unset KERNCACHE_NVRTC" if os.environ.get("KERNCACHE_NVRTC") else f"pip install {package}"
    archs = [f"sm_{arch}" for arch in sorted({gpu.arch for gpu in machine.gpus} or {_SOME_ARCH})]
    try:
        modules = [kerncache.compile("__global__ void doctor() {}", arch=arch) for arch in archs]
    except kerncache.Error as error:
        return Finding("nvrtc", "fault", str(error), fix)
    toolchain = modules[0].toolchain
    version = re.match(r"nvrtc-(\d+)", toolchain)
    if version and machine.cuda and int(version[1]) > machine.cuda[0]:
        return Finding("nvrtc", "fault", f"{toolchain} is too new for the driver", fix)
    return Finding("nvrtc", "ok", f"{toolchain} builds for {', '.join(archs)}")
