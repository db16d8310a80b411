"""nvcc's stages as the engine runs them, held against nvcc itself.

KERNCACHE_TEST_SOURCES names a folder of further sources to compare, each with its own headers.
"""

import ctypes
import os
import pty
import re
import shutil
from pathlib import Path

import pytest
from compilers import KERNEL, needs_clang, needs_nvcc

pytestmark = [needs_nvcc, pytest.mark.slow]

TOOLKITS = {
    "machine": shutil.which("nvcc"),
    "old": os.path.expandvars("$KERNCACHE_TEST_NVCC_OLD/bin/nvcc"),
    "new": os.path.expandvars("$KERNCACHE_TEST_NVCC_NEW/nvidia/cu13/bin/nvcc"),
}

# nvcc's module id has the name of the first definition, and with a long one is as long as ours.
FIRST = "int the_first_definition() { return 0; }\n"
NAMES = """#include "héader 1.h"
#include <system.h>
#ifdef __CUDA_ARCH__
#include "device.h"
#endif
namespace { __global__ void hidden(int *x) { int unused; *x = 1; } }
static __device__ int counter;
static __global__ void count() { counter++; }
template <class F> __global__ void apply(F f, int *x) { *x = f(*x); }
extern "C" int ENTRY(int *x, int launch)
{
    if (launch) {
        hidden<<<1, 1>>>(x);
        count<<<1, 1>>>();
        apply<<<1, 1>>>([=] __device__(int y) { return y + launch; }, x);
    }
    return VALUE;
}
"""
COMMON = "--extended-lambda -isystem system -DENTRY=entry -Xfatbin=-compress=false"
TWO = "-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=[sm_90,compute_90]"

_GENERATED = re.compile(rb"_[0-9a-f]{8}(_\d+_\w+?_cu_)[0-9a-f]{8}")
_TEMPORARY = re.compile(rb"(/[^\s\0\"]*/)?tmpxft_[0-9a-f]{8}_|(?<=nv_debug_ptx_txt\.)\d+")


@pytest.fixture(params=TOOLKITS)
def nvcc(request):
    if not os.path.exists(TOOLKITS[request.param]):
        pytest.skip(f"needs the {request.param} nvcc")
    return TOOLKITS[request.param]


@pytest.fixture
def project(shell):
    shell.write("k.cu", FIRST + NAMES)
    shell.write("héader 1.h", "#define VALUE 1\n")
    shell.write("system/system.h", "#pragma once\n")
    shell.write("device.h", "#warning for the device\n")
    return shell


def without_generated_names(content):
    return _TEMPORARY.sub(b"", _GENERATED.sub(rb"_00000000\g<1>00000000", content))


def outcome(run, words, folder):
    """All that a command leaves."""
    done = run(*words, status=None)
    streams = re.sub(r"Compile time = .*", "", done.stdout + "\0" + done.stderr).encode()
    left = {"status": str(done.returncode).encode(), "streams": streams}
    for path in [*folder.glob("*.o"), *folder.glob("*.d")]:
        left[path.suffix] = path.read_bytes()
        path.unlink()
    return left


def assert_as_nvcc(shell, words):
    plain, ours = (outcome(run, words, shell.folder) for run in (shell.plain, shell.launch))
    assert list(ours) == list(plain)
    for part in plain:
        is_same = without_generated_names(ours[part]) == without_generated_names(plain[part])
        assert is_same, (part, ours[part][-300:], plain[part][-300:])
    return ours


def build_again(shell, words):
    shell.daemon.run("gc", "--all")
    return outcome(shell.launch, words, shell.folder)


def was_staged(left):
    """nvcc names its temporary files after its process id, which is smaller."""
    return int(re.search(rb"tmpxft_([0-9a-f]{8})", left[".o"])[1], 16) >= 1 << 31


@pytest.mark.parametrize("options", [f"-c {TWO} -O2 -MD", "-dc -MMD -MP -MT t"])
def test_each_toolkit_gives_nvccs_result_in_every_run(project, nvcc, options):
    words = [nvcc, *options.split(), *COMMON.split(), "k.cu", "-o", "k 1.o"]
    ours = assert_as_nvcc(project, words)
    assert ours["status"] == b"0" and b"unused" in ours["streams"] and was_staged(ours)
    assert build_again(project, words) == ours


@pytest.mark.parametrize("nvcc", ["old"], indirect=True)
def test_lto_ir_repeats_and_links_to_nvccs_code(project, nvcc):
    """The IR itself is scrambled, so its names cannot be taken out. Wheels cannot link it."""
    options = ["-dlto", "-arch=sm_80"]
    words, cubins = [nvcc, "-dc", *options, *COMMON.split(), "k.cu"], []
    for run in (project.plain, project.launch):
        run(*words)
        project.plain(nvcc, "-dlink", "-cubin", *options, "k.o", "-o", "k.cubin")
        cubins.append(without_generated_names((project.folder / "k.cubin").read_bytes()))
    assert cubins[0] == cubins[1] and b"hidden" in cubins[0]
    first = (project.folder / "k.o").read_bytes()
    assert build_again(project, words)[".o"] == first


@pytest.mark.parametrize(
    "options",
    [
        "-c -lineinfo -Xptxas=-v",
        f"-c --threads 2 {TWO} --generate-dependencies-with-compile --dependency-output other.d",
    ],
)
def test_other_options(project, options):
    assert was_staged(assert_as_nvcc(project, ["nvcc", *options.split(), *COMMON.split(), "k.cu"]))


@needs_clang
def test_clang_as_the_host_compiler(shell):
    shell.write("k.cu", FIRST + KERNEL)
    assert was_staged(assert_as_nvcc(shell, ["nvcc", "-c", "-ccbin=clang++", "-MD", "k.cu"]))


def test_debug_info_is_the_same_in_every_run(project):
    words = ["nvcc", "-c", "-g", "-G", *COMMON.split(), "k.cu"]
    assert build_again(project, words)[".o"] == build_again(project, words)[".o"]


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ('#include "absent.h"', ""),
        ("int x = undefined;", ""),
        ("int x = undefined;", f"--threads 2 {TWO}"),
        ("#ifdef __CUDA_ARCH__\nint x = undefined;\n#endif", ""),
        ('__global__ void k() { asm("wrong;"); }', ""),
        ('void f() { asm(".error"); }', ""),
    ],
)
def test_a_failure_at_each_stage_is_nvccs(shell, line, options):
    shell.write("k.cu", f"static int unused;\n{line}\n")
    ours = assert_as_nvcc(shell, ["nvcc", "-c", "-MD", *options.split(), "k.cu"])
    assert ours["status"] != b"0"


def test_messages_on_a_terminal_have_nvccs_colours(shell):
    shell.write("k.cu", "static int unused;\n#warning here\n")
    printed = []
    for run in (shell.plain, shell.launch):
        ours, theirs = pty.openpty()
        run("nvcc", "-c", "k.cu", stderr=theirs, env={"TERM": "xterm"})
        printed.append(os.read(ours, 1 << 16))
        os.close(ours)
        os.close(theirs)
    assert printed[0] == printed[1] and b"\x1b[" in printed[0]


@pytest.mark.parametrize(
    ("source", "options"),
    [(KERNEL, ["-DLINES=1\n"]), (KERNEL, ["-odir", "."]), ('#include "back\\slash.h"', ["-MD"])],
)
def test_nvcc_runs_whole_where_the_plan_has_another_shape(shell, source, options):
    shell.write("back\\slash.h", KERNEL)
    shell.write("k.cu", source)
    assert not was_staged(assert_as_nvcc(shell, ["nvcc", "-c", *options, "k.cu"]))


def test_two_sources_of_one_name_go_into_one_library(project):
    """They have the same key, as the job makes their folders, and differ only in a header."""
    script = """
        for n in 1 2; do
            mkdir $n
            sed 1d k.cu >$n/k.cu
            cp device.h $n
            printf '#define VALUE %s\\n#define ENTRY entry%s\\n' $n $n >"$n/héader 1.h"
            (cd $n && "$1" -dc -w --extended-lambda -I"$2/system" -Xcompiler -fPIC k.cu)
        done
        "$1" -shared -L"${1%/*}/../lib" 1/k.o 2/k.o -o libk.so"""
    project.job(script, TOOLKITS["machine"], project.folder)
    library = ctypes.CDLL(project.folder / "libk.so")
    assert (library.entry1(None, 0), library.entry2(None, 0)) == (1, 2)


def test_a_link_to_system_headers_is_followed(shell):
    """gcc opens such a header by its real path, which is shorter."""
    shell.write("k.cu", "#include <value.h>\n")
    link = shell.folder / "a link with a long name"
    for value in (1, 2):
        shell.write(f"{value}/value.h", f"int value{value};\n")
        link.unlink(missing_ok=True)
        link.symlink_to(str(value))
        assert shell.launch("nvcc", "-c", "-isystem", link, "k.cu").outcome == "built"
        assert f"value{value}".encode() in (shell.folder / "k.o").read_bytes()


FURTHER = os.environ.get("KERNCACHE_TEST_SOURCES")

if FURTHER:

    @pytest.mark.parametrize("source", sorted(Path(FURTHER).rglob("*.cu")), ids=str)
    def test_further_sources(shell, source):
        options = f"-c -MD -arch=sm_90 -I{FURTHER} -include first.h {COMMON}"
        shell.write("first.h", FIRST)
        ours = assert_as_nvcc(shell, ["nvcc", *options.split(), source])
        if ours["status"] != b"0":
            pytest.skip("it fails as it does with nvcc")
        assert was_staged(ours)
