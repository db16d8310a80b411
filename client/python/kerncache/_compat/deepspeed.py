"""Has DeepSpeed build an op whose prebuilt module is unfit, which by itself it never does.

An import hook would come too late: DeepSpeed compares versions before it imports anything.
"""

from __future__ import annotations

import functools
import importlib
from types import ModuleType
from typing import Any

from kerncache._cache.log import say
from kerncache._compat import provided
from kerncache._compat.finder import installed_spec, unfitness


def install(builders: ModuleType) -> None:
    """The hook calls this once `op_builder.builder` has been imported, which may be another's."""
    builder = getattr(builders, "OpBuilder", None)
    needed = ("load", "jit_load", "absolute_name", "validate_torch_version")
    if builder is None or not all(hasattr(builder, name) for name in needed):
        return
    own_load, own_jit_load = builder.load, builder.jit_load
    loaded: dict[str, object] = {}

    @functools.wraps(own_jit_load)
    def jit_load(self: Any, *positional: Any, **named: Any) -> object:
        from kerncache._compat.mending import mended_loads  # setup.py runs without PyTorch

        with mended_loads():
            return own_jit_load(self, *positional, **named)

    @functools.wraps(own_load)
    def load(self: Any, *positional: Any, **named: Any) -> object:
        if self.name not in loaded:
            reason = _why_unusable(self)
            try:
                if reason:
                    say(f"{self.absolute_name()} is built from its sources, as {reason}")
                    loaded[self.name] = self.jit_load(verbose=False)
                else:
                    loaded[self.name] = own_load(self, *positional, **named)
            except Exception as error:  # DeepSpeed's are of many kinds, plain Exception among them
                if not _can_provide(self):
                    raise
                say(
                    f"{self.absolute_name()} is provided by kerncache's own kernels, "
                    f"as it does not build: {_summary(error)}"
                )
                loaded[self.name] = provided.create(self.absolute_name(), "multi_tensor")
        return loaded[self.name]

    builder.load, builder.jit_load = load, jit_load


def _why_unusable(builder: Any) -> str | None:
    """None if the op is fit, or was never prebuilt."""
    try:
        record = importlib.import_module("deepspeed.git_version_info")
    except ImportError:
        return None
    if not record.installed_ops.get(builder.name):
        return None
    spec = installed_spec(builder.absolute_name())
    if not spec:
        return "it is not installed for this Python"
    try:
        builder.validate_torch_version(record.torch_info)
        if importlib.import_module("torch").cuda.is_available() and _is_for_cuda(builder):
            builder.validate_torch_op_version(record.torch_info)
    except RuntimeError:
        versions = record.torch_info
        return f"it was built for PyTorch {versions['version']}, CUDA {versions['cuda_version']}"
    return unfitness(str(spec.origin))


def _is_for_cuda(builder: Any) -> bool:
    return any(kind.__name__ == "CUDAOpBuilder" for kind in type(builder).__mro__)


def _can_provide(builder: Any) -> bool:
    return builder.name == "fused_adam" and _is_for_cuda(builder) and provided.can_run()


def _summary(error: Exception) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return next((line for line in lines if "error:" in line), lines[0]).strip()
