"""Puts the cache into Triton, once that has been imported."""

from __future__ import annotations

from types import ModuleType

from kerncache._startup._kerncache_hook import disabled_hooks
from kerncache._triton import compiler, folder, stubs, toolchain, tuning
from kerncache._triton.toolchain import module

_is_installed = False


def _replace(name: str, value: object, *owners: str) -> None:
    """In each of these modules that has it, since they import it from each other."""
    for owner in filter(None, map(module, owners)):
        if hasattr(owner, name):
            setattr(owner, name, value)


def _move_default_folder() -> None:
    if knobs := module("knobs"):
        folder_of = knobs.cache.get_triton_dir
        knobs.cache.get_triton_dir = lambda name: (
            folder.local_default(lambda: folder_of(name)) if name == "cache" else folder_of(name)
        )
    else:
        plain = module("runtime.cache").default_cache_dir
        module("runtime.cache").default_cache_dir = lambda: folder.local_default(plain)


def _hook_key() -> None:
    """Kernels and graphs that are not cached keep Triton's key, and so what plain runs built."""
    if "inductor" in disabled_hooks():
        return
    owners = ("runtime.cache", "compiler.compiler", "runtime.autotuner")
    plain = next(module(name).triton_key for name in owners if hasattr(module(name), "triton_key"))

    def triton_key() -> str:
        return plain() if toolchain.why_plain() or toolchain.may_be_for_amd() else toolchain.key()

    _replace("triton_key", triton_key, *owners)


def _hook_stubs() -> None:
    _replace("get_cache_manager", stubs.get_cache_manager, "runtime.build")
    # Up to 3.3, the driver's module builds them, and it need not be in sys.modules.
    names = module("backends").backends["nvidia"].driver.__init__.__globals__
    if "get_cache_manager" in names:
        names["get_cache_manager"] = stubs.get_cache_manager


def install(triton: ModuleType) -> None:
    global _is_installed
    if _is_installed or not module("compiler.compiler"):  # another package may have this name
        return
    _is_installed = True
    wrap = compiler.cached if toolchain.is_known() else compiler.only_counted
    _replace("compile", wrap(triton.compile), "", "compiler", "compiler.compiler")
    if not toolchain.is_known():
        return
    _hook_key()
    _replace("get_cache_manager", compiler.get_cache_manager, "compiler.compiler")
    _replace("get_cache_manager", tuning.get_cache_manager, "runtime.autotuner")
    _hook_stubs()
    _move_default_folder()
