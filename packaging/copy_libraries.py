"""copy_libraries.py ENVIRONMENT FOLDER PROGRAM...

Copies the libraries that the programs need from a conda environment to FOLDER, with their licences.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

# OpenSSL and Kerberos read settings and load modules from where they were installed. On another
# machine, anybody might own the builder's folder.
NEW_PREFIX = b"/etc/kerncache"
OPENED_AT_RUN_TIME = "libcurl.so.4"


def needed_by(path: Path) -> list[str]:
    command = [os.environ.get("READELF", "readelf"), "--dynamic", str(path)]
    return re.findall(r"\(NEEDED\).*\[(.+)\]", subprocess.check_output(command, text=True))


def find_libraries(environment: Path, programs: list[Path]) -> set[Path]:
    """What the environment lacks is glibc's."""
    found: set[Path] = set()
    names = [OPENED_AT_RUN_TIME, *(name for program in programs for name in needed_by(program))]
    for name in names:
        library = environment / "lib" / name
        if library not in found and library.exists():
            found.add(library)
            names += needed_by(library)
    return found


def relocate(data: bytes, environment: Path) -> bytes:
    prefix = os.fsencode(environment)

    def replace(text: re.Match[bytes]) -> bytes:
        return text[0].replace(prefix, NEW_PREFIX).ljust(len(text[0]), b"\0")

    if len(prefix) < len(NEW_PREFIX):
        sys.exit(f"{environment} is too short a path to be replaced in the libraries")
    return re.sub(re.escape(prefix) + b"[^\0]*", replace, data)


def find_licences(environment: Path, library: Path) -> tuple[str, list[Path]]:
    """The name and version of the library's package, and that package's licences."""
    for path in environment.glob("conda-meta/*.json"):
        package = json.loads(path.read_text())
        if f"lib/{library.name}" in package["files"]:
            unpacked = Path(package["extracted_package_dir"])
            files = [*unpacked.glob("info/licenses/**/*"), *unpacked.glob("share/licenses/**/*")]
            return f"{package['name']}-{package['version']}", list(filter(Path.is_file, files))
    name = library.name.partition(".")[0]  # one of Debian's
    return library.resolve().name, list(environment.glob(f"share/doc/{name}[0-9]*/copyright"))


def main() -> None:
    environment, folder, *programs = map(Path, sys.argv[1:])
    for library in find_libraries(environment, programs):
        package, licences = find_licences(environment, library)
        if not licences and not package.startswith("libsqlite-"):  # which is in the public domain
            sys.exit(f"found no licence of {package}: remove {environment}, to install it anew")
        folder.mkdir(parents=True, exist_ok=True)
        for licence in licences:
            (folder / "licenses" / package).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(licence, folder / "licenses" / package / licence.name)
        # Where build/ is a link, the environment may have been installed under either name.
        data = relocate(relocate(library.read_bytes(), environment), environment.resolve())
        (folder / library.name).write_bytes(data)


if __name__ == "__main__":
    main()
