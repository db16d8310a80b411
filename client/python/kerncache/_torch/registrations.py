"""What a library tells PyTorch's dispatcher as it is loaded, by the symbols of its macros."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple


class Registrations(NamedTuple):
    defined: list[str]  # the namespaces in which it defines operators, which works only once
    implemented: list[str]  # those for which it has kernels, which displace earlier ones

    def displaces(self, earlier: Registrations) -> bool:
        return not set(self.implemented).isdisjoint(earlier.defined + earlier.implemented)


def find(files: Iterable[bytes]) -> Registrations:
    """Give it the object files too, as the library may be stripped."""
    defined, implemented = set(), set()
    for code in files:
        for length, name in re.findall(rb"L(\d+)((?:STABLE_)?TORCH_LIBRARY_\w+)", code):
            macro, _, subject = name[: int(length)].decode().partition("_static_init_")
            if not subject:
                continue
            if macro.endswith("IMPL"):  # NAMESPACE_KEY_NUMBER
                implemented.add(subject.rsplit("_", 2)[0])
            elif macro.endswith("FRAGMENT"):  # NAMESPACE_NUMBER
                defined.add(subject.rsplit("_", 1)[0])
            else:
                defined.add(subject)
    return Registrations(sorted(defined), sorted(implemented))
