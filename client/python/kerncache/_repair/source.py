"""Where an installed package came from, and a clean copy of that for pip."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from kerncache._errors import BuildError
from kerncache._repair.packages import Origin, Package, is_native, local_path, without_abi

_URL = re.compile(r"[a-z][a-z0-9+]*://", re.IGNORECASE)
_PRODUCTS = (".o", ".obj", ".pyc", ".egg-info", ".ninja_log", ".ninja_deps")
_MARKS_OF_BUILD = ("CMakeCache.txt", "build.ninja", "pyvenv.cfg")
_GIVE_ONE = "name one with --source DIR|URL"


class Source(NamedTuple):
    requirement: str  # for pip: a folder, a file, a URL or NAME==VERSION
    description: str
    subdirectory: str = ""  # of a folder


def given(text: str) -> Source:
    path = local_path(text) or text
    if os.path.exists(path):
        return _local(os.path.abspath(path), "")
    if path == text and _URL.match(text):
        return Source(text, re.sub(r"(?<=://)[^/@]*@", "", text))  # without a password or token
    raise BuildError(f"there is no source: {text} is neither a folder, a file nor a URL")


def recorded(package: Package, is_on_index: bool | None) -> Source:
    """A package from elsewhere may share its name with a stranger's on the index."""
    origin = package.origin or Origin("")
    url, subdirectory, path = origin.url, origin.subdirectory, local_path(origin.url)
    details = [f"subdirectory={subdirectory}"] if subdirectory else []
    if package.checkout and os.path.isdir(package.checkout):
        return _local(package.checkout, "")
    if origin.commit:
        return _remote(f"{origin.vcs}+{url}@{origin.commit}", details)

    if package.origin and not url:
        reason = "its direct_url.json is damaged"
    elif url.partition("?")[0].lower().endswith(".whl"):
        reason = f"it was installed from the wheel {url}"
    elif path and not os.path.exists(path):
        reason = f"it was installed from {path}, which is gone"
    elif path and os.path.isdir(path):
        return _local(path, subdirectory)
    elif url:
        return _remote(url, [origin.checksum, *details] if origin.checksum else details)
    elif not package.is_from_wheel or is_on_index is False:
        reason = "its installation does not say where it came from"
    else:
        is_on_index = True
    if not is_on_index:
        raise BuildError(f"there is no source for {package}: {reason}; {_GIVE_ONE}")
    pinned = f"{package.name}=={package.version.partition('+')[0]}"
    return Source(pinned, f"the sdist of {pinned} on pip's index")


def _local(path: str, subdirectory: str) -> Source:
    project = os.path.normpath(os.path.join(path, subdirectory))
    names = ("setup.py", "pyproject.toml")
    if os.path.isdir(path) and not any(os.path.isfile(f"{project}/{name}") for name in names):
        raise BuildError(f"there is no source: {project} has no setup.py or pyproject.toml")
    return Source(path, project, subdirectory)


def _remote(url: str, details: list[str]) -> Source:
    return Source(f"{url}#{'&'.join(details)}" if details else url, url)


def clean_copy(source: Source, unfit: Collection[str], scratch: str) -> Source:
    """pip builds a folder in place, and unpacks or clones anything else anew."""
    if not os.path.isdir(source.requirement):
        return source
    built_in_place = tuple(f"/{without_abi(name)}" for name in unfit)

    def is_product(path: str) -> bool:
        name = os.path.basename(path)
        if name.endswith(_PRODUCTS) or path == scratch:
            return True
        if not os.path.isdir(path):
            return is_native(name) and without_abi(path).endswith(built_in_place)
        is_marked = any(os.path.exists(f"{path}/{mark}") for mark in _MARKS_OF_BUILD)
        is_of_setuptools = name == "build" and any(
            entry.startswith(("temp.", "lib.", "bdist.")) for entry in os.listdir(path)
        )
        return is_marked or is_of_setuptools

    def products(folder: str, names: list[str]) -> list[str]:
        is_in_git = ".git" in os.path.relpath(folder, source.requirement).split("/")
        return [] if is_in_git else [name for name in names if is_product(f"{folder}/{name}")]

    def copy_writable(path: str, target: str) -> None:
        if os.path.isfile(path):  # and no socket or FIFO
            shutil.copy2(path, target)  # Cython and make tell by the times what is out of date
            os.chmod(target, os.stat(target).st_mode | 0o200)

    copy = _place_among_links(os.path.realpath(source.requirement), scratch, products)
    shutil.copytree(source.requirement, copy, True, products, copy_writable)
    for folder, folders, names in os.walk(copy):
        os.chmod(folder, 0o700)  # the original may be read-only
        for link in filter(os.path.islink, (f"{folder}/{name}" for name in folders + names)):
            _mend_link(link, copy, source.requirement)
    return Source(os.path.join(copy, source.subdirectory), source.description)


def _place_among_links(
    project: str, scratch: str, products: Callable[[str, list[str]], list[str]]
) -> str:
    """Gives the copy's path. A project inside a repository may have sources such as ../csrc."""
    folders = Path(project), *Path(project).parents
    top = next((folder for folder in folders if os.path.exists(folder / ".git")), folders[0])
    original, copy = str(top), os.path.join(scratch, "source")
    for step in Path(project).relative_to(top).parts:
        os.mkdir(copy)
        names = os.listdir(original)
        for name in set(names) - {step, ".git", *products(original, names)}:
            os.symlink(f"{original}/{name}", f"{copy}/{name}")
        original, copy = f"{original}/{step}", f"{copy}/{step}"
    return copy


def _mend_link(link: str, copy: str, original: str) -> None:
    """One that leads out of the project must lead to the same place from the copy."""
    target = os.path.realpath(os.path.join(original, os.path.relpath(link, copy)))
    inside = os.path.relpath(target, os.path.realpath(original))
    os.unlink(link)
    os.symlink(target if inside.startswith("..") else os.path.join(copy, inside), link)
