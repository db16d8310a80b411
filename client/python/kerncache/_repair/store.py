"""Repairs in the cache. Each is several values, whose names start with the package's.

- A *record* lists the repaired files by their digests. Its key is all that it was built for. There
  is one for each architecture, and one more for whichever were built last.
- Each *file* is kept under its digest and the repair's id.
- The package's *last repair* says what that was for. Without it, nothing else need be worked out.

A node asks the cluster tier only for what it lacks, so it would never learn that its copy has been
undone or replaced. Such a repair thus gets a *withdrawal*, which is looked for before each use.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import hashlib
import json
import os
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kerncache import _binary, _native
from kerncache._binary.linkage import expand_origin
from kerncache._binary.relink import relink
from kerncache._cache import daemon, digests, executables
from kerncache._errors import Error
from kerncache._repair.packages import Package, torch_folder, torch_version

KIND = "repair"
FOR = " for Python "  # in the name of a record
ON = ", on "
BY = ", by repair "  # in the name of a file
_FORMAT = "kerncache-repair-2"


class Record(NamedTuple):
    id: str
    files: dict[str, str]  # the digest of each, by its name in a wheel
    archs: list[int]
    other_archs: list[int]  # for which the environment had been repaired before


Reader = Callable[[Package, Record, str], "bytes | None"]


def _request(name: str, key: str) -> _native.Request:
    return _native.recipe_request(name.encode(errors="replace"), f"{_FORMAT} {key}", KIND)


def _get(request: _native.Request) -> bytes | None:
    result = daemon.ask(request.get_value)
    return result.code() if result else None


def uses_torch(package: Package) -> bool:
    return bool(torch_folder()) and any(map(_binary.may_need_torch, package.files.values()))


@functools.cache
def _identity(package: Package) -> tuple[str, str]:
    """In words, and as a digest."""
    words = f"{package}{FOR}{sys.version_info[0]}.{sys.version_info[1]}"
    facts = [(name, digests.of_path(path)) for name, path in package.files.items()]
    if (torch := torch_folder()) and uses_torch(package):
        words += f", PyTorch {torch_version()}"
        names = ("version.py", "lib/libc10*.so", "lib/libtorch_cpu.so", "lib/libtorch_python.so")
        paths = [
            path for name in names for path in sorted(glob.glob(f"{glob.escape(torch)}/{name}"))
        ]
        facts.append(("torch", digests.of_tree(torch, paths)))
    return words, digests.of_texts(facts, sysconfig.get_config_var("SOABI"))


def _last_request(package: Package) -> _native.Request:
    return _request(package.name, "last")


def _record_request(package: Package, arch: int | None) -> _native.Request:
    words, digest = _identity(package)
    return _request(f"{words}{ON}sm_{arch}" if arch else words, f"record {digest}")


def _file_request(package: Package, record: Record, name: str) -> _native.Request:
    words = f"{package.name} {os.path.basename(name)}{BY}{record.id}"
    return _request(words, f"file {record.files[name]}")


def _withdrawal_request(repair: str) -> _native.Request:
    return _request(f"(withdrawn) {repair}", "withdrawal")


@functools.cache
def _is_withdrawn(repair: str) -> bool:
    return _get(_withdrawal_request(repair)) is not None


def _keys(requests: Iterable[_native.Request]) -> list[str]:
    return [result.facts()["key"] for request in requests if (result := request.get_value())]


def last_repair(package: Package) -> str:
    return (_get(_last_request(package)) or b"").decode()


def _record(package: Package, arch: int | None) -> Record | None:
    """A withdrawn one is dropped from this node, so that the tier is asked for its successor."""
    request, dropped = _record_request(package, arch), set()
    while (text := _get(request)) and text not in dropped:
        record = Record(*json.loads(text))
        if not _is_withdrawn(record.id):
            return record
        dropped.add(text)
        _drop([request, *(_file_request(package, record, name) for name in record.files)])
    return None


def _drop(requests: Iterable[_native.Request]) -> None:
    with contextlib.suppress(Error):  # they are not served in any case
        for key in _keys(requests):
            _native.remove(key, False)


def records(package: Package, archs: Sequence[int]) -> Iterator[Record]:
    """Those that may fit, the likeliest first."""
    slots = [*archs, None] if last_repair(package) else []
    return filter(None, (_record(package, arch) for arch in slots))


def read(package: Package, record: Record, name: str) -> bytes | None:
    return _get(_file_request(package, record, name))


def new_record(package: Package, files: Mapping[str, bytes], archs: Sequence[int]) -> Record:
    by_name = {name: hashlib.sha256(code).hexdigest() for name, code in files.items()}
    known = {arch for r in records(package, []) for arch in r.archs + r.other_archs}
    return Record(os.urandom(8).hex(), by_name, list(archs), sorted(known - {*archs}))


def _put(request: _native.Request, value: bytes, cost_ms: int) -> str:
    result, trouble = request.put_value(value, cost_ms)
    if trouble:
        raise Error(f"the repair could not be stored: {trouble}")
    return str(result.facts()["key"])


def keep(package: Package, record: Record, files: Mapping[str, bytes], cost_ms: int) -> list[str]:
    """Stores a repair, and gives its keys. A record follows its files, so it is served whole."""
    archs, text = record.archs, json.dumps(record).encode()
    values = [(_file_request(package, record, name), files[name]) for name in record.files]
    values += [(_record_request(package, arch), text) for arch in [*archs, None]]
    last = _identity(package)[0] + (ON + " ".join(f"sm_{a}" for a in archs) if archs else "")
    values.append((_last_request(package), last.encode(errors="replace")))
    return [_put(request, value, cost_ms // len(values)) for request, value in values]


def pin(keys: Iterable[str]) -> None:
    """Here and in the cluster tier, to which it sends what that lacks."""
    problems = json.loads(_native.pin(bytes.fromhex("".join(keys))))["problems"]
    if problems:
        raise Error("; ".join(dict.fromkeys(problems.values())))


def withdraw(repair: str) -> None:
    """Tells the other nodes, if there are any."""
    if json.loads(_native.pin(b""))["tier"]:
        key = _put(_withdrawal_request(repair), b"withdrawn", 0)
        try:
            pin([key])
        except Error:
            _native.remove(key, False)  # so that it can be tried again
            raise
    _is_withdrawn.cache_clear()


def retire(package: Package, earlier: Record, successor: Record) -> None:
    """Removes a repair that another has replaced."""
    requests = [_file_request(package, earlier, name) for name in earlier.files]
    requests += [_record_request(package, a) for a in earlier.archs if a not in successor.archs]
    keys = _keys(requests)
    withdraw(earlier.id)
    for key in keys:
        _native.remove(key, True)


def fetch(package: Package, archs: Sequence[int] | None) -> list[str]:
    """Brings this environment's repairs, for these GPUs or all, to this node. Gives their keys."""
    if archs is None:
        archs = [arch for r in records(package, []) for arch in r.archs + r.other_archs]
    found = {record.id: record for record in records(package, archs)}.values()
    requests = [_last_request(package), *(_record_request(package, a) for a in [*archs, None])]
    return _keys(requests + [_file_request(package, r, name) for r in found for name in r.files])


def place(package: Package, record: Record, name: str, reader: Reader) -> str | None:
    """A copy of one file that links as it would in site-packages, but with its repaired libraries.

    None if the record or the cache lacks it.
    """
    code = reader(package, record, name) if name in record.files else None
    if code is None:
        return None
    installed = package.files.get(name) or os.path.join(package.site, name)
    others = record._replace(files={n: digest for n, digest in record.files.items() if n != name})
    by_base_name = {os.path.basename(other): other for other in others.files}

    def change(text: str) -> str:
        library = text in by_base_name and place(package, others, by_base_name[text], reader)
        return library or expand_origin(text, installed)

    code = relink(code, change)
    return executables.keep(os.path.basename(name), code, hashlib.sha256(code).hexdigest())
