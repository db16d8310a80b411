"""The operators that a library defines as it is loaded, by the symbols of PyTorch's macros."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable

_FRAGMENT = "+"  # after a namespace that the library only adds to, as any number may


def find_namespaces(files: Iterable[bytes]) -> list[str]:
    """Give it the object files too, as the library may be stripped."""
    found = set()
    for code in files:
        for length, name in re.findall(rb"L(\d+)((?:STABLE_)?TORCH_LIBRARY_\w+)", code):
            macro, _, subject = name[: int(length)].decode().partition("_static_init_")
            if subject and macro.endswith("FRAGMENT"):  # NAMESPACE_NUMBER
                found.add(subject.rsplit("_", 1)[0] + _FRAGMENT)
            elif subject and not macro.endswith("IMPL"):
                found.add(subject)
    return sorted(found)


def shared(first: list[str], second: list[str]) -> list[str]:
    """The namespaces that are in both lists, be it whole or as fragments."""
    names = [{name.rstrip(_FRAGMENT) for name in some} for some in (first, second)]
    return sorted(names[0] & names[1])


def clashes(namespace: str, earlier: list[str], later: list[str], code: bytes) -> bool:
    """Whether PyTorch would abort: for a fragment, if its code names an operator that exists."""
    if namespace in earlier and namespace in later:
        return True
    operators = sys.modules["torch"]._C._dispatch_get_all_op_names()
    names = (name.partition("::")[2] for name in operators if name.startswith(f"{namespace}::"))
    return any(re.search(rb"[\0:]%s[\0(]" % re.escape(name.encode()), code) for name in names)
