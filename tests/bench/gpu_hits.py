"""From source text to a launchable function on a GPU, beside CuPy's and cuda.core's disk caches.

Each process has imported its package and made its CUDA context before the clock starts. The first
hit is the median of 15 fresh processes; later hits are the median of 200 calls in each, with CuPy's
memo in memory cleared between them. The floor loads a cubin that is already in memory.
"""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time

from harness import BUILD
from rows import report
from stage import SMALL, drive, open_stage

PROCESSES = 15


def make_context():
    from cuda.core import Device

    device = Device()
    device.set_current()
    return device


def cupy_loader():
    import cupy

    make_context()

    def load():
        cupy.clear_memo()
        return cupy.RawKernel(SMALL, "scale").kernel

    return load


def cuda_core_loader():
    from cuda.core import Program, ProgramOptions
    from cuda.core.utils import FileStreamProgramCache

    arch = f"sm_{make_context().arch}"
    cache = FileStreamProgramCache()

    def load():
        program = Program(SMALL, "c++", ProgramOptions(arch=arch))
        return program.compile("cubin", cache=cache).get_kernel("scale")

    return load


def kerncache_loader():
    import kerncache

    make_context()
    return lambda: kerncache.compile(SMALL)["scale"]._function(0)


LOADERS = {"CuPy": cupy_loader, "cuda.core": cuda_core_loader, "kerncache": kerncache_loader}


def time_this_process(name):
    load = LOADERS[name]()
    samples = []
    for _ in range(201):
        started = time.perf_counter()
        load()
        samples.append((time.perf_counter() - started) * 1e6)
    print(json.dumps({"first": samples[0], "later": statistics.median(samples[1:])}))


def measure(stage):
    daemon = stage.daemon()
    env = {**os.environ, **daemon.env, "XDG_CACHE_HOME": str(stage.folder / "cache")}
    env["CUPY_CACHE_DIR"] = str(stage.folder / "cupy")
    env["PYTHONPATH"] = os.pathsep.join([str(BUILD / "python"), env.get("PYTHONPATH", "")])

    def one_round():
        figures = {"C": drive(daemon, "load", "scale", stage.small)}
        for name in LOADERS:
            figures[name] = json.loads(
                subprocess.check_output([sys.executable, __file__, name], env=env)
            )
        return figures

    rounds = [one_round() for _ in range(PROCESSES + 1)][1:]
    assert daemon.stats()["builds"] == 2
    return lambda name, figure: statistics.median(row[name][figure] for row in rounds) / 1e3


def main():
    if not os.path.exists("/dev/nvidiactl") or not all(
        map(importlib.util.find_spec, ["cupy", "cuda"])
    ):
        return
    with open_stage() as stage:
        ms = measure(stage)
    for label, ours in (("C", "C"), ("Python", "kerncache")):
        for peer, factor in (("cuda.core", 10), ("CuPy", 30)):
            report(
                f"first hit of a process, source to function, {label}",
                ms(ours, "first"),
                peer,
                ms(peer, "first"),
                "ms",
                at_most=1 / factor,
            )
        report(
            f"later hits, source to function, {label}",
            ms(ours, "later"),
            "cuda.core",
            ms("cuda.core", "later"),
            "ms",
            at_most=1,
        )
    report(
        "later hits, source to function, C",
        ms("C", "later"),
        "loading from memory",
        ms("C", "floor"),
        "ms",
        at_most=2,
    )


if __name__ == "__main__":
    time_this_process(sys.argv[1]) if len(sys.argv) > 1 else main()
