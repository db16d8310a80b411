"""The requests of a plan.

Each object is an entry, so that an edit rebuilds one. The whole extension is another, whose trace
is the union of theirs and the linker's: a warm load is one lookup, which checks each path once.
"""

from __future__ import annotations

import json
import os

from kerncache import _native
from kerncache._cache import files
from kerncache._cache.log import say
from kerncache._errors import BuildError
from kerncache._torch import toolchain
from kerncache._torch.folders import Folders
from kerncache._torch.plan import FORMAT, GENERATED, Compile, Plan

_FIRST_NOTICE_SECONDS = 2.0
_NOTICE_INTERVAL_SECONDS = 30.0


class Canceled(Exception):
    pass


def new_request(name: str, recipe: dict[str, object], folders: dict[str, str]) -> _native.Request:
    """`folders` gives the fixed name of each path."""
    text = json.dumps({"format": FORMAT, **recipe}, sort_keys=True)
    request = _native.recipe_request(os.fsencode(name), text)
    for path, fixed_name in folders.items():
        request.add_folder(fixed_name, os.fsencode(path))
    return request


def _placed(step: Compile, folder: str) -> Compile:
    if not step.source.startswith(GENERATED + "/"):
        return step
    source = folder + step.source.removeprefix(GENERATED)
    return Compile(source, [source if w == step.source else w for w in step.command], step.cuda)


def _text_of(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError as error:
        raise BuildError(f"cannot read {path}: {error.strerror}") from None


class Recipes:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.compiles = plan.compiles
        if plan.generated:
            folder = files.keep_sources(plan.generated)
            self.compiles = [_placed(step, folder) for step in plan.compiles]
        self.texts = {step.source: _text_of(step.source) for step in self.compiles}
        self.canceled = False  # ends the waits and builds of all its requests, on every thread
        self._next_notice = _FIRST_NOTICE_SECONDS

    def for_extension(self) -> _native.Request:
        return self._request(self.plan.file_name, self.compiles, linked=True)[0]

    def for_object(self, step: Compile) -> tuple[_native.Request, Folders]:
        return self._request(os.path.basename(step.source) + ".o", [step], linked=False)

    def _request(
        self, name: str, steps: list[Compile], linked: bool
    ) -> tuple[_native.Request, Folders]:
        plan, environment = self.plan, self.plan.environment
        commands: list[tuple[list[str], str | None]] = [(s.command, s.source) for s in steps]
        commands += [(plan.link, None)] if linked else []
        folders = Folders(commands, plan.folder, environment, [self.texts[s.source] for s in steps])
        compilers = {toolchain.host_compiler(s.command, s.cuda, environment) for s in steps}
        recipe = {
            "build": folders.recipe(),
            "environment": environment,
            "installations": [toolchain.installations(c, environment) for c in sorted(compilers)],
            "cpu": plan.cpu,
            "runtime": plan.runtime if linked else None,
        }
        request = new_request(name, recipe, folders.names)
        request.on_wait(self._on_wait)
        return request, folders

    def _on_wait(self, status: str, seconds: float) -> None:
        if self.canceled:
            raise Canceled
        if status.startswith("waiting") and seconds >= self._next_notice:
            self._next_notice = seconds + _NOTICE_INTERVAL_SECONDS
            say(f"extension {self.plan.name}: {status}, {seconds:.0f} s so far")
