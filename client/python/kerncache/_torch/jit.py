"""One call of PyTorch's `_jit_compile`, with the cache in the place of ninja and of the lock.

PyTorch's own code names the extension, chooses its folder and its flags, and imports it.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Callable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from kerncache._cache.log import say, say_once
from kerncache._errors import BuildError, Error
from kerncache._torch import ninja, variants
from kerncache._torch.build import Artifact, Extension, count_uncached
from kerncache._torch.build_folder import Output
from kerncache._torch.plan import GENERATED, Plan, Unsupported

# What a source may look for beside itself: a name in quotes, or one that a macro gives.
_NEAR_INCLUDE = re.compile(r'(?:#\s*(?:include|embed)\s*|__has_include\s*\(\s*)(?:"(.*?)"|\w)')


class Outdated(Exception):
    """A header or a variable has changed since this variant was loaded, so it takes a new name."""


class _NoLock(contextlib.nullcontext):  # type: ignore[type-arg]
    def try_acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class _LoadedVersion:
    """The version that PyTorch takes to be loaded. It builds unless the new one is equal to it."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, is_loaded: Callable[[], bool]) -> None:
        self._is_loaded = is_loaded

    def __eq__(self, _version: object) -> bool:
        return self._is_loaded()


def _with_globals(function: Any, **replacements: object) -> Callable[..., Any]:
    namespace = {**function.__globals__, **replacements}
    copy = FunctionType(function.__code__, namespace, function.__name__, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def includes_from(folder: str, text: str) -> bool:
    names = _NEAR_INCLUDE.findall(text)
    return any(os.path.exists(os.path.join(folder, name)) for name in names)


class Jit:
    def __init__(
        self,
        pytorch: ModuleType,
        arguments: dict[str, Any],
        written: dict[str, str],
        fails_open: bool,
        is_patched: bool,
    ) -> None:
        """`written` gets the text of each file that PyTorch writes, by its absolute path.

        `is_patched` says that the program has its own code among PyTorch's build functions. That
        finds build.ninja on disk, under PyTorch's lock.
        """
        self.is_patched = is_patched
        self.check_compiler: Callable[[], object] = lambda: None  # slow, so a hit does without
        self.has_called_build = False  # which it has not if it waited at PyTorch's lock
        self._pytorch = pytorch
        self._arguments = arguments
        self._written = written
        self._fails_open = fails_open
        self._given_name: str = arguments["name"]
        self._name = self._given_name  # with PyTorch's suffix, once that is known
        self._folder = os.fspath(arguments["build_directory"])
        self._versioner = pytorch.JIT_EXTENSION_VERSIONER
        self._must_rename = False
        self._is_renamed = False
        self._variant: variants.Variant | None = None

    @property
    def has_result(self) -> bool:
        return self._variant is not None

    def run(self, jit_compile: Any) -> object:
        replacements: dict[str, object] = {
            "JIT_EXTENSION_VERSIONER": SimpleNamespace(
                get_version=lambda _: _LoadedVersion(lambda: self.has_result),
                bump_version_if_changed=self._next_version,
            ),
            "_write_ninja_file_and_build_library": self._build,
            "_import_module_from_library": self._import,
            "_get_exec_path": self._exec_path,
        }
        if not self.is_patched:
            replacements.update(FileBaton=_NoLock, FileLock=_NoLock)
        call = _with_globals(jit_compile, **replacements)

        # PyTorch counts the call and adds to its lists, which a second attempt must not see.
        entry = self._versioner.entries.get(self._given_name)
        lists = [(value, value[:]) for value in self._arguments.values() if isinstance(value, list)]
        while True:
            try:
                return call(**self._arguments)
            except (Outdated, Unsupported) as reason:
                for value, before in lists:
                    value[:] = before
                if isinstance(reason, Outdated):
                    self._must_rename = True
                    continue
                self._versioner.entries.pop(self._given_name, None)
                self._versioner.entries.update({self._given_name: entry} if entry else {})
                raise

    def _next_version(self, name: str, sources: list[Any], **options: Any) -> int:
        """As PyTorch's versioner, which sees only the sources and the arguments."""
        # Another process may be rewriting the files that `load_inline` made.
        paths = [os.path.abspath(source) for source in sources]
        texts = [os.fsencode(self._written[path]) for path in paths if path in self._written]
        options["build_arguments"] = [texts, *options["build_arguments"]]  # PyTorch's own hash
        on_disk = [source for source, path in zip(sources, paths) if path not in self._written]
        version: int = self._versioner.bump_version_if_changed(name, on_disk, **options)

        self._name = f"{name}_v{version}" if version else name
        if self._name in variants.loaded and not self._must_rename:
            self._check_loaded(variants.loaded[self._name])
        if self._must_rename:
            version, self._must_rename, self._is_renamed = version + 1, False, True
            entries = self._versioner.entries
            entries[name] = entries[name]._replace(version=version)
            self._name = f"{name}_v{version}"
        return version

    def _check_loaded(self, variant: variants.Variant) -> None:
        """Where a lookup settles it, this spares a build under a name that is taken."""
        if not variant.artifact.key and variant.artifact.namespaces and variant.library:
            self._variant = variant  # nothing shows a change, and a second could not be loaded
            return
        folder = os.path.realpath(self._folder)
        if variant.plan.environment != os.environ or variant.plan.folder != folder:
            return
        with contextlib.suppress(Error, Unsupported, OSError):
            found = Extension(variant.plan).explain()
            if isinstance(found, str):
                # A reason that is a path says that a file differs, and not that the entry is gone.
                self._must_rename = found.startswith("/") and not variant.artifact.namespaces
            elif found.facts()["key"] == variant.artifact.key and variant.library:
                self._variant = variant if os.path.exists(variant.path) else None

    def _build(self, *positional: Any, **named: Any) -> None:
        self.has_called_build = True
        self._pytorch._write_ninja_file_and_build_library(*positional, **named)

    def _plan(self) -> Plan:
        folder = os.path.abspath(self._folder)
        path = os.path.join(folder, "build.ninja")
        if self.is_patched:
            with open(path, errors="surrogateescape") as file:
                self._written[path] = file.read()
        compiles, link = ninja.read_commands(self._written[path], folder)

        # `load_inline`'s sources are built from a copy, unless they need the files beside them.
        generated = {
            os.path.basename(step.source): self._written[step.source]
            for step in compiles
            if step.source in self._written and not self.is_patched
        }
        if any(includes_from(folder, text) for text in generated.values()):
            generated = {}
        version, abi = sys.modules["torch"].version, sysconfig.get_config_var("SOABI")
        return Plan(
            name=self._name,
            compiles=[step.moved(folder, GENERATED) if generated else step for step in compiles],
            link=link,
            environment=dict(os.environ),
            runtime=f"torch {version.__version__} {version.git_version}, {abi}",
            standalone=bool(self._arguments["is_standalone"]),
            folder=os.path.realpath(folder),
            generated=generated,
        )

    def _load_flags(self) -> int | None:
        """Those that PyTorch would use. None if it will not load the file, or may not."""
        importer = getattr(self._pytorch._import_module_from_library, "__globals__", None)
        if self._arguments["is_standalone"] or importer is not vars(self._pytorch):
            return None
        return sys.getdlopenflags() if self._arguments["is_python_module"] else os.RTLD_NOW

    def _check_sources(self, plan: Plan) -> None:
        for step in plan.compiles if not self.is_patched else []:
            if step.source in self._written:
                with open(step.source, errors="surrogateescape", newline="") as file:
                    if file.read() != self._written[step.source]:
                        raise Unsupported(f"another process has written {step.source}")

    def _install(self, plan: Plan, artifact: Artifact, output: Output) -> variants.Variant:
        self._check_sources(plan)
        before = variants.loaded.get(self._name)
        if before and not before.artifact.is_like(artifact):
            raise Outdated
        if before and before.library:
            with contextlib.suppress(OSError):
                if before.is_in_folder:
                    output.link(before.path)
            return before._replace(plan=plan, artifact=artifact._replace(code=b""))
        flags = self._load_flags()
        return variants.install(self._given_name, plan, artifact, output, flags, self._is_renamed)

    def _get(self, plan: Plan, output: Output, verbose: bool) -> variants.Variant:
        installed: list[variants.Variant] = []

        def loads(artifact: Artifact) -> bool:
            self.check_compiler()
            with contextlib.suppress(Outdated, variants.Conflict):  # no fault of the artifact
                installed.append(self._install(plan, artifact, output))
            return not installed or bool(installed[0].library) or self._load_flags() is None

        try:
            artifact = Extension(plan, verbose, self._given_name).get(output.read(), loads)
        except BuildError:
            self.check_compiler()  # PyTorch asks first, and may have an error of its own
            raise
        except (Unsupported, Error, OSError) as reason:
            if not isinstance(reason, Unsupported) and not self._fails_open:
                raise
            if shutil.which("ninja"):
                raise Unsupported(str(reason)) from None
            say_once(f"extension {self._given_name} is not cached, as {reason}")
            count_uncached(plan.file_name, reason)
            artifact = Extension(plan, verbose).build()

        if verbose:
            say(f"extension {plan.name}: {artifact.outcome}\n{artifact.log}".rstrip())
        if installed:
            return installed[0]._replace(artifact=artifact._replace(code=b""))
        return self._install(plan, artifact, output)

    def run_ninja(self, verbose: bool, error_prefix: str) -> None:
        try:
            plan = self._plan()
            variant = self._get(plan, Output(self._folder, plan.file_name), verbose)
        except BuildError as error:
            kind = RuntimeError if self._fails_open else BuildError
            raise kind(f"{error_prefix}: {error}") from None
        self._variant = variant
        if variant.library or self._load_flags() is None:
            variants.loaded[self._name] = variant

    def _import(self, name: str, folder: str, is_module: bool) -> object:
        pytorch_import = self._pytorch._import_module_from_library
        if not self._variant:
            return pytorch_import(name, folder, is_module)
        return variants.import_variant(self._variant, folder, is_module, pytorch_import)

    def _exec_path(self, name: str, folder: str) -> object:
        if self._variant and not self._variant.is_in_folder:
            return self._variant.path
        return self._pytorch._get_exec_path(name, folder)
