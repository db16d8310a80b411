"""Compiler commands through the launcher, beside ccache and sccache.

Each cache is on local disk, has its default settings, and has seen the compilers. The misses on
the `.cu` run at the same time; hits and small commands give medians, and the latter take turns. The
sdist is causal-conv1d, limited to the GPU's architecture, and each install is a whole
`kerncache run pip install` into an environment of its own. FlashInfer's call is a causal prefill,
timed after the imports, with an empty home. The next node is a new daemon with an empty store,
which hashes the compilers, and a filled tier in a local folder. The kernels' results are checked.
"""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from importlib.util import find_spec

from harness import write
from harness.nvcc_callers import first_call
from harness.packages import new_environment, pack_sdist
from harness.system import process_status
from harness.tiers import Folder, await_quiet
from rows import report
from stage import open_stage, settle

SDIST = "causal-conv1d==1.7.0"
COPIES = 3 if os.cpu_count() >= 16 else 1  # of a miss that is compared to within 3%

EXTENSION = """#include <torch/extension.h>
__global__ void kernel(float *x) { x[threadIdx.x] *= FACTOR; }
void scale(torch::Tensor x) { kernel<<<1, x.numel()>>>(x.data_ptr<float>()); }
"""
C_FILE = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n" + "".join(
    f"void print{n}(char **words) {{ while (*words) printf(*words++, {n} + ROUND); }}\n"
    for n in range(40)
)


def timed(*command, **options):
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True, **options)
    return time.perf_counter() - start


def builds(daemon):
    return daemon.stats()["kinds"]["command"]["builds"]


@contextlib.contextmanager
def open_peers(folder):
    """The program of each that is installed, by its name and version."""
    os.environ["CCACHE_DIR"], os.environ["SCCACHE_DIR"] = f"{folder}/ccache", f"{folder}/sccache"
    os.environ["SCCACHE_SERVER_UDS"] = f"{folder}/sccache.socket"
    names = {}
    for peer in filter(shutil.which, ("ccache", "sccache")):
        first_line = subprocess.check_output([peer, "--version"], text=True).splitlines()[0]
        names[f"{peer} {first_line.split()[-1]}"] = shutil.which(peer)
    with contextlib.ExitStack() as stack:
        if shutil.which("sccache"):
            timed("sccache", "--start-server")
            stack.callback(timed, "sccache", "--stop-server")
        yield names


def in_turns(rounds, prefixes, command):
    """The median milliseconds of command(round), after each of the prefixes."""
    times = [[timed(*prefix, *command(n)) for prefix in prefixes] for n in range(rounds)]
    return [statistics.median(column) * 1e3 for column in zip(*times)]


def report_small(folder, daemon, launcher, peers):
    source, output = write(folder / "small.c", C_FILE), folder / "small.o"
    settle()
    prefixes = [[], [launcher], *([peer] for peer in peers.values())]

    def compare(work, limit, rounds, command):
        plain, ours, *theirs = in_turns(rounds, prefixes, command)
        note = f"gcc takes {plain:.3g} ms"
        report(f"{work}, time added", ours - plain, "limit", limit, "ms", at_most=1, note=note)
        for name, figure in zip(peers, theirs):
            report(work, ours, name, figure, "ms")

    def compile_once(number):
        return "gcc", "-O2", f"-DROUND={number}", "-c", source, "-o", output

    compare("miss on a small C file", 30, 15, compile_once)
    assert builds(daemon) == 15
    empty = write(folder / "empty.c", "")
    compare("uncacheable command, `gcc -E`", 3, 101, lambda _: ("gcc", "-E", empty))


def report_memory(folder, daemon, launcher):
    source = write(folder / "large.c", "char data[500000000] = {1};\n")
    process = subprocess.Popen([launcher, "gcc", "-c", source, "-o", folder / "large.o"])
    peak_kib = 0
    while process.poll() is None:  # wait4() would count the compiler too
        peak_kib = max(peak_kib, int(process_status(process.pid).get("VmHWM", "0").split()[0]))
        time.sleep(0.001)
    assert process.returncode == 0
    (folder / "large.o").unlink()
    last = daemon.json("log")["builds"][-1]
    note = f"not cached: {last['reason']}" if last["cause"] == "uncached" else ""
    work = "the launcher's memory on a 500 MB object"
    report(work, peak_kib * 1024 / 1e6, "limit", 100, "MB", at_most=1, note=note)


def report_extension(folder, daemon, launcher, peers):
    from torch.utils.cpp_extension import COMMON_NVCC_FLAGS, include_paths

    includes = [*include_paths(), sysconfig.get_path("include")]
    nvcc = ["nvcc", "-std=c++20", "-arch=sm_90", *COMMON_NVCC_FLAGS]
    source, empty = write(folder / "scale.cu", EXTENSION), write(folder / "empty.cu", "")
    cached = [[launcher], *([peer] for peer in peers.values())]
    in_turns(1, cached, lambda _: (*nvcc, "-c", empty, "-o", folder / "empty.o"))
    nvcc += [f"-I{include}" for include in includes]

    def miss(number, prefix, factor):
        return timed(
            *prefix, *nvcc, f"-DFACTOR={factor}", "-c", source, "-o", f"{folder}/{number}.o"
        )

    sides = [([], COPIES), ([launcher], COPIES), *((prefix, 1) for prefix in cached[1:])]
    with ThreadPoolExecutor(2 * COPIES + len(peers)) as pool:
        started = [
            [pool.submit(miss, f"{side}-{n}", prefix, n) for n in range(copies)]
            for side, (prefix, copies) in enumerate(sides)
        ]
    plain, ours, *theirs = (statistics.median(s.result() for s in side) for side in started)
    work = "miss on a `.cu` with `torch/extension.h`"
    report(work, ours, "nvcc", plain, "s", at_most=1.03)
    for name, figure in zip(peers, theirs):
        report(work, ours, name, figure, "s")

    def hit(side, prefix):
        rounds = 3 if prefix == [shutil.which("sccache")] else 11  # which preprocesses each time
        return statistics.median(miss(f"{side}-0", prefix, 0) for _ in range(rounds)) * 1e3

    before = builds(daemon)
    ours, *theirs = (hit(side, prefix) for side, prefix in enumerate(cached, 1))
    assert builds(daemon) == before
    for name, figure in zip(peers, theirs):
        report("hit on a `.cu` with `torch/extension.h`", ours, name, figure, "ms", at_most=0.5)


def fetch_sdist(folder):
    """Without its list of architectures, PyTorch takes that of the GPU."""
    download = "download", "--no-deps", "--no-binary=:all:", "--no-build-isolation", "-d", folder
    timed(sys.executable, "-m", "pip", *download, SDIST)
    shutil.unpack_archive(*folder.glob("*.tar.gz"), folder)
    (setup,) = folder.glob("*/setup.py")
    setup.write_text(setup.read_text().replace("+ cc_flag", ""))
    return pack_sdist(setup.parent)


def report_install(stage, daemon, launcher):
    os.environ["CAUSAL_CONV1D_FORCE_BUILD"] = "TRUE"  # or it downloads a wheel
    sdist = fetch_sdist(stage.folder / "sdist")

    def install(name):
        python = new_environment(stage.folder / name, sys.executable)
        pip = python, "-m", "pip", "install", "--no-deps", "--no-cache-dir", "--no-build-isolation"
        before = builds(daemon)
        seconds = timed(launcher, "run", "--summary", "--", *pip, sdist)
        return seconds, builds(daemon) - before, python

    (first, built, _), (second, rebuilt, python) = install("first"), install("the-second")
    first_call(stage.programs, "causal_convolution", python=python)
    work = "second `pip install` of a CUDA sdist, in a new environment"
    note = f"{rebuilt} of {built} sources compiled"
    report(work, second, "the first", first, "s", at_most=0.1, note=note)
    os.environ["CAUSAL_CONV1D_SKIP_CUDA_BUILD"] = "TRUE"
    report(work, second, "without its extension", install("floor")[0], "s")


def report_flashinfer(stage):
    def seconds(daemon):
        return first_call(stage.programs, "flashinfer_attention", daemon)["seconds"]

    tier = Folder(stage.folder)
    first, second = stage.daemon(tier.settings), stage.daemon(tier.settings)
    plain, cold = seconds(None), seconds(first)
    await_quiet(first, tier, builds(first))
    fetched, stored = seconds(second), seconds(second)
    assert builds(second) == 0
    work, peer = "FlashInfer's first attention call", f"FlashInfer {version('flashinfer-python')}"
    report(f"{work}, cold", cold, f"{peer}, cold", plain, "s")
    report(f"{work} on the next node", fetched, f"{peer}, cold", plain, "s", at_most=0.1)
    report(f"{work} from the node's store", stored, f"{peer}, cold", plain, "s", at_most=0.1)


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with open_stage() as stage:
        daemon, launcher = stage.daemon(), stage.programs.bin / "kerncache"
        os.environ.update(daemon.env)
        with open_peers(stage.folder) as peers:
            report_small(stage.folder, daemon, launcher, peers)
            report_memory(stage.folder, daemon, launcher)
            if find_spec("torch"):
                report_extension(stage.folder, daemon, launcher, peers)
        os.environ["CCACHE_DISABLE"] = "1"  # a new PyTorch uses it where it is installed
        if os.path.exists("/dev/nvidiactl"):
            report_flashinfer(stage)
            report_install(stage, daemon, launcher)


if __name__ == "__main__":
    main()
