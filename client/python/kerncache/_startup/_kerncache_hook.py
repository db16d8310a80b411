"""Runs at every start of Python under `kerncache run` or after `kerncache enable`.

So it does little but watch imports, and imports nothing that Python has not loaded by then.
"""

import _imp
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# `function(module)` is called once the module has run.
AFTER_IMPORT = {
    "cupy._environment": "kerncache._nvrtc.cupy:prepare",  # the first that CuPy imports
    "cupy.cuda.compiler": "kerncache._nvrtc.cupy:install",
    "torch": "kerncache._repair.hook:install",
    "torch.cuda._utils": "kerncache._nvrtc.compile_kernel:install",
    "torch.utils.cpp_extension": "kerncache._torch.pytorch:install",
    "triton": "kerncache._triton.hook:install",
    "torch._functorch._aot_autograd.autograd_cache": (
        "kerncache._inductor.remote:install_in_autograd"
    ),
    "torch._inductor.codecache": "kerncache._inductor.remote:install_in_codecache",
    "torch._inductor.compile_fx": "kerncache._inductor.remote:install_in_compiler",
    "torch._inductor.remote_cache": "kerncache._inductor.remote:provide_backend",
    "torch._inductor.utils": "kerncache._inductor.remote:switch_on_graphs",
    # Both frameworks reach their builders through links, and so under several names.
    "deepspeed.ops.op_builder.builder": "kerncache._compat.deepspeed:install",
    "op_builder.builder": "kerncache._compat.deepspeed:install",
    "colossalai.kernel.op_builder.builder": "kerncache._compat.colossalai:install",
    "colossalai.kernel.extensions.cuda_extension": "kerncache._compat.colossalai:install",
}

# `function(name, path, target)` gives the module's spec, or None for the ordinary search, which it
# may also run itself. A key that ends in "." stands for the modules of that package.
_JUDGE = "kerncache._compat.finder:find_spec"
FINDERS = {
    "amp_C": _JUDGE,
    "colossal_layer_norm_cuda": _JUDGE,
    "colossalai._C.": _JUDGE,
    "energonai_layer_norm": _JUDGE,
    "fused_layer_norm_cuda": _JUDGE,
}

# What KERNCACHE_DISABLE may name, and which of those each part of the package is.
_HOOKS = {"torch", "repair", "nvrtc", "commands", "triton", "inductor"}
_HOOK_OF_PART = {
    "_torch": "torch",
    "_compat": "repair",
    "_repair": "repair",
    "_nvrtc": "nvrtc",
    "_triton": "triton",
    "_inductor": "inductor",
}

_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_AUDIT_LIBRARY = "libkerncache-audit.so"
_complaints: "set[str]" = set()


def disabled_hooks() -> "set[str]":
    """As kc_disabled_hooks(): a word that names no hook, such as 1, stands for all."""
    words = set(os.environ.get("KERNCACHE_DISABLE", "").replace(",", " ").split()) - {"0"}
    return words if words <= _HOOKS else _HOOKS


def recipe_files() -> "dict[str, str]":
    """The path of each recipe, by the name of its module."""
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    folders = os.environ.get("KERNCACHE_RECIPES", "").split(os.pathsep)
    found: dict[str, str] = {}
    for folder in filter(None, [*folders, os.path.join(config, "kerncache", "recipes")]):
        try:
            entries = sorted(os.listdir(folder))
        except OSError:
            continue
        for entry in entries:
            if entry.lower().endswith(".ini") and not entry.startswith("."):
                found.setdefault(entry[: -len(".ini")], os.path.join(folder, entry))
    return found


def _catch_compilers() -> None:
    """Gives the programs that this Python starts the audit library, as `kerncache run` does."""
    others = os.environ.get("LD_AUDIT", "")
    if _AUDIT_LIBRARY in others or "commands" in disabled_hooks():
        return
    for folder in (_PACKAGE_PARENT, _PACKAGE_PARENT + "/kerncache/lib"):  # the second in a wheel
        library = f"{folder}/{_AUDIT_LIBRARY}"
        if ":" not in library and os.path.exists(library):
            import time

            os.environ["LD_AUDIT"] = f"{library}:{others}" if others else library
            # The times of files lag behind this clock by up to a tick.
            os.environ.setdefault("KERNCACHE_JOB_START", str(int(time.time() * 1000) - 10))
            return


def _complain(message: str) -> None:
    if message not in _complaints and sys.stderr:
        _complaints.add(message)
        sys.stderr.write(f"kerncache: {message}\n")


def _resolve(reference: str) -> "Any":
    """The function, or None if its hook is disabled or this Python cannot run the package."""
    module, _, function = reference.partition(":")
    if _HOOK_OF_PART[module.split(".")[1]] in disabled_hooks():
        return None
    try:
        if sys.version_info < (3, 9):  # noqa: UP036
            raise ImportError("it needs Python 3.9 or later")
        if "t" in sys.abiflags:
            raise ImportError("it needs a Python with the GIL")
        return getattr(__import__(module, fromlist=[function]), function)
    except Exception as error:
        _complain(f"off in {sys.executable}: {error}")
        return None


def _create_dynamic(spec: "ModuleSpec", *rest: "Any") -> "Any":
    """Loads every native module. That of a package may have been repaired, if it fails."""
    try:
        return _own_create_dynamic(spec, *rest)
    except ImportError as error:
        is_needed_by_us = spec.name == "kerncache._native" or "/lib-dynload/" in str(spec.origin)
        recover = not is_needed_by_us and _resolve("kerncache._repair.hook:recover_module")
        module = recover(_own_create_dynamic, spec, error) if recover else None
        if module is None:
            raise
        return module


class _Loader:
    """Stands in for one import, and then puts the module's own loader back."""

    def __init__(self, spec: "ModuleSpec", reference: str) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._reference = reference

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        function = _resolve(self._reference)
        try:
            if function:
                function(module)
        except Exception as error:  # a release that we do not know still has to work
            _complain(f"off for {module.__name__}: {error!r}")


class Finder:
    def __init__(self) -> None:
        self._busy: set[str] = set()  # Python holds a lock while it asks a finder

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name == "kerncache":  # the copy that this hook belongs to, installed here or not
            from importlib.machinery import PathFinder

            return PathFinder.find_spec(name, [_PACKAGE_PARENT])

        finder = FINDERS.get(name) or FINDERS.get(name.rpartition(".")[0] + ".")
        if not (finder or name in AFTER_IMPORT) or name in self._busy:
            return None
        self._busy.add(name)
        try:
            function = finder and _resolve(finder)
            spec: ModuleSpec | None = function(name, path, target) if function else None
            if name in AFTER_IMPORT:
                specs = (
                    f.find_spec(name, path, target)
                    for f in sys.meta_path
                    if hasattr(f, "find_spec")
                )
                spec = spec or next(filter(None, specs), None)
                if spec and spec.loader:
                    spec.loader = _Loader(spec, AFTER_IMPORT[name])  # type: ignore[assignment]
            return spec
        finally:
            self._busy.discard(name)


# The package imports this file too, under a longer name, for its functions.
if __name__ == "_kerncache_hook" and disabled_hooks() != _HOOKS:
    FINDERS.update(dict.fromkeys(recipe_files(), _JUDGE))
    sys.meta_path.insert(0, Finder())
    _own_create_dynamic, _imp.create_dynamic = _imp.create_dynamic, _create_dynamic
    _catch_compilers()
