"""Repairs in the cache. Each is several values, whose names start with the package's.

- A *record* lists the repaired files by their digests. Its key is all that it was built for. There
  is one for each architecture, and one more for whichever were built last.
- Each *file* is kept under its digest.
- The package's *last repair* says what that was for. Without it, nothing else need be worked out.
"""

from __future__ import annotations

import functools
import glob
import hashlib
import json
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping, Sequence

from kerncache import _binary, _native
from kerncache._binary.linkage import expand_origin
from kerncache._binary.relink import relink
from kerncache._cache import daemon, digests, executables
from kerncache._errors import Error
from kerncache._repair.packages import Package, torch_folder, torch_version

KIND = "repair"
FOR = " for Python "  # in the name of a record
ON = ", on "
_FORMAT = "kerncache-repair-1"

Record = Mapping[str, str]  # the digest of each file, by its name in a wheel
Reader = Callable[[Package, str, str], "bytes | None"]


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


def _file_request(package: Package, name: str, digest: str) -> _native.Request:
    return _request(f"{package.name} {os.path.basename(name)}", f"file {digest}")


def last_repair(package: Package) -> str:
    return (_get(_last_request(package)) or b"").decode()


def records(package: Package, archs: Sequence[int]) -> Iterator[Record]:
    """Those that may fit, the likeliest first."""
    for arch in [*archs, None] if last_repair(package) else []:
        if text := _get(_record_request(package, arch)):
            yield json.loads(text)


def read(package: Package, name: str, digest: str) -> bytes | None:
    return _get(_file_request(package, name, digest))


def record_of(files: Mapping[str, bytes]) -> Record:
    return {name: hashlib.sha256(code).hexdigest() for name, code in files.items()}


def keep(
    package: Package, files: Mapping[str, bytes], archs: Sequence[int], cost_ms: int
) -> list[str]:
    """Stores a repair, and gives its keys. A record follows its files, so it is served whole."""
    record = record_of(files)
    values = [(_file_request(package, name, record[name]), code) for name, code in files.items()]
    values += [(_record_request(package, a), json.dumps(record).encode()) for a in [*archs, None]]
    last = _identity(package)[0] + (ON + " ".join(f"sm_{a}" for a in archs) if archs else "")
    values.append((_last_request(package), last.encode(errors="replace")))
    keys = []
    for request, value in values:
        result, trouble = request.put_value(value, cost_ms // len(values))
        if trouble:
            raise Error(f"the repair could not be stored: {trouble}")
        keys.append(result.facts()["key"])
    return keys


def fetch(package: Package, archs: Sequence[int]) -> list[str]:
    """Brings this environment's repairs to this node, and gives their keys."""
    requests = [_last_request(package), *(_record_request(package, a) for a in [*archs, None])]
    files = {item for record in records(package, archs) for item in record.items()}
    requests += [_file_request(package, name, digest) for name, digest in files]
    return [result.facts()["key"] for request in requests if (result := request.get_value())]


def place(package: Package, record: Record, name: str, reader: Reader) -> str | None:
    """A copy of one file that links as it would in site-packages, but with its repaired libraries.

    None if the record or the cache lacks it.
    """
    code = reader(package, name, record[name]) if name in record else None
    if code is None:
        return None
    installed = package.files.get(name) or os.path.join(package.site, name)
    others = {other: digest for other, digest in record.items() if other != name}
    by_base_name = {os.path.basename(other): other for other in others}

    def change(text: str) -> str:
        library = text in by_base_name and place(package, others, by_base_name[text], reader)
        return library or expand_origin(text, installed)

    code = relink(code, change)
    return executables.keep(os.path.basename(name), code, hashlib.sha256(code).hexdigest())
