"""Recipes: the sources and flags of a module, from a user's file or from a framework."""

from __future__ import annotations

import configparser
import glob
import importlib.util
import os
import shlex
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

from kerncache._errors import Error


class Recipe(NamedTuple):
    name: str
    sources: Sequence[str]
    include: Sequence[str] = ()
    # As PyTorch takes them: quoted for a shell.
    cxx_flags: Sequence[str] = ()
    nvcc_flags: Sequence[str] = ()
    link_flags: Sequence[str] = ()


_FLAGS = ("cxx_flags", "nvcc_flags", "link_flags")
_KEYS = ("sources", "include", "package", *_FLAGS)


def build(recipe: Recipe) -> ModuleType:
    # These import PyTorch, which reading a recipe does not need.
    from kerncache._compat.mending import load_mended
    from kerncache.torch import load

    return load_mended(
        load,
        name=recipe.name.rpartition(".")[2],
        sources=list(recipe.sources),
        extra_include_paths=list(recipe.include),
        extra_cflags=list(recipe.cxx_flags),
        extra_cuda_cflags=list(recipe.nvcc_flags),
        extra_ldflags=list(recipe.link_flags),
    )


def read(name: str, path: str) -> Recipe:
    try:
        settings = _settings(path)
        root = _package_folder(settings["package"]) or os.path.dirname(os.path.abspath(path))
        if not settings["sources"]:
            raise ValueError("it names no sources")
        return Recipe(
            name,
            _paths(settings["sources"], root),
            _paths(settings["include"], root),
            *([shlex.quote(word) for word in settings[key]] for key in _FLAGS),
        )
    except UnicodeDecodeError:
        raise Error(f"recipe {path}: it is not UTF-8 text") from None
    except (OSError, ValueError, configparser.Error) as error:
        raise Error(f"recipe {path}: {error}") from None


def _settings(path: str) -> dict[str, list[str]]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    with open(path, encoding="utf-8-sig") as file:
        parser.read_string(file.read().replace("\N{NO-BREAK SPACE}", " "), path)
    if [section.strip().lower() for section in parser.sections()] != ["recipe"]:
        raise ValueError("it must have one section, [recipe]")
    section = parser[parser.sections()[0]]
    for key in section:
        if key not in _KEYS:
            raise ValueError(f"unknown key {key} (the keys are {', '.join(_KEYS)})")
    return {key: shlex.split(section.get(key, "")) for key in _KEYS}


def _package_folder(words: list[str]) -> str | None:
    if not words:
        return None
    name = " ".join(words)
    spec = importlib.util.find_spec(name) if name.isidentifier() else None
    if not spec or not spec.submodule_search_locations:
        raise ValueError(f"{name} is not an installed top-level package")
    return next(iter(spec.submodule_search_locations))


def _paths(patterns: list[str], root: str) -> list[str]:
    paths = []
    for pattern in patterns:
        whole = os.path.join(glob.escape(root), os.path.expanduser(pattern))
        matches = sorted(glob.glob(whole, recursive=True))
        if not matches:
            raise ValueError(f"nothing matches {pattern} in {root}")
        paths += matches
    return list(dict.fromkeys(map(os.path.normpath, paths)))
