"""What the programs in this folder print."""

import json
import time

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def report(started, result, expected, tolerance):
    """`started` is the end of the imports. `expected` is called only once the time is taken."""
    result = result.detach().float().cpu()
    seconds = time.perf_counter() - started
    wanted = expected().detach().float().cpu()
    torch.testing.assert_close(result, wanted, rtol=tolerance, atol=tolerance)
    print(json.dumps({"seconds": seconds}), flush=True)
