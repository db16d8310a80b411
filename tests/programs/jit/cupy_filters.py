"""Filters and reductions of an image in CuPy, which builds a small kernel for nearly each step."""

import json
import time

import cupy
import numpy
from cupyx.scipy import ndimage
from numpy.lib.stride_tricks import sliding_window_view

SIZE = 256
BLUR = numpy.outer([1, 2, 1], [1, 2, 1]).astype("float32") / 16
SOBEL = numpy.outer([1, 2, 1], [-1, 0, 1]).astype("float32")


def filter_on_gpu(image):
    blurred, edges = (ndimage.correlate(image, cupy.asarray(w)) for w in (BLUR, SOBEL))
    return blurred, edges, ndimage.median_filter(image, 3)


def filter_on_cpu(image):
    windows = sliding_window_view(numpy.pad(image, 1, "symmetric"), (3, 3))
    blurred, edges = ((windows * w).sum((2, 3)) for w in (BLUR, SOBEL))
    return blurred, edges, numpy.median(windows, (2, 3))


def analyse(image, apply_filters):
    blurred, edges, median = apply_filters(image)
    noise = (image - median) ** 2
    of_rows = [blurred.max(1), edges.std(1), abs(edges).cumsum(1)]
    of_columns = [noise.mean(0), median.argmax(0), (median > 0.75).sum(0), (image * edges).min(0)]
    return [blurred, edges, median, *of_rows, *of_columns]


pixels = numpy.random.default_rng(0).random((SIZE, SIZE), "float32")
image = cupy.asarray(pixels)
started = time.perf_counter()  # CUDA has made its context, which no cache of kernels spares
results = [result.get() for result in analyse(image, filter_on_gpu)]
seconds = time.perf_counter() - started
for result, expected in zip(results, analyse(pixels, filter_on_cpu)):
    numpy.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-4)
print(json.dumps({"seconds": seconds}), flush=True)
