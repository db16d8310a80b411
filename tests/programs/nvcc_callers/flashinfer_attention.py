"""Causal attention with FlashInfer, which builds its module with ninja."""

import flashinfer
import torch
from first_call import check, random

q, k, v = random(3, 256, 8, 128, dtype=torch.float16)
by_head = (x.transpose(0, 1).float().cpu() for x in (q, k, v))
expected = torch.nn.functional.scaled_dot_product_attention(*by_head, is_causal=True)
check(
    lambda: flashinfer.single_prefill_with_kv_cache(q, k, v, causal=True, backend="fa2"),
    expected.transpose(0, 1),
    1e-2,
)
