"""The autotuner's results. It asks for a cache manager only if the program wants them kept."""

from __future__ import annotations

import time
from typing import Any

from kerncache._cache import daemon, digests, host, values
from kerncache._cache.log import say_once
from kerncache._triton import folder, toolchain


def _name(file_name: str) -> str:
    return file_name.removesuffix(".json")


class _Shared(folder.Manager):
    _asked = 0.0

    def get_file(self, name: str) -> str | None:
        self._asked = time.monotonic()
        shared = values.get("tuning", _name(name), self._key)
        path: str | None = self.restore(name, shared) if shared else self._plain.get_file(name)
        return path

    def put(self, data: str, name: str, binary: bool = False) -> str:
        cost_ms = int((time.monotonic() - self._asked) * 1000)
        values.put("tuning", _name(name), self._key, data.encode(), cost_ms)
        return str(self._plain.put(data, name, binary=binary))


def get_cache_manager(key: str) -> Any:
    """Replaces the one that the autotuner calls."""
    plain = toolchain.module("runtime.cache").get_cache_manager
    driver = toolchain.module("compiler.compiler").driver.active
    target = driver.get_current_target()
    if target.backend != "cuda" or toolchain.why_plain():  # each kernel has said why
        return plain(key)
    try:
        model = host.gpu_model(driver.get_current_device())
        files = toolchain.fingerprints([toolchain.ptxas_path(int(target.arch))], {})
    except OSError as error:
        say_once(f"tuning results are not cached: {error}")
        daemon.count_uncached("tuning", "every kernel", error)
        return plain(key)
    return _Shared(digests.of_texts(key, model, host.driver(), files, toolchain.variables()))
