"""Checks the #include lines under the working folder against include_order.ini.

A module is X.c with X.h. Modules must not include each other in a cycle.
"""

import configparser
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)


def includes(tree: str) -> Iterator[tuple[Path, Path]]:
    """Each C file of a tree with each header of the project that it includes."""
    # A folder of headers alone is data, such as the stand-ins for NVRTC.
    folders = {source.parent for source in Path(tree).rglob("*.c")}
    for file in sorted(file for folder in folders for file in folder.glob("*.[ch]")):
        for name in INCLUDE.findall(file.read_text()):
            for header in (file.parent / name, Path(name)):
                if header.is_file():
                    yield file, header.resolve().relative_to(Path.cwd())
                    break


def problems(order: dict[str, list[str]]) -> Iterator[str]:
    for tree, folders in order.items():
        modules: graphlib.TopologicalSorter[Path] = graphlib.TopologicalSorter()
        for file, header in includes(tree):
            here, there = str(file.parent), str(header.parent)
            if header.parts[0] not in (tree, "common"):
                yield f"{file}: {tree}/ must not include {header}"
            elif not folders:
                continue
            elif here == there:
                if file.stem != header.stem:
                    modules.add(file.with_suffix(""), header.with_suffix(""))
            elif here not in folders:
                yield f"{file}: {here} has no place in scripts/include_order.ini"
            elif header.parts[0] == tree and there not in folders[: folders.index(here)]:
                yield f"{file}: includes {header}, but {there} does not come before {here}"
        try:
            modules.prepare()
        except graphlib.CycleError as error:
            yield "a cycle of includes: " + " -> ".join(map(str, reversed(error.args[1])))


def main() -> int:
    config = configparser.ConfigParser(allow_no_value=True)
    config.read_string(Path("scripts/include_order.ini").read_text())
    found = list(problems({tree: config.options(tree) for tree in config.sections()}))
    sys.stderr.writelines(f"{problem}\n" for problem in found)
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
