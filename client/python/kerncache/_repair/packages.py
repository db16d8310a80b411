"""Installed packages, as their own records describe them."""

from __future__ import annotations

import base64
import csv
import functools
import importlib.metadata
import importlib.util
import json
import os
import re
import sys
import urllib.parse
from collections.abc import Iterator
from typing import NamedTuple

from kerncache._cache import digests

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


class Origin(NamedTuple):
    """What direct_url.json says."""

    url: str  # empty if the file is damaged
    subdirectory: str = ""
    vcs: str = ""  # as "git"
    commit: str = ""
    checksum: str = ""  # as "sha256=..."
    is_editable: bool = False


def _parse_origin(text: str) -> Origin:
    try:
        told = json.loads(text)
        vcs, archive = told.get("vcs_info"), told.get("archive_info", {})
        checksum = archive.get("hash") or next(map("=".join, archive.get("hashes", {}).items()), "")
        commit = (vcs["vcs"], vcs["commit_id"]) if "vcs_info" in told else ("", "")
        texts = map(str.strip, (told["url"], told.get("subdirectory") or "", *commit, checksum))
        return Origin._make([*texts, told.get("dir_info", {}).get("editable") is True])
    except (AttributeError, KeyError, TypeError, ValueError):
        return Origin("")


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
    def origin(self) -> Origin | None:
        """None for a package from an index."""
        text = self._text("direct_url.json")
        return None if text is None else _parse_origin(text)

    @property
    def is_from_wheel(self) -> bool:
        """`setup.py install` and `setup.py develop` write no RECORD."""
        return bool(self._text("RECORD"))

    @functools.cached_property
    def checkout(self) -> str | None:
        """The project's folder, if it is installed to run from there."""
        if self.origin and self.origin.is_editable and (folder := local_path(self.origin.url)):
            return os.path.realpath(os.path.join(folder, self.origin.subdirectory))
        if self.is_from_wheel or self.site.endswith("-packages"):
            return None
        folders = self.site, os.path.dirname(self.site)
        return next((f for f in folders if os.path.isfile(f"{f}/setup.py")), None)

    @functools.cached_property
    def files(self) -> dict[str, str]:
        """The path of each native file, by its name in a wheel. Like $ORIGIN, it keeps links."""
        found = {name: os.path.join(self.site, name) for name in self._checksums}
        if self.checkout:
            roots = [self.checkout, f"{self.checkout}/src", f"{self.checkout}/python"]
            roots += (f for f in map(os.path.realpath, sys.path) if f.startswith(f"{roots[0]}/"))
            for root in dict.fromkeys(roots):
                found.update(self._below(root))
        elif not self.is_from_wheel:
            found.update(self._below(self.site))
        native = sorted(item for item in found.items() if is_native(item[0]))
        return {name: path for name, path in native if os.path.isfile(path)}

    def relative(self, path: str) -> str:
        """The file's name in a wheel; empty if it is none of the package's native files."""
        return self._names.get(os.path.realpath(path), "")

    def has_recorded(self, path: str) -> bool:
        """Whether RECORD has the checksum of this very file."""
        digest = base64.urlsafe_b64encode(bytes.fromhex(digests.of_path(path))).decode()
        return self._checksums.get(self.relative(path)) == f"sha256={digest.rstrip('=')}"

    def stated_torch(self) -> str:
        """The PyTorch that its version or its requirements name, if any."""
        if found := _TORCH_IN_VERSION.search(self.version):
            return f"{found[1]}.{found[2]}"
        required = map(_TORCH_REQUIRED.match, self._distribution.requires or [])
        return next((found[1] for found in required if found), "")

    @functools.cached_property
    def _names(self) -> dict[str, str]:
        return {os.path.realpath(path): name for name, path in reversed(self.files.items())}

    @functools.cached_property
    def _checksums(self) -> dict[str, str]:
        lines = (self._text("RECORD") or "").splitlines()
        rows = csv.reader(line for line in lines if ".so" in line and "\0" not in line)
        return {row[0]: "".join(row[1:2]) for row in rows}

    def _text(self, name: str) -> str | None:
        """None if there is no such file."""
        try:
            text = self._distribution.read_text(name)
        except UnicodeError:
            return ""
        return text and text.lstrip("\N{BYTE ORDER MARK}")

    def _below(self, root: str) -> Iterator[tuple[str, str]]:
        """The files of its top-level modules."""
        tops = (self._text("top_level.txt") or "").split() or [self.name.replace("-", "_")]
        for folder, folders, names in os.walk(root):
            if folder == root:
                folders[:] = [name for name in folders if name in tops]
                names = [name for name in names if name.partition(".")[0] in tops]
            folders[:] = [name for name in folders if name not in _NOT_INSTALLED]
            for name in names:
                yield os.path.relpath(f"{folder}/{name}", root), f"{folder}/{name}"


def installed() -> Iterator[Package]:
    return map(Package, importlib.metadata.distributions())


def owner_of(path: str) -> Package | None:
    """A process may outlive an installation, as a notebook's does."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return _owner_of(path, status.st_ino, status.st_ctime_ns)


@functools.cache
def _owner_of(path: str, *_stamp: int) -> Package | None:
    """Several list a file if one overwrote it, or if an upgrade left the old records behind."""
    owners = [package for package in installed() if package.relative(path) and package.name]
    if len(owners) > 1:
        owners.sort(key=lambda package: (not package.has_recorded(path), not package.is_from_wheel))
    return next(iter(owners), None)


def named(name: str) -> Package | None:
    """By its own name, or that of a top-level module."""
    everything = list(installed())
    found = [package for package in everything if package.name == normalized(name)] or [
        p for p in everything if any(re.split(r"[./]", f)[0] == name for f in p.files)
    ]
    if len(found) > 1:
        found.sort(key=lambda package: not any(map(package.has_recorded, package.files.values())))
    return next(iter(found), None)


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
