"""Finds the CUDA headers and a C++ compiler that suit the installed PyTorch."""

from __future__ import annotations

import functools
import glob
import importlib.util
import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import torch
from torch.utils import cpp_extension

# Conda and pip install each of these from a package of its own.
_HEADERS = (
    "cuda_runtime_api.h",
    "crt/host_defines.h",
    "nv/target",
    "cublas_v2.h",
    "cusparse.h",
    "cusolverDn.h",
)
_TOOLSETS = "/opt/rh/*toolset-*/root/usr/bin/g++"
_COMPILER_NAME = re.compile(r"(.+-linux-gnu-)?[cg]\+\+(-\d+)?")
_TORCH_INCLUDE = Path(torch.__file__).with_name("include")


class GccRange(NamedTuple):
    oldest: int
    newest: int | None

    def __str__(self) -> str:
        return f"gcc {self.oldest} " + (f"to {self.newest}" if self.newest else "or later")

    def admits(self, compiler: str) -> bool:
        """Any compiler other than gcc is taken on trust."""
        family, version = identify(compiler)
        if family != "gcc":
            return bool(family)
        return self.oldest <= version <= (self.newest or version)


def _number_in(path: Path, pattern: str) -> int | None:
    match = re.search(pattern.encode(), path.read_bytes()) if path.is_file() else None
    return int(match[1]) if match else None


def cxx_standard() -> int:
    """The oldest that PyTorch's headers accept, as in 17."""
    return _number_in(_TORCH_INCLUDE / "ATen/ATen.h", r"#error C\+\+(\d\d) or later") or 14


def gcc_range(*, cuda: bool) -> GccRange:
    """What PyTorch's headers and, for CUDA sources, the toolkit's say that they need."""
    stated = _number_in(_TORCH_INCLUDE / "c10/util/C++17.h", r"__GNUC__ < (\d+)") or 5
    newest = None
    if cuda and cpp_extension.CUDA_HOME:
        config = Path(cpp_extension.CUDA_HOME, "include/crt/host_config.h")
        newest = _number_in(config, r"#if __GNUC__ > (\d+)\s*\n")
    return GccRange(max(stated, 11 if cxx_standard() >= 20 else 0), newest)


@functools.cache
def identify(compiler: str) -> tuple[str, int]:
    """As in ("gcc", 12). The family is empty if the command compiles no C++."""
    command = [*shlex.split(compiler), "-E", "-P", "-x", "c++", "-"]
    environment = {**os.environ, "KERNCACHE_DISABLE": "commands"}  # it is no build
    try:
        probe = subprocess.run(
            command,
            env=environment,
            input=b"__GNUC__ __clang_major__",
            capture_output=True,
            check=True,
            timeout=60,
        )
        gnu, clang = probe.stdout.split()[-2:]
        return ("clang", int(clang)) if clang.isdigit() else ("gcc", int(gnu))
    except (OSError, ValueError, subprocess.SubprocessError):
        return "", 0


@functools.cache
def nvcc_architectures() -> list[int]:
    """Empty if there is no nvcc."""
    command = [os.path.join(cpp_extension.CUDA_HOME or "/", "bin/nvcc"), "--list-gpu-arch"]
    environment = {**os.environ, "KERNCACHE_DISABLE": "commands"}
    try:
        listing = subprocess.run(command, env=environment, capture_output=True, check=False).stdout
    except OSError:
        return []
    return list(map(int, re.findall(rb"compute_(\d+)", listing)))


def describe(compiler: str) -> str:
    family, version = identify(compiler)
    return f"{compiler} is {family} {version}" if family else f"{compiler} does not run"


def unsuited_compiler(*, cuda: bool) -> str | None:
    """Which of the compilers that PyTorch would use does not suit."""
    used = [os.environ.get("CXX", "c++"), *([os.environ.get("CC", "gcc")] if cuda else [])]
    wanted = gcc_range(cuda=cuda)
    return next((compiler for compiler in used if not wanted.admits(compiler)), None)


def suitable_compiler(*, cuda: bool) -> str | None:
    """The oldest gcc that suits, as its code is the likeliest to load with the system's runtime."""
    on_path = [
        path
        for folder in filter(os.path.isabs, os.get_exec_path())
        for path in sorted(glob.glob(os.path.join(glob.escape(folder), "*++*")))
        if _COMPILER_NAME.fullmatch(os.path.basename(path)) and _is_for_this_processor(path)
    ]
    wanted = gcc_range(cuda=cuda)
    # Links to one file are one compiler.
    distinct = {os.path.realpath(p): p for p in reversed(on_path + glob.glob(_TOOLSETS))}
    found = [p for p in distinct.values() if identify(p)[0] == "gcc" and wanted.admits(p)]
    return min(found, key=lambda path: (identify(path), path), default=None)


def _is_for_this_processor(path: str) -> bool:
    name = os.path.basename(path)
    return "-linux-" not in name or name.startswith(os.uname().machine)


def missing_headers(folders: list[str]) -> list[str]:
    """Which CUDA headers neither the toolkit nor these folders hold."""
    home = [os.path.join(cpp_extension.CUDA_HOME, "include")] if cpp_extension.CUDA_HOME else []
    return [h for h in _HEADERS if not any(Path(f, h).is_file() for f in home + folders)]


def other_header_folders() -> list[str]:
    """Where else CUDA headers lie, best match for this PyTorch first; none if none is needed."""
    if not missing_headers([]):
        return []
    home, conda = cpp_extension.CUDA_HOME, os.environ.get("CONDA_PREFIX")
    places = [(prefix, f"targets/{os.uname().machine}-*/include") for prefix in (home, conda)]
    places += [(home and os.path.dirname(home), f"../math_libs/{torch.version.cuda}/include")]
    places += [(folder, "*/include") for folder in _package_folders("nvidia")]
    places += [("/usr/local", f"cuda-{torch.version.cuda}/include")]
    # NVIDIA's runtime wheel lacks crt/, which comes with PyTorch only as a part of Triton.
    places += [(folder, "backends/nvidia/include") for folder in _package_folders("triton")]
    found = (sorted(glob.glob(f"{glob.escape(root)}/{tail}")) for root, tail in places if root)
    return list(dict.fromkeys(os.path.normpath(folder) for folders in found for folder in folders))


def _package_folders(name: str) -> list[str]:
    spec = importlib.util.find_spec(name)
    return list(spec.submodule_search_locations or []) if spec else []
