"""An extension as an entry of a manifest. docs/warming.md has the format."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from typing import Any

from kerncache._cache import digests
from kerncache._errors import Error
from kerncache._torch.plan import Plan

_NOT_FOR_JSON = re.compile("[\0\udc80-\udcff]")
_ARCH = re.compile(r"\b(?:sm|compute)_(\d+[af]?)\b")


def _encoded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _encoded(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_encoded, value))
    if isinstance(value, str) and _NOT_FOR_JSON.search(value):
        return {"hex": os.fsencode(value).hex()}
    return value


def _digest(path: str) -> str:
    with contextlib.suppress(OSError):
        return digests.of_path(path)
    return ""


def _architecture(plan: Plan) -> dict[str, object]:
    """One that stands alone can be exchanged for another, by `warm --arch`."""
    words = [word for step in plan.compiles if step.cuda for word in step.command]
    found = {number for word in words if "/" not in word for number in _ARCH.findall(word)}
    if len(found) != 1:
        return {}
    number = found.pop()
    cuda = sys.modules["torch"].cuda
    is_listed = os.environ.get("TORCH_CUDA_ARCH_LIST", "native") not in ("", "native")
    # Where PyTorch has asked the GPU, it has started CUDA, which recording must not do.
    gpu = "{}{}".format(*cuda.get_device_capability()) if cuda.is_initialized() else None
    return {"arch": f"sm_{number}", "follows_gpu": not is_listed and gpu == number}


def _renamed(plan: Plan, name: str) -> Plan:
    old, new = (f"-DTORCH_EXTENSION_NAME={text}" for text in (plan.name, name))
    compiles = [
        step._replace(command=[new if word == old else word for word in step.command])
        for step in plan.compiles
    ]
    return plan._replace(name=name, compiles=compiles)


def entry_for(plan: Plan, compilers: set[str], given_name: str) -> str:
    """The entry is for the name that the program gave, without PyTorch's suffix."""
    version = plan.name.removeprefix(given_name).removeprefix("_v")
    plan = _renamed(plan, given_name)
    lines = {name: text.split("\n") for name, text in plan.generated.items()}
    entry = {
        "name": plan.name,
        **_architecture(plan),
        "python": sys.executable,
        "compilers": [{"file": path, "sha256": _digest(path)} for path in sorted(compilers)],
        "plan": {**plan.to_json(), "generated": lines},
        **({"versions": [int(version)]} if version else {}),
    }
    return json.dumps(_encoded(entry))


def plan_of(entry: dict[str, Any]) -> Plan:
    """Raises Error unless this machine has the job's compilers, as the job would miss."""
    for compiler in entry.get("compilers", []):
        path = compiler["file"]
        if _digest(path) != compiler["sha256"]:
            state = "is not the one that the job used" if _digest(path) else "is gone"
            raise Error(f"{path} {state}; warm where the job's compiler is, or record anew")
    lines = entry["plan"].get("generated", {})
    texts = {n: text if isinstance(text, str) else "\n".join(text) for n, text in lines.items()}
    plan = Plan.from_json({**entry["plan"], "generated": texts})
    (version,) = entry.get("versions", [0])
    return _renamed(plan, f"{plan.name}_v{version}") if version else plan
