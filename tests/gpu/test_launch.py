"""`kerncache.compile` and its launches, on PyTorch's tensors and CuPy's arrays."""

import ctypes
import os
import struct
import subprocess
import sys
import threading

import kerncache
import pytest
from harness import BUILD
from harness.manual import read_page

torch = pytest.importorskip("torch", reason="needs a GPU and PyTorch")
numpy = pytest.importorskip("numpy")
pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.usefixtures("common_daemon"),
]

SOURCE = r"""
#include <cuda_bf16.h>
#include <cuda_fp16.h>

extern "C" __global__ void axpy(float *__restrict__ y, const float *x, float a, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] += a * x[i];
}

template <typename T, int Factor> __global__ void scale(T *x) { x[threadIdx.x] *= Factor; }

__global__ void scalars(double *out, signed char a, unsigned short b, long long c, size_t d,
                        double e, bool f, __half g, __nv_bfloat16 h, const int *null)
{
    double all[] = {double(a), double(b), double(c), double(d), e, double(f), float(g), float(h),
                    double(null == nullptr)};
    for (int i = 0; i < 9; i++)
        out[i] = all[i];
}

struct Fill { float *out; float value; int count; };
typedef float real;
extern "C" __global__ void fill(Fill job, real extra)
{
    for (int i = 0; i < job.count; i++)
        job.out[i] = job.value + extra;
}

__global__ void shape(int *out)
{
    int all[] = {int(gridDim.x), int(gridDim.y), int(gridDim.z), int(blockDim.x), int(blockDim.y)};
    for (int i = 0; i < 5; i++)
        out[i] = all[i];
}

__global__ void through_shared(float *x, int last)
{
    extern __shared__ float shared[];
    shared[last] = *x + 1;
    __syncthreads();
    *x = shared[last];
}
"""

AROUND_RESETS = """
import ctypes, kerncache
kernel = kerncache.compile("__global__ void put(int *x) { *x = 7; }")["put"]
cuda, context, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
nothing = kerncache.compile("__global__ void nothing() {}")["nothing"]
for turn in range(4):
    if turn % 2 == 0:  # the first to use the GPU, or to use it again
        nothing(1, 1, device=0)
    value = ctypes.c_int()
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(4)) == 0
    kernel(1, 1, address)
    assert cuda.cuMemcpyDtoH_v2(ctypes.byref(value), address, ctypes.c_size_t(4)) == 0
    print(value.value)
    assert cuda.cuDevicePrimaryCtxReset_v2(0) == 0
"""


@pytest.fixture
def module():
    return kerncache.compile(SOURCE, names=["scale<float, 3>", "scale<double, 5>"])


def ones(count, dtype=torch.float32):
    return torch.ones(count, dtype=dtype, device="cuda")


def test_the_manuals_example():
    names = {}
    exec(read_page("python.md").split("```python\n")[1].split("```")[0], names)
    assert names["x"].tolist() == [2] * 1000


def test_tensors(module):
    x, y = torch.randn(2, 1000, device="cuda")
    expected = y + 2 * x
    module["axpy"](4, 256, y, x, 2.0, 1000)
    torch.testing.assert_close(y, expected)
    module["axpy"](4, 256, torch.nn.Parameter(y), x, -2, numpy.int64(1000))
    torch.testing.assert_close(y, expected - 2 * x)


def test_templates(module):
    single, double = ones(4), ones(4, torch.float64)
    module["scale<float, 3>"](1, 4, single)
    module["scale<double,5>"](1, 4, double)
    assert (single.tolist(), double.tolist()) == ([3] * 4, [5] * 4)


def test_every_kind_of_scalar(module):
    out = ones(9, torch.float64)
    values = [-128, 65535, -(2**53), 2**63, 0.1, True, 0.5, -3.0]
    module["scalars"](1, 1, out, *values, None)
    assert out.tolist() == [*values, 1]


def test_structs_and_unknown_types_go_by_size(module):
    out = ones(3)
    module["fill"](1, 1, struct.pack("Pfi", out.data_ptr(), 7, 2), numpy.float32(0.5))
    assert out.tolist() == [7.5, 7.5, 1]
    with pytest.raises(TypeError, match=r"\(real extra\) takes 4 bytes .*, not float"):
        module["fill"](1, 1, bytes(16), 0.5)
    with pytest.raises(TypeError, match=r"takes 16 bytes .*, not bytes of 12 bytes"):
        module["fill"](1, 1, bytes(12), numpy.float32(0))


def test_shapes_raw_addresses_and_much_shared_memory(module):
    out, x = ones(5, torch.int32), ones(1)
    module["shape"]((2, 3, 4), (5, 6), ctypes.c_void_p(out.data_ptr()))
    module["through_shared"](1, 1, x, 15_999, shared_memory=64_000)
    assert (out.tolist(), x.item()) == ([2, 3, 4, 5, 6], 2)


def test_wrong_arguments_are_refused_before_the_launch(module):
    axpy, x, y = module["axpy"], ones(8), ones(8)
    axpy(1, 8, y, x, 1.0, 8)  # what has passed once must not let others through
    for error, message, arguments in [
        (TypeError, "takes 4 arguments after its grid and block, not 3", (y, x, 1.0)),
        (TypeError, "array of float32, not of float64", (y, x.double(), 1.0, 8)),
        (ValueError, r"argument 2 of axpy \(const float \*x\) is not on a GPU", (y, x.cpu(), 1, 8)),
        (ValueError, "is not contiguous", (y, x[::2], 1.0, 4)),
        (TypeError, "takes a tensor .*, not int", (y, 8, 1.0, 8)),
        (TypeError, "takes a tensor .*, not ndarray", (y, numpy.ones(2, "float32"), 1.0, 2)),
        (TypeError, "is not a pointer, but was given an array", (y, x, x, 8)),
        (TypeError, "takes an integer, not a float", (y, x, 1.0, 8.0)),
        (TypeError, "takes a number, not str", (y, x, "1", 8)),
        (OverflowError, "cannot hold 2147483648", (y, x, 1.0, 2**31)),
        (OverflowError, r"cannot hold 1e\+39", (y, x, 1e39, 8)),
    ]:
        with pytest.raises(error, match=message):
            axpy(1, 8, *arguments)
    with pytest.raises(ValueError, match="grid must be from 1"):
        axpy(0, 8, y, x, 1.0, 8)
    with pytest.raises(kerncache.Error, match=r"blocks of \(2048, 1, 1\)"):
        axpy(1, 2048, y, x, 1.0, 8)
    with pytest.raises(ValueError, match="is on GPU 0, but the launch is on GPU 1"):
        axpy(1, 8, y, x, 1.0, 8, device=1)
    assert y.tolist() == [2] * 8


def test_a_graph_captures_even_the_first_launch():
    """A launch on any stream but the current one would run at once, and not on replay."""
    module = kerncache.compile(SOURCE, options=["-DNOT_LOADED_YET"], names=["scale<float, 7>"])
    x, y = ones(8), ones(8)
    job = struct.pack("Pfi", x.data_ptr(), 3, 8)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        module["fill"](1, 1, job, numpy.float32(0))  # no array tells whose stream it is
        module["axpy"](1, 8, y, x, 2.0, 8)
    assert (x.tolist(), y.tolist()) == ([1] * 8, [1] * 8)
    graph.replay()
    graph.replay()
    assert y.tolist() == [13] * 8


def test_cupy_arrays_on_the_current_or_a_given_stream(module):
    cupy = pytest.importorskip("cupy")
    x, y = cupy.ones(8, "float32"), cupy.ones(8, "float32")
    cupy.cuda.Device().synchronize()
    stream = cupy.cuda.Stream(non_blocking=True)
    stream.begin_capture()
    with stream:
        module["axpy"](1, 8, y, x, 2.0, 8)
    module["axpy"](1, 8, y, x, 4.0, 8, stream=stream)
    module["axpy"](1, 8, y, x, 8.0, 8, stream=stream.ptr)
    graph = stream.end_capture()
    assert y.tolist() == [1] * 8
    graph.launch(stream)
    stream.synchronize()
    assert y.tolist() == [15] * 8
    with pytest.raises(TypeError, match="not of int32"):
        module["axpy"](1, 8, y, x.astype("int32"), 2.0, 8)


def test_a_kernel_is_loaded_again_after_a_reset_of_the_gpu():
    environment = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    printed = subprocess.check_output([sys.executable, "-c", AROUND_RESETS], env=environment)
    assert printed.split() == [b"7"] * 4


def test_a_thread_that_has_no_context_yet(module):
    x = ones(4)
    thread = threading.Thread(target=module["scale<float, 3>"], args=(1, 4, x))
    thread.start()
    thread.join()
    assert x.tolist() == [3] * 4
