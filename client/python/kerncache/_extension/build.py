"""Gets a plan's extension from the cache, where need be by building it."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable
from typing import NamedTuple

from kerncache import _native
from kerncache._errors import BuildError
from kerncache._extension import executables, files
from kerncache._extension.plan import Plan
from kerncache._extension.recipes import Recipes
from kerncache._extension.registrations import Registrations


class Artifact(NamedTuple):
    path: str  # of a file that can be loaded or run
    registrations: Registrations
    outcome: str
    key: str  # empty if it could not be cached
    log: str


def _digest(result: _native.Result) -> str:
    return result.part("sha256").hex()


def _claim(
    plan: Plan, verbose: bool, check: Callable[[str, Registrations], None], copies: list[bytes]
) -> _native.Result:
    recipes = Recipes(plan)
    request = recipes.for_extension()
    for digest in copies:
        request.add_copy(digest)
    if os.environ.get("KERNCACHE_RECORD"):
        from kerncache._extension import manifest

        request.set_manifest_entry(manifest.entry_for(plan), os.fsencode(files.root()))
    claim = request.claim()
    if isinstance(claim, _native.Result):
        return claim
    with contextlib.closing(claim) as lease:
        from kerncache._extension.builder import Builder  # which a hit does without

        return Builder(recipes, verbose).build(lease, check)


def build(plan: Plan, verbose: bool, check: Callable[[str, Registrations], None]) -> Artifact:
    """Fetch the extension or build it. Needs no GPU.

    Before a new library is published, `check` gets its path and what it registers, and raises
    ImportError if it does not load.
    """
    try:
        result = _claim(plan, verbose, check, executables.digests())
        code, path = result.code(), None
        if not code and not (path := executables.find(plan.file_name, _digest(result))):
            result = _claim(plan, verbose, check, copies=[])
            code = result.code()
    except BuildError as error:
        raise BuildError(f"Error building extension '{plan.name}': {error}") from None
    path = path or executables.keep(plan.file_name, code, _digest(result))
    facts, registrations = result.facts(), Registrations(*json.loads(result.part("registrations")))
    return Artifact(path, registrations, facts["outcome"], facts["key"], facts["log"])
