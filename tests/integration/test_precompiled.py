"""Precompiled headers: each answer equals that of a daemon which has none, down to the trace."""

import contextlib
import itertools
import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest
from harness import ALICE, ARCH, BOB, needs_root, wait_until, write
from harness.kernels import ENDLESS, kernel, mark_of, marked
from harness.library import Failure
from harness.nvrtc import nvrtc_files, wheel_environment
from harness.programs import ROOT
from harness.starter import daemon_starter
from harness.system import children

EAGER = {"build.pch_min_text": 0, "build.jobs": 4}
CALLS_NVRTC = ROOT / "tests/integration/programs/calls_nvrtc.py"
numbers = itertools.count()


def settled(daemon):
    return wait_until(lambda: (s := daemon.stats()) and not s["running"] + s["queued"] and s)


class Twins:
    """Asks both daemons."""

    def __init__(self, library, monkeypatch, fast, plain):
        self.library, self.monkeypatch, self.fast, self.plain = library, monkeypatch, fast, plain

    def ask(self, daemon, *arguments, **options):
        self.monkeypatch.setenv("KERNCACHE_SOCKET", str(daemon.socket))
        try:
            return self.library.compile(*arguments, **options)
        except Failure as failure:
            return str(failure)

    def prime(self, folder, prelude='#include "h.h"\n', **options):
        """A user whose last headers went unused must ask twice."""
        made = settled(self.fast)["pch_made"]
        for _ in range(2):
            self.ask(self.fast, folder / "first.cu", prelude + kernel(next(numbers)), **options)
            if (stats := settled(self.fast))["pch_made"] > made:
                break
        return stats

    def compare(self, *arguments, used=True, **options):
        """A result's key is the digest of its request and its trace."""
        before = settled(self.fast)["pch_used"]
        answer = self.ask(self.fast, *arguments, **options)
        assert answer == self.ask(self.plain, *arguments, **options)
        assert settled(self.fast)["pch_used"] - before == used, answer
        return answer


@pytest.fixture(scope="module")
def daemons(programs):
    with daemon_starter(programs) as start:
        yield start(EAGER), start({"build.pch_memory": 0})


@pytest.fixture
def twins(library, monkeypatch, daemons):
    return Twins(library, monkeypatch, *daemons)


@dataclass
class Case:
    header: str
    body: str
    used: bool = True
    files: dict = field(default_factory=dict)
    prelude: str = '#include "h.h"\n'
    request: dict = field(default_factory=dict)


UNUSED = "__device__ void f() { int unused; }\n"
TWICE = {"twice.h": "__device__ int NAME = 1;\n#undef NAME\n"}
ONCE = {"once.h": "#pragma once\nstruct Once {};\n"}
PUSH = '#define M 1\n#pragma push_macro("M")\n#undef M\n#define M 2\n'
POP = '#pragma pop_macro("M")\n'
MAYBE = "template <class T> __device__ int f(T) { int unused; return 1; }\n"

CASES = {
    "lines": Case(
        "#define HERE __LINE__\n",
        kernel("HERE + sizeof(__FILE__)"),
        prelude='\ufeff/* a\n b */\r\n\n  # include "h.h" // c\r\n',
    ),
    "internal linkage": Case(
        "namespace { __device__ int a; } static __device__ int b; __device__ int c;\n",
        "namespace { __device__ int d; }\n" + kernel("a++ + b++ + c + d++"),
    ),
    "nameless things": Case(
        "struct { int x; } __device__ s; enum { E };\n"
        "template <class F> __device__ __noinline__ int call(F f) { return f(); }\n"
        'inline __device__ int g() { printf("a"); return call([] { return s.x; }); }\n',
        "struct { int y; } __device__ t;\n"
        + kernel('g() + call([] { return t.y + printf("b"); })'),
    ),
    "header that needs the source": Case(
        "template <class T> __device__ int f(T t) { return g(t); } struct S {};\n"
        "inline __device__ int h() { return f(S{}); }\n",
        "__device__ int g(S) { return 7; }\n" + kernel("h()"),
        used=False,
    ),
    "late overload": Case(
        "struct S {}; __device__ int g(...) { return 1; }\n"
        "template <class T> __device__ int f(T t) { return g(t); }\n"
        "inline __device__ int h() { return f(S{}); }\n",
        "__device__ int g(S) { return 7; }\n" + kernel("h()"),
    ),
    "kernels in the header": Case(
        "template <int N> __global__ void t(int *p) { __shared__ int s[N]; *p = s[*p]; }\n"
        "__global__ void plain() {} __constant__ int table[2] = {1, 2};\n"
        "template __global__ void t<1>(int *);\n",
        "",
        request={"names": ["t<4>", "plain", "&table"]},
    ),
    "packing": Case(
        "#pragma pack(push, 1)\n", "struct S { char c; int i; };" + kernel("sizeof(S)"), used=False
    ),
    "packing by a macro": Case(
        "#define P(x) _Pragma(#x)\n#define SET(what, n) P(what(n))\nSET(pack, 16)\n",
        "struct __align__(32) A {}; struct S { char c; A a; };" + kernel("sizeof(S)"),
        used=False,
    ),
    "pragma for the source": Case("#pragma nv_exec_check_disable\n", kernel(), used=False),
    "packing in the source": Case(
        "", "#pragma pack(1)\nstruct S { char c; int i; };" + kernel("sizeof(S)")
    ),
    "unrolling": Case(
        "inline __device__ int sum(int *p) { int s = 0;\n#pragma unroll 3\n"
        "for (int i = 0; i < *p; i++) s += p[i]; return s; }\n",
        kernel("sum(out)"),
    ),
    "warnings restored in the source": Case(
        "#pragma nv_diagnostic push\n#pragma nv_diag_suppress 177\n",
        UNUSED + "#pragma nv_diagnostic pop\n" + UNUSED.replace("f()", "g()") + kernel(),
    ),
    "warning turned on": Case("#pragma nv_diag_warning 826\n", "__device__ void f(int) {}\n"),
    "warning in the source": Case("", UNUSED + kernel()),
    "warning in a template": Case(MAYBE, kernel("f(1)")),
    "warning in the header": Case(UNUSED, kernel(), used=False),
    "message in the header": Case('#pragma message "hello"\n', kernel(), used=False),
    "suppressed warning": Case("#pragma nv_diag_suppress 177\n", UNUSED + kernel()),
    "warning made an error": Case("#pragma nv_diag_error 177\n", UNUSED + kernel(), used=False),
    "warning suppressed in part": Case(
        "#pragma nv_diagnostic push\n#pragma nv_diag_suppress 177\n"
        + MAYBE
        + "#pragma nv_diagnostic pop\n",
        "\n" * 2 + UNUSED + kernel("f(1)"),
    ),
    "warning suppressed later": Case(MAYBE, "#pragma nv_diag_suppress 177\n" + kernel("f(1)")),
    "redefined macro": Case("#define M 1\n", "#define M 2\n" + kernel("M")),
    "deprecated": Case("[[deprecated]] __device__ inline int f() { return 1; }\n", kernel("f()")),
    "error": Case(
        "template <class T> __device__ int f(T t) { return t.x; }", kernel("f(1)"), False
    ),
    "missing header": Case("", '#define X\n#include "gone.h"\n', used=False),
    "included again": Case(
        '#define NAME a\n#include "twice.h"\n',
        '#define NAME b\n#include "twice.h"\n' + kernel("a + b"),
        files=TWICE,
    ),
    "once by another path": Case(
        '#include "once.h"\n',
        '#define X\n#include "sub/../once.h"\n#include "once.h"\n' + kernel(),
        files={**ONCE, "sub/x": ""},
    ),
    "later header": Case(
        '#if __has_include("gone.h")\n#endif\n',
        '#if !__has_include("gone.h")\n#include "once.h"\n#endif\n' + kernel(),
        files=ONCE,
    ),
    # NVRTC 12 and 13 have neither __COUNTER__ nor push_macro. A version that gains them shows here.
    "counter": Case("enum { A = __COUNTER__ };\n", kernel("A + 10 * __COUNTER__"), used=False),
    "counter where there is one": Case(
        "#ifdef __COUNTER__\n#define NEXT __COUNTER__\n#else\n#define NEXT __LINE__\n#endif\n"
        "enum { A = NEXT, B = NEXT };\n",
        kernel("A + 10 * B + 100 * NEXT"),
    ),
    "pushed macro": Case(PUSH, POP + kernel("M"), used=False),
    "pushed macro without warnings": Case(PUSH, POP + kernel("M"), request={"options": ["-w"]}),
    "line directive": Case('#line 9 "other.h"\n', kernel("__LINE__")),
    "base file": Case("__device__ char base[] = __BASE_FILE__;\n", kernel(), used=False),
    "pasted base file": Case(
        "#define P(a, b) a##b\n__device__ char base[] = P(__BASE_, FILE__);\n", kernel(), used=False
    ),
    "base file in the source": Case("", kernel("sizeof(__BASE_FILE__)")),
    "open namespace": Case("namespace n {\n", "}\n" + kernel(), used=False),
    "includes the source": Case(
        '#if __has_include("second.cu")\n#define M 1\n#endif\n',
        kernel(),
        used=False,
        files={"second.cu": ""},
    ),
    "standard integers": Case(
        "#include <cuda/std/cstdint>\n", "__global__ void f(cuda::std::int64_t) {}\n"
    ),
    "standard integers asked for later": Case(
        "#include <cuda/std/cstdint>\n",
        "#define X\n#include <stdint.h>\n__global__ void f(cuda::std::int64_t) {}\n",
        used=False,
    ),
    "from memory": Case(
        '#include "m.h"\n', kernel("M"), request={"headers": {"m.h": "#define M 3\n"}}
    ),
    "pre-included": Case(
        "",
        kernel("M"),
        request={"options": ["--pre-include=m.h"], "headers": {"m.h": "#define M 3\n"}},
    ),
    "ptx": Case("static __device__ int a;\n", kernel("a++"), request={"output": "ptx"}),
    "relocatable": Case(
        "static __device__ int a;", kernel("a++"), request={"options": ["-rdc=true"]}
    ),
    "no warnings": Case(UNUSED, kernel(), request={"options": ["-w"]}),
    "verbose ptxas": Case("", kernel(), request={"options": ["-Xptxas=-warn-spills"]}),
    "line info": Case("", kernel(), used=False, request={"options": ["-lineinfo"]}),
    "lto": Case("", kernel(), used=False, request={"output": "ltoir"}),
}


def check_case(twins, work, name, precompiles=True, **request):
    case = CASES[name]
    for path, text in {"h.h": case.header + f"\n// {name}\n", **case.files}.items():
        write(work / path, text)
    request |= case.request
    twins.prime(work, **{**request, "names": ()})
    used = case.used and precompiles
    twins.compare(work / "second.cu", case.prelude + case.body, used=used, **request)


@pytest.mark.parametrize("name", CASES)
def test_equals_a_plain_build(twins, work, name):
    check_case(twins, work, name)


def check_own_call(daemons, work, name):
    """Every output of a program's own call of NVRTC, and its log, byte for byte."""
    case, (fast, plain) = CASES[name], daemons
    for path, text in {"h.h": case.header + f"\n// {name}\n", **case.files}.items():
        write(work / path, text)
    job = {**case.request, "library": str(nvrtc_files()[0])}
    job |= {"name": "second.cu", "options": [f"-arch={ARCH}", "-I.", *job.get("options", [])]}

    def call(daemon, source, **changes):
        text = json.dumps([{**job, "source": source.encode().decode("latin-1"), **changes}])
        return daemon.run("run", "--", sys.executable, CALLS_NVRTC, text, cwd=work).stdout

    for _ in range(2):
        call(fast, '#include "h.h"\n' + kernel(next(numbers)), names=[])
        before = settled(fast)["pch_used"]
    assert call(fast, case.prelude + case.body) == call(plain, case.prelude + case.body)
    return settled(fast)["pch_used"] - before


@pytest.mark.parametrize(
    "name",
    [
        "internal linkage",
        "nameless things",
        "kernels in the header",
        "warning in a template",
        "error",
        "line info",
    ],
)
def test_a_programs_own_call_equals_a_plain_build(daemons, work, name):
    assert check_own_call(daemons, work, name) == CASES[name].used


def test_a_programs_own_call_with_a_byte_order_mark_gets_none(daemons, work):
    assert not check_own_call(daemons, work, "lines")


def replace_keeping_times(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def link_to_copy(path, target):
    """#pragma once then sees one file where it saw two."""
    path.unlink()
    path.symlink_to(target)


CHANGES = {
    "edit": lambda work: replace_keeping_times(work / "b/inner.h", '#define MARK "new"\n'),
    "shadow": lambda work: write(work / "a/inner.h", '#define MARK "new"\n'),
    "has_include": lambda work: write(work / "flag.h", ""),
    "same file": lambda work: link_to_copy(work / "two.h", "one.h"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_its_reach_replaces_it(twins, work, change):
    write(work / "b/inner.h", '#define MARK "old"\n')
    for name in ("one.h", "two.h"):
        write(work / name, "#pragma once\n#ifdef SEEN\n#define TWO\n#endif\n#define SEEN\n")
    write(
        work / "h.h",
        '#include <inner.h>\n#include "one.h"\n#include "two.h"\n'
        '#if __has_include("flag.h") || !defined TWO\n#undef MARK\n#define MARK "new"\n#endif\n',
    )
    options = [f"-I{work}/a", f"-I{work}/b", f"-DCASE={next(numbers)}"]

    def mark(name, used):
        return mark_of(twins.compare(work / name, marked("MARK", "h.h"), options, used=used).code)

    twins.prime(work, options=options)
    assert mark("before.cu", used=True) == "old"
    CHANGES[change](work)
    assert mark("after.cu", used=False) == "new"
    assert mark("later.cu", used=True) == "new"


def test_a_file_that_changes_before_it_is_read_again_starts_the_build_over(twins, work):
    write(work / "h.h", '#define NAME a\n#include "twice.h"\n// changes\n')
    write(work / "twice.h", "__device__ int NAME = 1;\n#undef NAME\n")
    twins.prime(work)
    source = '#include "h.h"\n#define NAME b\n#include "twice.h"\n' + kernel("a + b")
    with ThreadPoolExecutor() as pool:
        with twins.fast.builds_held():
            answer = pool.submit(twins.ask, twins.fast, work / "second.cu", source)
            twins.fast.await_requests("building")
            write(work / "twice.h", "__device__ int NAME = 2;\n#undef NAME\n")
        assert answer.result() == twins.ask(twins.plain, work / "second.cu", source)


def test_a_new_zygote_makes_its_own(twins, work):
    write(work / "h.h", "// forked\n")
    twins.prime(work)
    (zygote,) = children(twins.fast.pid)
    os.kill(zygote, signal.SIGKILL)
    wait_until(lambda: zygote not in children(twins.fast.pid))
    twins.compare(work / "second.cu", kernel(1, "h.h"), used=False)
    twins.compare(work / "third.cu", kernel(1, "h.h"))


def test_builds_at_the_same_time_share_one(twins, work):
    write(work / "h.h", "// shared\n")
    before = twins.prime(work)["pch_used"]

    def ask_all(daemon):
        with ThreadPoolExecutor(4) as pool:
            sources = [kernel(value, "h.h") for value in range(4)]
            return list(pool.map(lambda text: twins.ask(daemon, work / "k.cu", text), sources))

    assert ask_all(twins.fast) == ask_all(twins.plain)
    assert twins.fast.stats()["pch_used"] - before == 4


def compile_with_header(daemon, work, header="h.h", *arguments, **options):
    write(work / header, "")
    daemon.compile(write(work / "k.cu", kernel(next(numbers), header)), *arguments, **options)
    return settled(daemon)


@needs_root
def test_it_serves_only_the_user_who_made_it(start_daemon, work):
    daemon = start_daemon(EAGER)
    for user in (ALICE, BOB, ALICE):
        users = compile_with_header(daemon, work, user=user)["users"]
    assert [users[str(user)]["pch_made"] for user in (ALICE, BOB)] == [1, 1]
    assert [users[str(user)]["pch_used"] for user in (ALICE, BOB)] == [1, 0]


def test_they_keep_within_their_memory(start_daemon, work):
    size = compile_with_header(start_daemon(EAGER), work)["pch_bytes"]
    daemon = start_daemon({**EAGER, "build.pch_memory": size * 3 // 2})
    for header in ("a.h", "b.h", "b.h", "a.h"):
        stats = compile_with_header(daemon, work, header)
        assert size // 2 < stats["pch_bytes"] <= size * 3 // 2
    assert (stats["pch_made"], stats["pch_used"]) == (3, 1)

    stats = compile_with_header(start_daemon({**EAGER, "build.pch_memory": size // 2}), work)
    assert stats["pch_made"] == 0 and stats["pch_bytes"] < size // 100


def test_those_that_go_unused_are_not_made_for_ever(start_daemon, work):
    daemon = start_daemon(EAGER)
    for variant in (1, 2, 3, 4, 5):
        stats = compile_with_header(daemon, work, "h.h", "--", f"-DN={variant}")
    assert stats["pch_made"] == 3
    assert compile_with_header(daemon, work, "h.h", "--", "-DN=5")["pch_made"] == 4


@contextlib.contextmanager
def endless_build(daemon, work, header):
    source = kernel(next(numbers), "h.h") if header else ENDLESS + kernel(next(numbers))
    if header:
        write(work / "h.h", ENDLESS)
    path = write(work / f"{next(numbers)}.cu", source)
    with daemon.spawn("compile", path, "--arch", ARCH) as client:
        try:
            yield
        finally:
            client.kill()


def test_it_ends_with_a_build_that_is_cut_short(start_daemon, work):
    daemon = start_daemon(EAGER)
    with endless_build(daemon, work, header=True):
        wait_until(lambda: len(daemon.workers()) == 2, "the build and its precompiling")
    wait_until(lambda: not daemon.workers())


def test_it_gives_its_slot_up_to_a_build(start_daemon, work):
    daemon = start_daemon(EAGER)
    with contextlib.ExitStack() as builds:
        for header, running in ((True, 2), (False, 3), (False, 4)):
            builds.enter_context(endless_build(daemon, work, header))
            wait_until(lambda running=running: daemon.stats()["running"] == running)
        assert daemon.compile(write(work / "k.cu", kernel()))["outcome"] == "compiled"
        assert daemon.stats()["running"] == 3


def test_on_a_small_machine_it_follows_the_build(start_daemon, work):
    daemon = start_daemon({**EAGER, "build.jobs": 1})
    assert compile_with_header(daemon, work)["pch_made"] == 1
    assert compile_with_header(daemon, work)["pch_used"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("major", [11, 12, 13])
def test_other_versions_of_nvrtc(library, monkeypatch, start_daemon, work, major):
    nvrtc = nvrtc_files(wheel_environment(major))[0]
    paths = {"toolchains.paths": nvrtc}
    daemons = start_daemon({**EAGER, **paths}), start_daemon({"build.pch_memory": 0, **paths})
    twins = Twins(library, monkeypatch, *daemons)
    for name in CASES if major > 11 else ["lines"]:
        check_case(twins, work, name, nvrtc=nvrtc, precompiles=major > 11)


@pytest.mark.slow
def test_cub(twins, work):
    prelude = "#include <cub/block/block_reduce.cuh>\n#include <cuda_fp16.h>\n"
    source = """template <class T, int N> __global__ void total(const T *x, T *sum) {
        __shared__ typename cub::BlockReduce<T, N>::TempStorage storage;
        *sum = cub::BlockReduce<T, N>(storage).Sum(x[threadIdx.x]);
    }"""
    twins.prime(work, prelude)
    twins.compare(work / "total.cu", prelude + source, names=["total<__half, 128>"])
