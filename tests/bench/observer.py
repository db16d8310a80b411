"""A miss on a compiler command, observed by the notifications of seccomp and by ptrace.

The sources are the small C file of `commands` and a kernel without headers. Each way is chosen by a
seccomp filter, as in a container. All take turns, and the figures are lower quartiles.
"""

import contextlib
import os
import shutil
import statistics

from commands import C_FILE, builds, timed
from harness import write
from harness.restrictions import restricted_thread
from rows import report
from stage import open_stage, settle

WAYS = {"none": "", "no-ptrace": ", where `process_vm_readv` is refused", "no-notifications": None}


def main():
    with open_stage() as stage, contextlib.ExitStack() as stack:
        daemon, launcher = stage.daemon(), stage.programs.bin / "kerncache"
        os.environ.update(daemon.env)
        threads = [stack.enter_context(restricted_thread(name)) for name in WAYS]
        sides = [(threads[0], []), *((thread, [launcher]) for thread in threads)]
        small = write(stage.folder / "small.c", C_FILE)
        settle()
        for compiler, source, rounds in ("gcc", small, 41), ("nvcc", stage.small, 9):
            if not shutil.which(compiler):
                continue
            words = compiler, "-O2", "-c", source, "-o", stage.folder / "out.o"
            before, times = builds(daemon), [[] for _ in sides]
            for number in range(rounds * len(sides)):
                thread, prefix = sides[side := number % len(sides)]
                run = thread.submit(timed, *prefix, *words, f"-DROUND={number}")
                times[side].append(run.result() * 1e3)
            assert builds(daemon) - before == rounds * len(WAYS)
            plain, *ours, traced = (statistics.quantiles(column)[0] for column in times)
            for where, figure in zip(WAYS.values(), ours):
                work = f"miss with {compiler}{where}"
                report(work, figure, "by ptrace", traced, "ms", note=f"plain {plain:.0f} ms")


if __name__ == "__main__":
    main()
