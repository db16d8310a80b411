"""`kerncache doctor` on healthy and broken environments."""

import json
import os
import shutil
import sys

import prebuilt
import pytest
from harness import write

TORCH = os.environ.get("KERNCACHE_TEST_TORCH_OLD")


@pytest.fixture
def doctor(module_daemon, tmp_path):
    """Gives the findings by topic, having checked the exit status against them."""

    def run(*arguments, before=(), **environment):
        settings = {"KERNCACHE_PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": ""}
        settings.update(PYTHONPATH=tmp_path, XDG_CONFIG_HOME=tmp_path, **environment)
        command = *before, "doctor", "--json", *arguments
        ended = module_daemon.programs.run(
            *command, env={**module_daemon.env, **settings}, status=None
        )
        assert ended.stdout, ended.stderr
        report = json.loads(ended.stdout)
        faults = [finding for finding in report["findings"] if finding["status"] == "fault"]
        assert (ended.returncode, report["ok"]) == ((1, False) if faults else (0, True))
        assert all(finding["fix"] for finding in faults)
        return {finding["topic"]: finding for finding in report["findings"]}

    return run


def test_the_service_is_proved_by_a_build(doctor, module_daemon):
    found = doctor()
    assert {found[topic]["status"] for topic in ("nvrtc", "daemon", "store")} == {"ok"}
    assert str(module_daemon.dir) in found["store"]["text"]
    assert module_daemon.stats()["builds"] == 1
    assert {"gpu", "driver", "hook", "pytorch"} <= found.keys()


def test_a_daemon_that_does_not_answer(doctor, tmp_path):
    found = doctor(KERNCACHE_SOCKET=tmp_path / "gone")["daemon"]
    assert (found["status"], found["fix"]) == ("fault", "unset KERNCACHE_SOCKET")


def test_an_nvrtc_that_is_not_there(doctor, tmp_path):
    found = doctor(KERNCACHE_NVRTC=tmp_path / "gone.so")["nvrtc"]
    assert (found["status"], found["fix"]) == ("fault", "unset KERNCACHE_NVRTC")


def test_build_isolation_is_explained(doctor):
    for found in doctor(CUDA_EXT=1)["installing"], doctor("colossalai")["colossalai"]:
        assert found["status"] == "fault"
        for words in ("PyTorch is not found while CUDA_EXT=1", "isolated", "No prebuilt extension"):
            assert words in found["text"]


def test_a_missing_module_is_a_fault_until_the_hook_is_on(doctor, programs, tmp_path):
    write(tmp_path / "apex/__init__.py", "raise SystemExit('the framework was imported')")
    found = doctor("apex")["fused_layer_norm_cuda"]
    assert (found["status"], found["fix"]) == ("fault", "kerncache enable")
    hooked = doctor("apex", before=("run", "--", programs.bin / "kerncache"))
    assert hooked["fused_layer_norm_cuda"]["status"] == "ok"
    assert doctor("amp_C")["amp_C"]["fix"] == "export KERNCACHE_PROVIDE=amp_C"


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_device_code_is_held_against_the_gpu(doctor, tmp_path):
    path = prebuilt.for_sm_80(tmp_path, "amp_C")
    assert doctor("amp_C", KERNCACHE_ARCH="sm_86")["amp_C"]["text"].endswith("code for sm_80")
    found = doctor(path, KERNCACHE_ARCH="sm_90")["amp_C"]
    assert "holds code for sm_80, but the GPU is sm_90" in found["text"]
    assert found["fix"] == "kerncache enable"


def test_other_extensions_are_found_with_their_package(doctor, tmp_path):
    prebuilt.truncated(tmp_path, "syncbn")
    write(tmp_path / "My_Lab-1.dist-info/METADATA", "Name: My_Lab\nVersion: 1\n")
    write(tmp_path / "My_Lab-1.dist-info/RECORD", "syncbn.so,,\n")
    for found in doctor()["syncbn"], doctor("my-lab")["syncbn"]:
        assert "is truncated" in found["text"]
        assert found["fix"] == "kerncache repair my-lab"


def test_a_faulty_recipe(doctor, tmp_path):
    write(tmp_path / "kerncache/recipes/fast.INI", "[recipe]\nsources = gone.cpp\n")
    assert "nothing matches gone.cpp" in doctor("fast")["fast"]["text"]


@pytest.mark.parametrize(
    ("target", "verdict"),
    [("é x.so", "is a Windows program"), ("gone.so", "No such file"), ("..", "not a regular file")],
)
def test_plain_output_for_a_file(module_daemon, tmp_path, target, verdict):
    write(tmp_path / "é x.so", b"MZ" + bytes(100))
    environment = {"KERNCACHE_PYTHON": sys.executable}
    output = module_daemon.run("doctor", tmp_path / target, env=environment, status=1).stdout
    assert output.startswith("FAULT ")
    assert verdict in output


def test_a_name_that_is_nothing(doctor):
    for name in ("no_such_module", "json.no.such", "", "."):
        assert "is neither a file nor a module" in doctor(name)[name]["text"]


def test_wrong_usage(programs):
    assert "doctor" in programs.run("doctor", "one", "two", status=2).stderr


@pytest.mark.slow
@pytest.mark.skipif(not TORCH, reason="needs KERNCACHE_TEST_TORCH_OLD")
def test_pytorch_and_its_tools(doctor, tmp_path):
    gcc_8 = write(tmp_path / "g++", '#!/bin/sh\nexec g++ -U__GNUC__ -D__GNUC__=8 "$@"\n')
    gcc_8.chmod(0o755)
    found = doctor(KERNCACHE_PYTHON=TORCH, KERNCACHE_ARCH="sm_120", CXX=gcc_8, CUDA_HOME=tmp_path)
    assert "has no code for sm_120" in found["pytorch"]["text"]
    assert f"{gcc_8} is gcc 8" in found["compiler"]["text"]
    assert found["compiler"]["fix"].startswith("export CXX=/")
    assert found["nvcc"]["text"].startswith("none")
    assert found["headers"]["text"] == "a build may need nv/target, which cannot be found"
