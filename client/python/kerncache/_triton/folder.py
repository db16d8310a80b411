"""Triton's own cache folder: where it lies, and what a compile finds in it.

Inductor and others read that folder, so kernels are written there as usual. But they come from the
daemon, or from a compile, and never from the folder.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Callable
from typing import Any

from kerncache import _native
from kerncache._cache import daemon, files
from kerncache._cache.log import say_once
from kerncache._errors import Error
from kerncache._triton import toolchain
from kerncache._triton.kernel import Kernel

_NAMES_PART = "names"
_SPARED_BYTES = 256 << 20  # of TMPDIR, where ptxas and the program write too


def local_default(plain: Callable[[], str]) -> str:
    """The home folder stays if stubs could not be loaded elsewhere, or AMD's kernels go there."""
    if "TRITON_HOME" not in os.environ and not toolchain.may_be_for_amd():
        with contextlib.suppress(OSError):
            root = files.root(must_be_local=True)
            if files.allows_execution(root):
                files.trim_if_due(root)
                if shutil.disk_usage(root).free >= _SPARED_BYTES:
                    return root
    return plain()


class Manager:
    """Stands for the cache manager that Triton would use for `key`."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._plain = toolchain.module("runtime.cache").get_cache_manager(key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain, name)

    def restore(self, name: str, content: bytes) -> str:
        path: str | None = self._plain.get_file(name)
        if not path or not files.holds(path, content):
            path = str(self._plain.put(content, name, binary=True))
        return path


class Restoring(Manager):
    """Answers with the files of a hit."""

    def __init__(self, key: str, kernel: Kernel, result: _native.Result) -> None:
        super().__init__(key)
        self._kernel, self._result = kernel, result

    def get_group(self, metadata_name: str) -> dict[str, str]:
        parts = {n: self._result.part(n) for n in json.loads(self._result.part(_NAMES_PART))}
        own = {"hash": self._key, "extern_libs": self._kernel.options.extern_libs}
        metadata = {**json.loads(parts[metadata_name]), **own}
        parts[metadata_name] = json.dumps(metadata, default=str).encode()

        group = {name: self.restore(name, content) for name, content in parts.items()}
        with contextlib.suppress(OSError):
            os.utime(os.path.dirname(group[metadata_name]))  # so that it is trimmed last
        with contextlib.suppress(ValueError):
            if self._plain.get_group(metadata_name) == group:
                return group
        self._plain.put_group(metadata_name, group)
        return group


class Publishing(Manager):
    """Answers with nothing, so that Triton compiles, and hands in what that writes."""

    def __init__(self, key: str, kernel: Kernel, lease: _native.Lease) -> None:
        super().__init__(key)
        self._kernel, self._lease = kernel, lease
        self._parts: dict[str, bytes] = {}

    def get_group(self, metadata_name: str) -> None:
        return None

    def put(self, data: object, name: str, binary: bool = True) -> str:
        data = data if isinstance(data, bytes) else str(data)
        self._parts[name] = data if isinstance(data, bytes) else data.encode()
        return str(self._plain.put(data, name, binary=binary))

    def put_group(self, metadata_name: str, group: dict[str, str]) -> None:
        self._plain.put_group(metadata_name, group)
        if trouble := self._publish(list(group)):
            say_once(f"a Triton kernel was built, but not cached: {trouble}")

    def _publish(self, names: list[str]) -> str:
        try:
            if not self._kernel.is_current():
                raise Error("the toolchain changed meanwhile")
            for name in sorted(names, key=lambda name: not name.endswith(".cubin")):
                self._lease.add_part(name, self._parts[name])
            self._lease.add_part(_NAMES_PART, json.dumps(names).encode())
            self._lease.add_part("folders", self._kernel.paths())
            return self._lease.publish("")[1]
        except (Error, OSError) as error:
            daemon.count_uncached("triton", self._kernel.name, error)
            return str(error)
