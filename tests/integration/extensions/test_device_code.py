"""Extensions with CUDA sources, which build and load without a GPU."""

import os
import shutil
from pathlib import Path

import pytest
from kerncache._torch.architectures import find_missing
from kerncache._torch.plan import OUTPUT, Compile, Plan
from projects import CACHED, PLAIN, cuda_home

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")]


def test_a_native_gpu_that_no_flag_shows_is_not_cached(newest):
    """Its entry would serve every other GPU too."""
    newest.write("kernel.cu", "__global__ void kernel() {}\n")
    newest.options["sources"].append("kernel.cu")
    newest.environment.update(TORCH_CUDA_ARCH_LIST="8.0", NVCC_APPEND_FLAGS="-arch=native")
    prelude = f"import {PLAIN} as plain\nplain.CUDA_HOME = {cuda_home()!r}\n"
    process = newest.run(prelude + newest.code(CACHED))
    assert process.wait() == "1"
    assert "is left to PyTorch, as a variable or a script has it built for" in process.stderr


def test_cuda_code_is_built_for_the_architectures_asked_for(newest):
    home = cuda_home()
    newest.folder = newest.folder.rename(newest.root / "with space")
    newest.write("kernel.cu", "__global__ void kernel(const char **out) { *out = __FILE__; }\n")
    newest.options["sources"].append("kernel.cu")
    prelude = (
        f"import {PLAIN} as plain\nplain.CUDA_HOME = {home!r}\nfrom kerncache import _binary\n"
    )
    then = """
code = open(module.__file__, "rb").read()
print(*_binary.architectures(code), b"/kerncache/source/kernel.cu" in code)
"""
    for arch in ("8.0", "9.0"):
        newest.environment["TORCH_CUDA_ARCH_LIST"] = arch
        found = newest.run(prelude + newest.code(CACHED, then)).wait()
        assert found == f"sm_{arch.replace('.', '')} True"
    assert newest.compiled() == ["module.cpp"]

    # It says that it builds what it was asked for, and does not.
    script = f"""#!/bin/sh
case "$*" in *--dryrun*) exec {home}/bin/nvcc "$@"; esac
exec {home}/bin/nvcc $(echo "$@" | sed s/_90/_80/g)
"""
    newest.write("../tools/nvcc", script).chmod(0o755)
    newest.folder = newest.folder.rename(newest.root / "plain")
    newest.environment["PYTORCH_NVCC"] = str(newest.root / "tools/nvcc")
    process = newest.run(prelude + newest.code(CACHED, then))
    assert process.wait() == "sm_80 True"
    assert "not cached: it holds no code for sm_90" in process.stderr


def architectures_of_a_hit(project, flags):
    """Builds a kernel, which must be cached without a word."""
    project.write("kernel.cu", "__global__ void kernel() {}\n")
    project.options.update(sources=["kernel.cu"], extra_cuda_cflags=flags, is_python_module=False)
    then = "print(*sorted(_binary.architectures(open(module, 'rb').read())))"
    before = f"from kerncache import _binary\npytorch.CUDA_HOME = {cuda_home()!r}"
    cold = project.hooked(before, then=then)
    found = cold.wait()
    assert "kerncache:" not in cold.stderr
    project.options["verbose"] = True
    warm = project.hooked(before, then=then)
    assert (warm.wait(), f"{project.name}: hit" in warm.stderr) == (found, True)
    return found


@pytest.mark.parametrize(
    ("flags", "found"),
    [
        ("-gencode arch=compute_100f,code=sm_100", "sm_100f"),
        ("-arch=sm_80 -arch=sm_86", "compute_86 sm_86"),
        ("-arch=compute_80 -code=sm_86 --no-align-double -Xcicc -O1", "sm_86"),
        ("-arch=sm_90a -Xfatbin=-compress-all", "compute_90 compute_90a sm_90a"),
    ],
)
def test_nvcc_decides_what_its_flags_mean(newest, flags, found):
    assert architectures_of_a_hit(newest, flags.split()) == found


@pytest.mark.parametrize("arch", ["sm_86", "8.6"])
def test_kerncache_arch_stands_for_a_gpu(newest, arch):
    newest.environment.update(TORCH_CUDA_ARCH_LIST="", CUDA_VISIBLE_DEVICES="", KERNCACHE_ARCH=arch)
    assert architectures_of_a_hit(newest, []) == "compute_86 sm_86"


@pytest.mark.parametrize(
    ("flags", "planned"),
    [
        ("-arch=sm_80 -arch=sm_90a", ["compute_90", "sm_90"]),
        ("-gencode arch=compute_100f,code=sm_100", ["sm_100"]),
        ("-gencode arch=compute_80,code=[sm_80,sm_86]", ["sm_80", "sm_86"]),
        ("-arch=sm_80 -rdc=true", []),
        ("-arch=sm_80 -dlto", []),
        ("-arch=sm_80 -x c++", []),
        ("--frobnicate", []),
    ],
)
def test_what_nvcc_says_that_it_will_build(flags, planned):
    step = Compile("k.cu", ["nvcc", *flags.split(), "-c", "k.cu", "-o", OUTPUT], cuda=True)
    plan = Plan("k", [step], [], dict(os.environ), "")
    assert find_missing(plan, Path("/bin/sh").read_bytes()) == planned
