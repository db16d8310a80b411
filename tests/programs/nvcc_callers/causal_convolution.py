"""The kernel of causal-conv1d, which was built when pip installed it."""

import torch
from causal_conv1d.causal_conv1d_interface import causal_conv1d_fn, causal_conv1d_ref
from first_call import check, random

x, weight = random(2, 64, 512, dtype=torch.float32), random(64, 4, dtype=torch.float32)
check(lambda: causal_conv1d_fn(x, weight), causal_conv1d_ref(x.cpu(), weight.cpu()), 1e-4)
