"""The JITs that run nvcc, as far as they are installed beside pytest."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

import pytest
from harness.nvcc_callers import first_call
from harness.recheck import report_of
from harness.tiers import Folder, await_quiet

torch = pytest.importorskip("torch", reason="needs a GPU and PyTorch")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]

PROGRAMS = {
    "flashinfer": "flashinfer_attention",
    "deep_gemm": "deep_gemm_matmul",
    "tilelang": "tilelang_matmul",
    "pycuda": "pycuda_polynomial",
}


@pytest.mark.parametrize("package", PROGRAMS)
def test_the_next_node_compiles_nothing_and_gets_the_same_result(
    programs, start_daemon, work, package
):
    if not find_spec(package):
        pytest.skip(f"needs {package}")
    if package == "deep_gemm" and torch.cuda.get_device_capability()[0] not in (9, 10):
        pytest.skip("needs a GPU that DeepGEMM supports")
    run, tier = partial(first_call, programs, PROGRAMS[package]), Folder(work)
    first, second = start_daemon(tier.settings), start_daemon(tier.settings)

    with ThreadPoolExecutor() as pool:
        plain, cold = pool.map(run, [None, first])
    builds = first.stats()["kinds"]["command"]["builds"]
    await_quiet(first, tier, builds)
    warm = run(second)

    assert plain["digest"] == cold["digest"] == warm["digest"]
    assert second.stats()["fetched"] == builds > 0
    for row in second.json("log")["builds"]:
        assert "it has the argument" in row["reason"]  # such as --version or --preprocess

    # A folder of a random name can end up in symbols or line info, and then nothing is compared.
    rechecked = run(second, option="--recheck")
    same, different, excused = report_of(rechecked["ended"]).counts
    assert rechecked["digest"] == plain["digest"]
    assert (same + excused, different) == (builds, 0)
    assert package != "flashinfer" or same == builds
