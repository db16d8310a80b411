"""What the hook does with an unfit file: loads its repair, or says what is wrong and what to do."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from typing import TypeVar

from kerncache import _binary
from kerncache._binary.linkage import DRIVER_LIBRARIES
from kerncache._errors import Error
from kerncache._repair import packages, result, store

T = TypeVar("T")

_TORCH_IS_NOT_LOADED = re.compile(r"lib(torch|c10)\w*\.so: cannot open")


def recover(path: str, load: Callable[[str], T], error: Exception) -> T | None:
    """After `path` has failed to load. An error that is not the file's fault is left as it is."""
    if "torch" not in sys.modules and _TORCH_IS_NOT_LOADED.match(str(error)):
        _add_line(error, f"{path} needs PyTorch's libraries, so `import torch` must come first")
    elif os.path.isfile(path) and (faults := _binary.faults(path, _binary.this_machine())):
        loaded, advice = None, ""
        if any(not f.libraries or not DRIVER_LIBRARIES.issuperset(f.libraries) for f in faults):
            loaded, advice = load_repaired(path, load)
        if loaded is not None:
            return loaded
        _add_line(error, f"{path} {_binary.describe(faults)}{advice}")
    return None


def load_repaired(path: str, load: Callable[[str], T]) -> tuple[T | None, str]:
    """Gives what `load` makes of the repair, or else advice that continues the diagnosis."""
    package = packages.owner_of(path)
    if not package or package.name == "torch":
        return None, ""
    try:
        served = repaired_path(package, path, _binary.this_machine())
        if served:
            return load(served), ""
        state = _earlier_repair(package)
    except (Error, ImportError, OSError) as error:
        state = f"Its repair cannot be had ({error}). To repair it"
    return None, f".{_built_for(package)} {state}: {_choice_of_python()}{command(package)}"


def repaired_path(package: packages.Package, path: str, machine: _binary.Machine) -> str | None:
    """A copy of the file's repair that can be loaded, if there is one that fits the machine."""
    for record in store.records(package, sorted({gpu.arch for gpu in machine.gpus})):
        served = store.place(package, record, package.relative(path), store.read)
        if served and not result.faults(served, machine):
            return served
    return None


def _earlier_repair(package: packages.Package) -> str:
    """Leads up to the command."""
    if last := store.last_repair(package):
        return f"The repair of {last} does not apply here. Repair it again"
    return "To build it for this machine"


def command(package: packages.Package) -> str:
    return f"kerncache repair {shlex.quote(package.name)}"


def _choice_of_python() -> str:
    """For a program whose environment is not the one that the command would take."""
    taken = shutil.which(os.environ.get("KERNCACHE_PYTHON") or "python3") or ""
    if not sys.executable or _environment_of(taken) == _environment_of(sys.executable):
        return ""
    return f"KERNCACHE_PYTHON={shlex.quote(sys.executable)} "


def _environment_of(python: str) -> tuple[str, str]:
    return os.path.realpath(os.path.dirname(python)), os.path.realpath(python)


def _built_for(package: packages.Package) -> str:
    stated, installed = package.stated_torch(), packages.torch_version()
    if not stated or not installed or f"{installed}.".replace("+", ".").startswith(f"{stated}."):
        return ""
    return f" {package} is for PyTorch {stated}, and this is {installed}."


def _add_line(error: Exception, text: str) -> None:
    message = f"{error}\nkerncache: {text}"
    error.args = (message,)
    if isinstance(error, ImportError):
        error.msg = message
