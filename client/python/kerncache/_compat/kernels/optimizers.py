"""`amp_C`'s optimizers, by its names and in its order of arguments.

Mode 0 adds the weight decay to the gradient, and mode 1 to the update, as AdamW does.
"""

from __future__ import annotations

import functools
import math
import struct

import torch
from torch import Tensor

from .gradients import L2NORM, MAX_NORM, totals
from .tensor_lists import Lists, Operation, TensorLists

ADAM = Operation("optimizers.cu", "ADAM", (4,))
CAPTURABLE_ADAM = Operation("optimizers.cu", "CAPTURABLE_ADAM", (4,))
MASTER_ADAM = Operation("optimizers.cu", "CAPTURABLE_ADAM", (5,))
SGD = Operation("optimizers.cu", "SGD", (3, 4))
ADAGRAD = Operation("optimizers.cu", "ADAGRAD", (3,))
NOVOGRAD = Operation("optimizers.cu", "NOVOGRAD", (3,))

_SETTINGS = struct.Struct("10f2i")


def multi_tensor_adam(
    chunk_size: int,
    noop_flag: Tensor,
    lists: Lists,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    step: int,
    mode: int,
    bias_correction: int,
    weight_decay: float,
) -> None:
    """Updates [gradients, parameters, m, v]."""
    settings = pack_settings(lr, eps, weight_decay, mode, beta1, beta2, step, bias_correction)
    TensorLists(ADAM, lists).launch("adam", None, settings, None, None, None)


def _capturable_adam(
    operation: Operation,
    chunk_size: int,
    noop_flag: Tensor,
    lists: Lists,
    lr: Tensor,
    beta1: float,
    beta2: float,
    eps: float,
    step: Tensor,
    mode: int,
    bias_correction: int,
    weight_decay: float,
    inv_scale: Tensor,
) -> None:
    """Unscales the gradients in place, and does nothing if the flag is set."""
    tensors = TensorLists(operation, lists)
    tensors.launch(
        "adam",
        tensors.flag(noop_flag),
        pack_settings(0, eps, weight_decay, mode, beta1, beta2, 0, bias_correction),
        tensors.values("lr", lr),
        tensors.values("step", step, torch.int32),
        tensors.values("inv_scale", inv_scale),
    )


multi_tensor_adam_capturable = functools.partial(_capturable_adam, CAPTURABLE_ADAM)
multi_tensor_adam_capturable_master = functools.partial(_capturable_adam, MASTER_ADAM)


def multi_tensor_sgd(
    chunk_size: int,
    noop_flag: Tensor,
    lists: Lists,
    weight_decay: float,
    momentum: float,
    dampening: float,
    lr: float,
    nesterov: bool,
    first_run: bool,
    wd_after_momentum: bool,
    scale: float,
) -> None:
    """Updates [gradients, parameters, momenta] and any list of copies, unless the flag is set."""
    tensors = TensorLists(SGD, lists)
    settings = pack_settings(
        lr, 0, weight_decay, wd_after_momentum, momentum, weight1=1 - dampening
    )
    switches = int(nesterov), int(first_run)
    tensors.launch("sgd", tensors.flag(noop_flag), settings, float(scale), *switches)


def multi_tensor_adagrad(
    chunk_size: int,
    noop_flag: Tensor,
    lists: Lists,
    lr: float,
    eps: float,
    mode: int,
    weight_decay: float,
) -> None:
    """Updates [gradients, parameters, sums of squares]."""
    TensorLists(ADAGRAD, lists).launch("adagrad", None, pack_settings(lr, eps, weight_decay, mode))


def multi_tensor_novograd(
    chunk_size: int,
    noop_flag: Tensor,
    lists: Lists,
    grad_norms: Tensor,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    step: int,
    bias_correction: int,
    weight_decay: float,
    grad_averaging: int,
    mode: int,
    norm_type: int,
) -> None:
    """Updates [gradients, parameters, m] and the average norms: L2, or the maximum for type 0."""
    tensors = TensorLists(NOVOGRAD, lists)
    old = tensors.values("grad_norms", grad_norms, count=tensors.count).view(-1)[: tensors.count]
    if norm_type == 0:
        norms = beta2 * old.double() + (1 - beta2) * totals(MAX_NORM, noop_flag, lists[:1])
    else:
        squares = totals(L2NORM, noop_flag, lists[:1])
        norms = (beta2 * old.double().square() + (1 - beta2) * squares).sqrt()
    grad_norms.view(-1)[: tensors.count] = norms

    weight1 = None if grad_averaging == 1 else 1
    settings = pack_settings(
        lr, eps, weight_decay, mode, beta1, beta2, step, bias_correction, weight1
    )
    tensors.launch("novograd", None, settings, norms.float())


def pack_settings(
    lr: float,
    eps: float,
    weight_decay: float,
    mode: int,
    beta1: float = 0,
    beta2: float = 0,
    step: int = 0,
    bias_correction: int = 0,
    weight1: float | None = None,
) -> bytes:
    """The Settings of optimizers.cu. `weight1` is the gradient's in the mean, if not 1 - beta1."""
    betas = *_beta(float(beta1), weight1), *_beta(float(beta2), None)
    return _SETTINGS.pack(*betas, lr, step, eps, weight_decay, mode, bias_correction == 1)


def _beta(beta: float, weight: float | None) -> tuple[float, float, float]:
    return beta, 1 - beta if weight is None else weight, math.log(beta) if beta > 0 else -math.inf
