"""Verdicts on prebuilt libraries, held against what the dynamic linker and nvcc really do."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from kerncache import _binary
from kerncache._binary import Machine, fatbin, machine
from kerncache._binary.machine import Gpu

NO_GPU = Machine()


def gpu(*archs, cuda=None):
    return Machine(tuple(Gpu("test", arch) for arch in archs), "", cuda)


def library(path, source, *flags):
    path.parent.mkdir(exist_ok=True)
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-x", "none", "-o", path, *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def verdict(path):
    """The faults as text, having checked that the real linker comes to the same answer."""
    found = _binary.faults(str(path), NO_GPU)
    load = [sys.executable, "-S", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", path]
    assert (subprocess.run(load, capture_output=True, check=False).returncode == 0) == (not found)
    return "; ".join(fault.text for fault in found)


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    folder = tmp_path_factory.mktemp("device")
    targets = {
        "sm_80": ["-gencode=arch=compute_80,code=sm_80"],
        "sm_86": ["-gencode=arch=compute_86,code=sm_86", "-Xfatbin=-compress-all"],
        "ptx_80": ["-gencode=arch=compute_80,code=compute_80"],
        "sm_90a": ["-gencode=arch=compute_90a,code=[sm_90a,compute_90a]"],
    }
    for name, flags in targets.items():
        (folder / f"{name}.cu").write_text(f"__global__ void {name}(int *x) {{ *x = 1; }}")
        command = ["nvcc", "-c", "-Xcompiler=-fPIC", f"{name}.cu", *flags]
        subprocess.run(command, cwd=folder, check=True)
    return folder


def cuda_library(objects, *names):
    path = objects / f"{'+'.join(names)}.so"
    if not path.exists():
        command = ["nvcc", "-shared", "--no-device-link", "-o", path]
        subprocess.run(command + [objects / f"{name}.o" for name in names], check=True)
    return path


def test_weak_symbols_and_those_of_the_interpreter_are_no_fault(tmp_path):
    source = """
        extern int optional(void) __attribute__((weak)), Py_IsInitialized(void), puts(const char *);
        int f(void) { return optional ? optional() : Py_IsInitialized() + puts(""); }"""
    assert verdict(library(tmp_path / "sain et sauf é.so", source)) == ""


@pytest.mark.parametrize(
    ("symbol", "blame"),
    [
        ("_ZN2at4_ops5zeros4callE", "was built for another PyTorch"),
        ("PyUnicode_Gone", "was built for another Python"),
        ("helper", "does not link"),
    ],
)
def test_an_undefined_symbol_is_named_and_blamed(tmp_path, symbol, blame):
    path = library(tmp_path / "a.so", f"int {symbol}(void); int f(void) {{ return {symbol}(); }}")
    assert verdict(path) == f"{blame}: undefined symbol {symbol}"


def test_nothing_is_run(tmp_path):
    mark = tmp_path / "ran"
    source = f"""#include <stdio.h>
        __attribute__((constructor)) static void start(void) {{ fopen("{mark}", "w"); }}"""
    needed = library(tmp_path / "libneeded.so", source)
    path = library(tmp_path / "a.so", source, "-Wl,--no-as-needed", needed)
    assert _binary.faults(str(path), NO_GPU) == []
    assert not mark.exists()


@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
def test_libraries_are_searched_as_the_linker_does(tmp_path, monkeypatch, tags):
    lib = tmp_path / "lib"
    library(lib / "libinner.so", "int inner;")
    library(lib / "libouter.so", "extern int inner; int *outer = &inner;", f"-L{lib}", "-linner")
    flags = [f"-L{lib}", "-louter", f"-Wl,{tags},-rpath,$ORIGIN/lib"]
    path = library(tmp_path / "a.so", "extern int *outer; int f(void) { return *outer; }", *flags)

    # An RPATH is handed down to dependencies, and a RUNPATH is not.
    inherited = tags == "--disable-new-dtags"
    assert verdict(path) == ("" if inherited else "needs libinner.so, which cannot be found")
    lib.rename(tmp_path / "moved")
    assert verdict(path) == "needs libouter.so, which cannot be found"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "moved"))
    assert verdict(path) == ""


def test_a_symbol_must_have_the_version_asked_for(tmp_path):
    def runtime(version):
        (tmp_path / "map").write_text(f"{version} {{ global: g; }};")
        library(tmp_path / "librun.so", "int g;", f"-Wl,--version-script={tmp_path}/map")

    runtime("GLIBCXX_9")
    flags = [f"-L{tmp_path}", "-lrun", "-Wl,-rpath,$ORIGIN"]
    path = library(tmp_path / "a.so", "extern int g; int f(void) { return g; }", *flags)
    assert verdict(path) == ""
    runtime("GLIBCXX_8")
    assert verdict(path) == "needs a newer C or C++ runtime: undefined symbol g@GLIBCXX_9"


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda good: b"", "is empty"),
        (lambda good: good[:20], "is truncated: it has 20 of"),
        (lambda good: good[:5000], "is truncated: it has 5000 of"),
        (lambda good: good[:18] + b"\x15\0" + good[20:], "is built for ppc64le"),
        (lambda good: good[:4] + b"\1" + good[5:], "is built for a 32-bit"),
        (lambda good: good[:16] + b"\1\0" + good[18:], "is not a shared library"),
        (lambda good: b"MZ" + good, "is a Windows program or DLL"),
        (lambda good: b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (lambda good: b"<html>404</html>", "is not an ELF file"),
    ],
)
def test_a_truncated_or_foreign_file_gets_a_verdict(tmp_path, damage, expected):
    path = library(tmp_path / "a.so", "int x = 1;")
    path.write_bytes(damage(path.read_bytes()))
    assert verdict(path).startswith(expected)


def test_what_is_no_file_gets_a_verdict(tmp_path):
    assert verdict(tmp_path) == "is not a regular file"
    assert verdict(tmp_path / "absent.so") == "cannot be read: No such file or directory"


def test_damage_anywhere_gives_a_verdict_and_no_exception(tmp_path, objects):
    stand_ins = "".join(
        f"void __cuda{name}(void) {{}} " for name in ("RegisterFatBinary", "RegisterFunction")
    )
    good = library(tmp_path / "a.so", stand_ins, objects / "sm_90a.o").read_bytes()
    unit = good.index(b"\x50\xed\x55\xba")
    tables = [*range(3000), *range(unit, unit + 100), *range(len(good) - 2200, len(good))]
    chance = random.Random(5)
    kinds = set()
    for _ in range(1500):
        bad = bytearray(good)
        for at in chance.sample(tables, 6):
            bad[at] = chance.choice([0, 1, 0x7F, 0xFF, chance.randrange(256)])
        (tmp_path / "bad.so").write_bytes(bad)
        kinds |= {fault.kind for fault in _binary.faults(str(tmp_path / "bad.so"), gpu(80))}
    assert kinds >= {"file", "symbol", "gpu"}


def test_architectures_of_objects_and_libraries(objects, tmp_path):
    assert _binary.architectures((objects / "sm_90a.o").read_bytes()) == {"sm_90a", "compute_90a"}
    both = cuda_library(objects, "sm_86", "ptx_80")
    assert _binary.architectures(both.read_bytes()) == {"sm_86", "compute_80"}
    assert _binary.architectures(library(tmp_path / "a.so", "int x;").read_bytes()) == set()


@pytest.mark.parametrize(
    "flags", [[], ["-lineinfo", "-Xptxas=-O2"], ["-Xfatbin=--ident=12345678"]], ids=" ".join
)
def test_architectures_that_are_compressed_together(tmp_path, flags):
    if "KERNCACHE_TEST_NVCC_NEW" not in os.environ:
        pytest.skip("needs the wheels of nvcc 13.5, in the folder KERNCACHE_TEST_NVCC_NEW")
    nvcc = f"{os.environ['KERNCACHE_TEST_NVCC_NEW']}/nvidia/cu13/bin/nvcc"
    targets = ["80,code=[sm_80,sm_86]", "90a,code=[sm_90a,compute_90a]"]
    targets += ["120,code=[sm_120,sm_121,compute_120]"]
    flags = [*flags, *(f"-gencode=arch=compute_{target}" for target in targets)]
    (tmp_path / "k.cu").write_text("__global__ void k(int *x) { *x = 1; }")
    subprocess.run([nvcc, "-c", "k.cu", "--concat", *flags], cwd=tmp_path, check=True)
    code = (tmp_path / "k.o").read_bytes()
    assert b"\0\1\1\1" in code  # an entry of kind 0x100
    cubins = {"sm_80", "sm_86", "sm_90a", "sm_120", "sm_121"}
    assert _binary.architectures(code) == cubins | {"compute_90a", "compute_120"}


@pytest.mark.parametrize(
    ("names", "runs_on"),
    [
        (["sm_80"], {80, 86}),
        (["sm_86"], {86}),
        (["ptx_80"], {80, 86, 90, 120}),
        (["sm_90a"], {90}),
        (["sm_86", "ptx_80"], {86}),
        (["sm_90a", "ptx_80"], {80, 86, 90, 120}),
        (["sm_80", "sm_86"], {80, 86}),  # a source for each architecture
    ],
)
def test_which_gpus_a_library_runs_on(objects, names, runs_on):
    path = str(cuda_library(objects, *names))
    fit = {arch for arch in (75, 80, 86, 90, 120) if not _binary.faults(path, gpu(arch))}
    assert fit == runs_on


@pytest.mark.parametrize("name", ["cublas/lib/libcublasLt.so.12", "cusparse/lib/libcusparse.so.12"])
def test_nvidias_libraries_choose_their_sources_by_the_gpu(name):
    if "KERNCACHE_TEST_TORCH_OLD" not in os.environ:
        pytest.skip("needs the libraries that come with KERNCACHE_TEST_TORCH_OLD")
    (path,) = Path(os.environ["KERNCACHE_TEST_TORCH_OLD"]).parents[1].glob(f"lib/*/*/nvidia/{name}")
    faults = _binary.faults(str(path), gpu(35, 75, 80, 86, 89, 90))
    assert [fault.text[-5:] for fault in faults if fault.kind == "gpu"] == ["sm_35"]


def test_every_gpu_of_the_machine_must_be_served(objects):
    (fault,) = _binary.faults(str(cuda_library(objects, "sm_80")), gpu(80, 90))
    assert fault == _binary.Fault("gpu", "holds code for sm_80, but the GPU is sm_90")


def test_ptx_needs_a_driver_as_new_as_its_compiler(objects):
    path = str(cuda_library(objects, "ptx_80"))
    assert [fault.kind for fault in _binary.faults(path, gpu(90, cuda=(11, 4)))] == ["driver"]
    assert _binary.faults(path, gpu(90, cuda=(99, 0))) == []
    needs = {(7, 8): (11, 8), (8, 5): (12, 5), (8, 7): (12, 8), (9, 0): (13, 0)}
    assert {isa: fatbin.Image(True, 80, "", isa).driver_needed for isa in needs} == needs


def test_family_code_runs_within_its_family():
    image = fatbin.Image(True, 100, "f", (9, 0))
    assert [arch for arch in (90, 100, 103, 120) if image.suits(arch)] == [100, 103]


@pytest.mark.parametrize(
    ("environment", "archs"),
    [
        ({}, [80, 90]),
        ({"CUDA_VISIBLE_DEVICES": ""}, []),
        ({"CUDA_VISIBLE_DEVICES": "GPU-b"}, [90]),
        ({"CUDA_VISIBLE_DEVICES": "1"}, [80, 90]),
        ({"CUDA_VISIBLE_DEVICES": "1,-1,0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, [90]),
        ({"CUDA_VISIBLE_DEVICES": "-1", "KERNCACHE_ARCH": "12.0"}, [120]),
        ({"CUDA_VISIBLE_DEVICES": "-1", "KERNCACHE_ARCH": "9.0a+PTX"}, [90]),
    ],
)
def test_only_visible_gpus_count(monkeypatch, environment, archs):
    installed = Machine((Gpu("A100", 80, "GPU-a1"), Gpu("H100", 90, "GPU-b2")))
    monkeypatch.setattr(machine, "_installed", lambda: installed)
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "KERNCACHE_ARCH"):
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert [found.arch for found in machine.this_machine().gpus] == archs
