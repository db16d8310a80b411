"""Gets a plan's extension from the cache, where need be by building it."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable
from typing import NamedTuple

from kerncache import _native
from kerncache._cache import executables, files
from kerncache._errors import BuildError
from kerncache._torch.plan import Plan
from kerncache._torch.recipes import Recipes
from kerncache._torch.registrations import Registrations


class Artifact(NamedTuple):
    path: str  # of a file that can be loaded or run
    registrations: Registrations
    outcome: str
    key: str  # empty if it could not be cached
    log: str


def build(plan: Plan, verbose: bool, check: Callable[[str, Registrations], None]) -> Artifact:
    """Fetch the extension or build it. Needs no GPU.

    Before a new library is published, `check` gets its path and what it registers, and raises
    ImportError if it does not load.
    """
    kept_digest, path = executables.latest(plan.file_name) or ("", "")
    try:
        recipes = Recipes(plan)
        request = recipes.for_extension()
        if kept_digest:
            request.add_copy(bytes.fromhex(kept_digest))
        if os.environ.get("KERNCACHE_RECORD"):
            from kerncache._torch import manifest

            request.set_manifest_entry(manifest.entry_for(plan), os.fsencode(files.root()))
        claim = request.claim()
        if isinstance(claim, _native.Lease):
            with contextlib.closing(claim) as lease:
                from kerncache._torch.builder import Builder  # which a hit does without

                claim = Builder(recipes, verbose).build(lease, check)
    except BuildError as error:
        raise BuildError(f"Error building extension '{plan.name}': {error}") from None

    digest = claim.part("sha256").hex()
    if digest != kept_digest:
        path = executables.keep(plan.file_name, claim.code(), digest)
        executables.note_latest(plan.file_name, digest)
    elif not os.path.exists(path):  # deleted during a wait for another's build
        return build(plan, verbose, check)
    facts, registrations = claim.facts(), Registrations(*json.loads(claim.part("registrations")))
    return Artifact(path, registrations, facts["outcome"], facts["key"], facts["log"])
