"""Host stubs, which Triton builds with the C compiler. That command goes through the launcher.

Triton's folder answers first, so its key gains what it misses of this machine.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from typing import Any

from kerncache._cache import daemon, digests, host
from kerncache._triton import folder, toolchain


class _Recording(folder.Manager):
    """Finds nothing, so that the command runs, and is listed or rechecked."""

    def get_file(self, name: str) -> None:
        return None


class _Prebuilt(folder.Manager):
    """Without a compiler, a program still runs on the stubs that it left in its home folder."""

    def get_file(self, name: str) -> str | None:
        at_home = f"~/.triton/cache/{os.path.basename(self._plain.cache_dir)}/{name}"
        paths = [self._plain.get_file(name), os.path.expanduser(at_home)]
        return next((path for path in paths if path and os.path.exists(path)), None)


def get_cache_manager(key: str) -> Any:
    """Replaces the one that the builder of stubs calls."""
    plain = toolchain.module("runtime.cache").get_cache_manager
    if toolchain.read_only_cache():
        return plain(key)
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if not compiler or not shutil.which(compiler):
        return _Prebuilt(key) if hasattr(plain(key), "cache_dir") else plain(key)
    with contextlib.suppress(OSError, ValueError):
        key = digests.of_texts(key, host.compiler(compiler), toolchain.module().__version__)
    must_run = os.environ.get("KERNCACHE_RECORD") or daemon.recheck_folder()
    return _Recording(key) if must_run else plain(key)
