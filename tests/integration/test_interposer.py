"""Under `kerncache run`, a program gets from the cache just what its own NVRTC would give it."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from harness import Programs, write
from harness.nvrtc import EVERY_VERSION, nvrtc_of
from harness.programs import finish

PROGRAMS = Path(__file__).parent / "programs"
SM = "-arch=sm_80"
KERNEL = "__global__ void fill(int *out) { *out = 7; }\n"
TEMPLATE = "template <class T> __global__ void fill(T *out) { *out = 7; }\n__device__ int count;\n"
INCLUDING = '#include "value.h"\n__global__ void fill(int *out) { *out = VALUE; }\n'

SERVED = [
    {"source": KERNEL, "options": [SM]},
    {"source": KERNEL, "options": ["--gpu-architecture=compute_80", "--use_fast_math"]},
    {"source": KERNEL, "options": [SM, "-dlto", "-rdc=true"]},
    {"source": KERNEL, "options": ["-arch=compute_80", "-dlto"]},
    {"source": KERNEL, "options": [SM, "-lineinfo", "-Xptxas=-w"]},
    {"source": KERNEL.replace(" f", " __launch_bounds__(1024, 32) f"), "options": [SM]},
    {"source": KERNEL, "options": [SM], "name": None},
    {"source": "", "options": [SM], "name": ""},
    {"source": "static " + KERNEL, "options": [SM], "names": ["fill"], "name": "a/b.cu"},
    {"source": TEMPLATE, "options": [SM], "names": ["fill<float>", "&count"]},
    {"source": "__global__ void f() { int unused; } // \xe9", "options": [SM]},
    {"source": KERNEL + "\xff and so on", "options": [SM]},
    {
        "source": INCLUDING,
        "options": [SM],
        "headers": {"value.h": "#define VALUE sizeof(__FILE__)"},
    },
    {"source": INCLUDING, "options": [SM, "-Iinclude"]},
]
FAILING = [
    {"source": "__global__ void f() { typo; }", "options": [SM]},
    {"source": "#include <stdint.h>\n" + KERNEL, "options": [SM]},
    {"source": "#include <cuda_fp16.h>\n" + KERNEL, "options": [SM]},
    {"source": "\xef\xbb\xbf" + KERNEL, "options": [SM]},
    {"source": INCLUDING + "typo", "options": [SM, "-Iinclude"]},
]
PASSED_ON = [
    {"source": '__global__ void f() { asm("no.such;"); }', "options": [SM]},
    {"source": KERNEL, "options": [SM, "-O3", "-Xcompiler", "-fPIC"]},
    {"source": KERNEL, "options": ["-arch=sm_1"]},
    {"source": KERNEL, "options": [SM, "-arch=sm_86"]},
    {"source": KERNEL, "options": ["-arch=compute_80", "--optix-ir"]},
    {"source": KERNEL, "options": [SM], "names": ["absent"]},
    {"source": "__device__ char day[] = __DATE__;", "options": [SM]},
]


def command(jobs, library=None):
    jobs = [{"library": str(library or nvrtc_of("toolkit"))} | job for job in jobs]
    return [sys.executable, PROGRAMS / "calls_nvrtc.py", json.dumps(jobs)]


def alone(words, **options):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def counts(daemon, *names):
    stats = daemon.stats()
    return [stats[name] for name in names]


def assert_same_as_alone(daemon, words, folder):
    expected = json.loads(alone(words, cwd=folder))
    served = json.loads(daemon.run("run", "--", *words, cwd=folder).stdout)
    for job, ours, real in zip(json.loads(words[-1]), served, expected, strict=True):
        assert ours == real, job


@pytest.mark.parametrize("version", EVERY_VERSION)
def test_every_answer_is_the_real_one(daemon, work, version):
    library = nvrtc_of(version)
    write(work / "include/value.h", "#define VALUE sizeof(__FILE__)\n#warning from a header\n")
    assert_same_as_alone(daemon, command(SERVED * 2, library), work)
    assert counts(daemon, "entries", "hits", "uncached") == [len(SERVED), len(SERVED), 0]

    # Jitify finds its headers by failing, hundreds of times, so a failure must not be built twice.
    reading_the_log = [job | {"outputs": ["ProgramLog"]} for job in FAILING]
    assert_same_as_alone(daemon, command(reading_the_log, library), work)
    assert counts(daemon, "uncached") == [0]

    assert_same_as_alone(daemon, command(FAILING + PASSED_ON, library), work)
    assert counts(daemon, "uncached") == [len(FAILING + PASSED_ON)]

    # No architecture, and options that the worker passes too: served or not, as the version allows.
    options = [[], ["--no-cache", SM], ["-dlto", "-dlto", SM], ["-arch", "sm_80"]]
    jobs = [{"source": KERNEL, "options": words} for words in options]
    assert_same_as_alone(daemon, command(jobs, library), work)


def test_program_that_goes_on_after_a_hit_gets_the_real_library(daemon, work):
    jobs = [
        {"source": TEMPLATE, "options": [SM], "names": ["fill<int>"], "misuse": True},
        {"source": KERNEL, "options": [SM], "again": [["-arch=compute_86"]]},
    ]
    assert_same_as_alone(daemon, command(jobs * 2), work)
    assert counts(daemon, "hits") == [2]


def test_edited_or_shadowed_header_is_noticed(daemon, work):
    words = command([{"source": INCLUDING, "options": [SM, "-Ifirst", f"-I{work}/second"]}])
    for value, folder in enumerate(["second", "second", "first", "."]):
        write(work / folder / "value.h", f"#define VALUE {value}\n")
        assert_same_as_alone(daemon, words, work)


@pytest.mark.parametrize("option", ["-lineinfo", "-G"])
def test_debug_info_is_exact_with_files_on_disk(daemon, work, option):
    write(work / "k.cu", INCLUDING)
    write(work / "value.h", "#define VALUE get()\n__device__ int get() { return clock(); }\n")
    assert_same_as_alone(daemon, command([{"source": INCLUDING, "options": [SM, option]}]), work)


@pytest.mark.slow
def test_versions_in_one_process_stay_apart(daemon, work):
    job = {"source": KERNEL, "options": [SM]}
    jobs = [job | {"library": str(nvrtc_of(major))} for major in (11, 12, 13)]
    assert_same_as_alone(daemon, command(jobs * 2), work)
    assert counts(daemon, "builds", "hits", "uncached") == [3, 3, 0]


def test_ranks_share_one_build(daemon):
    words = command([{"source": KERNEL, "options": [SM]}])
    ranks = [daemon.spawn("run", "--", *words) for _ in range(8)]
    assert {finish(rank).stdout for rank in ranks} == {alone(words)}
    assert counts(daemon, "builds", "uncached") == [1, 0]


@pytest.mark.parametrize("flag", ["-Wl,-z,lazy", "-fno-plt", "-fsanitize=address"])
def test_program_that_links_nvrtc_and_uses_threads_and_fork(daemon, work, flag):
    library = nvrtc_of("toolkit")
    link = [library, f"-Wl,--disable-new-dtags,-rpath,{library.parent}", "-pthread"]
    alone(["cc", flag, PROGRAMS / "links_nvrtc.c", *link, "-o", work / "program"])
    words, env = [work / "program", KERNEL], {"ASAN_OPTIONS": "detect_leaks=0"}
    assert daemon.run("run", "--", *words, env=env).stdout == alone(words, env=os.environ | env)
    assert counts(daemon, "builds", "uncached") == [1, 0]


def library_with_thread_storage(folder, size):
    source = write(folder / "big.c", f"__thread char a[{size}]; char *get(void) {{ return a; }}")
    alone(["cc", "-shared", "-fPIC", "-ftls-model=initial-exec", source, "-o", folder / "big.so"])
    return folder / "big.so"


def test_thread_storage_that_cannot_be_had_costs_only_the_caching(programs, work):
    """glibc ignores the misspelt setting, as a release before 2.32 does the right one."""
    setting = "GLIBC_TUNABLES=no.glibc.rtld.optional_static_tls=99999"
    preload = f"LD_PRELOAD={library_with_thread_storage(work, 60000)}"
    done = programs.run("run", "--", "env", setting, preload, "sh", "-c", "env echo loaded")
    assert done.stdout == "loaded\n"
    (line,) = done.stderr.splitlines()
    assert line.startswith("kerncache: NVRTC runs uncached in ")


@pytest.mark.parametrize(
    "size, tunables",
    [(4000, None), (60000, None), (60000, "glibc.rtld.optional_static_tls=65536")],
)
def test_library_with_much_thread_storage_still_loads(daemon, work, size, tunables):
    preload = f"LD_PRELOAD={library_with_thread_storage(work, size)}"
    words = ["env", preload, *command([{"source": KERNEL, "options": [SM]}])]
    done = daemon.run("run", "--", *words, env={"GLIBC_TUNABLES": tunables})
    assert (done.stdout, done.stderr, counts(daemon, "builds")) == (alone(words), "", [1])


@pytest.mark.parametrize(("value", "builds"), [("1", 0), ("torch,nvrtc", 0), ("torch", 1)])
def test_it_is_disabled_by_name(daemon, value, builds):
    words = command([{"source": KERNEL, "options": [SM]}])
    done = daemon.run("run", "--", "env", f"KERNCACHE_DISABLE={value}", *words)
    assert (done.stdout, done.stderr) == (alone(words), "")
    assert counts(daemon, "builds", "uncached") == [builds, 0]


def assert_runs_uncached(programs, jobs, cause, **options):
    done = programs.run("run", "--", *command(jobs), **options)
    assert done.stdout == alone(command(jobs))
    (line,) = done.stderr.splitlines()
    assert line.startswith("kerncache: NVRTC runs uncached: ")
    assert cause in line


def test_a_daemon_that_cannot_be_had_costs_one_line(programs, work):
    write(work / "file", "")
    write(work / "config/kerncache/kerncached.conf", "[store]\nmax_size = plenty\n")
    private = {"KERNCACHE_SOCKET": None, "KERNCACHE_DIR": work / "store"}
    for env, cause in [
        ({"KERNCACHE_SOCKET": work / "none"}, "cannot reach the daemon"),
        (private | {"KERNCACHE_DIR": work / "file/store"}, "Not a directory"),
        (private | {"XDG_CONFIG_HOME": work / "config"}, "max_size"),
    ]:
        assert_runs_uncached(programs, [*SERVED[:2], PASSED_ON[1]], cause, env=env)
        assert_runs_uncached(programs, [PASSED_ON[1]], cause, env=env)


def test_a_daemon_that_fails_slowly_is_not_asked_for_each_kernel(programs, work):
    """The server takes its time to drop the first connection, and drops the others at once."""
    connections = []

    def serve(server):
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as connection:
                    connections.append(connection.recv(1))
                    time.sleep(1 if len(connections) == 1 else 0)

    with socket.create_server(str(work / "socket"), family=socket.AF_UNIX) as server:
        threading.Thread(target=serve, args=[server], daemon=True).start()
        env = {"KERNCACHE_SOCKET": work / "socket"}
        assert_runs_uncached(programs, SERVED[:3], "closed the connection 50 times", env=env)
        server.shutdown(socket.SHUT_RDWR)
    assert len(connections) == 50


def test_a_missing_half_costs_one_line(work):
    programs = Programs(work)
    (programs.lib / "libkerncache-nvrtc.so").unlink()
    assert_runs_uncached(programs, SERVED[:2], "libkerncache-nvrtc.so cannot be loaded")


def test_variable_that_steers_nvrtc_rules_the_cache_out(daemon):
    words, env = command([{"source": KERNEL, "options": [SM]}]), {"NV_NVVM_VERSION": "nvvm-latest"}
    assert daemon.run("run", "--", *words, env=env).stdout == alone(words, env=os.environ | env)
    assert counts(daemon, "builds", "uncached") == [0, 1]


COMPILE_KERNEL = """
import hashlib, sys, torch
from torch.cuda._utils import _nvrtc_compile
code, name = _nvrtc_compile("template <int N> __global__ void k(int *p) { *p = N; }", "k<3>", "80")
print(hashlib.sha256(code).hexdigest(), name, "setuptools" in sys.modules)
"""


@pytest.mark.slow
def test_pytorch_gets_the_same_kernel_without_setuptools(daemon):
    python = os.environ.get("KERNCACHE_TEST_TORCH_NEW") or pytest.skip("needs PyTorch")
    words = [python, "-c", COMPILE_KERNEL]
    assert daemon.run("run", "--", *words).stdout == alone(words).replace("True", "False")
    assert counts(daemon, "builds", "uncached") == [1, 0]


def test_recording_warms_another_cache_from_another_folder(start_daemon, work):
    write(work / "job/include/value.h", "#define VALUE 1\n")
    words, first, second = command(SERVED), start_daemon(), start_daemon()
    first.run("run", "--record", work / "manifest", "--", *words, cwd=work / "job")
    second.run("warm", work / "manifest", cwd="/")
    assert counts(second, "builds") == [len(SERVED)]
    assert_same_as_alone(second, words, work / "job")
    assert counts(second, "builds", "uncached") == [len(SERVED), 0]
