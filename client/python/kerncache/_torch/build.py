"""Gets a plan's extension from the cache, where need be by having the engine build it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shlex
from collections.abc import Callable
from typing import NamedTuple

from kerncache import _native
from kerncache._cache import daemon, files
from kerncache._cache.log import say, say_once
from kerncache._errors import BuildError, Error
from kerncache._torch.plan import GENERATED, Compile, Plan, Unsupported

_HEADER = "torch/extension.h"  # most of the work in most extensions
_FIRST_NOTICE_SECONDS = 2.0
_NOTICE_INTERVAL_SECONDS = 30.0


class Artifact(NamedTuple):
    code: files.Content
    digest: str
    namespaces: list[str]  # those in which it defines operators, as registrations.py has them
    log: str
    outcome: str = "compiled"
    key: str = ""  # empty if it is not in the cache

    def is_like(self, other: Artifact) -> bool:
        """Two builds of one entry may differ: nvcc names temporary files in its output."""
        return self.digest == other.digest or (self.key != "" and self.key == other.key)


def _job_count() -> int:
    jobs = os.environ.get("MAX_JOBS", "")
    return int(jobs) if jobs.isdigit() and int(jobs) > 0 else len(os.sched_getaffinity(0)) + 2


def _encoded(words: list[str]) -> list[bytes]:
    return list(map(os.fsencode, words))


def count_uncached(name: str, reason: object) -> None:
    daemon.count_uncached("extension", name, reason)


class Extension:
    def __init__(self, plan: Plan, verbose: bool = False, given_name: str = "") -> None:
        self.plan = plan
        self._given_name = given_name or plan.name
        self._verbose = verbose
        self._next_notice = _FIRST_NOTICE_SECONDS
        self._generated = files.keep_sources(plan.generated) if plan.generated else GENERATED

        self._compiles = [step.moved(GENERATED, self._generated) for step in plan.compiles]
        commands = [
            (_encoded(placed.command), os.fsencode(placed.source), placed != step)
            for placed, step in zip(self._compiles, plan.compiles)
        ]
        self._target = _native.new_target(
            [*commands, (_encoded(plan.link), b"", False)],
            _encoded([f"{name}={value}" for name, value in plan.environment.items()]),
            os.fsencode(plan.folder or ""),
        )
        self._is_for_this_cpu = plan.cpu is None or self._target.assume_cpu(plan.cpu)

    def portable(self) -> tuple[Plan, set[str]]:
        """The plan with all that it takes from this machine spelled out, and its compilers."""
        count = len(self._compiles) + 1
        commands, variables, compilers, uses_folder, cpus = zip(
            *map(self._target.examined, range(count))
        )
        compiles = [
            Compile(step.source, command, step.cuda).moved(self._generated, GENERATED)
            for step, command in zip(self._compiles, commands)
        ]
        plan = self.plan._replace(
            compiles=compiles,
            link=commands[-1],
            environment=dict(sorted(v.split("=", 1) for some in variables for v in some)),
            folder=self.plan.folder if any(uses_folder) else None,
            cpu=max(cpus) or None,
        )
        return plan, {path for paths in compilers for path in paths}

    def _request(self) -> _native.Request:
        if reason := self._target.declined():
            raise Unsupported(reason)
        request = self._target.request(os.fsencode(self.plan.file_name), self.plan.runtime)
        request.on_wait(self._on_wait)
        return request

    def _on_wait(self, status: str, seconds: float) -> None:
        if status.startswith("waiting") and seconds >= self._next_notice:
            self._next_notice = seconds + _NOTICE_INTERVAL_SECONDS
            say(f"extension {self.plan.name}: {status}, {seconds:.0f} s so far")

    def explain(self) -> _native.Result | str:
        """Its entry, without the code, or the reason for a miss."""
        return self._request().explain()

    def get(
        self,
        copy: tuple[files.Content, str] | None = None,
        accept: Callable[[Artifact], bool] = lambda _: True,
        no_wait: bool = False,
    ) -> Artifact:
        """Needs no GPU. The daemon sends no code if it is `copy`, which comes with its digest.

        A new artifact is published only if `accept` returns true for it. With `no_wait`, it is an
        error that another node is building it.
        """
        request = self._request()
        if no_wait:
            request.set_background(no_wait)
        if copy:
            request.add_copy(bytes.fromhex(copy[1]))
        if os.environ.get("KERNCACHE_RECORD"):
            from kerncache._torch import manifest

            entry = manifest.entry_for(*self.portable(), self._given_name)
            request.set_manifest_entry(entry, os.fsencode(files.root()))
        claim = request.claim()
        if isinstance(claim, _native.Lease):
            with contextlib.closing(claim) as lease:
                return self._build_and_publish(lease, accept)

        digest, facts = claim.part("sha256").hex(), claim.facts()
        if not digest:
            raise Unsupported(facts["log"])
        if missing := self._target.missing_compiler():
            say_once(
                f"extension {self.plan.name} cannot be built without {missing}, "
                "so it comes from an entry whose other files match"
            )
        code = copy[0] if copy and copy[1] == digest else claim.code()
        namespaces = claim.part("namespaces").decode().split()
        return Artifact(code, digest, namespaces, facts["log"], facts["outcome"], facts["key"])

    def build(self, lease: _native.Lease | None = None) -> Artifact:
        """Without a lease the commands run as they were given, and nothing is cached."""
        from kerncache._torch import registrations  # which a hit does without

        if not self._is_for_this_cpu:
            raise Error(f"{self.plan.name} is built for `native`, which meant another CPU")
        plan = self.portable()[0]
        if plan.folder:
            with contextlib.suppress(OSError):
                os.makedirs(plan.folder, exist_ok=True)
        on_run = (lambda command: say(shlex.join(command))) if self._verbose else None
        file_name, root = _encoded([plan.file_name, files.root()])
        code, objects, log, declined = self._target.build(
            lease, file_name, root, _HEADER, _job_count(), self._on_wait, on_run
        )
        if declined:
            raise Unsupported(declined)
        namespaces = registrations.find_namespaces([code, *objects])
        return Artifact(code, hashlib.sha256(code).hexdigest(), namespaces, log)

    def _build_and_publish(
        self, lease: _native.Lease, accept: Callable[[Artifact], bool]
    ) -> Artifact:
        from kerncache._torch import architectures

        try:
            artifact = self.build(lease)
        except BuildError as error:
            with contextlib.suppress(Error):  # a lost daemon must not hide the build's error
                if self._target.missing_compiler() and isinstance(miss := self.explain(), str):
                    say(f"extension {self.plan.name} lacks a compiler, and has no entry: {miss}")
            lease.fail(str(error))
            raise
        except Unsupported as reason:
            # An entry without a digest spares later runs the build that found this out.
            lease.add_part("code", b"")
            lease.add_part("sha256", b"")
            lease.publish(str(reason))
            raise
        if not accept(artifact):
            count_uncached(self.plan.file_name, "it does not load")
            return artifact

        folder = self.plan.folder if os.path.isdir(self.plan.folder or "") else None
        placed = self.plan._replace(compiles=self.portable()[0].compiles, folder=folder)
        if missing := architectures.find_missing(placed, bytes(artifact.code)):
            trouble = f"it holds no code for {', '.join(missing)}"
            count_uncached(self.plan.file_name, trouble)
        else:
            lease.add_part("code", bytes(artifact.code))
            lease.add_part("sha256", bytes.fromhex(artifact.digest))
            lease.add_part("namespaces", " ".join(artifact.namespaces).encode())
            result, trouble = lease.publish(artifact.log)
            facts = result.facts()
            artifact = artifact._replace(key=facts["key"], outcome=facts["outcome"])
        if trouble:
            say(f"extension {self.plan.name} was built, but not cached: {trouble}")
        return artifact
