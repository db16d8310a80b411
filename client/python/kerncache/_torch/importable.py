"""Lets `import NAME` and pickle find a module that was loaded, if nothing else has its name.

Python does so by itself only for a module that is initialized in one phase, as pybind11 2's are.
"""

from __future__ import annotations

import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any


class _Finder:
    def __init__(self) -> None:
        self.modules: dict[str, ModuleType] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in self.modules:
            return None
        loader: Any = self
        own_spec = self.modules[name].__spec__
        origin = own_spec.origin if own_spec else None
        return importlib.machinery.ModuleSpec(name, loader, origin=origin, loader_state=own_spec)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return self.modules[spec.name]

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = module.__spec__ and module.__spec__.loader_state


_finder = _Finder()


def add(given_name: str, module: ModuleType) -> None:
    """A name without its suffix means the first variant that loaded."""
    _finder.modules[module.__spec__.name if module.__spec__ else module.__name__] = module
    _finder.modules.setdefault(given_name, module)
    if _finder not in sys.meta_path:
        sys.meta_path.append(_finder)
