"""Fixes what would make a framework's build fail here: headers, compiler, standard, GPU list."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import threading
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from torch.utils import cpp_extension

from kerncache import _binary
from kerncache._cache.log import say
from kerncache._compat import host

# PyTorch takes its compilers and architectures from the environment, which threads share.
_lock = threading.RLock()


def load_mended(
    load: Callable[..., ModuleType], name: str, sources: Sequence[str], **options: Any
) -> ModuleType:
    """Calls `load`, which is `torch.utils.cpp_extension.load` or our stand-in for it."""
    cuda = any(source.endswith(".cu") for source in sources)
    folders = list(map(shlex.quote, host.other_header_folders()))
    for key, option in (("extra_cflags", "-idirafter"), ("extra_cuda_cflags", "-isystem")):
        options[key] = without_old_standards(options.get(key) or [])
        options[key] += [word for folder in folders for word in (option, folder)]
    with _lock, _environment({**compilers(name, cuda), **(_architectures() if cuda else {})}):
        return load(name=name, sources=sources, **options)


@contextlib.contextmanager
def mended_loads() -> Iterator[None]:
    """For a framework that calls PyTorch's `load` itself."""
    with _lock:
        own = {name: getattr(cpp_extension, name) for name in ("load", "verify_ninja_availability")}

        def load(*positional: Any, **options: Any) -> ModuleType:
            vars(cpp_extension).update(own, load=load)
            return load_mended(own["load"], *positional, **options)

        # DeepSpeed asks for ninja ahead of `load`, which asks again if it does need it.
        vars(cpp_extension).update(load=load, verify_ninja_availability=lambda: None)
        try:
            yield
        finally:
            vars(cpp_extension).update(own)


def without_old_standards(flags: Sequence[str]) -> list[str]:
    """A release that is older than this PyTorch may ask for a C++ that its headers refuse."""
    needed = host.cxx_standard()
    stated = (re.fullmatch(r"--?std=(?:c|gnu)\+\+(\d\d)", flag) for flag in flags)
    return [flag for flag, match in zip(flags, stated) if not match or int(match[1]) >= needed]


def compilers(name: str, cuda: bool) -> dict[str, str]:
    unsuited = host.unsuited_compiler(cuda=cuda)
    if not unsuited:
        return {}
    reason = f"it needs {host.gcc_range(cuda=cuda)}, and {host.describe(unsuited)}"
    compiler = host.suitable_compiler(cuda=cuda)
    if not compiler:
        say(f"{name} may not build, as {reason}; no other was found")
        return {}
    say(f"{name} is built with {compiler}, as {reason}")
    return {"CXX": compiler, "CC": compiler}


def list_entry(arch: int) -> str:
    """For TORCH_CUDA_ARCH_LIST. A GPU that nvcc does not know gets the newest PTX that it runs."""
    known = max((other for other in host.nvcc_architectures() if other <= arch), default=arch)
    return f"{known // 10}.{known % 10}" + ("" if known == arch else "+PTX")


def _architectures() -> dict[str, str]:
    """The list that made a prebuilt module unfit often stays set in its container image."""
    listed = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    if listed == ["native"]:  # which PyTorch takes only by itself
        return {}
    gpus = dict.fromkeys(map(list_entry, sorted(gpu.arch for gpu in _binary.this_machine().gpus)))
    absent = [gpu for gpu in gpus if not any(entry.startswith(gpu) for entry in listed)]
    return {"TORCH_CUDA_ARCH_LIST": ";".join(listed + absent)} if absent else {}


@contextlib.contextmanager
def _environment(changes: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
