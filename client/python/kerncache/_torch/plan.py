"""An extension's build as plain data, which any machine with the same files can execute."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from kerncache._errors import Error

FORMAT = 1

# In commands, these stand for places that only the builder knows. The engine knows the first two.
OUTPUT = "/kerncache/output"
OBJECTS = "/kerncache/objects"
GENERATED = "/kerncache/generated"  # the folder of `Plan.generated`


class Unsupported(Exception):
    """This build is better left to PyTorch. The message says why."""


class Compile(NamedTuple):
    source: str  # one of the command's words
    command: list[str]
    cuda: bool = False  # the compiler is nvcc

    def moved(self, folder: str, new_folder: str) -> Compile:
        """With its source in the new folder, if it lies in the first."""
        own_folder, _, name = self.source.rpartition("/")
        source = f"{new_folder}/{name}" if own_folder == folder else self.source
        command = [source if word == self.source else word for word in self.command]
        return Compile(source, command, self.cuda)


class Plan(NamedTuple):
    name: str
    compiles: list[Compile]
    link: list[str]
    environment: dict[str, str]  # in a manifest, only the variables that count
    runtime: str  # the PyTorch and the Python that will load it
    standalone: bool = False
    folder: str | None = None  # the commands' working folder; None for an empty one
    generated: Mapping[str, str] = MappingProxyType({})  # texts by file name
    cpu: str | None = None  # set where a command says `native` and that could not be spelled out

    @property
    def file_name(self) -> str:
        return self.name if self.standalone else f"{self.name}.so"

    def to_json(self) -> dict[str, Any]:
        compiles = [step._asdict() for step in self.compiles]
        plain = {"compiles": compiles, "generated": dict(self.generated)}
        return {"format": FORMAT, **self._asdict(), **plain}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Plan:
        try:
            fields = dict(data)
            if fields.pop("format") != FORMAT:
                raise Error(f"the extension is described in format {data['format']}, not {FORMAT}")
            fields["compiles"] = [Compile(**step) for step in fields["compiles"]]
            return cls(**fields)
        except (KeyError, TypeError, ValueError) as error:
            raise Error(f"the description of the extension is malformed: {error!r}") from None
