"""A training step under torch.compile, on the CPU. It prints what Inductor's caches did."""

import json

import torch
from torch._dynamo.utils import counters


def loss(x):
    return (x.sin() * 2).sum()


x = torch.linspace(0, 1, 100, requires_grad=True)
torch.compile(loss)(x).backward()
torch.testing.assert_close(x.grad, 2 * x.detach().cos())
print(json.dumps({n: counters["inductor"][f"fxgraph_cache_{n}"] for n in ("hit", "miss")}))
