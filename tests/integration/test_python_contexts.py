"""A kernel is launched in the context of its GPU, and loaded again when that is a new one."""

import os
import subprocess
import sys

import pytest
from harness import BUILD

PRELUDE = """
import ctypes, kerncache
module = kerncache.compile("__global__ void k(float *x) {}", arch="sm_90")
kernel, driver = module["k"], ctypes.CDLL("libcuda.so.1")

def retain(device):
    context = ctypes.c_void_p()
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    return context

def counts():
    loads = ctypes.c_int.in_dll(driver, "loads").value
    print(loads, *(ctypes.c_int * 2).in_dll(driver, "launches"))

driver.cuCtxSetCurrent(retain(0))
"""


@pytest.fixture
def counts_after(common_daemon, tmp_path):
    """The modules loaded, and the launches on each GPU."""
    (tmp_path / "libcuda.so.1").symlink_to(BUILD / "tests/integration/libpretend_contexts.so")

    def run(program):
        paths = {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": str(BUILD / "python")}
        command = [sys.executable, "-c", f"{PRELUDE}\n{program}\ncounts()"]
        return [*map(int, subprocess.check_output(command, env=os.environ | paths).split())]

    return run


def test_another_gpu_gets_its_own_module_and_the_current_one_stays(counts_after):
    program = "for device in (1, None, 1, None, None): kernel(1, 1, None, device=device)"
    assert counts_after(program) == [2, 3, 2]


@pytest.mark.parametrize("restart", ["", "retain(0)"], ids=["by_us", "by_the_program"])
def test_a_kernel_is_loaded_again_after_a_reset(counts_after, restart):
    both = "for device in (0, 0, 1): kernel(1, 1, None, device=device)"
    program = [both, "driver.cuDevicePrimaryCtxReset_v2(0)", restart, both]
    assert counts_after("\n".join(program)) == [3, 4, 2]
