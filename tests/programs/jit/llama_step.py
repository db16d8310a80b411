"""One training step of a small Llama under torch.compile. The argument is its mode, if any."""

import sys
import time

import torch
from first_result import DEVICE, report
from transformers import LlamaConfig, LlamaForCausalLM

started = time.perf_counter()
torch.manual_seed(0)
MODE = sys.argv[1] if sys.argv[1:] else None
if MODE == "max-autotune":  # whose matrix products take minutes to compile without tensor cores
    torch.set_float32_matmul_precision("high")
config = LlamaConfig(
    vocab_size=4096,
    hidden_size=256,
    intermediate_size=768,
    num_hidden_layers=4,
    num_attention_heads=4,
    use_cache=False,
)
model = LlamaForCausalLM(config).to(DEVICE)
tokens = torch.randint(config.vocab_size, (4, 128), device=DEVICE)


def step(forward):
    model.zero_grad()
    loss = forward(input_ids=tokens, labels=tokens).loss
    loss.backward()
    gradient = model.model.layers[0].self_attn.q_proj.weight.grad
    return torch.cat([loss.reshape(1), gradient.flatten() * 1000])


compiled = torch.compile(model, mode=MODE)
report(started, step(compiled), lambda: step(model), 1e-2)
