"""Which architecture is built for. The GPUs are pretended here; tests/gpu has the real one."""

import os
import subprocess
import sys

import pytest
from harness import BUILD, write
from harness.kernels import kernel

PRETENDER = BUILD / "tests/integration/libpretend_gpus.so"


def arch_of(cubin):
    flags = int.from_bytes(cubin[48:52], "little")
    return flags & 0xFF if cubin[8] == 7 else flags >> 8 & 0xFF


@pytest.fixture
def compile_on(common_daemon, work):
    """Gives the cubin's architecture, or the complaint."""
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        (work / name).symlink_to(PRETENDER)

    def compile_with(gpus, *arguments, visible=None, **env):
        env |= {"LD_LIBRARY_PATH": work, "PRETEND_GPUS": gpus, "CUDA_VISIBLE_DEVICES": visible}
        source = write(work / "k.cu", kernel())
        done = common_daemon.run(
            "compile", source, "-o", work / "out", *arguments, env=env, status=None
        )
        return done.stderr if done.returncode else arch_of((work / "out").read_bytes())

    return compile_with


def test_every_spelling_names_one_entry(common_daemon, work):
    source = write(work / "spelled.cu", kernel())
    answers = [common_daemon.compile(source, arch=arch) for arch in ("sm_90", "9.0", "90")]
    answers.append(common_daemon.json("compile", source, env={"KERNCACHE_ARCH": "9.0"}))
    answers.append(common_daemon.json("compile", source, "--", "-arch=sm_90"))
    assert {(answer["arch"], answer["key"]) for answer in answers} == {("sm_90", answers[0]["key"])}


def test_each_architecture_gets_its_own_code(common_daemon, library, work):
    source = "#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n__global__ void specific() {}\n#endif\n" + kernel()
    for _ in range(2):
        for arch, number in (("sm_80", 80), ("sm_86", 86), ("sm_90", 90), ("sm_90a", 90)):
            result = library.compile(work / "k.cu", source, arch=arch)
            assert (result.arch, arch_of(result.code)) == (arch, number)
            assert (b"specific" in result.code) == (arch == "sm_90a")


@pytest.mark.parametrize(
    ("gpus", "visible", "expected"),
    [
        ("86", None, 86),
        ("90 90 90", "2", 90),
        ("80 90", "0", 90),
        ("80 90", "1", 80),
        ("80 90 80", "0,2", 80),
        ("80 90", "0,-1,1", 90),
        ("80 90", "GPU-0", 80),
        ("80 90", "MIG-1", 90),
    ],
)
def test_the_visible_gpus_decide(compile_on, gpus, visible, expected):
    assert compile_on(gpus, visible=visible) == expected


def test_the_driver_answers_where_nvml_does_not(compile_on):
    assert compile_on("89", PRETEND_NVML_ERROR=9) == 89


def test_the_current_context_comes_before_the_visible_gpus_and_a_name_before_both(compile_on, work):
    context = {"LD_PRELOAD": work / "libcuda.so.1", "PRETEND_CONTEXT": 1}
    assert compile_on("80 90", **context) == 80
    assert compile_on("80 90", **context, KERNCACHE_ARCH="86") == 86
    assert compile_on("80 90", "--arch", "89", **context, KERNCACHE_ARCH="86") == 89


@pytest.mark.parametrize(
    ("gpus", "visible", "cause"),
    [
        ("", None, "no GPU was found"),
        ("90", "", "no GPU is visible"),
        ("90", "1", "no GPU is visible"),
        ("80 90", None, "differ (sm_90, sm_80)"),
    ],
)
def test_without_one_clear_gpu_the_error_says_how_to_name_one(compile_on, gpus, visible, cause):
    complaint = compile_on(gpus, visible=visible)
    assert cause in complaint and "--arch sm_90" in complaint and "KERNCACHE_ARCH" in complaint


def test_two_names_must_agree(compile_on):
    complaint = compile_on("", "--arch", "80", "--", "-arch=sm_90")
    assert "sm_80" in complaint and "sm_90" in complaint


def test_a_driver_that_cannot_be_used_is_refused_with_the_cause(work):
    (work / "libcuda.so.1").symlink_to(BUILD / "lib/libkerncache.so")
    env = {**os.environ, "LD_LIBRARY_PATH": work, "PYTHONPATH": BUILD / "python"}
    command = [sys.executable, "-c", "from kerncache import _native; _native.current_device()"]
    errors = subprocess.run(command, env=env, capture_output=True, text=True, check=False).stderr
    assert "cannot open the CUDA driver" in errors and "undefined symbol: cuInit" in errors
