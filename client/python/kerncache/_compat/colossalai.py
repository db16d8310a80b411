"""Builds ColossalAI's kernels from what its builders say of them.

Its own build fails before it reaches PyTorch if there is no CUDA toolkit, even for CPU Adam.
"""

from __future__ import annotations

import importlib
import os
from types import ModuleType
from typing import Any

from kerncache._cache.log import say
from kerncache._compat import provided, recipe

_NEEDED = ("load", "import_op", "sources_files", "include_dirs", "cxx_flags", "nvcc_flags")

_built: dict[str, ModuleType] = {}


def install(builders: ModuleType) -> None:
    """The hook calls this on the module of `Builder` (to 0.3.4) or of `_CudaExtension`."""
    builder = getattr(builders, "_CudaExtension", None) or getattr(builders, "Builder", None)
    if builder is None or not all(hasattr(builder, name) for name in _NEEDED):
        return
    builder.load = _load
    builder.get_cuda_home_include = _cuda_include
    own_check = getattr(builder, "assert_compatible", None)
    if own_check:

        def assert_compatible(self: Any) -> None:
            if _needs_nvcc(self) and self.prebuilt_import_path not in provided.MODULES:
                own_check(self)

        builder.assert_compatible = assert_compatible


def _load(builder: Any, verbose: bool | None = None) -> ModuleType:
    name = builder.prebuilt_import_path
    if name not in _built:
        try:
            _built[name] = builder.import_op()
        except ModuleNotFoundError:
            _built[name] = _build(builder)
        except ImportError as error:
            say(f"{error}; it is built from its sources")
            _built[name] = _build(builder)
    return _built[name]


def _build(builder: Any) -> ModuleType:
    nvcc_flags = builder.nvcc_flags() if _needs_nvcc(builder) and _cuda_include(builder) else []
    return recipe.build(
        recipe.Recipe(
            builder.name,
            list(filter(None, builder.sources_files())),
            list(filter(None, builder.include_dirs())),
            builder.cxx_flags(),
            # It asks for every architecture that PyTorch has, whether or not nvcc knows it.
            [flag for flag in nvcc_flags if flag != "-gencode" and not flag.startswith("arch=")],
        )
    )


def _needs_nvcc(builder: Any) -> bool:
    return any(source.endswith(".cu") for source in builder.sources_files())


def _cuda_include(builder: Any) -> str:
    home = importlib.import_module("torch.utils.cpp_extension").CUDA_HOME
    return os.path.join(home, "include") if home else ""
