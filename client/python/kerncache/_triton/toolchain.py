"""What turns a kernel's IR into code: Triton's files, ptxas, and the variables that steer them."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
import shutil
import subprocess
import sys
from typing import Any

from kerncache._cache import digests

OLDEST, NEWEST = (3, 1), (3, 9)

# These change the code or its files, and some release of Triton leaves each out of its own key.
COUNTED_VARIABLES = (
    "DISABLE_PTXAS_OPT",
    "LLVM_EXTRACT_DI_LOCAL_VARIABLES",
    "PTXAS_OPTIONS",
    "TRITON_DISABLE_LINE_INFO",
    "TRITON_ENABLE_ASAN",
    "TRITON_STORE_BINARY_ONLY",
)
# These count by the files that they name.
PATH_VARIABLES = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")
# With these, a compile prints, writes or reads more than its key can tell.
SWITCHES = (
    "LLVM_ENABLE_TIMING",
    "LLVM_IR_ENABLE_DUMP",
    "LLVM_PASS_PLUGIN_PATH",
    "MLIR_ENABLE_DIAGNOSTICS",
    "MLIR_ENABLE_DUMP",
    "MLIR_ENABLE_REMARK",
    "MLIR_ENABLE_TIMING",
    "NVPTX_ENABLE_DUMP",
    "TRITON_ALWAYS_COMPILE",
    "TRITON_DUMP_MIR",
    "TRITON_DUMP_PTXAS_LOG",
    "TRITON_ENABLE_LLVM_DEBUG",
    "TRITON_INSTRUMENTATION_MODE",
    "TRITON_INTERPRET",
    "TRITON_KERNEL_DUMP",
    "TRITON_KERNEL_OVERRIDE",
    "TRITON_LLVM_DEBUG_ONLY",
    "TRITON_MOCK_PTX_VERSION",
    "TRITON_PARTITION_SCHEDULING_ENABLE_DUMP_DOT",
    "TRITON_PASS_PLUGIN_PATH",
    "TRITON_PLUGIN_PATHS",
    "TRITON_REPRODUCER_PATH",
    "USE_IR_LOC",
    "USE_TTGIR_LOC",
)
_OFF = ("", "0", "false", "off")
_KEYED_FOLDERS = ("_C", "backends", "compiler", "language", "runtime")  # by triton_key()
_DIGITS = 32


def module(name: str = "") -> Any:
    """One of Triton's that is loaded, or None. Releases differ in which they have."""
    return sys.modules.get(f"triton.{name}" if name else "triton")


def folder() -> str:
    return str(os.path.dirname(module().__file__))


def is_known() -> bool:
    numbers = tuple(map(int, re.findall(r"\d+", module().__version__)[:2]))
    return OLDEST <= numbers <= NEWEST


def read_only_cache() -> str:
    """The folder that the user has chosen, if it can serve only under Triton's own keys."""
    home = os.environ.get("TRITON_HOME")
    path = os.environ.get("TRITON_CACHE_DIR") or (f"{home}/.triton/cache" if home else "")
    return path if os.path.isdir(path) and not os.access(path, os.W_OK) else ""


def why_plain() -> str:
    """Why Triton must compile as it does plain, or ""."""
    for name in SWITCHES:
        if os.environ.get(name, "").lower() not in _OFF:
            return f"{name} is set"
    knobs = module("knobs")
    if knobs and not knobs.propagate_env:
        return "its knobs are not in the environment"
    if knobs and getattr(knobs.runtime, "add_stages_inspection_hook", None):
        return "a hook changes its stages"
    if path := read_only_cache():
        return f"{path} cannot be written"
    return ""


def variables() -> list[str]:
    """Those that count, as NAME=VALUE."""
    names = {*COUNTED_VARIABLES, *module("compiler.compiler").get_cache_invalidating_env_vars()}
    return [f"{name}={os.environ[name]}" for name in sorted(names) if name in os.environ]


def may_be_for_amd() -> bool:
    return os.path.exists("/dev/kfd")


@functools.cache
def key() -> str:
    """As triton_key(), which hashes half a gigabyte on one core in each process."""
    paths = []
    for name in _KEYED_FOLDERS:
        for parent, folders, names in os.walk(os.path.join(folder(), name), followlinks=True):
            folders[:] = set(folders) - {"__pycache__", "include"}
            paths += [os.path.join(parent, n) for n in names if n.endswith((".py", ".so"))]
    return digests.of_texts(module().__version__, digests.of_tree(folder(), sorted(paths)))


def ptxas_path(capability: int) -> str:
    # Up to 3.2, a backend's module is not in sys.modules.
    names = module("backends").backends["nvidia"].compiler.parse_options.__globals__
    if "get_ptxas" not in names:
        return str(names["_path_to_binary"]("ptxas")[0])
    takes_capability = inspect.signature(names["get_ptxas"]).parameters
    tool = names["get_ptxas"](capability) if takes_capability else names["get_ptxas"]()
    path = str(tool[0] if isinstance(tool, tuple) else tool.path)
    return shutil.which(path) or path


@functools.cache
def _with_wrapped_version(path: str, digest: str) -> str:
    """The bytes of a script do not tell which ptxas it runs."""
    with open(path, "rb") as file:
        if file.read(2) != b"#!":
            return digest
    with contextlib.suppress(subprocess.CalledProcessError):
        return digests.of_texts(digest, subprocess.check_output([path, "--version"]))
    return digest


def fingerprints(ptxas: list[str], libraries: dict[str, str]) -> list[str]:
    """One for Triton, and one for each of these files. None of them has a path."""
    found = [(f"triton-{module().__version__}", key())]
    found += [("ptxas", _with_wrapped_version(path, digests.of_path(path))) for path in ptxas]
    found += [(name, digests.of_path(path)) for name, path in libraries.items()]
    return [f"{name}-{digest[:_DIGITS]}" for name, digest in found]
