"""`kerncache repair`. Takes the path of the `kerncache` command, and then the user's arguments."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any, NoReturn

from kerncache import _binary, _native
from kerncache._binary.machine import Gpu
from kerncache._cache.log import say
from kerncache._doctor import extensions
from kerncache._errors import BuildError, Error
from kerncache._repair import build, packages, result, settings, source, store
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


@contextlib.contextmanager
def _warning(text: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        say(f"{text}: {error}")


def _pin(keys: list[str]) -> None:
    with _warning("the repair may not last, or not reach other nodes"):
        store.pin(keys)


def _repair(package: Package, options: argparse.Namespace) -> int:
    if package.name == "torch":
        raise BuildError("PyTorch itself is not repaired; install one that fits this machine")
    machine = _machine(options.arch)
    cuda = any(map(result.has_device_code, package.files.values()))
    unfit = result.unfit(package.files, machine)
    if not unfit:
        unchecked = (
            "; no GPU is visible, so name one with --arch" if cuda and not machine.gpus else ""
        )
        print(f"{package} needs no repair: none of its native files is unfit{unchecked}")
        return 0
    for name in unfit:
        if str(owner := packages.owner_of(package.files[name])) != str(package):
            raise BuildError(f"the installed {name} is that of {owner}, so repair that")
    earlier = list(store.records(package, _numbers(machine)))  # or fails before the build
    fits = (not result.unfit_with(package, other, store.read, machine) for other in earlier)
    if options.source is None and any(fits):
        _pin(store.fetch(package, _numbers(machine)))
        print(f"{package} is repaired already, and is pinned anew; to build again, --undo it first")
        return 0
    if cuda and not machine.gpus:
        raise BuildError(f"no GPU is visible, so name the one that {package} is for with --arch")

    known = settings.read(package)
    given = options.source is not None
    origin = source.given(options.source) if given else source.recorded(package, known.is_on_index)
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

    cost_ms = int((time.monotonic() - started) * 1000)
    record = store.new_record(package, files, _numbers(machine) if cuda else [])
    left = result.unfit_with(package, record, lambda _, __, name: files[name], machine)
    troubles = [
        f"the build does not fit either: {name} {faults}"
        if name in files
        else f"the build did not make {name}; repair.ini may need a switch for that"
        for name, faults in left.items()
    ]
    record = record._replace(files={n: d for n, d in record.files.items() if n not in left})
    if not record.files.keys() & unfit.keys():
        raise BuildError("\nkerncache: ".join(troubles))
    _pin(store.keep(package, record, files, cost_ms))
    for other in {other.id: other for other in earlier}.values():
        if not other.archs or {*other.archs} & {*record.archs}:
            _retire(package, other, record)
    print(f"{package} is repaired: {', '.join(record.files)}")
    if not extensions.hook_is_on():
        print("It is served under `kerncache run`, or after `kerncache enable`.")
    for trouble in troubles:
        say(trouble)
    return _FAILED if troubles else 0


def _retire(package: Package, earlier: store.Record, record: store.Record) -> None:
    if lost := " ".join(f"sm_{arch}" for arch in earlier.archs if arch not in record.archs):
        say(f"this replaces a repair that was also for {lost}; --arch names each GPU to build for")
    with _warning("other nodes may still serve the earlier repair"):
        store.retire(package, earlier, record)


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


def _parts(options: argparse.Namespace) -> dict[str, str]:
    """The name of each entry of the package's repairs, by its key.

    They are all that are on this node, and this environment's in the cluster tier.
    """
    package = packages.named(options.package)
    if package:
        store.fetch(package, None)
    name = package.name if package else packages.normalized(options.package)
    rows = [row for row in _entries(options.command) if row["name"].partition(" ")[0] == name]
    if not rows:
        raise BuildError(f"there is no repair of {options.package}")
    return {row["key"]: row["name"] for row in sorted(rows, key=lambda row: row["name"])}


def _undo(parts: dict[str, str]) -> None:
    for repair in {name.rpartition(store.BY)[2] for name in parts.values() if store.BY in name}:
        store.withdraw(repair)
    for key in parts:
        _native.remove(key, True)


def _act(options: argparse.Namespace, name: str) -> int:
    if options.list:
        _list(options.command)
    elif options.export is not None:
        keys = [f"--key={key}" for key in _parts(options)]
        return subprocess.call([options.command, "export", *keys, "--", options.export])
    elif options.undo:
        _undo(_parts(options))
        print(f"the repair of {name} is undone")
    elif package := packages.named(name):
        return _repair(package, options)
    else:
        choice = "KERNCACHE_PYTHON names another Python"
        raise BuildError(f"{name} is not installed for {sys.executable}; {choice}")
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
