"""Sources as people write them for nvcc, built by NVRTC. test_nvcc.py has those that it refuses."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import ARCH, write
from harness.kernels import entry_points
from harness.nvrtc import EVERY_VERSION, TOOLKIT, nvrtc_of

PROGRAMS = Path(__file__).parent / "programs"
SCALE = """\
// Scales the values; d\xe9j\xe0 vu, \xff.
#define SCALED(v) \\
    ((v) * FACTOR)
extern "C" __global__ void scale(float *values) { values[threadIdx.x] = SCALED(values[0]); }
"""
PLAIN = "#define FACTOR 3\n" + SCALE


@pytest.fixture
def build(module_daemon, work):
    """Gives the JSON, with the code in it. With no nvcc to fall back on, it is NVRTC's."""

    def run(source, *arguments, name="kernel.cu", **options):
        path = source if isinstance(source, Path) else write(work / name, source)
        env = {"KERNCACHE_NVCC": work / "none"}
        answer = module_daemon.compile(path, "-o", work / "out", *arguments, env=env, **options)
        assert answer["compiler"] == "nvrtc"
        return answer | {"code": (work / "out").read_bytes()}

    return run


@pytest.fixture
def refusal(module_daemon, work):
    def run(source, *arguments, status=1, arch=ARCH):
        path = write(work / "kernel.cu", source)
        return module_daemon.run("compile", path, "--arch", arch, *arguments, status=status).stderr

    return run


@pytest.fixture(params=EVERY_VERSION)
def nvrtc(request):
    return nvrtc_of(request.param)


@pytest.mark.parametrize("name", ["standard_library.cu", "standard_templates.cu"])
def test_standard_headers_work_in_every_version(build, nvrtc, name):
    answer = build(PROGRAMS / name, "--nvrtc", nvrtc)
    assert len(entry_points(answer["code"])) == 1
    assert "warning" not in answer["log"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["standard_library.cu", "standard_templates.cu"])
def test_nvcc_agrees_with_the_stand_ins(build, work, name):
    command = [TOOLKIT / "bin/nvcc", "-cubin", "-arch", ARCH, "--expt-relaxed-constexpr"]
    subprocess.run([*command, PROGRAMS / name, "-o", work / "nvcc.cubin"], check=True)
    assert entry_points(build(PROGRAMS / name)["code"]) == entry_points(
        (work / "nvcc.cubin").read_bytes()
    )


def test_toolkit_headers_need_no_option_wherever_they_lie(build, nvrtc):
    source = """\
#include <cuda.h>
#include <cuda_runtime.h>
#include <device_launch_parameters.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>
#include <cuda/std/type_traits>
extern "C" __global__ void widen(const __nv_bfloat16 *in, __half *out)
{
    out[blockIdx.x] = __float2half(__bfloat162float(in[blockIdx.x]));
}
"""
    assert entry_points(build(source, "--nvrtc", nvrtc)["code"]) == {"widen"}


@pytest.mark.slow
def test_cub_block_header_works_after_standard_ones(build):
    source = """\
#include <cstdint>
#include <cmath>
#include <cub/block/block_scan.cuh>
extern "C" __global__ void running_sum(int64_t *values)
{
    __shared__ cub::BlockScan<int64_t, 128>::TempStorage room;
    cub::BlockScan<int64_t, 128>(room).InclusiveSum(values[threadIdx.x], values[threadIdx.x]);
}
"""
    assert "running_sum" in entry_points(build(source)["code"])


@pytest.mark.slow
def test_three_versions_work_side_by_side(build):
    for outcome in ("compiled", "hit"):
        answers = [build("// 3\n" + PLAIN, "--nvrtc", nvrtc_of(n)) for n in (11, 12, 13)]
        assert [a["outcome"] for a in answers] == [outcome] * 3
        assert [a["toolchain"][:8] for a in answers] == ["nvrtc-11", "nvrtc-12", "nvrtc-13"]
        assert len({a["code"] for a in answers}) == 3


def test_own_header_comes_before_a_stand_in(build, work):
    source = "#include <stdint.h>\n#ifndef FACTOR\n#define FACTOR 2\n#endif\n" + SCALE
    (work / "include").mkdir()
    before = build(source, "--", "-I", work / "include")
    write(work / "include/stdint.h", "#define FACTOR 3\n")
    assert (
        before["code"]
        != build(source, "--", "-I", work / "include")["code"]
        == build(PLAIN)["code"]
    )


SAVED = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "latin-1": lambda text: text.encode("latin-1"),
    "no-last-newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_how_files_are_saved_changes_nothing(build, work, save):
    write(work / "my größe/é è/scale.h", save(SCALE))
    including = save('#define FACTOR 3\n#include "scale.h"\n')
    clean = build(PLAIN)["code"]
    assert build(save(PLAIN), name="my größe/kernel.cu")["code"] == clean
    assert build(including, "--", f"-I{work}/my größe/é è")["code"] == clean


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_utf16_is_named(refusal, work, encoding):
    assert "kernel.cu: error: the file is in UTF-16" in refusal(PLAIN.encode(encoding))
    write(work / "wide.h", PLAIN.encode(encoding))
    assert f"{work}/wide.h: error: the file is in UTF-16" in refusal('#include "wide.h"\n')


def test_options_of_nvcc_are_translated_or_dropped(build):
    usual = "-O3 -g -Xcompiler -fPIC,-Wall --expt-relaxed-constexpr -std c++17 -D FACTOR=3,B=1 -lm"
    usual += " -gencode arch=compute_80,code=sm_80 -Xptxas -v -t 4 -m64 -use_fast_math"
    answer = build(SCALE, "--", *usual.split())
    assert answer["code"] != build(PLAIN)["code"]
    assert answer["code"] == build(PLAIN, "--", "--use_fast_math", "--ptxas-options=-v")["code"]
    assert "registers" in answer["log"]


@pytest.mark.parametrize("option", ["--keep", "-MD", "-Xptxas=--options-file=x"])
def test_other_options_are_refused_by_name(refusal, option):
    assert option.removeprefix("-Xptxas=") in refusal(PLAIN, "--", option, status=2)


TEMPLATE = "namespace tiles { template <class T, int N> __global__ void fill(T *p) { *p = N; } }"


def test_template_is_built_by_its_name(build):
    answer = build(TEMPLATE, "--name", "tiles::fill<short, 7>")
    assert entry_points(answer["code"]) == {answer["names"]["tiles::fill<short, 7>"]}


def test_template_without_a_name_gets_the_fix(build, refusal):
    assert "--name" in build(TEMPLATE)["log"]
    assert "--name 'tiles::fill<...>'" in refusal(TEMPLATE, "--name", "tiles::fill")


def test_missing_header_lists_the_folders(refusal, work):
    message = refusal('#include "shapes.h"\n', "--", f"-I{work}/first")
    note = message[message.index("note: shapes.h is in none of these folders") :].split()
    assert note.index(str(work)) < note.index(f"{work}/first") < len(note) - 1
    assert not re.search(r"\B/kerncache/", message)


def test_instruction_names_its_architecture(build, refusal):
    source = '__global__ void commit() { asm volatile("wgmma.commit_group.sync.aligned;"); }'
    assert "build with --arch sm_90a" in refusal(source, arch="sm_90")
    assert build(source, arch="sm_90a")["arch"] == "sm_90a"


def test_undefined_type_names_its_header(refusal):
    assert "add #include <cuda_fp16.h>" in refusal("__global__ void zero(__half *p) {}")
