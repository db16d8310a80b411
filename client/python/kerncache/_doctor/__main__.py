"""Takes the path of the `kerncache` command, `text` or `json`, and perhaps a module or file."""

from __future__ import annotations

import importlib
import importlib.util
import json
import sys
from collections.abc import Iterator

from kerncache import _binary
from kerncache._doctor import Finding, extensions, system


def _pytorch(machine: _binary.Machine) -> Iterator[Finding]:
    if importlib.util.find_spec("torch"):
        yield from importlib.import_module("kerncache._doctor.pytorch").findings(machine)
    else:
        yield Finding("pytorch", "note", f"not installed for {sys.executable}")


def _examine(command: str, target: str | None) -> Iterator[Finding]:
    machine = _binary.this_machine()
    if target is None:
        yield from system.gpus(machine)
        yield from system.service(machine, command)
        yield system.observer(command)
        yield system.hook()
    try:
        if target is None:
            yield from _pytorch(machine)
            yield from extensions.everything(machine)
            yield extensions.installing()
        else:
            yield from extensions.one(target, machine)
    except (ImportError, OSError, ValueError) as error:
        if importlib.util.find_spec("torch") is None or "torch" in sys.modules:
            raise
        fix = "pip install --force-reinstall torch"
        yield Finding("pytorch", "fault", f"cannot be imported: {error}", fix)


def _text(findings: list[Finding]) -> Iterator[str]:
    for topic, status, text, fix in findings:
        yield f"{status.upper() if status == 'fault' else status:6} {topic}: {text}\n"
        if fix:
            yield f"{'':9}$ {fix}\n"


def main(command: str, form: str, target: str | None = None) -> int:
    findings = list(_examine(command, target))
    healthy = all(finding.status != "fault" for finding in findings)
    if form == "json":
        print(json.dumps({"ok": healthy, "findings": [f._asdict() for f in findings]}))
    else:
        # A path or a symbol need not be valid in the terminal's encoding.
        sys.stdout.buffer.write("".join(_text(findings)).encode(errors="surrogateescape"))
    return 0 if healthy else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
