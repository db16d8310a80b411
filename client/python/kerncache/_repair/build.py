"""Has pip build a wheel of the source, with its compiler commands going through the cache."""

from __future__ import annotations

import glob
import importlib
import os
import re
import select
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder

from kerncache._cache import files
from kerncache._errors import BuildError, Error
from kerncache._repair import hook, source
from kerncache._repair.packages import Package
from kerncache._repair.progress import Progress
from kerncache._repair.settings import Settings

_PIP = "-m pip wheel --verbose --no-deps --no-build-isolation --no-cache-dir --no-binary=:all:"
_FOUND = re.compile(r"(?:Downloading|Processing) (\S.*?\.(?:tar\.\w+|tgz|zip))\b")
_SUMMARY = re.compile(r"kerncache: (command|time saved(?!: 0 ms)|  uncached)")
_OFFLINE = re.compile(
    r"Retrying \(|connection error|Max retries exceeded|Could not resolve host|Failed to connect"
    r"|Network is unreachable|Connection refused"
)
_NO_SOURCE = re.compile(
    r"No matching distribution|HTTP error 40|git (clone|fetch|checkout).*not run"
)
_BEGUN = re.compile(r"Running command (Preparing metadata|python setup\.py)|Preparing metadata")
_LACKS_TOOL = re.compile(r"No module named|Cannot import '|invalid command|inconsistent version")
_CAUSE = re.compile(rf"\berror\b[^:]*: |Error: |not found|No such file|{_LACKS_TOOL.pattern}")
_MOST_CAUSES = 12
_CAUSE_COLUMNS = 300
_REDRAW_SECONDS = 0.5


def environment(
    package: Package, archs: Sequence[str], *, torch: bool, cuda: bool
) -> dict[str, str]:
    """What the build needs besides the caller's variables. `archs` are as in "90" or "90a"."""
    # A build runs the programs of its environment, as ninja, whether or not that is activated.
    variables = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ.get('PATH', os.defpath)}"}
    if cuda:
        variables["FORCE_CUDA"] = "1"  # many would leave their kernels out where they see no GPU
        variables |= {"CUDAARCHS": ";".join(archs)} if archs else {}
    if not torch:
        return variables

    host = importlib.import_module("kerncache._compat.host")
    mending = importlib.import_module("kerncache._compat.mending")
    variables[hook.BUILD_VARIABLE] = "1"
    if compiler := mending.compilers(package.name, cuda).get("CXX"):
        c_compiler = re.sub(r"g\+\+(?=[^/]*$)", "gcc", re.sub(r"c\+\+(?=[^/]*$)", "cc", compiler))
        variables |= {"CXX": compiler, "CC": c_compiler if os.path.exists(c_compiler) else compiler}
    if folders := host.other_header_folders():
        own = os.environ.get("CPLUS_INCLUDE_PATH")
        variables["CPLUS_INCLUDE_PATH"] = ":".join([own, *folders] if own else folders)
    if archs:
        entries = (mending.list_entry(int(arch.rstrip("af"))) for arch in archs)
        listed = (
            e if "+" in e else e + arch.lstrip("0123456789") for e, arch in zip(entries, archs)
        )
        variables["TORCH_CUDA_ARCH_LIST"] = ";".join(dict.fromkeys(listed))
    return variables


def wheel(
    command: str,
    package: Package,
    origin: source.Source,
    settings: Settings,
    variables: dict[str, str],
    scratch: str,
) -> str:
    """Gives its path, in `scratch`. `command` is the path of `kerncache`."""
    if not PathFinder.find_spec("pip"):  # setuptools has a finder that acts on this question
        raise Error(f"{sys.executable} has no pip; `python -m ensurepip` installs it")
    words = [command, "run", "--summary", "--", sys.executable, *_PIP.split()]
    words += [f"--wheel-dir={scratch}", *settings.pip_options]
    words.append(origin.requirement)
    # An sdist may hold old objects too.
    files.create(f"{scratch}/distutils.cfg", b"[build]\nforce = 1\n", 0o600)
    fixed = {"DIST_EXTRA_CONFIG": f"{scratch}/distutils.cfg", "TMPDIR": scratch}
    fixed |= {"PYTHONUNBUFFERED": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    with subprocess.Popen(
        words,
        env={**os.environ, **variables, **settings.variables, **fixed},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=scratch,
        start_new_session=True,  # so that all its compilers can be ended
    ) as pip:
        try:
            log = _follow(pip, Progress())
        except BaseException:
            os.killpg(pip.pid, signal.SIGTERM)
            raise
    built = glob.glob(f"{glob.escape(scratch)}/*.whl")
    if pip.returncode or not built:
        raise _failure(package, origin, log)
    return built[0]


def _lines(descriptor: int) -> Iterator[str]:
    """An empty line also stands for a pause."""
    rest = b""
    while True:
        if not select.select([descriptor], [], [], _REDRAW_SECONDS)[0]:
            yield ""
        elif data := os.read(descriptor, 1 << 16):
            *whole, rest = (rest + data).split(b"\n")
            yield from (line.decode(errors="replace").strip() for line in whole)
        else:
            return


def _follow(pip: subprocess.Popen[bytes], progress: Progress) -> list[str]:
    assert pip.stdout
    log: list[str] = []
    has_begun = False
    try:
        for line in _lines(pip.stdout.fileno()):
            has_begun = has_begun or bool(_BEGUN.match(line))
            found = None if has_begun else _FOUND.match(line)
            if found or _SUMMARY.match(line):
                progress.say(f"pip takes {found[1]}" if found else line.removeprefix("kerncache: "))
            log += [line] if line else []
            progress.take(line)
    finally:
        progress.erase()
    return log


def _failure(package: Package, origin: source.Source, log: list[str]) -> Error:
    path = os.path.join(files.kept_folder("repair-logs"), f"{package.name}.log")
    files.write(path, "\n".join([*log, ""]).encode(), 0o600)
    causes = list(dict.fromkeys(filter(_CAUSE.search, log)))[:_MOST_CAUSES] or log[-_MOST_CAUSES:]
    details = (
        "".join(f"\n  {line[:_CAUSE_COLUMNS]}" for line in causes)
        + f"\npip's whole output is in {path}"
    )
    if not any(map(_BEGUN.match, log)):
        if any(map(_OFFLINE.search, log)):
            return Error(f"there is no network: {origin.description} is out of reach{details}")
        if any(map(_NO_SOURCE.search, log)):
            reason = f"pip cannot find {origin.description}; name one with --source DIR|URL"
            return BuildError(f"there is no source for {package}: {reason}{details}")
    if any(map(_LACKS_TOOL.search, log)):
        details += "\nThe build is not isolated, so what it requires must be installed first."
    return BuildError(f"the build of {package} failed{details}")
