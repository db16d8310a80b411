"""A precompiled torch/extension.h, which is most of the work in most extensions.

It takes some 800 MB and suits one compiler binary, so it stays in a file on the node. Its entry
only names that file, and has it in its trace: a file that is gone or damaged is a miss.

It is built with one empty folder at the head of the search path, so the trace lists as absent all
that could shadow a header. A lookup with a project's folder in that place hits if nothing does.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import kerncache
from kerncache import _native
from kerncache._cache import files
from kerncache._errors import Error
from kerncache._torch import observed
from kerncache._torch.plan import OUTPUT, Plan
from kerncache._torch.recipes import Canceled, new_request

_KEPT = 2
_FREE_BYTES_NEEDED = 4 << 30
_SETTLING_SECONDS = 2.1  # after which the daemon remembers a file's digest
_NAME = "extension.h.gch"
_EMPTY = "empty"

_FIRST_INCLUDE = re.compile(
    r'\ufeff?(?:\s|//[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*#\s*include\s*[<"]torch/extension\.h[>"]'
)
_OWN_FOLDER = re.compile(r"-(?:I|iquote)(.*)", re.DOTALL)
_PREFIX_MAP = re.compile(r"-ffile-prefix-map=(.*)=/kerncache/.*")
# Options that name no file and mean the same for the header as for the source.
_SHARED_OPTION = re.compile(
    r"-[DU].+|-(O|W|f|m|std=|-param=)[\w+-]*(=[\w.,+-]+)?|-(w|H|g0|pipe|pthread|pedantic)"
)
_HELPER = (
    "import sys; sys.path[:] = *sys.path[1:], sys.argv[1]; "
    "from kerncache._torch.precompiled import main; main(sys.argv[2])"
)


def _home() -> str:
    home = files.kept_folder("precompiled")
    os.makedirs(os.path.join(home, _EMPTY), exist_ok=True)
    return home


def _refuse_to_wait(status: str, _seconds: float) -> None:
    if status.startswith("waiting"):
        raise Canceled


def _make_room(home: str) -> None:
    folders = [entry for entry in os.scandir(home) if entry.name != _EMPTY]
    folders.sort(key=lambda entry: entry.stat().st_mtime, reverse=True)
    for entry in folders[_KEPT - 1 :]:
        shutil.rmtree(entry, ignore_errors=True)


class Header(NamedTuple):
    command: list[str]  # without input and output
    environment: dict[str, str]
    cpu: str | None

    def _request(self, home: str, own_folder: str | None = None) -> _native.Request:
        folders = {home: "precompiled", own_folder or os.path.join(home, _EMPTY): "own"}
        return new_request(f"torch/{_NAME}", self._asdict(), folders)

    def _find(self, lease: _native.Lease, home: str, own_folder: str | None) -> str | None:
        request = self._request(home, own_folder)
        request.set_parent(lease, os.fsencode(home))
        request.on_wait(_refuse_to_wait)
        with contextlib.suppress(Canceled, Error):
            claim = request.claim()
            if isinstance(claim, _native.Result):
                return os.path.join(home, claim.code().decode())
            claim.close()
        return None

    def use(self, lease: _native.Lease, own_folders: list[str], scratch: str) -> list[str]:
        """The options that make a compile use it, if it is there. Its trace joins the lease's."""
        home = _home()
        for own in own_folders:
            lease.note(os.fsencode(own))  # so that one which is missing cannot appear unnoticed
        present = list(filter(os.path.isdir, own_folders))
        found = {self._find(lease, home, own) for own in present or [""]}
        folder = found.pop()
        if found or not folder:
            return []
        with contextlib.suppress(OSError):
            os.utime(folder)

        # gcc judges whether the file suits the source, and else goes on to the real header.
        offered = Path(scratch, "precompiled", "torch")
        offered.mkdir(parents=True)
        (offered / _NAME).symlink_to(Path(folder, _NAME))
        (offered / "extension.h").write_text(
            "#pragma GCC system_header\n#include_next <torch/extension.h>\n"
        )
        return [f"-I{offered.parent}"]

    def build_later(self) -> None:
        """In a process of its own, which outlives this one."""
        packages = os.path.dirname(os.path.dirname(kerncache.__file__))
        helper = [sys.executable or "python3", "-S", "-c", _HELPER, packages, json.dumps(self)]
        subprocess.run(
            ["/bin/sh", "-c", '"$@" </dev/null >/dev/null 2>&1 &', "sh", *helper],
            start_new_session=True,
            check=False,
        )

    def build(self) -> None:
        home = _home()
        lease = self._request(home).claim()
        if isinstance(lease, _native.Result):
            return
        with contextlib.closing(lease), files.scratch() as scratch:
            _make_room(home)
            if shutil.disk_usage(home).free < _FREE_BYTES_NEEDED:
                return
            source = Path(scratch, "header.h")
            source.write_text("#include <torch/extension.h>\n")
            compiler, *options = self.command
            command = [compiler, f"-I{home}/{_EMPTY}", *options, "-x", "c++-header", str(source)]
            output, _ = observed.run(
                lease, [*command, "-o", OUTPUT], self.environment, None, scratch
            )

            path = Path(output).rename(Path(tempfile.mkdtemp(dir=home), _NAME))
            path.chmod(0o400)
            time.sleep(_SETTLING_SECONDS)
            lease.note(bytes(path))
            lease.add_part("code", path.parent.name.encode())
            lease.publish("")


def could_serve(source_text: str) -> bool:
    wanted = os.environ.get("KERNCACHE_PRECOMPILE") != "0"
    return wanted and _FIRST_INCLUDE.match(source_text) is not None


def header_for(plan: Plan, source: str, command: list[str]) -> tuple[Header, list[str]] | None:
    """The header that a gcc command could use, and the project's folders that it searches."""
    options, own_folders, maps = [], [], {}
    shared_paths = [shutil.which(command[0], path=plan.environment["PATH"]) or ""]
    words = iter(command[1:])
    for word in words:
        if word in ("-c", "-o", OUTPUT, source) or word.startswith("-DTORCH_EXTENSION_NAME="):
            continue
        if word == "-isystem":
            shared_paths.append(next(words, ""))
            options += [word, shared_paths[-1]]
        elif match := _OWN_FOLDER.fullmatch(word):
            own_folders.append(os.path.join(plan.folder or "", match[1] or next(words, "")))
        elif match := _PREFIX_MAP.fullmatch(word):
            maps[word] = match[1]
        elif _SHARED_OPTION.fullmatch(word):
            options.append(word)
        else:
            return None

    for name in ("CPATH", "CPLUS_INCLUDE_PATH"):
        if plan.environment.get(name):
            # A relative folder is empty, unless there is a working folder.
            folders = plan.environment[name].split(os.pathsep)
            shared_paths += folders if plan.folder else filter(os.path.isabs, folders)
    if not all(map(os.path.isabs, shared_paths + own_folders)):
        return None
    options += [m for m in maps if any(f"{path}/".startswith(maps[m]) for path in shared_paths)]
    return Header([command[0], *options], plan.environment, plan.cpu), own_folders


def main(description: str) -> None:
    # It only takes what the job leaves over.
    os.nice(19)
    os.environ.pop("KERNCACHE_RECORD", None)  # the job has not asked for it
    for setting, value in (("autogroup", "19"), ("oom_score_adj", "1000")):
        with contextlib.suppress(OSError):
            Path("/proc/self", setting).write_text(value)
    Header(*json.loads(description)).build()
