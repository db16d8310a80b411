"""A kernel after Triton's front end, whose IR makes an exact key.

Triton's own key is made from the source, and so misses whatever else the front end reads.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
from typing import Any

from kerncache._triton import toolchain

_FORMAT = "kerncache-triton-1"
_STRING = re.compile(r'"([^"]*)"(:\d+:\d+)?')  # a location, if the numbers follow
_GENERATED_NAME = re.compile(r"\bc[a-z2-7]{51}\b")  # Inductor's, which differs between ranks
_SOURCE_LABELS = ("source ", "argument ")
_CHECKSUM_DIGITS = 16


def _without_folders(ir: str) -> str:
    if os.environ.get("KERNCACHE_EXACT_PATHS", "") not in ("", "0"):
        return ir
    generated: set[str] = set()

    def shortened(string: re.Match[str]) -> str:
        if not string[2]:
            return string[0]
        name = string[1].rpartition("/")[2]
        generated.update(_GENERATED_NAME.findall(name))
        return f'"{name}"{string[2]}'

    ir = _STRING.sub(shortened, ir)
    for name in generated:  # which is also in the symbols of that file's helpers
        ir = ir.replace(name, "generated")
    return ir


def _line(label: str, value: str) -> str:
    return f"{label} {value.encode('unicode_escape').decode()}"


def describe_source(source: Any) -> list[str]:
    """Lines of a recipe that the IR makes redundant. They tell a user why it was built again."""
    function = source.fn

    def name_of(key: str | int | tuple[int, ...]) -> str:
        first, *rest = key if isinstance(key, tuple) else [key]
        return ".".join(
            map(str, [function.arg_names[first] if type(first) is int else first, *rest])
        )

    arguments = {name_of(key): value for key, value in source.signature.items()}
    for key, constant in source.constants.items():
        value = getattr(constant, "value", constant)
        if isinstance(value, (int, float, str)) or value is None:  # others may print an address
            arguments[name_of(key)] = value
    checksum = hashlib.sha256(function.cache_key.encode()).hexdigest()[:_CHECKSUM_DIGITS]
    lines = [_line("argument", f"{name}={value}") for name, value in sorted(arguments.items())]
    return [_line("source", f"{source.name}={checksum}"), *lines]


def description_in(recipe: list[str]) -> list[str]:
    return [line for line in recipe if line.startswith(_SOURCE_LABELS)]


class Kernel:
    def __init__(self, source: Any, target: Any, options: Any, description: list[str], ir: str):
        """`options` are as the backend has parsed them."""
        self.name: str = source.name
        self.options = options
        self._target = target
        self._stage: str = source.ext
        self._language: str = source.language.name if hasattr(source, "language") else ""
        self._variables = toolchain.variables()
        self._ir = ir
        self._toolchain = self._fingerprints()
        settings = {**vars(options), "stage": self._stage, "language": self._language}
        del settings["extern_libs"]  # which count by their bytes
        self.recipe = [
            _FORMAT,
            *description,
            _line("arch", f"sm_{target.arch}"),
            *(_line("toolchain", fingerprint) for fingerprint in self._toolchain),
            *(_line("option", f"{name}={_printed(settings[name])}") for name in sorted(settings)),
            *(_line("variable", variable) for variable in self._variables),
            _line("ir", hashlib.sha256(_without_folders(ir).encode()).hexdigest()),
        ]

    def _fingerprints(self) -> list[str]:
        ptxas = toolchain.ptxas_path(int(self._target.arch))
        return toolchain.fingerprints([ptxas], dict(self.options.extern_libs))

    def is_current(self) -> bool:
        """Whether the files and the variables of its recipe are still the same."""
        return (self._toolchain, self._variables) == (self._fingerprints(), toolchain.variables())

    def hash(self) -> str:
        return hashlib.sha256("\n".join(self.recipe).encode()).hexdigest()

    def paths(self) -> bytes:
        """The folders and file names that its key lacks, which a recheck lets differ."""
        paths = {path for path, place in _STRING.findall(self._ir) if place}
        paths.update(dict(self.options.extern_libs).values())
        pieces = {piece for path in paths for piece in os.path.split(path) if piece}
        return b"".join(os.fsencode(piece) + b"\0" for piece in sorted(pieces))

    def manifest_entry(self) -> str:
        """What `warm` needs besides the recipe. docs/warming.md has the format."""
        paths = [f"{n}={os.environ[n]}" for n in toolchain.PATH_VARIABLES if n in os.environ]
        members = {
            "python": sys.executable,
            "folder": toolchain.folder(),
            "environment": self._variables + paths,
            "capability": int(self._target.arch),
            **({"language": self._language} if self._language else {}),
            "stage": self._stage,
            "options": vars(self.options),
            "ir": self._ir,
        }
        return json.dumps({"arch": f"sm_{self._target.arch}", "triton": members}, default=str)


def _printed(option: object) -> str:
    """The same before and after a manifest, in which a tuple is a list."""
    return json.dumps(option, default=repr, separators=(",", ":"))
