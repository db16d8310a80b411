"""`amp_C`'s LAMB. Stage 1 makes Adam's updates, and stage 2 scales each to its parameter's norm."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from .gradients import L2NORM, totals
from .optimizers import pack_settings
from .tensor_lists import Lists, Operation, TensorLists

STAGE1 = Operation("optimizers.cu", "LAMB_STAGE1", (5,))
STAGE1_IN_PLACE = Operation("optimizers.cu", "LAMB_STAGE1", (4,))
STAGE2 = Operation("optimizers.cu", "LAMB_STAGE2", (2, 3))


def multi_tensor_lamb(
    chunk_size: int,
    noop_flag: Tensor,
    lists: Lists,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    step: int,
    bias_correction: int,
    weight_decay: float,
    grad_averaging: int,
    mode: int,
    global_grad_norm: Tensor,
    max_grad_norm: float,
    use_nvlamb: bool | None = None,
) -> None:
    """Updates [gradients, parameters, m, v], and leaves the updates in the gradients."""
    first, second = TensorLists(STAGE1_IN_PLACE, lists), TensorLists(STAGE2, lists[:2])
    weight1 = None if grad_averaging == 1 else 1
    settings = pack_settings(
        0, eps, weight_decay, mode, beta1, beta2, step, bias_correction, weight1
    )
    norm = first.values("global_grad_norm", global_grad_norm)

    first.launch("lamb_stage1", None, settings, float(max_grad_norm), norm, None, None, None, None)
    norms = _norms(noop_flag, lists[1]), _norms(noop_flag, lists[0])
    second.launch("lamb_stage2", None, float(lr), None, *_if_used(norms, weight_decay, use_nvlamb))


def multi_tensor_lamb_mp(
    chunk_size: int,
    noop_flag: Tensor,
    lists: Lists,
    lr: Tensor,
    beta1: float,
    beta2: float,
    eps: float,
    step: Tensor,
    bias_correction: int,
    weight_decay: float,
    grad_averaging: int,
    mode: int,
    global_grad_norm: Tensor,
    max_grad_norm: Tensor,
    use_nvlamb: bool | None,
    found_inf: Tensor,
    inv_scale: Tensor,
) -> None:
    """The same for scaled gradients, with any fifth list for copies of the parameters.

    It stops once the flag is set, as by a norm that is not finite. apex ignores `found_inf` too.
    """
    if len(lists) not in (4, 5):
        raise RuntimeError("expected 4 or 5 lists of tensors")
    first = TensorLists(STAGE1_IN_PLACE, lists[:4])
    second = TensorLists(STAGE2, [*lists[:2], *lists[4:]])
    weight1 = None if grad_averaging == 1 else 1
    settings = pack_settings(0, eps, weight_decay, mode, beta1, beta2, 0, bias_correction, weight1)
    rate = first.values("lr", lr)
    on_device = (
        first.values("global_grad_norm", global_grad_norm),
        first.values("max_grad_norm", max_grad_norm),
        first.values("step", step, torch.int32),
        first.values("inv_scale", inv_scale),
    )

    with first.written_flag(noop_flag) as flag:
        parameter_norms = _norms(flag, lists[1])
        first.launch("lamb_stage1", flag, settings, 0.0, *on_device, None)
        norms = parameter_norms, _norms(flag, lists[0])
        second.launch("lamb_stage2", flag, 0.0, rate, *_if_used(norms, weight_decay, use_nvlamb))


def multi_tensor_lamb_stage1_cuda(
    chunk_size: int,
    noop_flag: Tensor,
    lists: Lists,
    per_tensor_decay: Tensor,
    step: int,
    beta1: float,
    beta2: float,
    eps: float,
    global_grad_norm: Tensor,
    max_global_grad_norm: float,
) -> None:
    """Writes the last three of [gradients, parameters, m, v, updates]. Steps count from 0."""
    tensors = TensorLists(STAGE1, lists)
    settings = pack_settings(0, eps, 0, 1, beta1, beta2, step + 1, bias_correction=1)
    clipping = float(max_global_grad_norm), tensors.values("global_grad_norm", global_grad_norm)
    decays = tensors.values("per_tensor_decay", per_tensor_decay, count=tensors.count)
    tensors.launch("lamb_stage1", None, settings, *clipping, None, None, None, decays)


def multi_tensor_lamb_stage2_cuda(
    chunk_size: int,
    noop_flag: Tensor,
    lists: Lists,
    per_tensor_param_norm: Tensor,
    per_tensor_update_norm: Tensor,
    lr: float,
    weight_decay: float,
    use_nvlamb: bool | None = None,
) -> None:
    """Updates the first of [parameters, updates]."""
    tensors = TensorLists(STAGE2._replace(depths=(2,)), lists[::-1])
    norms = (
        tensors.values("per_tensor_param_norm", per_tensor_param_norm, count=tensors.count),
        tensors.values("per_tensor_update_norm", per_tensor_update_norm, count=tensors.count),
    )
    tensors.launch("lamb_stage2", None, float(lr), None, *_if_used(norms, weight_decay, use_nvlamb))


def _norms(flag: Tensor, tensors: Sequence[Tensor]) -> Tensor:
    return totals(L2NORM, flag, [tensors]).sqrt().float()


def _if_used(
    norms: tuple[Tensor, Tensor], weight_decay: float, use_nvlamb: bool | None
) -> tuple[Tensor | None, Tensor | None]:
    """Parameters without decay take plain steps, except in NVLAMB."""
    return norms if weight_decay or use_nvlamb else (None, None)
