"""Makes the daemon the backend of Inductor's remote caches, unless the user has another."""

from __future__ import annotations

import contextlib
import functools
import inspect
import mmap
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from kerncache._cache import daemon, host, values
from kerncache._cache.log import say_once
from kerncache._inductor import if_known, is_known, keys
from kerncache._triton import toolchain

_INDUCTOR, _AUTOGRAD = "torch._inductor.config", "torch._functorch.config"

# Of each class: its label, its kind, and the switch that turns it on.
_CACHES = {
    "RemoteFxGraphCache": ("fx-graph", "graph", _INDUCTOR, "fx_graph_remote_cache"),
    "RemoteAOTAutogradCache": ("autograd", "graph", _AUTOGRAD, "enable_remote_autograd_cache"),
    "RemoteAutotuneCache": ("autotune", "tuning", _INDUCTOR, "autotune_remote_cache"),
    "RemoteBundledAutotuneCache": ("bundled", "tuning", _INDUCTOR, "bundled_autotune_remote_cache"),
}
_TIME_TAKEN = re.compile(rb'"time_taken_ms": (\d{1,12})')
_TAIL_BYTES = 512
_LABEL_DIGITS = 12


def _is_recording() -> bool:
    return bool(os.environ.get("KERNCACHE_RECORD"))


def _is_listed(key: str) -> bool:
    with (
        contextlib.suppress(OSError, ValueError),
        open(os.environ["KERNCACHE_RECORD"], "rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as manifest,
    ):
        return manifest.find(key.encode()) >= 0
    return False


def _note_uncached(name: str, reason: str) -> None:
    say_once(f"torch.compile's graphs are not cached, as {reason}")
    daemon.count_uncached("graph", name, reason)


def _why_local() -> str:
    """Why the graph that is being compiled could not run elsewhere, or ""."""
    config = sys.modules[_INDUCTOR]
    has_wrapper = config.cpp_wrapper or config.triton.store_cubin  # all that PyTorch 2.5 shows
    if has_wrapper and sys.modules["torch"].cuda.is_initialized():
        return "a C++ wrapper loads its cubins from Inductor's folder"
    return ""


def _may_share(label: str) -> bool:
    if reason := toolchain.why_plain() or _why_local():
        _note_uncached(label, reason)
    return keys.is_exact and not reason


class _Backend:
    def __init__(self, label: str, kind: str, cache_id: str) -> None:
        self._label, self._kind = label, kind
        self._prefix = f"{cache_id} {host.driver()}" if kind == "tuning" else cache_id

    def _place(self, key: str) -> tuple[str, str, str]:
        return self._kind, f"{self._label}-{key[:_LABEL_DIGITS]}", f"{self._prefix} {key}"

    def get(self, key: str) -> bytes | None:
        # A hit brings its kernels along unseen, so a manifest or a recheck would never get them.
        if self._kind == "graph" and (
            _why_local() or daemon.recheck_folder() or (_is_recording() and not _is_listed(key))
        ):
            return None
        return values.get(*self._place(key))

    def put(self, key: str, data: bytes) -> None:
        if self._kind == "graph" and not _may_share(self._label):
            return
        taken = _TIME_TAKEN.search(data[-_TAIL_BYTES:])
        values.put(*self._place(key), data, int(taken[1]) if taken else 0)


def _switch(cache: str) -> bool | None:
    _, _, config, name = _CACHES[cache]
    return getattr(sys.modules.get(config), name, None)


def _is_the_users(cache: str) -> bool:
    caches = __import__("torch._inductor.remote_cache", fromlist=[cache])
    return bool(
        getattr(caches, cache).backend_override_cls
        or any(name.startswith("TORCHINDUCTOR_REDIS_") for name in os.environ)
        or (_switch(cache) and caches.redis)  # which then goes to a server on this host
    )


def _init_for(caches: Any, cache: str) -> Callable[[Any, str], None]:
    plain = getattr(caches, cache).__init__
    label, kind, _, _ = _CACHES[cache]

    def init(self: Any, cache_id: str) -> None:
        if type(self).backend_override_cls or _is_the_users(cache):
            plain(self, cache_id)
        else:
            backend = _Backend(label, kind, cache_id)
            caches.RemoteCache.__init__(self, backend, caches.RemoteCacheJsonSerde())
            self._key_fmt = "{key}"

    return init


@if_known
def provide_backend(caches: Any) -> None:
    for cache in _CACHES:
        if hasattr(caches, cache):
            getattr(caches, cache).__init__ = _init_for(caches, cache)


def _takes_over(cache: str) -> bool:
    """Where the program has said nothing. One that wants no local cache wants none at all."""
    config = sys.modules[_INDUCTOR]
    if _switch(cache) is not None or not config.fx_graph_cache or config.force_disable_caches:
        return False
    return not _is_the_users(cache) and _may_share(_CACHES[cache][0])


def _is_ours(cache: str) -> bool:
    """Also where the program has turned the remote cache on, and named no backend."""
    return not _is_the_users(cache) if _switch(cache) else _takes_over(cache)


def _count_bypasses(module: Any, cache: str) -> None:
    """Inductor calls this for a graph that it will not hand to its remote cache."""
    plain = module.log_cache_bypass

    def log_cache_bypass(name: str, reason: str) -> None:
        if not _is_the_users(cache):
            why = reason.strip().partition("\n")[0]
            daemon.count_uncached("graph", _CACHES[cache][0], f"PyTorch does not cache it: {why}")
        plain(name, reason)

    module.log_cache_bypass = log_cache_bypass


def _skip_local_for_kernels(owner: type, name: str, cache: str) -> None:
    plain = getattr(owner, name)
    signature = inspect.signature(plain)

    @functools.wraps(plain)
    def look_up(*arguments: Any, **options: Any) -> Any:
        bound = signature.bind(*arguments, **options)
        wants_kernels = _is_recording() or daemon.recheck_folder()
        if wants_kernels and "local" in bound.arguments and _is_ours(cache):
            bound.arguments["local"] = False
        return plain(*bound.args, **bound.kwargs)

    setattr(owner, name, staticmethod(look_up))


@if_known
def switch_on_graphs(module: Any) -> None:
    plain = getattr(module, "should_use_remote_fx_graph_cache", None)
    if plain and plain.__module__ == module.__name__:
        module.should_use_remote_fx_graph_cache = lambda: (
            plain() or _takes_over("RemoteFxGraphCache")
        )


@if_known
def install_in_autograd(module: Any) -> None:
    if plain := getattr(module, "should_use_remote_autograd_cache", None):
        cache = "RemoteAOTAutogradCache"
        module.should_use_remote_autograd_cache = lambda: (
            plain() or (module.should_use_local_autograd_cache() and _takes_over(cache))
        )
        _skip_local_for_kernels(module.AOTAutogradCache, "_lookup", cache)
        if hasattr(module, "log_cache_bypass"):
            _count_bypasses(module, cache)


@if_known
def install_in_codecache(codecache: Any) -> None:
    keys.extend(codecache)
    _skip_local_for_kernels(codecache.FxGraphCache, "_lookup_graph", "RemoteFxGraphCache")
    _count_bypasses(codecache, "RemoteFxGraphCache")


def _choose_ptxas_on_hits(compiles: Any) -> None:
    """A compile switches the process to PyTorch's ptxas. After a hit, other kernels would miss."""
    plain, choose = compiles.AsyncCompile.triton, getattr(compiles, "_set_triton_ptxas_path", None)

    @functools.wraps(plain)
    def triton(*arguments: Any, **options: Any) -> Any:
        if choose:
            choose()
        return plain(*arguments, **options)

    compiles.AsyncCompile.triton = triton


def install_in_compiler(compile_fx: Any) -> None:
    """Of the modules that are hooked, only this one means that a graph will be compiled."""
    switch_on_graphs(compile_fx)  # where PyTorch 2.5 has the switch
    if is_known():
        _choose_ptxas_on_hits(sys.modules["torch._inductor.async_compile"])
    else:
        version = sys.modules["torch"].__version__
        _note_uncached("every graph", f"PyTorch {version} is not a release that it knows")
