"""main_jobs.py CC NVRTC: what an installation must do, with nothing but Python's own library.

It runs on the system under test, in an empty folder, with `kerncache` on PATH.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

CC, NVRTC = sys.argv[1:]
KERNEL = '#include "n.h"\nextern "C" __global__ void fill(int *x) { *x = N; }\n'

CALLS_NVRTC = r"""
#include <stdio.h>
int nvrtcCreateProgram(void **, const char *, const char *, int, void *, void *);
int nvrtcCompileProgram(void *, int, void *), nvrtcGetPTX(void *, char *);
int main(void)
{
    static char ptx[16384];
    void *program;
    return nvrtcCreateProgram(&program, "__global__ void called() {}", "c.cu", 0, 0, 0) ||
           nvrtcCompileProgram(program, 0, 0) || nvrtcGetPTX(program, ptx) || puts(ptx) < 0;
}
"""


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, ""), done
    return done.stdout


def counts(kind):
    found = json.loads(output_of("kerncache", "stats", "--json"))["kinds"][kind]
    return found["builds"], found["hits"], found["uncached"]


def through_cache(kind, outcome, *arguments):
    before = counts(kind)
    output = output_of("kerncache", *arguments)
    added = tuple(now - then for now, then in zip(counts(kind), before))
    assert added == {"built": (1, 0, 0), "hit": (0, 1, 0)}[outcome], (arguments, added)
    return output


def compile_kernel():
    Path("fill.cu").write_text(KERNEL)
    command = ["compile", "fill.cu", "--arch", "sm_90", "--emit", "ptx", "-o", "fill.ptx"]
    for value, outcome in (("1234", "built"), ("1234", "hit"), ("5678", "built")):
        Path("n.h").write_text(f"#define N {value}\n")
        through_cache("nvrtc", outcome, *command)
        assert value in Path("fill.ptx").read_text()


def compile_in_python():
    code = (
        "import kerncache, pathlib; print(kerncache.compile(pathlib.Path('fill.cu'), arch='sm_80'))"
    )
    for outcome in ("built", "hit"):
        through_cache("nvrtc", outcome, "run", sys.executable, "-c", code)


def run_caller_of_nvrtc():
    Path("calls.c").write_text(CALLS_NVRTC)
    output_of(
        CC,
        "calls.c",
        NVRTC,
        f"-Wl,--disable-new-dtags,-rpath,{os.path.dirname(NVRTC)}",
        "-o",
        "calls",
    )
    plain = output_of("./calls")
    assert "called" in plain
    for outcome in ("built", "hit"):
        assert through_cache("nvrtc", outcome, "run", "./calls") == plain


def launch_compiler():
    Path("n.c").write_text('#include <stddef.h>\n#include "n.h"\nsize_t n = N;\n')
    command = [CC, "-c", "n.c"]
    caught = ["run", "sh", "-c", '"$@"', "-", *command]
    for value, arguments, outcome in (
        (1, command, "built"),
        (1, command, "hit"),
        (2, caught, "built"),
        (2, caught, "hit"),
    ):
        Path("n.h").write_text(f"#define N {value}\n")
        output_of(*command)
        plain = Path("n.o").read_bytes()
        os.remove("n.o")
        through_cache("command", outcome, *arguments)
        assert Path("n.o").read_bytes() == plain


os.environ["KERNCACHE_NVRTC"] = NVRTC
for job in (compile_kernel, compile_in_python, run_caller_of_nvrtc, launch_compiler):
    job()
print("all jobs passed with", os.confstr("CS_GNU_LIBC_VERSION"), "on", os.uname().machine)
