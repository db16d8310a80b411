"""Checks a listed module when it is imported, and replaces one that is missing or unfit."""

from __future__ import annotations

import _imp
import functools
import importlib.util
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType

from kerncache import _binary
from kerncache._cache.log import say
from kerncache._compat import provided, recipe
from kerncache._repair import hook, serving
from kerncache._startup._kerncache_hook import recipe_files


def find_spec(
    name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    spec = installed_spec(name)
    if spec and isinstance(spec.loader, ExtensionFileLoader):
        spec.loader = _CheckingLoader(spec.loader)
        return spec
    if spec is None and (name in recipe_files() or provided.wanted_when_absent(name)):
        return ModuleSpec(name, _CheckingLoader(None))
    return None


def installed_spec(name: str) -> ModuleSpec | None:
    """A bare folder of that name, which may well hold the module's sources, does not count."""
    spec = importlib.util.find_spec(name)
    return spec if spec and spec.origin else None


def unfitness(path: str) -> str | None:
    faults = _binary.faults(path, _binary.this_machine())
    return f"{path} {_binary.describe(faults)}" if faults else None


class _CheckingLoader(Loader):
    """The work waits until the import, as a finder runs under Python's global import lock, and
    also for programs that only ask whether a module exists."""

    def __init__(self, prebuilt: ExtensionFileLoader | None) -> None:
        self._prebuilt = prebuilt

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        reason = unfitness(self._prebuilt.path) if self._prebuilt else "it is not installed"
        if self._prebuilt and not reason:
            try:
                module = self._prebuilt.create_module(spec)
            except ImportError as error:
                reason = f"{self._prebuilt.path} does not load: {error}"
            else:
                spec.loader = self._prebuilt
                return module
        advice = ""
        if self._prebuilt and spec.name not in recipe_files():
            load = functools.partial(hook.load_module, _imp.create_dynamic, spec)
            repaired: ModuleType | None
            repaired, advice = serving.load_repaired(self._prebuilt.path, load)
            if repaired:
                spec.loader = self._prebuilt
                return repaired
        spec.origin, spec.has_location = None, False
        return _replace(spec.name, str(reason), advice)

    def exec_module(self, module: ModuleType) -> None:
        """A replacement is complete once it is created."""


def _replace(name: str, reason: str, advice: str) -> ModuleType:
    if path := recipe_files().get(name):
        say(f"{name} is built by the recipe {path}, as {reason}")
        return recipe.build(recipe.read(name, path))
    if name in provided.MODULES and provided.can_run():
        say(f"{name} is provided by kerncache's own kernels, as {reason}")
        return provided.create(name, provided.MODULES[name].kernels)
    raise ImportError(f"{name} cannot be used, as {reason}{advice}", name=name)
