"""Adds to Inductor's own keys what they miss of the toolchain, since its folder answers first."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from kerncache._cache import daemon, digests, host
from kerncache._cache.log import say_once
from kerncache._triton import toolchain

_CAPABILITIES = (80, 100)  # one for each ptxas that Triton comes with
_HASH = re.compile("c[a-z2-7]{51}")

is_exact = False  # only then may a graph leave this machine


def _config() -> Any:
    return sys.modules["torch._inductor.config"]


@functools.cache
def _triton_files() -> tuple[list[str], dict[str, str]]:
    """Found once, as Inductor sets their variables when it first compiles, and so not on a hit."""
    bundled = f"{toolchain.folder()}/backends/nvidia/lib/libdevice.10.bc"
    libdevice = os.environ.get("TRITON_LIBDEVICE_PATH") or bundled
    of_pytorch = os.path.join(sys.modules["torch"].__path__[0], "bin/ptxas")  # which it prefers
    ptxas = [of_pytorch] if os.path.exists(of_pytorch) else []
    for capability in _CAPABILITIES:
        with contextlib.suppress(RuntimeError):  # which a job on the CPU never meets
            ptxas.append(toolchain.ptxas_path(capability))
    return ptxas, {"libdevice": libdevice}


def _triton() -> list[str]:
    """Empty if no kernel can come from it."""
    with contextlib.suppress(ImportError):
        importlib.import_module("triton")
        files = toolchain.fingerprints(*_triton_files())
        return [*files, *toolchain.variables(), toolchain.why_plain()]
    return []


def _host() -> str:
    commands = _config().cpp.cxx
    compilers = []
    for command in filter(None, [commands] if isinstance(commands, str) else commands):
        with contextlib.suppress(OSError, ValueError):
            compilers.append(host.compiler(command))
    torch = sys.modules["torch"]
    vectors = torch.backends.cpu.get_cpu_capability()
    return digests.of_texts(compilers, host.cpu(), vectors, torch.version.git_version)


def _of_graph(inputs: list[object]) -> str:
    torch, config = sys.modules["torch"], _config()
    is_on_cpu = any(isinstance(x, torch.Tensor) and x.device.type == "cpu" for x in inputs)
    return digests.of_texts(
        _triton(),
        _host(),
        torch.get_num_threads() if is_on_cpu else 0,
        # The generated code has these, so they must not come from another program.
        config.autotune_remote_cache,
        getattr(config, "bundled_autotune_remote_cache", None),
    )


def _or_empty(addition: Callable[[], str]) -> str:
    """A compile must not fail for the sake of its key."""
    global is_exact
    try:
        return addition()
    except Exception as error:
        is_exact = False
        say_once(f"torch.compile's graphs are not cached, as the toolchain is unknown: {error!r}")
        daemon.count_uncached("graph", "every graph", repr(error))
        return ""


def _extend_codecache(codecache: Any) -> None:
    plain_init, plain_write = codecache.FxGraphHashDetails.__init__, codecache.write
    signature = inspect.signature(plain_write)

    @functools.wraps(plain_init)
    def init(self: Any, gm: object, example_inputs: Any, *rest: Any, **more: Any) -> None:
        plain_init(self, gm, example_inputs, *rest, **more)
        self.kerncache_toolchain = _or_empty(lambda: _of_graph(example_inputs))

    @functools.wraps(plain_write)
    def write(*arguments: Any, **options: Any) -> Any:
        """A library is named after its source, so the key of the source is that of the library."""
        given = signature.bind(*arguments, **options).arguments
        if given["extension"].endswith("cpp") and not given.get("specified_dir"):
            given["extra"] = given.get("extra", "") + _or_empty(_host)
            if _HASH.fullmatch(given.get("key") or ""):  # and not a name that the user chose
                given["key"] = codecache.get_hash(given["key"], given["extra"])
            if folder := daemon.recheck_folder():  # which has no library yet to answer first
                given["specified_dir"] = f"{folder}/inductor"
        return plain_write(**given)

    codecache.FxGraphHashDetails.__init__, codecache.write = init, write


def _of_tuning() -> str:
    cuda = sys.modules["torch"].cuda
    return digests.of_texts(_triton(), cuda.get_device_name() if cuda.is_initialized() else "")


def _extend_backend_hash(utils: Any) -> None:
    """It is the part of a tuning result's key that a compile worker, without CUDA, is handed."""
    plain = utils.triton_hash_with_backend

    @functools.cache
    def triton_hash_with_backend() -> str:
        return digests.of_texts(plain(), _or_empty(_of_tuning)).upper()

    utils.triton_hash_with_backend = triton_hash_with_backend


def extend(codecache: Any) -> None:
    global is_exact
    _extend_codecache(codecache)
    _extend_backend_hash(importlib.import_module("torch.utils._triton"))
    is_exact = True
