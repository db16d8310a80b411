"""The modules that our own kernels can stand in for."""

from __future__ import annotations

import importlib
import importlib.util
import os
from types import ModuleType
from typing import NamedTuple, NoReturn


class Provided(NamedTuple):
    framework: str  # the package that imports it
    kernels: str  # a module of kerncache._compat.kernels
    on_request: bool = False  # its mere presence changes what other code does


_COLOSSAL_LAYER_NORM = Provided("colossalai", "colossal_layer_norm")

MODULES = {
    "fused_layer_norm_cuda": Provided("apex", "layer_norm"),
    "amp_C": Provided("apex", "multi_tensor", on_request=True),
    "colossal_layer_norm_cuda": _COLOSSAL_LAYER_NORM,
    "colossalai._C.layer_norm": _COLOSSAL_LAYER_NORM,
    "colossalai._C.layernorm": _COLOSSAL_LAYER_NORM,
    "colossalai._C.layernorm_cuda": _COLOSSAL_LAYER_NORM,
    "energonai_layer_norm": Provided("energonai", "colossal_layer_norm"),
}


def wanted_when_absent(name: str) -> bool:
    if name not in MODULES:
        return False
    if name in os.environ.get("KERNCACHE_PROVIDE", "").replace(",", " ").split():
        return True
    framework, _, on_request = MODULES[name]
    return not on_request and importlib.util.find_spec(framework) is not None


def can_run() -> bool:
    """Whether PyTorch is here and is not for ROCm, whose GPUs also go by the name of CUDA."""
    found = importlib.util.find_spec("torch") is not None
    return found and not importlib.import_module("torch").version.hip


def create(name: str, kernels: str) -> ModuleType:
    source = importlib.import_module(f"kerncache._compat.kernels.{kernels}")

    def refuse(attribute: str) -> NoReturn:
        raise AttributeError(
            f"{name} is provided by kerncache, which has no {attribute}: "
            f"reinstall it, or add a recipe that builds it from its sources"
        )

    module = ModuleType(name, source.__doc__)
    vars(module).update({function: getattr(source, function) for function in source.__all__})
    vars(module)["__getattr__"] = refuse
    return module
