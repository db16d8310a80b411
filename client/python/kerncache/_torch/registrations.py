"""The operators that a library defines as it is loaded, by the symbols of PyTorch's macros."""

from __future__ import annotations

import re
from collections.abc import Iterable


def find_namespaces(files: Iterable[bytes]) -> list[str]:
    """Give it the object files too, as the library may be stripped."""
    found = set()
    for code in files:
        for length, name in re.findall(rb"L(\d+)((?:STABLE_)?TORCH_LIBRARY_\w+)", code):
            macro, _, subject = name[: int(length)].decode().partition("_static_init_")
            if subject and macro.endswith("FRAGMENT"):  # NAMESPACE_NUMBER
                found.add(subject.rsplit("_", 1)[0])
            elif subject and not macro.endswith("IMPL"):
                found.add(subject)
    return sorted(found)
