"""Installed packages, as their own records describe them."""

from __future__ import annotations

import csv
import functools
import importlib.metadata
import importlib.util
import json
import os
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

_NATIVE = re.compile(r"\.so(\.\d+)*$")
_NOT_INSTALLED = ("build", "dist", "node_modules")  # of a checkout's folders
# As in 2.1.2+pt24cu121 and 2.8.3+cu12torch2.4cxx11abiFALSE.
_TORCH_IN_VERSION = re.compile(r"\+.*?(?:pt|torch)(\d)\.?(\d+)")
_TORCH_REQUIRED = re.compile(r"torch\s*\(?\s*==\s*(\d+(?:\.\d+)*)[^;]*$")


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def is_native(path: str) -> bool:
    return bool(_NATIVE.search(path))


def without_abi(name: str) -> str:
    """The same for a.abi3.so and a.cpython-312-x86_64-linux-gnu.so."""
    folder, base = os.path.split(name)
    return os.path.join(folder, base.partition(".")[0]) if base.endswith(".so") else name


def local_path(url: str) -> str | None:
    parts = urllib.parse.urlsplit(url)
    return (
        os.fsdecode(urllib.parse.unquote_to_bytes(parts.path)) if parts.scheme == "file" else None
    )


class Package:
    def __init__(self, distribution: importlib.metadata.Distribution) -> None:
        self._distribution = distribution
        self.site = os.path.realpath(str(distribution.locate_file("")))

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @functools.cached_property
    def name(self) -> str:
        return normalized(self._distribution.metadata["Name"] or "")

    @functools.cached_property
    def version(self) -> str:
        return self._distribution.version

    @functools.cached_property
    def origin(self) -> dict[str, Any]:
        """The contents of direct_url.json; empty for a package from an index."""
        try:
            origin = json.loads(self._text("direct_url.json"))
        except ValueError:
            return {}
        return origin if isinstance(origin, dict) and isinstance(origin.get("url"), str) else {}

    @property
    def is_from_wheel(self) -> bool:
        """`setup.py install` and `setup.py develop` write no RECORD."""
        return bool(self._text("RECORD"))

    @functools.cached_property
    def checkout(self) -> str | None:
        """The project's folder, if it is installed to run from there."""
        if self.origin.get("dir_info", {}).get("editable"):
            folder = os.path.join(
                local_path(self.origin["url"]) or "", self.origin.get("subdirectory", "")
            )
            return os.path.realpath(folder)
        if self.is_from_wheel or self.site.endswith("-packages"):
            return None
        folders = self.site, os.path.dirname(self.site)
        return next((f for f in folders if os.path.isfile(f"{f}/setup.py")), None)

    @functools.cached_property
    def files(self) -> dict[str, str]:
        """The path of each native file, by its name in a wheel."""
        lines = [line for line in self._text("RECORD").splitlines() if ".so" in line]
        found = {row[0]: os.path.join(self.site, row[0]) for row in csv.reader(lines)}
        if self.checkout:
            for root in (self.checkout, f"{self.checkout}/src", f"{self.checkout}/python"):
                found.update(self._below(root))
        elif not self.is_from_wheel:
            found.update(self._below(self.site))
        native = sorted(item for item in found.items() if is_native(item[0]))
        return {name: os.path.realpath(path) for name, path in native if os.path.isfile(path)}

    def relative(self, path: str) -> str:
        """The file's name in a wheel; empty if it is none of the package's native files."""
        real = os.path.realpath(path)
        return next((name for name, other in self.files.items() if other == real), "")

    def stated_torch(self) -> str:
        """The PyTorch that its version or its requirements name, if any."""
        if found := _TORCH_IN_VERSION.search(self.version):
            return f"{found[1]}.{found[2]}"
        required = map(_TORCH_REQUIRED.match, self._distribution.requires or [])
        return next((found[1] for found in required if found), "")

    def _text(self, name: str) -> str:
        try:
            return (self._distribution.read_text(name) or "").lstrip("\N{BYTE ORDER MARK}")
        except UnicodeError:
            return ""

    def _below(self, root: str) -> Iterator[tuple[str, str]]:
        """The files of its top-level modules."""
        tops = self._text("top_level.txt").split() or [self.name.replace("-", "_")]
        for folder, folders, names in os.walk(root):
            if folder == root:
                folders[:] = [name for name in folders if name in tops]
                names = [name for name in names if name.partition(".")[0] in tops]
            folders[:] = [name for name in folders if name not in _NOT_INSTALLED]
            for name in names:
                yield os.path.relpath(f"{folder}/{name}", root), f"{folder}/{name}"


def installed() -> Iterator[Package]:
    return map(Package, importlib.metadata.distributions())


@functools.cache
def owner_of(path: str) -> Package | None:
    return next((package for package in installed() if package.relative(path)), None)


def named(name: str) -> Package | None:
    """By its own name, or that of a top-level module."""
    everything = list(installed())
    by_module = (p for p in everything if any(re.split(r"[./]", f)[0] == name for f in p.files))
    by_name = (package for package in everything if package.name == normalized(name))
    return next(by_name, None) or next(by_module, None)


def torch_folder() -> str | None:
    spec = importlib.util.find_spec("torch")
    return os.path.dirname(spec.origin) if spec and spec.origin else None


def torch_version() -> str:
    """Without importing it. Empty if there is no PyTorch."""
    try:
        with open(f"{torch_folder()}/version.py", encoding="utf-8") as file:
            found = re.search(r"^__version__\b.*['\"](.+)['\"]", file.read(), re.MULTILINE)
    except OSError:
        return ""
    return found[1] if found else ""
