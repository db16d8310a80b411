"""Loading a `torch/extension.h` extension, beside PyTorch's own `load`.

Each load is the first of a fresh process that has done its imports. Warm loads take turns, and give
the median of 11, as does a `statx` of each header that `c++ -M` lists, on one core.
Cold loads of the two sides run at the same time, with the compilers and PyTorch's libraries already
hashed; what that costs once has a row of its own. The second extension has another source and name,
and is built once the first has left a precompiled header behind. The hooks' cost is the median
difference between 200 pairs of `python -c pass`, with the variables of `kerncache run` and without.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from harness import BUILD, wait_until, write
from rows import report
from stage import drive, open_stage, settle

PYTHON = os.environ.get("KERNCACHE_TEST_TORCH_NEW", sys.executable)
SIDES = ("kerncache.torch", "torch.utils.cpp_extension")
WARM_ROUNDS = 11
HAS_SPARE_CORES = os.cpu_count() >= 6
COLD_ROUNDS = 3 if HAS_SPARE_CORES else 1

FIRST = """#include <torch/extension.h>
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("twice", [](torch::Tensor x) { return x + x; }); }
"""
SECOND = """#include <torch/extension.h>
torch::Tensor swish(torch::Tensor x, double beta) { return x * torch::sigmoid(beta * x); }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("swish", &swish); }
"""
SMALL = '#include <Python.h>\nextern "C" int answer() { return 42; }\n'
LARGE = SMALL + "char device_code[30 << 20] = {1};\n"

# In a folder that both used, each would replace the other's library, and PyTorch would link anew.
LOAD = """
import os, time, torch.utils.cpp_extension
os.environ["TORCH_EXTENSIONS_DIR"] += "/{side}"
start = time.perf_counter()
from {side} import load
imported = time.perf_counter()
load({name!r}, [{source!r}], is_python_module={is_module})
print(time.perf_counter() - imported, imported - start)
"""
HEADERS = """
import subprocess, sys, sysconfig, torch.utils.cpp_extension as pytorch
folders = [*pytorch.include_paths(), sysconfig.get_path("include")]
subprocess.run(["c++", "-std=c++20", "-M", *(f"-I{f}" for f in folders), sys.argv[1]], check=True)
"""


def timed_load(side, name, source):
    """The seconds of the load, and of the import before it."""
    is_module = source.stem not in ("small", "large")
    code = LOAD.format(side=side, name=name, source=str(source), is_module=is_module)
    return [float(word) for word in subprocess.check_output([PYTHON, "-c", code]).split()]


def cold_loads(source):
    with ThreadPoolExecutor(2 * COLD_ROUNDS) as pool:
        names = [f"{source.stem}{number}" for number in range(COLD_ROUNDS)]
        sides = [[pool.submit(timed_load, side, name, source) for name in names] for side in SIDES]
    return [statistics.median(load.result()[0] for load in loads) for loads in sides]


def await_header(daemon):
    def is_there():
        time.sleep(0.5)  # its build takes only the time that is left over
        return "extension.h.gch" in daemon.run("ls").stdout

    wait_until(is_there, "the precompiled header", timeout_s=600)


def report_warm(daemon, source, peer):
    rule = subprocess.check_output([PYTHON, "-c", HEADERS, source], text=True)
    headers = sorted({word for word in rule.split() if word.startswith("/")})

    def milliseconds():
        (ours, imports), (theirs, _) = (timed_load(side, "first0", source) for side in SIDES)
        floor = drive(daemon, "stamps", *headers)["stamps"] / 1e3
        return ours * 1e3, imports * 1e3, theirs * 1e3, floor

    rounds = [milliseconds() for _ in range(WARM_ROUNDS)]
    ours, imports, theirs, floor = map(statistics.median, zip(*rounds))
    note = f"importing kerncache.torch takes {imports:.1f} ms besides"
    report("warm PyTorch extension", ours, peer, theirs, "ms", at_most=0.7, note=note)
    report("warm PyTorch extension", ours, f"`statx` of {len(headers):,} headers", floor, "ms")


def report_large(source, peer):
    def seconds():
        return [timed_load(side, "large", source)[0] for side in SIDES]

    seconds()
    settle()
    ours, theirs = map(statistics.median, zip(*(seconds() for _ in range(WARM_ROUNDS))))
    report("warm PyTorch extension of 30 MiB", ours * 1e3, peer, theirs * 1e3, "ms", at_most=0.7)


def report_extensions(stage, daemon, peer):
    checkout = stage.folder / "checkout"
    first, second = write(checkout / "first.cpp", FIRST), write(checkout / "second.cpp", SECOND)
    small = write(checkout / "small.cpp", SMALL)
    settle()

    timed_load(SIDES[1], "small", small)  # brings the compilers and libraries into the page cache
    unhashed, hashed = (timed_load(SIDES[0], f"small{number}", small)[0] for number in range(2))
    work = "first build with these compilers and this PyTorch, which hashes them"
    report(work, unhashed, "the next such build", hashed, "s")

    ours, cold = cold_loads(first)
    report("cold PyTorch extension", ours, peer, cold, "s", at_most=1.03)

    if not HAS_SPARE_CORES:
        await_header(daemon)
    report_warm(daemon, first, peer)
    report_large(write(checkout / "large.cpp", LARGE), peer)

    copy = shutil.copytree(checkout, stage.folder / "copy") / first.name
    ours = timed_load(SIDES[0], "first0", copy)[0]
    report("PyTorch extension from another checkout", ours, "limit", 1, "s", at_most=1)

    await_header(daemon)
    ours, theirs = cold_loads(second)
    report("a second, different C++ extension", ours, peer, theirs, "s", at_most=0.5)


def report_hook():
    def start(environment):
        begun = time.perf_counter()
        subprocess.run([PYTHON, "-c", "pass"], env=environment, check=True)
        return time.perf_counter() - begun

    plain = {**os.environ, "PYTHONPATH": ""}
    listing = subprocess.check_output([BUILD / "bin/kerncache", "run", "env", "-0"], env=plain)
    hooked = dict(variable.split(b"=", 1) for variable in listing.split(b"\0")[:-1])
    cost = statistics.median(start(hooked) - start(plain) for _ in range(200))
    report("the hooks' cost to a start of Python", cost * 1e3, "limit", 2, "ms", at_most=2)


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    report_hook()
    ask = [PYTHON, "-c", "import importlib.metadata as m; print(m.version('torch').split('+')[0])"]
    version = subprocess.run(ask, capture_output=True, text=True, check=False).stdout.strip()
    if not version:
        return
    with open_stage() as stage:
        daemon = stage.daemon()
        os.environ.update(
            daemon.env,
            CCACHE_DISABLE="1",  # a new PyTorch uses it where it is installed
            PATH=f"{os.path.dirname(PYTHON)}:{os.environ['PATH']}",  # for PyTorch's ninja
            PYTHONPATH=str(BUILD / "python"),
            TMPDIR=str(stage.folder),
            TORCH_EXTENSIONS_DIR=str(stage.folder / "torch_extensions"),
        )
        report_extensions(stage, daemon, f"PyTorch {version}")


if __name__ == "__main__":
    main()
