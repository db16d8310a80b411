"""Misses whose headers lie in the last of 41 include folders, beside NVRTC called directly.

Medians of rounds in which the two take turns. NVRTC is already loaded on both sides, and
kerncache's time is that of the whole command `kerncache compile`.
"""

import os
import statistics
import time

from harness import write
from harness.nvrtc import Nvrtc
from rows import report
from stage import SMALL, open_stage, settle

FOLDERS, ROUNDS = 41, 9


def elapsed_ms(function, *arguments):
    started = time.perf_counter()
    assert function(*arguments)
    return (time.perf_counter() - started) * 1e3


def compare(stage, daemon, nvrtc, count):
    root = stage.folder / f"{count}-headers"
    for number in range(FOLDERS):
        (root / f"i{number}").mkdir(parents=True)
    for number in range(count):
        write(root / f"i{FOLDERS - 1}/h{number}.h", f"#define V{number} {number}\n")
    includes = "".join(f"#include <h{number}.h>\n" for number in range(count))
    source = write(root / "k.cu", includes + SMALL)
    os.chdir(root)
    settle()

    times = []
    for number in range(ROUNDS + 1):
        options = [f"-DROUND={number}", *(f"-Ii{folder}" for folder in range(FOLDERS))]
        ours = elapsed_ms(daemon.compile, source, "--", *options)
        time.sleep(0.2)  # for the daemon to fork its next worker
        times.append((ours, elapsed_ms(nvrtc.compile, source, options)))
    ours, theirs = map(statistics.median, zip(*times[1:]))
    work = f"miss on {count:,} headers behind {FOLDERS} include folders"
    report(work, ours, "NVRTC called directly", theirs, "ms", at_most=1.5)


def main():
    with open_stage() as stage:
        daemon, nvrtc = stage.daemon(), Nvrtc()
        for count in (300, 2000):
            compare(stage, daemon, nvrtc, count)
        assert daemon.stats()["hits"] == 0


if __name__ == "__main__":
    main()
