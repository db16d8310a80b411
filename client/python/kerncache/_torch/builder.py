"""Builds an extension that the cache lacks: its objects side by side, then the link and checks."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shlex
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kerncache import _binary, _native
from kerncache._cache import executables, files
from kerncache._cache.log import say
from kerncache._errors import BuildError, Error
from kerncache._torch import observed, precompiled, registrations, toolchain
from kerncache._torch.plan import OBJECTS, Compile
from kerncache._torch.recipes import Recipes


def _wanted_architectures(command: list[str]) -> set[str]:
    text = " ".join(command)
    if re.search(r" --?(rdc|dc|dlto|relocatable-device-code|device-c|code|gpu-code)\b", text):
        return set()  # what ends up in the file is not for these options alone to say
    lists = re.findall(r"(?:,code=|(?: -arch| --gpu-architecture)[= ])(\S+)", text)
    return {name for names in lists for name in re.findall(r"(?:sm|compute)_\d+a?\b", names)}


def _job_count() -> int:
    jobs = os.environ.get("MAX_JOBS", "")
    return int(jobs) if jobs.isdigit() and int(jobs) > 0 else len(os.sched_getaffinity(0)) + 2


class Builder:
    def __init__(self, recipes: Recipes, verbose: bool) -> None:
        self._recipes = recipes
        self._plan = recipes.plan
        self._verbose = verbose
        self._failed = False
        self._missed_header: precompiled.Header | None = None

    def build(
        self, lease: _native.Lease, check: Callable[[str, registrations.Registrations], None]
    ) -> _native.Result:
        plan = self._plan
        if plan.cpu not in (None, toolchain.this_cpu()):
            raise Error(f"{plan.name} is built for `native`, which meant another CPU")
        if plan.folder:
            os.makedirs(plan.folder, exist_ok=True)
        try:
            objects = self._objects(lease)
            code, log = self._link(lease, [code for code, _ in objects])
            digest = hashlib.sha256(code).digest()
            registered = registrations.find([code, *(code for code, _ in objects)])
            self._check_architectures(code)
            if not plan.standalone:
                check(executables.keep(plan.file_name, code, digest.hex()), registered)
        except BuildError as error:
            lease.fail(str(error))
            raise
        except ImportError as error:
            lease.fail(f"it was built, but does not load: {error}")
            raise

        lease.add_part("code", code)
        lease.add_part("sha256", digest)  # names the local copy
        lease.add_part("registrations", json.dumps(registered).encode())
        result, trouble = lease.publish("".join(log for _, log in objects) + log)
        if trouble:
            say(f"extension {plan.name} was built, but not cached: {trouble}")
        elif self._missed_header:
            self._missed_header.build_later()
        return result

    def _objects(self, whole: _native.Lease) -> list[tuple[bytes, str]]:
        with ThreadPoolExecutor(_job_count(), "kerncache") as pool:
            try:
                futures = [pool.submit(self._object, s, whole) for s in self._recipes.compiles]
                for future in futures:
                    future.exception()
            except BaseException:
                self._recipes.canceled = True
                raise
        return [future.result() for future in futures]

    def _object(self, step: Compile, whole: _native.Lease) -> tuple[bytes, str]:
        if self._failed or self._recipes.canceled:
            return b"", ""
        try:
            request, folders = self._recipes.for_object(step)
            request.set_parent(whole, None)
            claim = request.claim()
            if isinstance(claim, _native.Lease):
                with contextlib.closing(claim) as lease:
                    claim = self._compile(lease, step, folders.prefix_maps())
            return claim.code(), claim.facts()["log"]
        except Error:
            self._failed = True  # those under way may finish, and need no rebuild after the fix
            raise

    def _compile(self, lease: _native.Lease, step: Compile, options: list[str]) -> _native.Result:
        environment = self._plan.environment
        compiler = toolchain.host_compiler(step.command, step.cuda, environment)
        is_gcc = toolchain.family(compiler, environment) == "gcc"
        # Resolving each header's path takes most of gcc's system calls, and would undo the maps.
        options += ["-fno-canonical-system-headers"] if is_gcc else []
        command = step.command + [f'-Xcompiler="{o}"' if step.cuda else o for o in options]

        with files.scratch() as scratch:
            text = self._recipes.texts[step.source]
            if is_gcc and not step.cuda and precompiled.could_serve(text):
                command[1:1] = self._use_header(lease, step.source, command, scratch)
            try:
                code, log = self._run(lease, command, scratch)
            except BuildError as error:
                lease.fail(str(error))
                raise
        lease.add_part("code", code)
        return lease.publish(log)[0]

    def _use_header(
        self, lease: _native.Lease, source: str, command: list[str], scratch: str
    ) -> list[str]:
        found = precompiled.header_for(self._plan, source, command)
        if found is None:
            return []
        header, own_folders = found
        options = header.use(lease, own_folders, scratch)
        if not options:
            self._missed_header = header
        return options

    def _link(self, lease: _native.Lease, objects: list[bytes]) -> tuple[bytes, str]:
        with files.scratch() as scratch:
            paths = []
            for number, (step, code) in enumerate(zip(self._recipes.compiles, objects)):
                paths.append(os.path.join(scratch, f"{number}-{os.path.basename(step.source)}.o"))
                Path(paths[-1]).write_bytes(code)
            link = [w for word in self._plan.link for w in (paths if word == OBJECTS else [word])]
            return self._run(lease, link, scratch)

    def _run(self, lease: _native.Lease, command: list[str], scratch: str) -> tuple[bytes, str]:
        if self._verbose:
            say(shlex.join(command))
        plan = self._plan
        output, log = observed.run(lease, command, plan.environment, plan.folder, scratch)
        return Path(output).read_bytes(), log

    def _check_architectures(self, code: bytes) -> None:
        commands = [step.command for step in self._recipes.compiles if step.cuda]
        wanted = {name for command in commands for name in _wanted_architectures(command)}
        missing = wanted and wanted - _binary.architectures(code)
        if missing:
            raise BuildError(f"it was built, but holds no code for {', '.join(sorted(missing))}")
