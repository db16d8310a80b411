"""What the hook does when a listed module is imported: healthy, missing, unfit, or by a recipe."""

import os
import shutil
import subprocess
import sys

import prebuilt
import pytest
from harness import write

TORCH = os.environ.get("KERNCACHE_TEST_FRAMEWORKS")
needs_torch = pytest.mark.skipif(not TORCH, reason="needs KERNCACHE_TEST_FRAMEWORKS")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
slow = pytest.mark.slow


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site é").mkdir()
    return tmp_path / "site é"


@pytest.fixture
def python(module_daemon, site):
    """Runs code under the hook, which must leave the site as it was."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in site.rglob("*")}

    def run(code, interpreter=sys.executable, status=0, **environment):
        before = contents()
        settings = {"PYTHONPATH": site, "PYTHONDONTWRITEBYTECODE": 1, "CUDA_VISIBLE_DEVICES": ""}
        settings["XDG_CONFIG_HOME"] = site.parent / "config"
        command = "run", "--", interpreter, "-c", code
        ended = module_daemon.run(*command, status=status, env={**settings, **environment})
        assert contents() == before
        return ended

    return run


def notices(ended):
    lines = ended.stderr.splitlines()
    return [line.removeprefix("kerncache: ") for line in lines if line.startswith("kerncache: ")]


def test_a_healthy_module_is_left_alone(python, site):
    path = prebuilt.healthy(site, "amp_C")
    ended = python("import amp_C; print(amp_C.__file__, type(amp_C.__loader__).__name__)")
    assert (ended.stdout, ended.stderr) == (f"{path} ExtensionFileLoader\n", "")


def test_a_module_written_in_python_is_left_alone(python, site):
    write(site / "amp_C.py", "print('mine')")
    assert python("import amp_C").stdout == "mine\n"


def test_the_hook_watches_every_provided_module(python):
    python(
        "import _kerncache_hook as hook; from kerncache._compat.provided import MODULES\n"
        "assert all({n, n.rpartition('.')[0] + '.'} & hook.FINDERS.keys() for n in MODULES)"
    )


@pytest.mark.parametrize(
    ("name", "packages", "environment"),
    [
        ("fused_layer_norm_cuda", [], {}),
        ("fused_layer_norm_cuda", ["apex"], {"KERNCACHE_DISABLE": 1}),
        ("amp_C", ["apex"], {}),
        ("fused_adam_cuda", ["apex"], {}),
        ("colossalai._C.fused_optim", ["colossalai", "colossalai/_C"], {}),
    ],
)
def test_no_module_appears_unasked(python, site, name, packages, environment):
    for package in packages:
        write(site / package / "__init__.py", "")
    ended = python(f"import {name}", status=1, **environment)
    assert f"ModuleNotFoundError: No module named '{name}'" in ended.stderr
    assert notices(ended) == []


def test_an_unfit_module_without_a_replacement_names_the_cause(python, site):
    path = prebuilt.truncated(site, "colossalai._C.moe")
    write(site / "colossalai/__init__.py", "")
    error = python("import colossalai._C.moe", status=1).stderr.splitlines()[-1]
    assert error.startswith(
        f"ImportError: colossalai._C.moe cannot be used, as {path} is truncated"
    )


@slow
@needs_torch
def test_missing_modules_are_provided(python, site):
    write(site / "apex/__init__.py", "")
    ended = python(
        "import fused_layer_norm_cuda as norm, amp_C\n"
        "print(norm.rms_backward_affine.__name__, amp_C.multi_tensor_l2norm.__name__)\n"
        "assert not hasattr(amp_C, 'multi_tensor_lion')\n"
        "amp_C.multi_tensor_lion",
        TORCH,
        status=1,
        KERNCACHE_PROVIDE="amp_C",
    )
    assert ended.stdout == "rms_backward_affine multi_tensor_l2norm\n"
    assert notices(ended) == [
        f"{name} is provided by kerncache's own kernels, as it is not installed"
        for name in ("fused_layer_norm_cuda", "amp_C")
    ]
    assert "provided by kerncache, which has no multi_tensor_lion" in ended.stderr


@slow
@needs_torch
@needs_nvcc
def test_unfit_modules_are_provided(python, site):
    write(site / "colossalai/__init__.py", "")
    reasons = {
        "colossalai._C.layer_norm": (
            prebuilt.for_another_pytorch,
            f"was built for another PyTorch: undefined symbol {prebuilt.GONE}",
        ),
        "amp_C": (prebuilt.for_sm_80, "holds code for sm_80, but the GPU is sm_90"),
        "fused_layer_norm_cuda": (prebuilt.truncated, "is truncated: it has 5000 of"),
    }
    expected = [
        f"{name} is provided by kerncache's own kernels, as {make(site, name)} {reason}"
        for name, (make, reason) in reasons.items()
    ]
    code = f"import {', '.join(reasons)}; colossalai._C.layer_norm.forward_affine"
    said = notices(python(code, TORCH, KERNCACHE_ARCH="sm_90"))
    assert [line[: len(start)] for line, start in zip(said, expected)] == expected
    assert (
        python("import amp_C; print(amp_C.__doc__)", KERNCACHE_ARCH="sm_86").stdout == "prebuilt\n"
    )


@slow
@needs_torch
def test_a_recipe_rebuilds_a_module_and_follows_its_sources(python, site):
    path = prebuilt.for_another_pytorch(site, "mylab._fast")
    write(site / "mylab/__init__.py", "")
    source = prebuilt.SOURCE.replace('"prebuilt", -1', "GREETING WHO, -1") % "_fast"
    write(site / "mylab/csrc/fast.cpp", '#include "who.h"\n' + source)
    recipe = write(
        site.parent / "config/kerncache/recipes/mylab._fast.ini",
        "[recipe]\npackage = mylab\nsources = csrc/*.cpp\ninclude = 'my headers'\n"
        "cxx_flags = -std=c++14 '-DGREETING=\"hello, \"'\n",
    )
    for who in ("world", "moon"):
        write(
            site / "mylab/my headers/who.h",
            f'static_assert(__cplusplus > 201402);\n#define WHO "{who}"',
        )
        ended = python("from mylab import _fast; print(_fast.__doc__)", TORCH)
        assert ended.stdout == f"hello, {who}\n"
        assert notices(ended)[0].startswith(
            f"mylab._fast is built by the recipe {recipe}, as {path} was"
        )


@slow
@needs_torch
def test_deepspeed_builds_an_op_that_it_would_refuse(python, site):
    write(site / "answer.cpp", prebuilt.SOURCE.replace("prebuilt", "rebuilt") % "answer")
    prebuilt.healthy(site, "answer_op")
    code = f"""
import deepspeed.git_version_info as record
from deepspeed.ops.op_builder.builder import OpBuilder

class Answer(OpBuilder):
    def absolute_name(self): return "answer_op"
    def sources(self): return [{str(site / "answer.cpp")!r}]

record.installed_ops["answer"] = True
record.torch_info["version"] = "1.13"
print(Answer("answer").load().__doc__)
"""
    write(site / "bin/ninja", "#!/bin/sh\nexit 1\n").chmod(0o755)  # which DeepSpeed asks for
    settings = {"DS_ACCELERATOR": "cpu", "PATH": f"{site}/bin:{os.environ['PATH']}"}
    ended = python(code, TORCH, **settings)
    assert ended.stdout.endswith("rebuilt\n")
    assert "answer_op is built from its sources, as it was built for PyTorch 1.13" in ended.stderr


@slow
@needs_torch
@needs_nvcc
def test_a_list_of_architectures_gains_the_gpu_unless_it_says_native(python):
    code = """
import os
from kerncache._compat.mending import load_mended

for listed in ("8.0", "8.0 9.0a", "native"):
    os.environ["TORCH_CUDA_ARCH_LIST"] = listed
    load_mended(lambda **_: print(os.environ["TORCH_CUDA_ARCH_LIST"]), "op", ["op.cu"])

os.environ.update(TORCH_CUDA_ARCH_LIST="8.0", KERNCACHE_ARCH="sm_990")
load_mended(lambda **_: print(os.environ["TORCH_CUDA_ARCH_LIST"]), "op", ["op.cu"])
"""
    *lists, with_unknown = python(code, TORCH, KERNCACHE_ARCH="sm_90").stdout.splitlines()
    assert lists == ["8.0;9.0", "8.0 9.0a", "native"]
    known = subprocess.check_output(["nvcc", "--list-gpu-arch"], text=True).split()
    newest = max(int(name.removeprefix("compute_")) for name in known)
    assert with_unknown == f"8.0;{newest / 10}+PTX"
