"""Objects whose stages the engine has run are linked and launched."""

import shutil
import subprocess

import pytest
from harness import write

torch = pytest.importorskip("torch", reason="needs a GPU and PyTorch")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]

# Two objects of this have kernels and variables of the same names, which must stay apart.
SOURCE = """#include "number.h"
static __device__ int counter = NUMBER;
namespace { __global__ void add() { counter += 10 * NUMBER; } }
template <class F> __global__ void call(F f) { f(); }
int ENTRY(int more)
{
    add<<<1, 1>>>();
    call<<<1, 1>>>([=] __device__() { counter += more; });
    cudaMemcpyFromSymbol(&more, counter, sizeof(more));
    return more;
}
"""
MAIN = """#include <cstdio>
int entry1(int), entry2(int);
int main() { printf("%d %d", entry1(100), entry2(200)); }
"""


@pytest.mark.parametrize("options", ["-c", "-c -G", "-dc", "-dc -dlto"])
def test_two_sources_of_one_name_keep_their_own_kernels_and_variables(daemon, work, options):
    nvcc = [shutil.which("nvcc"), "-arch=sm_{}{}".format(*torch.cuda.get_device_capability())]
    _, *more = options.split()
    for number in (1, 2):
        write(
            work / f"{number}/number.h", f"#define NUMBER {number}\n#define ENTRY entry{number}\n"
        )
        source = write(work / f"{number}/k.cu", SOURCE)
        daemon.run(*nvcc, *options.split(), "--extended-lambda", "k.cu", cwd=source.parent)
    assert daemon.stats()["kinds"]["command"]["builds"] == 2
    write(work / "main.cpp", MAIN)
    subprocess.run([*nvcc, *more, "main.cpp", "1/k.o", "2/k.o"], cwd=work, check=True)
    assert subprocess.check_output(work / "a.out", text=True) == "111 222"
