"""One small kernel, as the first that a CuPy program builds."""

import json
import time

import cupy
import numpy

values = cupy.asarray(numpy.arange(32, dtype="float32"))
started = time.perf_counter()
doubled = (values + values).get()
seconds = time.perf_counter() - started
assert doubled.tolist() == list(range(0, 64, 2))
print(json.dumps({"seconds": seconds}), flush=True)
