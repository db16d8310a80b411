"""Builds recorded kernels for `kerncache warm`, from their IR, without a GPU or their program.

All the questions to one worker name the same Triton and the same variables.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
import tempfile
from typing import Any

from kerncache import _native
from kerncache._cache import files, worker
from kerncache._errors import BuildError, Error
from kerncache._triton import compiler, failures, hook, toolchain
from kerncache._triton.kernel import Kernel, description_in

_WARP_SIZE = 32


@functools.cache
def _import_triton(folder: str, *variables: str) -> Any:
    for name in (*toolchain.COUNTED_VARIABLES, *toolchain.PATH_VARIABLES, *toolchain.SWITCHES):
        os.environ.pop(name, None)
    wanted = dict(variable.split("=", 1) for variable in variables)
    os.environ.update(wanted)
    if os.path.isdir(folder):
        sys.path.insert(0, os.path.dirname(folder))
    try:
        hook.install(importlib.import_module("triton"))
    except ImportError as error:
        raise Error(
            f"the job's Triton, {folder}, is gone, and {sys.executable} has none"
        ) from error
    triton = toolchain.module("compiler.compiler")
    for name in triton.get_cache_invalidating_env_vars().keys() - wanted.keys():
        del os.environ[name]
    return triton


def _options(recorded: dict[str, Any], folder: str) -> dict[str, Any]:
    options = {
        n: tuple(value) if isinstance(value, list) else value for n, value in recorded.items()
    }
    options["extern_libs"] = {
        name: toolchain.folder() + path[len(folder) :] if path.startswith(folder + "/") else path
        for name, path in options["extern_libs"]
    }
    return options


def _source(triton: Any, name: str, recorded: dict[str, Any]) -> Any:
    """It has no function, which only the front end would need."""
    source = triton.ASTSource.__new__(triton.ASTSource)
    source.name, source.ext = name, recorded["stage"]
    if "language" in recorded:
        source.language = triton.Language[recorded["language"]]
    return source


def _check_same(kernel: Kernel, recipe: list[str]) -> None:
    if kernel.recipe != recipe:
        here, there = set(kernel.recipe) - set(recipe), set(recipe) - set(kernel.recipe)
        raise Error(
            f"the job had {min(there, default='no more')}, and this machine has "
            f"{min(here, default='none')}; warm where the job's Triton is, or record anew"
        )


def _answer(entry: dict[str, Any], no_wait: bool) -> dict[str, object]:
    recorded = entry["triton"]
    triton = _import_triton(recorded["folder"], *recorded.get("environment", []))
    target = triton.GPUTarget("cuda", recorded["capability"], _WARP_SIZE)
    backend = triton.make_backend(target)
    options = _options(recorded["options"], recorded["folder"])
    source = _source(triton, entry["name"], recorded)
    description = description_in(entry["recipe"])
    kernel = Kernel(source, target, backend.parse_options(options), description, recorded["ir"])
    _check_same(kernel, entry["recipe"])

    request = compiler.request_for(kernel)
    request.set_background(no_wait)
    with (
        tempfile.TemporaryDirectory(prefix=files.SCRATCH_PREFIX, dir=files.root()) as scratch,
        compiler.new_context(backend) as context,
    ):
        os.environ["TRITON_CACHE_DIR"] = scratch
        files.create(f"{scratch}/ir", recorded["ir"].encode(), 0o600)
        try:
            module = triton.parse(f"{scratch}/ir", "ttir", context)
            claim = request.claim()
            if isinstance(claim, _native.Result):
                return {"key": claim.facts()["key"], "outcome": claim.facts()["outcome"]}
            stand_in = compiler.with_key(source, kernel, module)
            compiler.finish(
                lambda: triton.compile.__wrapped__(stand_in, target, options), kernel, claim
            )
        except BuildError as failure:
            raise Error(str(failures.from_log(str(failure)) or failure)) from None
        except Exception as error:
            raise Error(str(error)) from None
    found = request.explain()
    return {"key": "" if isinstance(found, str) else found.facts()["key"], "outcome": "compiled"}


if __name__ == "__main__":
    worker.serve(_answer)
