"""Triton and torch.compile in whole jobs."""

import pytest
from harness.jit_jobs import Machine
from harness.tiers import Folder, await_quiet

torch = pytest.importorskip("torch", reason="needs a GPU and PyTorch")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]

JOBS = ["tuned_matmul", "llama_step", "llama_step max-autotune", "llama_step reduce-overhead"]


@pytest.mark.parametrize("job", JOBS)
def test_neither_the_next_node_nor_a_warmed_one_compiles_a_kernel(
    programs, start_daemon, work, job
):
    if job.startswith("llama"):
        pytest.importorskip("transformers")
    tier, manifest = Folder(work), work / "job.json"
    first, second, apart = start_daemon(tier.settings), start_daemon(tier.settings), start_daemon()

    Machine(programs, work / "node", first).run(*job.split(), run=["--record", manifest])
    built = first.stats()["kinds"]["triton"]
    assert built["builds"] > 0 and built["uncached"] == 0
    await_quiet(first, tier, first.stats()["entries"])
    Machine(programs, work / "node", second).run(*job.split())
    if "max-autotune" in job:  # which tunes in each process, and builds what its timings lead to
        assert second.stats()["kinds"]["graph"]["builds"] == 0
        return
    assert second.stats()["builds"] == 0

    machine = Machine(programs, work / "node", apart)
    apart.run("warm", manifest, env={**machine.env, "CUDA_VISIBLE_DEVICES": ""})
    warmed = apart.stats()["kinds"]["triton"]["builds"]
    machine.run(*job.split())
    assert apart.stats()["kinds"]["triton"]["builds"] == warmed
