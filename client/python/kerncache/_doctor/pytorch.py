"""Findings on PyTorch, and on the tools that build its extensions. Importing this imports it."""

from __future__ import annotations

import os
import re
import subprocess
import sysconfig
from collections.abc import Iterator

import torch
from torch.utils import cpp_extension

from kerncache._binary import Machine
from kerncache._binary.fatbin import Image
from kerncache._compat import host
from kerncache._doctor import Finding

_REINSTALL = "pip install --force-reinstall torch  # in a build for {}: see pytorch.org/get-started"


def findings(machine: Machine) -> Iterator[Finding]:
    yield _pytorch(machine)
    yield _compiler()
    if torch.version.cuda:
        yield _nvcc(torch.version.cuda)
        yield _headers()
    if not os.path.isfile(os.path.join(sysconfig.get_path("include"), "Python.h")):
        fix = f"sudo apt install python{sysconfig.get_python_version()}-dev"
        yield Finding("python", "fault", "has no Python.h, so no extension builds", fix)


def _pytorch(machine: Machine) -> Finding:
    cuda = torch.version.cuda
    text = f"{torch.__version__}, " + (f"for CUDA {cuda}" if cuda else "without CUDA")
    if not cuda:
        if machine.cuda and machine.gpus:
            return Finding("pytorch", "fault", text, _REINSTALL.format("CUDA"))
        return Finding("pytorch", "ok", text)
    if machine.cuda and int(cuda.split(".")[0]) > machine.cuda[0]:
        fix = _REINSTALL.format(f"CUDA {machine.cuda[0]}")
        return Finding("pytorch", "fault", f"{text}, which is too new for the driver", fix)

    # The public get_arch_list() answers only where there is a GPU.
    listed = re.findall(r"(sm|compute)_(\d+)([af]?)", torch._C._cuda_getArchFlags() or "")
    images = [Image(kind == "compute", int(arch), suffix, (0, 0)) for kind, arch, suffix in listed]
    for gpu in machine.gpus:
        if not any(image.suits(gpu.arch) for image in images):
            fix = _REINSTALL.format(f"sm_{gpu.arch}")
            return Finding("pytorch", "fault", f"{text}, has no code for sm_{gpu.arch}", fix)
    return Finding("pytorch", "ok", text)


def _compiler() -> Finding:
    cuda = bool(torch.version.cuda and cpp_extension.CUDA_HOME)
    unsuited = host.unsuited_compiler(cuda=cuda)
    if not unsuited:
        return Finding("compiler", "ok", host.describe(os.environ.get("CXX", "c++")))
    wanted = host.gcc_range(cuda=cuda)
    text = f"extensions need {wanted}, and {host.describe(unsuited)}"
    if other := host.suitable_compiler(cuda=cuda):
        text += f"; frameworks and recipes get {other}, and other builds need"
        return Finding("compiler", "note", text, f"export CXX={other} CC={other}")
    version = max(wanted.oldest, min(12, wanted.newest or 12))
    return Finding("compiler", "fault", text, f"sudo apt install g++-{version}")


def _nvcc(cuda: str) -> Finding:
    nvcc = os.path.join(cpp_extension.CUDA_HOME or "", "bin", "nvcc")
    fix = f"export CUDA_HOME=/usr/local/cuda-{cuda}  # once the CUDA {cuda} toolkit is there"
    if not cpp_extension.CUDA_HOME or not os.access(nvcc, os.X_OK):
        text = "none; provided modules and CPU Adam need none, but a build from .cu files does"
        return Finding("nvcc", "note", text, fix)
    answer = subprocess.run([nvcc, "--version"], capture_output=True, text=True, check=False)
    release = re.search(r"release (\d+)\.\d+", answer.stdout)
    if not release:
        return Finding("nvcc", "fault", f"{nvcc} does not run: {answer.stderr.strip()}", fix)
    if release[1] != cuda.split(".")[0]:
        return Finding(
            "nvcc", "fault", f"{nvcc} is {release[0]}, but PyTorch's CUDA is {cuda}", fix
        )
    return Finding("nvcc", "ok", f"{nvcc}, {release[0]}")


def _headers() -> Finding:
    outside = host.missing_headers([])
    if not outside:
        return Finding("headers", "ok", f"in {cpp_extension.CUDA_HOME}/include")
    if absent := host.missing_headers(host.other_header_folders()):
        fix = f"conda install -c conda-forge cuda-libraries-dev cuda-version={torch.version.cuda}"
        return Finding(
            "headers", "note", f"a build may need {', '.join(absent)}, which cannot be found", fix
        )
    return Finding("headers", "ok", f"{', '.join(outside)}: outside the toolkit, but found")
