"""Projects that change at random, and a run that compares each answer with a fresh compile."""

import collections
import os
import threading
import time

from .library import Failure
from .nvrtc import Nvrtc
from .system import overwrite, write

FOLDERS = ["src", "first", "second", "linked"]
NAMES = ["a.h", "b.h", "optional.h", "sub/c.h"]
OPTIONS = ["-DK=1", "-DK=2", "-UK", "--use_fast_math", "--std=c++14", "-include=optional.h"]
SOURCE = """\
#include "a.h"
#include <b.h>
#if __has_include("optional.h")
#include "optional.h"
#endif
#ifndef K
#define K 0
#endif
extern "C" __global__ void k(unsigned *out, float *x)
{
    unsigned h = K * 2 + __has_include(<sub/c.h>);
#define BODY
#include "racing.h"
#include "a.h"
#include "sub/../b.h"
#include <a.h>
#include <once.h>
#include "once.h"
#if __has_include("optional.h")
#include "optional.h"
#endif
    *out = h + %d;
    *x /= 3;
}
"""
NESTED = '#if __has_include("sub/c.h")\n#include "sub/c.h"\n#endif\n'


def header(value, name=""):
    """Every inclusion within the kernel shows in the code, and so does their order."""
    if name == "once.h":
        return f"#pragma once\nh = h * 31 + {value};\n"
    return f"#ifdef BODY\nh = h * 31 + {value};\n#endif\n" + NESTED * (name == "a.h")


def link(target, path):
    path.symlink_to(os.path.relpath(target, path.parent))


class Project:
    """Values come from a small range, so states recur: also in other projects, as checkouts."""

    def __init__(self, root, chance):
        self.root, self.chance = root, chance
        self.source = write(root / "src/k.cu", SOURCE % 0)
        self.racing = write(root / "src/racing.h", header(0))
        self.options, self.includes, self.output = [], FOLDERS[1:], "ptx"
        for folder in ("src", "first", "second", "target0", "target1"):
            (root / folder / "sub").mkdir(parents=True, exist_ok=True)
        for value in (0, 1):
            write(root / f"value{value}.h", header(value))
            write(root / f"target{value}/optional.h", header(value))
        (root / "linked").symlink_to("target0")
        for name in ("a.h", "b.h", "once.h"):
            write(root / "second" / name, header(0, name))
        self.changed = time.monotonic()

    def value(self):
        return self.chance.randrange(3)

    def vacate(self):
        name = self.chance.choice(NAMES)
        folders = FOLDERS if self.chance.random() < 0.1 else ["src", "first", "linked"]
        path = self.root / self.chance.choice(folders) / name
        path.unlink(missing_ok=True)
        return path

    def existing_header(self):
        found = [self.root / folder / name for folder in FOLDERS for name in NAMES]
        found = [path for path in found if path.exists() and not path.is_symlink()]
        return self.chance.choice(found or [self.racing])

    def edit_keeping_size_and_mtime(self):
        path = self.existing_header()
        overwrite(path, header(self.value(), path.name))

    def replace_by_rename(self):
        path = self.existing_header()
        new = write(self.root / "new", header(self.value(), path.name))
        os.utime(new, ns=(path.stat().st_atime_ns, path.stat().st_mtime_ns))
        new.rename(path)

    def add_or_shadow(self):
        path = self.vacate()
        write(path, header(self.value(), path.name))

    def delete(self):
        self.existing_header().unlink()
        if self.chance.random() < 0.8 or not self.racing.exists():
            for path in (self.root / "second/a.h", self.root / "second/b.h", self.racing):
                if not path.exists():
                    write(path, header(0, path.name))

    def swap_file_link(self):
        link(self.root / f"value{self.value()}.h", self.vacate())  # one of three dangles

    def swap_folder_link(self):
        (self.root / "linked").unlink()
        (self.root / "linked").symlink_to(f"target{self.value() % 2}")

    def twin_a_pragma_once_header(self):
        """A link is the same file, and is read once. A copy is read again."""
        twin, original = self.root / "src/once.h", self.root / "second/once.h"
        twin.unlink(missing_ok=True)
        ways = [os.link, link, lambda _, path: write(path, original.read_text())]
        self.chance.choice(ways)(original, twin)

    def change_options(self):
        self.options = self.chance.sample(OPTIONS, self.value())
        self.output = self.chance.choice(["ptx", "cubin"])

    def reorder_includes(self):
        self.includes = self.chance.sample(self.includes, len(self.includes))

    def edit_source(self):
        overwrite(self.source, SOURCE % (self.value() % 2))

    def nothing(self):
        pass

    def request(self, root):
        return [f"-I{root / folder}" for folder in self.includes] + self.options


CHANGES = [
    *[Project.edit_keeping_size_and_mtime] * 3,
    *[Project.add_or_shadow, Project.delete, Project.nothing] * 2,
    Project.replace_by_rename,
    Project.swap_file_link,
    Project.swap_folder_link,
    Project.twin_a_pragma_once_header,
    Project.change_options,
    Project.reorder_includes,
    Project.edit_source,
]


class Run:
    def __init__(self, library):
        self.library, self.nvrtc = library, Nvrtc()
        self.seen = collections.Counter()
        self.miss_s = 0.05

    def fresh(self, project):
        return self.nvrtc.compile(project.source, project.request(project.root), project.output)

    def root_to_serve(self, project):
        return project.root

    def served(self, project, source=None):
        root, started = self.root_to_serve(project), time.monotonic()
        try:
            result = self.library.compile(
                root / "src/k.cu",
                source,
                project.request(root),
                output=project.output,
                nvrtc=self.nvrtc.path,
            )
        except Failure as failure:
            assert str(failure).startswith("EBUILD"), failure
            self.seen["error"] += 1
            return None
        self.seen[result.outcome] += 1
        if result.outcome == "compiled":
            self.miss_s = time.monotonic() - started
        return result.code

    def edit_during_the_compile(self, project, before):
        """Either version may be served then, but it must not be filed under the other."""
        old, new = project.racing.read_text(), header(project.chance.randrange(10))
        delay_s = project.chance.random() * self.miss_s
        editor = threading.Timer(delay_s, overwrite, (project.racing, new))
        editor.start()
        served = self.served(project)
        editor.join()
        after = self.fresh(project)
        assert served in (before, after)
        assert self.served(project) == after
        if before != after:
            self.seen["raced, old" if served == before else "raced, new"] += 1
        overwrite(project.racing, old)

    def step(self, project):
        change = project.chance.choice(CHANGES)
        change(project)
        expected = self.fresh(project)
        if project.chance.random() < 0.1:
            self.edit_during_the_compile(project, expected)
        assert self.served(project) == expected, change.__name__
        project.changed = time.monotonic()
        self.seen["steps"] += 1
        if self.seen["steps"] % 3 == 0:  # a miss on known includes, for the precompiled headers
            unseen = project.source.read_text() + f"// {self.seen['steps']}\n"
            assert self.served(project, unseen) == expected, change.__name__
        return expected
