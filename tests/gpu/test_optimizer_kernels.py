"""Our SGD, Adagrad, NovoGrad and LAMB against PyTorch's, or their formulas in float64."""

import pytest

pytest.importorskip("torch", reason="needs a GPU and PyTorch")

import torch
from kerncache._compat.kernels import multi_tensor as ours
from many_tensors import CHUNK, copies, like, tensors

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.usefixtures("common_daemon"),
]

LR, BETA1, BETA2, EPS, DECAY = 0.05, 0.8, 0.95, 1e-3, 0.1
STEPS = 1, 2, 3
both_modes = pytest.mark.parametrize("mode", [0, 1], ids=["l2", "decoupled"])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(13)


@pytest.fixture
def flag():
    return torch.zeros(1, dtype=torch.int32, device="cuda")


def on_gpu(value, dtype=torch.float32):
    return torch.tensor([value], dtype=dtype, device="cuda")


def joined(values):
    return torch.cat(values).double()


def assert_close(values, exact, tolerance=3e-6):
    torch.testing.assert_close(joined(values), exact, rtol=tolerance, atol=tolerance)


def norms(flat, shaped_as, order=2):
    parts = flat.split([len(value) for value in shaped_as])
    return torch.stack([part.norm(order) if len(part) else part.sum() for part in parts])


def spread(per_tensor, shaped_as):
    """Each tensor's value, for each of its elements."""
    return per_tensor.repeat_interleave(torch.tensor([*map(len, shaped_as)], device="cuda"))


@pytest.mark.parametrize(
    ("momentum", "dampening", "nesterov"), [(0, 0, False), (0.9, 0.3, False), (0.9, 0, True)]
)
@pytest.mark.parametrize("with_copies", [False, True])
def test_sgd(flag, momentum, dampening, nesterov, with_copies):
    p = tensors()
    m, halves, exact = like(p), like(p, torch.float16), joined(p)
    optimizer = torch.optim.SGD([exact], LR, momentum, dampening, DECAY, nesterov)
    for step in STEPS:
        g = tensors(torch.float16 if with_copies else torch.float32)
        lists = [g, p, m, halves][: 3 + with_copies]
        settings = DECAY, momentum, dampening, LR, nesterov, step == 1, False, 0.5
        ours.multi_tensor_sgd(CHUNK, flag, lists, *settings)
        exact.grad = joined(g) / 2
        optimizer.step()
    assert_close(p, exact)
    assert_close(m, optimizer.state[exact]["momentum_buffer"] if momentum else exact * 0)
    assert not with_copies or torch.equal(torch.cat(halves), torch.cat(p).half())


def test_sgd_decays_after_the_momentum_and_obeys_the_flag(flag):
    g, p, m = tensors(), tensors(), tensors()
    start, momenta = joined(p), 0.9 * joined(m) + joined(g)
    arguments = [g, p, m], DECAY, 0.9, 0, LR, False, False, True, 1
    ours.multi_tensor_sgd(CHUNK, flag + 1, *arguments)
    assert torch.equal(joined(p), start)
    ours.multi_tensor_sgd(CHUNK, flag, *arguments)
    assert_close(m, momenta)
    assert_close(p, start - LR * (momenta + DECAY * start))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_sgd_rounds_as_pytorch_does(flag, dtype):
    p, g = tensors(dtype), tensors(dtype)
    m, theirs = like(p), torch.cat(p)
    optimizer, theirs.grad = torch.optim.SGD([theirs], 0.25, 0.125), torch.cat(g)
    for step in STEPS:
        ours.multi_tensor_sgd(CHUNK, flag, [g, p, m], 0, 0.125, 0, 0.25, False, step == 1, False, 1)
        optimizer.step()
    assert torch.equal(torch.cat(p), theirs)


@both_modes
def test_adagrad(flag, mode):
    p = tensors()
    sums, exact = like(p), joined(p)
    optimizer = torch.optim.Adagrad([exact], LR, weight_decay=0 if mode else DECAY, eps=EPS)
    for _ in STEPS:
        g = tensors()
        ours.multi_tensor_adagrad(CHUNK, flag, [g, p, sums], LR, EPS, mode, DECAY)
        exact *= 1 - LR * DECAY * mode
        exact.grad = joined(g)
        optimizer.step()
    assert_close(p, exact)
    assert_close(sums, optimizer.state[exact]["sum"])


@both_modes
@pytest.mark.parametrize(("norm_type", "correct", "average"), [(2, 1, 1), (2, 0, 0), (0, 1, 0)])
def test_novograd(flag, mode, norm_type, correct, average):
    p = tensors()
    m, v = like(p), torch.rand(len(p), device="cuda")
    exact_p, exact_m, exact_v = joined(p), joined(m), v.double()
    for step in STEPS:
        g = tensors()
        settings = LR, BETA1, BETA2, EPS, step, correct, DECAY, average, mode, norm_type
        ours.multi_tensor_novograd(CHUNK, flag, [g, p, m], v, *settings)

        power, latest = norm_type or 1, norms(joined(g), p, norm_type or torch.inf)
        exact_v = (BETA2 * exact_v**power + (1 - BETA2) * latest**power) ** (1 / power)
        divisor = spread(exact_v, p) / (1 - correct * BETA2**step) ** 0.5 + EPS
        gradient = joined(g) if mode else joined(g) / divisor + DECAY * exact_p
        exact_m = BETA1 * exact_m + (1 - average * BETA1) * gradient
        update = exact_m / (1 - correct * BETA1**step)
        exact_p -= LR * (update / divisor + DECAY * exact_p if mode else update)
    for result, exact in [(p, exact_p), (m, exact_m), ([v], exact_v)]:
        assert_close(result, exact)


class Lamb:
    def __init__(self, p, mode=1, decay=DECAY, correct=1, average=1, adaptive=True):
        self.shaped_as, self.p, self.m, self.v = p, joined(p), 0, 0
        self.settings = mode, decay, correct, average, adaptive

    def step(self, step, gradient, stored_as=torch.float64):
        mode, decay, correct, average, adaptive = self.settings
        gradient = gradient + (1 - mode) * decay * self.p
        self.m = BETA1 * self.m + (1 - average * BETA1) * gradient
        self.v = BETA2 * self.v + (1 - BETA2) * gradient**2
        deviation = (self.v / (1 - correct * BETA2**step)).sqrt() + EPS
        update = self.m / (1 - correct * BETA1**step) / deviation + mode * decay * self.p
        self.update = update = update.to(stored_as).double()
        sizes = norms(self.p, self.shaped_as), norms(update, self.shaped_as)
        ratios = torch.where((sizes[0] * sizes[1] != 0) & adaptive, sizes[0] / sizes[1], 1)
        self.p = self.p - LR * spread(ratios, self.shaped_as) * update

    def check(self, p, m, v, tolerance=3e-6):
        assert_close(p, self.p, tolerance)
        assert_close(m, self.m)
        assert_close(v, self.v)


@pytest.mark.parametrize(
    ("mode", "decay", "correct", "average", "nvlamb", "norm"),
    [
        (1, DECAY, 1, 1, None, 3),
        (0, DECAY, 0, 0, False, 1),
        (1, 0, 1, 1, False, 3),
        (1, 0, 1, 1, True, 1),
    ],
)
def test_lamb(flag, mode, decay, correct, average, nvlamb, norm):
    p = tensors()
    p[5].zero_()
    m, v, exact = like(p), like(p), Lamb(p, mode, decay, correct, average, bool(decay or nvlamb))
    for step in STEPS:
        g = tensors()
        exact.step(step, joined(g) * min(1, 2 / norm))
        settings = LR, BETA1, BETA2, EPS, step, correct, decay, average, mode
        ours.multi_tensor_lamb(CHUNK, flag, [g, p, m, v], *settings, on_gpu(norm), 2, nvlamb)
    exact.check(p, m, v)
    assert_close(g, exact.update)


def test_lamb_in_two_stages_with_a_decay_for_each_tensor(flag):
    p = tensors()
    m, v, updates, decays = like(p), like(p), like(p), torch.rand(len(p), device="cuda")
    exact = Lamb(p, decay=spread(decays.double(), p))
    for step in STEPS:
        g = tensors(torch.float16)
        settings = decays, step - 1, BETA1, BETA2, EPS, torch.tensor([4.0]), 1
        ours.multi_tensor_lamb_stage1_cuda(CHUNK, flag, [g, p, m, v, updates], *settings)
        sizes = [ours.multi_tensor_l2norm(CHUNK, flag, [x], True)[1] for x in (p, updates)]
        ours.multi_tensor_lamb_stage2_cuda(CHUNK, flag, [p, updates], *sizes, LR, DECAY)
        exact.step(step, joined(g) / 4)
    exact.check(p, m, v)
    with pytest.raises(RuntimeError, match=f"per_tensor_update_norm must hold {len(p)} or more"):
        ours.multi_tensor_lamb_stage2_cuda(CHUNK, flag, [p, updates], decays, decays[1:], LR, 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_mixed_precision_lamb_replays_in_a_graph(flag, dtype):
    p = tensors()
    g, m, v, reduced, exact = like(p, dtype), like(p), like(p), copies(p, dtype), Lamb(p)
    lists, step = [g, p, m, v, reduced][: 4 + (dtype != torch.float32)], on_gpu(0, torch.int32)
    scaling = on_gpu(16), on_gpu(8), False, on_gpu(0), on_gpu(0.25)
    arguments = CHUNK, flag, lists, on_gpu(LR), BETA1, BETA2, EPS, step, 1, DECAY, 1, 1, *scaling

    flag.fill_(1)
    ours.multi_tensor_lamb_mp(*arguments)
    assert torch.equal(joined(p), exact.p)
    flag.zero_()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ours.multi_tensor_lamb_mp(*arguments)
    for number in STEPS:
        torch._foreach_copy_(g, tensors(dtype))
        exact.step(number, joined(g) / 8, dtype)
        step += 1
        graph.replay()
    exact.check(p, m, v, max(3e-6, torch.finfo(dtype).eps))  # an update may round the other way
    assert len(lists) == 4 or torch.equal(torch.cat(reduced), torch.cat(p).to(dtype))
