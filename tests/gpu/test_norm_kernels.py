"""Our layer norm and RMS norm against float64 and against PyTorch's own."""

import pytest

pytest.importorskip("torch", reason="needs a GPU and PyTorch")

import torch
from accuracy import assert_as_close
from kerncache._compat.kernels import allocation
from kerncache._compat.kernels import layer_norm as ours
from torch.nn import functional

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.usefixtures("common_daemon"),
]

EPS = 1e-5
TYPES = [torch.float32, torch.float16, torch.bfloat16]
both_norms = pytest.mark.parametrize("rms", [False, True], ids=["layer", "rms"])


def inputs(sizes, shape, dtype, weight_type=None):
    torch.manual_seed(7)
    weight_type = weight_type or dtype
    x = (torch.randn(sizes, device="cuda") * 2 + 0.5).to(dtype)
    w, b = (torch.rand(2, *shape, device="cuda") + 0.5).to(weight_type)
    return x, w.clone(), b.clone(), torch.randn(sizes, device="cuda").to(weight_type)


def with_pytorch(x, w, b, dy, shape, rms, dtype=None):
    """The output, then the gradients."""
    given = [x] if w is None else [x, w] if rms else [x, w, b]
    leaves = [tensor.detach().to(dtype or tensor.dtype).requires_grad_() for tensor in given]
    norm = functional.rms_norm if rms else functional.layer_norm
    y = norm(leaves[0], shape, *leaves[1:], eps=EPS)
    return [y.detach(), *torch.autograd.grad(y, leaves, dy.to(y.dtype))]


def with_ours(x, w, b, dy, shape, rms, *, from_output=False):
    weights = [] if w is None else [w] if rms else [w, b]
    prefix, suffix = "rms_" * rms, "_affine" * bool(weights)
    mixed = "_mixed_dtypes" * bool(weights and w.dtype != x.dtype)
    y, *statistics = getattr(ours, f"{prefix}forward{suffix}{mixed}")(x, shape, *weights, EPS)
    backward = getattr(ours, f"{prefix}backward{suffix}")
    if from_output:
        statistics = statistics if rms else [None, statistics[1]]
        gradients = backward(dy, *statistics, y, shape, *weights, EPS, True)
    else:
        gradients = backward(dy, *statistics, x, shape, *weights, EPS)
    return [y, *gradients] if weights else [y, gradients]


def check(*arguments):
    results = with_ours(*arguments), with_pytorch(*arguments)
    for triple in zip(*results, with_pytorch(*arguments, torch.float64), strict=True):
        assert_as_close(*triple)


@both_norms
@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize(
    ("rows", "width"),
    [(3001, 7), (515, 64), (2100, 768), (67, 1001), (301, 5120), (270, 16384), (140, 40002)],
)
def test_matches_float64(rows, width, dtype, rms):
    check(*inputs((rows, width), (width,), dtype), (width,), rms)


@pytest.mark.parametrize("rows", [1, 300])
def test_rows_of_one_element_give_the_bias(rows):
    x, w, b, dy = inputs((rows, 1), (1,), torch.float32)
    y, dx, dw, _ = with_ours(x, w, b, dy, (1,), rms=False)
    assert (y == b).all()
    assert not dx.any()
    assert not dw.any()


@both_norms
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_without_weights_and_over_several_dimensions(dtype, rms):
    x, _, _, dy = inputs((5, 9, 6, 20), (6, 20), dtype)
    check(x, None, None, dy, (6, 20), rms)


@both_norms
def test_float64(rms):
    arguments = *inputs((33, 130), (130,), torch.float64), (130,), rms
    torch.testing.assert_close(with_ours(*arguments), with_pytorch(*arguments), rtol=0, atol=1e-12)


@both_norms
@pytest.mark.parametrize(
    ("dtype", "weight_type"),
    [(torch.float32, torch.float16), (torch.float32, torch.bfloat16), (torch.half, torch.float32)],
    ids=str,
)
def test_mixed_types_give_the_type_of_the_weight(dtype, weight_type, rms):
    arguments = *inputs((200, 1024), (1024,), dtype, weight_type), (1024,), rms
    single, exact = with_pytorch(*arguments, torch.float32), with_pytorch(*arguments, torch.float64)
    types = [weight_type, dtype, weight_type, weight_type]
    for result, theirs, reference, expected in zip(with_ours(*arguments), single, exact, types):
        assert_as_close(result, theirs.to(expected), reference)


@both_norms
@pytest.mark.parametrize("affine", [True, False])
def test_backward_from_the_output(affine, rms):
    x, w, b, dy = inputs((200, 768), (768,), torch.float32)
    arguments = x, (w * b.sub(1).sign() if affine else None), b, dy, (768,), rms
    results = with_ours(*arguments, from_output=True), with_pytorch(*arguments)
    for triple in zip(*results, with_pytorch(*arguments, torch.float64), strict=True):
        assert_as_close(*triple, slack=2)  # undoing the weight and the bias rounds twice more


def test_a_mean_far_from_zero_and_constant_rows():
    x, w, b, dy = inputs((64, 768), (768,), torch.float32)
    check(x + 10_000, w, b, dy, (768,), False)
    y, mean, _ = ours.forward(torch.full_like(x, 1234.567), (768,), EPS)
    assert not y.any()
    assert (mean == torch.tensor(1234.567)).all()


def test_an_infinity_spoils_its_own_row_only():
    x, *_ = inputs((8, 768), (768,), torch.float32)
    x[3, 5] = torch.inf
    assert ours.forward(x, (768,), EPS)[0].isnan().all(1).tolist() == [n == 3 for n in range(8)]


@both_norms
def test_strided_and_misaligned_tensors(rms):
    x, w, b, dy = inputs((256, 256), (256,), torch.float16)
    check(x.t(), w.repeat_interleave(2)[::2], b, dy[:1].expand(256, 256), (256,), rms)
    shifted = torch.cat([w[:1], x.flatten()])[1:].view_as(x)
    check(shifted, w, b, dy, (256,), rms)
    check(x, torch.cat([w[:1], w])[1:], b, dy, (256,), rms)


@both_norms
@pytest.mark.parametrize("sizes", [(0, 768), (4, 0, 768), (5, 0)])
def test_empty_tensors(sizes, rms):
    y, dx, *weight_gradients = with_ours(*inputs(sizes, sizes[-1:], torch.float32), sizes[-1:], rms)
    assert y.shape == dx.shape == sizes
    assert all(g.shape == sizes[-1:] and not g.any() for g in weight_gradients)


def test_every_run_gives_the_same_bits():
    arguments = *inputs((5000, 768), (768,), torch.float32), (768,), False
    assert all(map(torch.equal, with_ours(*arguments), with_ours(*arguments)))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_tensors_on_another_gpu_than_the_current_one():
    check(*(tensor.to("cuda:1") for tensor in inputs((40, 64), (64,), torch.float32)), (64,), False)
    assert torch.cuda.current_device() == 0


def test_without_what_old_pytorch_lacks(monkeypatch):
    monkeypatch.setattr("kerncache._compat.kernels.norm.EXCHANGE_API", None)
    monkeypatch.setattr(allocation, "_on_current_device", None)
    check(*inputs((5, 8, 64), (64,), torch.float32), (64,), False)


def test_wrong_arguments_are_refused():
    x, w, b, dy = inputs((4, 64), (64,), torch.float32)
    _, mean, invvar = ours.forward(x, (64,), EPS)
    for message, call in {
        "does not end in": lambda: ours.forward(x, (32,), EPS),
        "CUDA tensor": lambda: ours.forward(x.cpu(), (64,), EPS),
        "cannot normalize with torch.int32": lambda: ours.forward(x.int(), (64,), EPS),
        "the weight has shape": lambda: ours.forward_affine(x, (64,), w[:32], b, EPS),
        "the bias must": lambda: ours.forward_affine(x, (64,), w, b.half(), EPS),
        "the gradient has shape": lambda: ours.backward(dy[:2], mean, invvar, x, (64,), EPS),
        "must each hold 4": lambda: ours.backward(dy, mean[:2], invvar, x, (64,), EPS),
    }.items():
        with pytest.raises(RuntimeError, match=message):
            call()


def test_past_two_to_the_31_elements():
    if torch.cuda.mem_get_info()[0] < 30 << 30:
        pytest.skip("needs 30 GB of GPU memory")
    rows, shape = (1 << 21) + 1001, (1024,)
    _, w, b, _ = inputs((1, 1024), shape, torch.bfloat16)
    x, dy = (torch.randn(rows, 1024, device="cuda", dtype=torch.bfloat16) for _ in range(2))
    y, dx, dw, db = with_ours(x, w, b, dy, shape, rms=False)

    exact_sums = torch.zeros(2, 1024, device="cuda", dtype=torch.float64)
    for first in range(0, rows, 1 << 16):
        part = slice(first, first + (1 << 16))
        arguments = x[part], w, b, dy[part], shape, False
        theirs, exact = with_pytorch(*arguments), with_pytorch(*arguments, torch.float64)
        assert_as_close(y[part], theirs[0], exact[0])
        assert_as_close(dx[part], theirs[1], exact[1])
        exact_sums += torch.stack(exact[2:])
    assert_as_close(torch.stack([dw, db]), exact_sums.bfloat16(), exact_sums)
