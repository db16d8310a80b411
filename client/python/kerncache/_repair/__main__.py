"""`kerncache repair`. Takes the path of the `kerncache` command, and then the user's arguments."""

from __future__ import annotations

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any, NoReturn

from kerncache import _binary, _native
from kerncache._binary.machine import Gpu
from kerncache._cache.log import say
from kerncache._doctor import extensions
from kerncache._errors import BuildError, Error
from kerncache._repair import build, packages, result, serving, settings, source, store
from kerncache._repair.packages import Package

_FAILED, _USAGE, _SERVICE = 1, 2, 3


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"{message}; see kerncache repair --help")
        sys.exit(_USAGE)


def _arch(text: str) -> str:
    """As in "90" or "90a"."""
    found = re.fullmatch(r"(?:sm_?|compute_)?(\d+)\.?(\d[af]?)(?:\+ptx)?", text.strip().lower())
    if not found:
        raise argparse.ArgumentTypeError(f"'{text}' is no architecture, such as sm_90 or 9.0")
    return found[1] + found[2]


def _parse(command: str, words: list[str]) -> argparse.Namespace:
    parser = _Parser(add_help=False)
    parser.set_defaults(command=command)
    parser.add_argument("package", nargs="?")
    parser.add_argument("--arch", type=_arch, action="append", default=[])
    action = parser.add_mutually_exclusive_group()
    for name in ("--source", "--export"):
        action.add_argument(name)
    for name in ("--all", "--list", "--undo"):
        action.add_argument(name, action="store_true")
    options = parser.parse_args(words)
    if (options.package is None) != (options.all or options.list):
        parser.error("repair takes one package, or else --all or --list")
    return options


def _machine(archs: list[str]) -> _binary.Machine:
    """With --arch it is for other nodes, whose driver is not known."""
    machine = _binary.this_machine()
    gpus = tuple(Gpu("--arch", int(arch.rstrip("af"))) for arch in archs)
    return machine._replace(gpus=gpus, cuda=None) if gpus else machine


def _numbers(machine: _binary.Machine) -> list[int]:
    return sorted({gpu.arch for gpu in machine.gpus})


def _pin(keys: list[str]) -> None:
    try:
        problems = json.loads(_native.pin(bytes.fromhex("".join(keys))))["problems"]
    except Error as error:
        problems = {"": str(error)}
    for problem in set(problems.values()):
        say(f"the repair may not last, or not reach other nodes: {problem}")


def _repair(package: Package, options: argparse.Namespace) -> int:
    machine = _machine(options.arch)
    cuda = any(map(result.has_device_code, package.files.values()))
    own = [name for name in package.files if ".libs/" not in name]  # a wheel brought the others
    unfit = {name: text for name in own if (text := result.faults(package.files[name], machine))}
    if not unfit:
        unchecked = (
            "; no GPU is visible, so name one with --arch" if cuda and not machine.gpus else ""
        )
        print(f"{package} needs no repair: none of its native files is unfit{unchecked}")
        return 0
    served = (serving.repaired_path(package, package.files[name], machine) for name in unfit)
    if options.source is None and all(served):
        _pin(store.fetch(package, _numbers(machine)))
        print(f"{package} is repaired already, and is pinned anew")
        return 0
    if cuda and not machine.gpus:
        raise BuildError(f"no GPU is visible, so name the one that {package} is for with --arch")

    known = settings.read(package)
    given = options.source is not None
    origin = source.given(options.source) if given else source.recorded(package, known.is_on_index)
    store.last_repair(package)  # fails now, not after the build, if the daemon is out of reach
    for name, faults in unfit.items():
        say(f"{name} {faults}")
    say(f"{package} is built from {origin.description}")
    archs = (options.arch or list(map(str, _numbers(machine)))) if cuda else []
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="kerncache-repair-") as scratch:
        variables = build.environment(package, archs, torch=store.uses_torch(package), cuda=cuda)
        copy = source.clean_copy(origin, unfit, scratch)
        wheel = build.wheel(options.command, package, copy, known, variables, scratch)
        files = result.extract(package, wheel, unfit)

    absent = [name for name in unfit if name not in files]
    lacks = f"the build did not make {', '.join(absent)}; repair.ini may need a switch for that"
    if not files:
        raise BuildError(lacks)
    result.check(package, files, machine)
    cost_ms = int((time.monotonic() - started) * 1000)
    _pin(store.keep(package, files, _numbers(machine) if cuda else [], cost_ms))
    print(f"{package} is repaired: {', '.join(files)}")
    if not extensions.hook_is_on():
        print("It is served under `kerncache run`, or after `kerncache enable`.")
    if absent:
        say(lacks)
    return _FAILED if absent else 0


def _entries(command: str) -> list[dict[str, Any]]:
    """The caller's entries of repairs on this node."""
    listing = subprocess.run([command, "ls", "--json"], stdout=subprocess.PIPE, check=False)
    if listing.returncode:
        sys.exit(listing.returncode)
    rows = (row for row in json.loads(listing.stdout)["entries"] if row["kind"] == store.KIND)
    return [row for row in rows if os.geteuid() in row.get("holders", [os.geteuid()])]


def _list(command: str) -> None:
    archs: dict[str, list[str]] = {}
    pins: dict[str, float] = {}
    for row in sorted(_entries(command), key=lambda row: row["name"]):
        if store.FOR in row["name"]:
            name, _, arch = row["name"].partition(store.ON)
            archs.setdefault(name, []).extend(arch.split())
            pins[name] = max(pins.get(name, 0), row["pinned_until_ms"] / 1000)
    for name, listed in archs.items():
        until = time.strftime("%Y-%m-%d", time.localtime(pins[name]))
        pin = f"pinned until {until}" if pins[name] else "not pinned"
        print(f"{name}{store.ON if listed else ''}{' '.join(listed)}: {pin}")


def _keys(options: argparse.Namespace) -> list[str]:
    """Of all the package's repairs on this node, and of this environment's in the cluster tier."""
    package = packages.named(options.package)
    if package:
        store.fetch(package, _numbers(_machine(options.arch)))
    name = package.name if package else packages.normalized(options.package)
    rows = [row for row in _entries(options.command) if row["name"].partition(" ")[0] == name]
    if not rows:
        raise BuildError(f"there is no repair of {options.package}")
    return [row["key"] for row in sorted(rows, key=lambda row: row["name"])]


def _act(options: argparse.Namespace, name: str) -> int:
    if options.list:
        _list(options.command)
    elif options.export is not None:
        keys = [f"--key={key}" for key in _keys(options)]
        return subprocess.call([options.command, "export", *keys, "--", options.export])
    elif options.undo:
        for key in _keys(options):
            _native.remove(key)
        print(f"the repair of {name} is undone")
    elif package := packages.named(name):
        return _repair(package, options)
    else:
        raise BuildError(f"{name} is not installed for {sys.executable}")
    return 0


def _attempt(options: argparse.Namespace, name: str) -> int:
    try:
        return _act(options, name)
    except (Error, OSError, _binary.BadFile) as error:
        say(str(error))
        return _FAILED if isinstance(error, (BuildError, _binary.BadFile)) else _SERVICE


def main(command: str, *words: str) -> int:
    options = _parse(command, list(words))
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # and not under nohup
            signal.signal(number, signal.default_int_handler)
    try:
        if not options.all:
            return _attempt(options, options.package)
        names = extensions.packages_to_repair(_machine(options.arch))
        if not names:
            print("kerncache doctor finds nothing to repair")
        return max((_attempt(options, name) for name in names), default=0)
    except KeyboardInterrupt:
        say("interrupted; the same command goes on from what has been compiled")
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
