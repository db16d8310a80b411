"""What the programs in this folder print."""

import hashlib
import json
import time

import torch


def check(call, expected, tolerance):
    """Times a call that compiles its kernel and gives a tensor, which must be the expected one."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = call().float().cpu()
    seconds = time.perf_counter() - start
    torch.testing.assert_close(result, expected.float().cpu(), rtol=tolerance, atol=tolerance)
    print(json.dumps({"seconds": seconds, "digest": hashlib.sha256(result.numpy()).hexdigest()}))


def random(*shape, dtype):
    """The same in every process, and not the same for two shapes."""
    generator = torch.Generator().manual_seed(hash(shape))
    return torch.randn(shape, generator=generator).to("cuda", dtype)
