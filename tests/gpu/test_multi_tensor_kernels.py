"""Our multi-tensor Adam, scale, axpby and norm against float64 and against PyTorch's own."""

import pytest

pytest.importorskip("torch", reason="needs a GPU and PyTorch")

import torch
from accuracy import assert_as_close
from kerncache._compat.kernels import multi_tensor as ours
from many_tensors import CHUNK, copies, like, tensors

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.usefixtures("common_daemon"),
]

LR, BETAS, EPS, DECAY = 1e-2, (0.9, 0.999), 1e-8, 0.1
TYPES = [torch.float32, torch.float16, torch.bfloat16]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(11)


@pytest.fixture
def flag():
    return torch.zeros(1, dtype=torch.int32, device="cuda")


def pytorch_adam(start, gradients, mode, dtype):
    """The parameters and both moments, each joined into one tensor."""
    parameter = torch.cat(start).to(dtype)
    kind = torch.optim.AdamW if mode else torch.optim.Adam
    optimizer = kind([parameter], LR, BETAS, EPS, DECAY, fused=dtype != torch.float64)
    for gradient in gradients:
        parameter.grad = torch.cat(gradient).to(dtype)
        optimizer.step()
    state = optimizer.state[parameter]
    return parameter, state["exp_avg"], state["exp_avg_sq"]


def check_adam(results, start, gradients, mode, dtype):
    theirs = pytorch_adam(start, gradients, mode, dtype)
    exact = pytorch_adam(start, gradients, mode, torch.float64)
    for result, *references in zip(results, theirs, exact, strict=True):
        assert_as_close(torch.cat(result).to(dtype), *references)


@pytest.mark.parametrize("mode", [0, 1], ids=["adam", "adamw"])
@pytest.mark.parametrize(
    ("dtype", "moment_type"),
    [*zip(TYPES, TYPES), (torch.float16, torch.float32), (torch.bfloat16, torch.float32)],
    ids=str,
)
def test_adam_matches_float64(flag, dtype, moment_type, mode):
    start, gradients = tensors(dtype), [tensors(dtype) for _ in range(5)]
    state = copies(start, dtype), like(start, moment_type), like(start, moment_type)
    for step, gradient in enumerate(gradients, 1):
        lists = [gradient, *state]
        ours.multi_tensor_adam(CHUNK, flag, lists, LR, *BETAS, EPS, step, mode, 1, DECAY)
    check_adam(state, start, gradients, mode, dtype)


@pytest.mark.parametrize(("beta", "correct", "moved"), [(0.75, 0, 0.5), (0.75, 1, 1), (0, 1, 1)])
def test_bias_correction(flag, beta, correct, moved):
    g, (p, m, v) = torch.ones(9, device="cuda"), torch.zeros(3, 9, device="cuda")
    ours.multi_tensor_adam(CHUNK, flag, [[g], [p], [m], [v]], 1, beta, beta, 0, 1, 1, correct, 0)
    torch.testing.assert_close(p, -moved * g)


@pytest.mark.parametrize("master", [False, True])
def test_capturable_adam_replays_in_a_graph(flag, master):
    dtype = torch.float16 if master else torch.float32
    start, gradients = tensors(dtype), [tensors(dtype) for _ in range(3)]
    scaled, parameters, exact = like(start), copies(start, dtype), copies(start, torch.float32)
    moments = like(start, torch.float32), like(start, torch.float32)
    lists = [scaled, parameters, *moments, exact][: 4 + master]
    lr, inv_scale, step = torch.tensor(LR).cuda(), torch.tensor([0.25]).cuda(), flag.clone()
    adam = ours.multi_tensor_adam_capturable_master if master else ours.multi_tensor_adam_capturable
    arguments = CHUNK, flag, lists, lr, *BETAS, EPS, step, 1, 1, DECAY, inv_scale

    flag.fill_(1)
    adam(*arguments)
    assert all(map(torch.equal, parameters, start))
    flag.zero_()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        adam(*arguments)
    for gradient in gradients:
        torch._foreach_copy_(scaled, [value * 4 for value in gradient])
        step += 1
        graph.replay()
        assert torch.equal(torch.cat(scaled), torch.cat(gradient))

    check_adam([exact if master else parameters, *moments], start, gradients, 1, torch.float32)
    assert not master or torch.equal(torch.cat(parameters), torch.cat(exact).half())


@pytest.mark.parametrize(("source", "target"), [*zip(TYPES, TYPES[1:] + TYPES[:1])], ids=str)
def test_scale_is_exact_and_flags_overflow(flag, source, target):
    x = tensors(source)
    out = like(x, target)
    ours.multi_tensor_scale(CHUNK, flag, [x, out], 0.3)
    assert torch.equal(torch.cat(out), (torch.cat(x).float() * 0.3).to(target))
    assert not flag
    x[-1][-1] = torch.inf
    ours.multi_tensor_scale(CHUNK, flag, [x, out], 0.3)
    assert flag == 1


@pytest.mark.parametrize(("checked", "flagged"), [(-1, 1), (0, 0), (1, 1)])
def test_axpby_in_place_watches_the_input_asked_for(flag, checked, flagged):
    x, y = tensors(torch.float16), tensors()
    y[7][5] = torch.nan
    expected = 2 * torch.cat(x).float() - 0.5 * torch.cat(y)
    ours.multi_tensor_axpby(CHUNK, flag, [x, y, y], 2, -0.5, checked)
    torch.testing.assert_close(torch.cat(y), expected, rtol=0, atol=0, equal_nan=True)
    assert flag == flagged


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_l2norm_matches_float64(flag, dtype):
    x = tensors(dtype)
    exact = torch.stack([value.double().norm() for value in x])
    theirs = torch.stack([value.float().norm() for value in x])
    total, each = ours.multi_tensor_l2norm(CHUNK, flag, [x], True)
    assert_as_close(each, theirs, exact)
    torch.testing.assert_close(total, exact.norm()[None].float(), rtol=2e-7, atol=0)
    assert ours.multi_tensor_l2norm(CHUNK, flag, [x], False)[1].shape == (0,)
    assert ours.multi_tensor_l2norm(CHUNK, flag, [x[:1]])[0] == 0
    assert not flag
    x[5][0] = torch.nan
    assert ours.multi_tensor_l2norm(CHUNK, flag, [x])[0].isnan()
    assert flag == 1


def test_norms_with_a_scale(flag):
    x = tensors(torch.float16)
    before, out = torch.cat(x), like(x, torch.float32)
    each = torch.stack([value.double().norm() for value in x]).float()
    norms = each.norm()[None], each
    torch.testing.assert_close(ours.multi_tensor_l2norm_mp(CHUNK, flag, [x], True), norms)
    torch.testing.assert_close(
        ours.multi_tensor_l2norm_scale(CHUNK, flag, [x, out], 3, True), norms
    )
    assert torch.equal(torch.cat(out), before.float() * 3)
    inv_scale = torch.tensor([0.25], device="cuda")
    unscaled = ours.multi_tensor_unscale_l2norm(CHUNK, flag, [x], inv_scale, True)
    torch.testing.assert_close(unscaled, [norm / 4 for norm in norms])
    assert torch.equal(torch.cat(x), before)
    assert not flag


@pytest.mark.parametrize(
    ("start", "overflows", "scales"),
    [
        (8, [0, 0, 0, 1, 0, 0], [8, 32, 32, 32, 32, 128]),
        (8, [1, 1, 1, 0, 1, 1], [8, 4, 2, 2, 2, 1]),
        (2.0**127, [0, 0], [2.0**127] * 2),
    ],
)
def test_the_loss_scale_grows_and_shrinks_with_hysteresis(flag, start, overflows, scales):
    scale, trackers = torch.tensor([float(start)], device="cuda"), (flag, flag + 2)
    for overflow, expected in zip(overflows, scales):
        found = torch.full_like(scale, overflow)
        assert ours.update_scale_hysteresis(scale, *trackers, found, 4, 0.5, 2, 2) is scale
        assert scale.item() == expected


def test_a_flag_elsewhere_is_still_set():
    x, flag = tensors(), torch.zeros(1, dtype=torch.int32)
    x[3][0] = torch.inf
    ours.multi_tensor_scale(CHUNK, flag, [x, x], 2)
    assert flag == 1


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_tensors_on_another_gpu_than_the_current_one(flag):
    g, p, m, v = ([torch.full((9,), value, device="cuda:1")] for value in (2.0, 0.0, 0.0, 0.0))
    ours.multi_tensor_adam(CHUNK, flag, [g, p, m, v], 1, *BETAS, 0, 1, 1, 1, 0)
    torch.testing.assert_close(p[0], -g[0] / 2)
    assert ours.multi_tensor_l2norm(CHUNK, flag, [g])[0].item() == 6
    assert torch.cuda.current_device() == 0


def test_channels_last_works_and_mismatches_are_refused(flag):
    x = torch.randn(2, 3, 4, 5, device="cuda").contiguous(memory_format=torch.channels_last)
    out = torch.empty_like(x)
    ours.multi_tensor_scale(CHUNK, flag, [[x], [out]], 2)
    assert torch.equal(out, x * 2)
    for message, lists in {
        "same memory format": [[x], [out.contiguous()]],
        "must be contiguous": [[x[:, :, ::2]], [out[:, :, ::2]]],
        "same sizes": [[x], [out[:1]]],
        "one type": [[x, x.half()], [out, out]],
        "not on the same device": [[x, x.cpu()], [out, out]],
        "but on cpu and cuda": [[x], [out.cpu()]],
        "must be CUDA tensors": [[x.cpu()], [out.cpu()]],
        "not torch.float64": [[x.double()], [out]],
        "expected 2 lists": [[], []],
    }.items():
        with pytest.raises(RuntimeError, match=message):
            ours.multi_tensor_scale(CHUNK, flag, lists, 2)


def test_past_two_to_the_31_elements(flag):
    if torch.cuda.mem_get_info()[0] < 30 << 30:
        pytest.skip("needs 30 GB of GPU memory")
    g = torch.empty((1 << 31) + 5003, device="cuda", dtype=torch.bfloat16).uniform_(1, 2)
    p, m, v = like([g] * 3)
    ours.multi_tensor_adam(CHUNK, flag, [[g], [p], [m], [v]], LR, *BETAS, EPS, 1, 1, 1, DECAY)
    assert p.min() == p.max() == torch.tensor(-LR).bfloat16()
    tail = slice(-10_000, None)
    check_adam([[p[tail]], [m[tail]], [v[tail]]], like([p[tail]]), [[g[tail]]], 1, torch.bfloat16)
    norm = ours.multi_tensor_l2norm(CHUNK, flag, [[g]])[0].item()
    exact = sum(part.double().square().sum() for part in g.split(1 << 27)).sqrt().item()
    assert norm == pytest.approx(exact, rel=2e-7)
