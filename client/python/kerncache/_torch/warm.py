"""Builds or looks up one extension for `kerncache warm`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from kerncache._cache import files, worker
from kerncache._errors import Error
from kerncache._torch import manifest
from kerncache._torch.build import Extension
from kerncache._torch.jit import includes_from
from kerncache._torch.plan import GENERATED, Plan, Unsupported

_FOLDER_OPTIONS = ("-iquote.", "-Xcompiler=-iquote.")


@contextlib.contextmanager
def _upgraded(plan: Plan) -> Iterator[Plan]:
    """Older manifests reach the files beside `load_inline`'s sources through a last option.

    The job has no such option. If its sources need those files, it builds them in that folder.
    """
    steps = [step for step in plan.compiles if step.source.startswith(GENERATED)]
    if not plan.folder or not steps or any(s.command[-1] not in _FOLDER_OPTIONS for s in steps):
        yield plan
        return
    compiles = [s._replace(command=s.command[:-1]) if s in steps else s for s in plan.compiles]
    with contextlib.ExitStack() as stack:
        if any(includes_from(plan.folder, text) for text in plan.generated.values()):
            if worker.is_prefetch():
                raise Error("its sources belong in a folder of the running job")
            for name, text in plan.generated.items():
                path = os.path.join(plan.folder, name)
                if not os.path.exists(path):
                    files.create(path, os.fsencode(text), 0o600)
                    stack.callback(os.unlink, path)
            compiles = [step.moved(GENERATED, plan.folder) for step in compiles]
            plan = plan._replace(generated={})
        yield plan._replace(compiles=compiles)


def _warm(plan: Plan, check: bool, jobs: int, no_wait: bool) -> dict[str, object]:
    """The library is not loaded, since only the job knows what it loads beforehand."""
    wanted = Extension(plan)
    if check:
        found = wanted.explain()
        if isinstance(found, str):
            return {"missing": found}
        return {"key": found.facts()["key"], "outcome": found.facts()["outcome"]}

    os.environ.setdefault("MAX_JOBS", str(jobs))
    artifact = wanted.get(no_wait=no_wait)
    return {"key": artifact.key, "outcome": artifact.outcome}


def _answer(extension: dict[str, Any], check: bool, jobs: int, no_wait: bool) -> dict[str, object]:
    try:
        with _upgraded(manifest.plan_of(extension)) as plan:
            return _warm(plan, check, jobs, no_wait)
    except Unsupported as reason:
        raise Error(reason) from None


if __name__ == "__main__":
    worker.serve(_answer)
