"""What NVRTC cannot take is built by nvcc, in the caller."""

import json
import os
import shutil

import pytest
from harness import ALICE, ARCH, BOB, needs_root, write
from harness.kernels import entry_points
from harness.manual import run_examples
from harness.nvrtc import TOOLKIT
from harness.programs import finish

pytestmark = pytest.mark.slow

LAUNCHER = """\
#include <unistd.h>
#include <step.h>
#if __has_include("tuning.h")
#include "tuning.h"
#endif
template <class T> __global__ void add(T *values) { *values += STEP; }
extern "C" __global__ void where(const char **file) { *file = __FILE__; }
void launch(int *values) { add<<<1, 1>>>(values); }
"""


@pytest.fixture
def build(daemon, work):
    """Gives the JSON, with the PTX in it."""

    def run(folder, *arguments, options=(), **more):
        out = folder / "out.ptx"
        includes = [f"-I{folder}/first", f"-I{folder}/second"]
        arguments = ["--emit", "ptx", "-o", out, *arguments, "--", *includes, *options]
        answer = daemon.compile(folder / "launcher.cu", *arguments, **more)
        assert answer["compiler"] == "nvcc"
        return answer | {"ptx": out.read_text()}

    return run


@pytest.fixture
def project(work):
    folder = work / "one checkout"
    write(folder / "launcher.cu", LAUNCHER)
    write(folder / "second/step.h", "#define STEP 1001\n")
    return folder


@pytest.fixture
def telltale_nvcc(work):
    """An environment in which nvcc cannot be run unnoticed: it fails, and says so."""
    script = write(work / "bin/nvcc", "#!/bin/sh\necho nvcc was run\nexit 1\n")
    script.chmod(0o755)
    return {"KERNCACHE_NVCC": script}


def test_host_code_is_built_once_and_then_hits_without_nvrtc(build, daemon, project, work):
    first = build(project)
    assert (first["outcome"], first["arch"]) == ("compiled", ARCH)
    assert first["toolchain"].startswith("nvcc-1")
    assert ".entry _Z3addIiEvPT_" in first["ptx"]

    before = daemon.stats()
    other = shutil.copytree(project, work / "größe $(x) 'y'")
    assert build(project) == build(other) == first | {"outcome": "hit"}
    after = daemon.stats()
    assert (after["builds"], after["failures"]) == (before["builds"], before["failures"])


def test_trace_sees_edits_shadows_and_has_include(build, project):
    assert "1001" in build(project)["ptx"]
    for path, text in [
        ("second/step.h", "#define STEP 1002\n"),
        ("first/step.h", "#define STEP 1003\n"),
        ("tuning.h", "#undef STEP\n#define STEP 1004\n"),
    ]:
        write(project / path, text)
        answer = build(project)
        assert answer["outcome"] == "compiled"
        assert text.split()[-1] in answer["ptx"]


def test_explain_names_the_header_that_changed(build, daemon, project):
    build(project)
    arguments = [project / "launcher.cu", "--arch", ARCH, "--emit", "ptx", "--"]
    arguments += [f"-I{project}/first", f"-I{project}/second"]
    assert daemon.json("explain", *arguments)["outcome"] == "hit"
    write(project / "second/step.h", "#define STEP 2\n")
    assert f"{project}/second/step.h" in daemon.json("explain", *arguments, status=1)["reason"]


def test_awkward_files_paths_and_macros_reach_nvcc_intact(build, work):
    folder = work / "größe $(x) 'y', z"
    write(folder / "launcher.cu", LAUNCHER.replace("\n", "\r\n").encode("utf-8-sig"))
    write(
        folder / "second/step.h",
        "// d\xe9j\xe0 \xff\n#define STEP sizeof(TEXT)\n".encode("latin-1"),
    )
    answer = build(folder, options=["-DTEXT=\"$(a b) 'c' " + "x" * 990 + '"'])
    assert "1002" in answer["ptx"]


def test_lines_that_end_in_cr_alone(daemon, work):
    source = write(work / "old.cu", '// A comment.\rextern "C" __global__ void old() {}\r')
    daemon.compile(source, "-o", work / "out")
    assert entry_points((work / "out").read_bytes()) == {"old"}
    env = {"KERNCACHE_NVCC": work / "none"}
    assert "CR alone" in daemon.run("compile", source, "--arch", ARCH, env=env, status=1).stderr


def test_names_are_lowered(daemon, project, work):
    names = ["--name", "add<double>", "--name", "where"]
    answer = daemon.compile(
        project / "launcher.cu", "-o", work / "out", *names, "--", f"-I{project}/second"
    )
    assert answer["names"] == {"add<double>": "_Z3addIdEvPT_", "where": "where"}
    assert entry_points((work / "out").read_bytes()) == {"_Z3addIdEvPT_", "_Z3addIiEvPT_", "where"}


def test_thrust_and_all_of_cub(daemon, work):
    source = """\
#include <cub/cub.cuh>
#include <thrust/device_ptr.h>
extern "C" __global__ void first(thrust::device_ptr<int> values) { *values = 1; }
"""
    answer = daemon.compile(write(work / "all.cu", source), "-o", work / "out")
    assert answer["compiler"] == "nvcc"
    assert "first" in entry_points((work / "out").read_bytes())


def test_ranks_share_one_build(daemon, project):
    command = ["compile", "--json", "--arch", ARCH, project / "launcher.cu"]
    ranks = [daemon.spawn(*command, "--", f"-I{project}/second") for _ in range(4)]
    answers = [json.loads(finish(rank).stdout) for rank in ranks]
    assert [a["outcome"] for a in answers].count("compiled") == 1
    assert len({a["digest"] for a in answers}) == 1


@needs_root
def test_entry_serves_its_builder_alone(daemon, project):
    if not os.stat(TOOLKIT).st_mode & os.stat(os.path.dirname(TOOLKIT)).st_mode & 1:
        pytest.skip("the toolkit is closed to other users")
    arguments = [project / "launcher.cu", "--", f"-I{project}/second"]
    users = (ALICE, ALICE, BOB)
    outcomes = [daemon.compile(*arguments, user=user, cwd="/")["outcome"] for user in users]
    assert outcomes == ["compiled", "hit", "compiled"]


@pytest.mark.parametrize(
    "body",
    ["*p = valeu;", "*p = 1", "p->x = 1;", "int a; int a;", "*p = 1; }", '\n#include "no.h"\n'],
)
def test_plain_mistake_is_reported_once_and_without_nvcc(daemon, work, telltale_nvcc, body):
    source = write(
        work / "typo.cu", f"#include <stdint.h>\n__global__ void k(int *p) {{ {body} }}\n"
    )
    message = daemon.run("compile", source, "--arch", ARCH, env=telltale_nvcc, status=1).stderr
    assert message.count("error:") == 1
    assert "nvcc" not in message


def test_mistake_in_host_code_is_reported_by_nvcc_alone(daemon, work):
    source = write(work / "host.cu", "#include <unistd.h>\nint main() { return valeu; }\n")
    message = daemon.run("compile", source, "--arch", ARCH, status=1).stderr
    assert message.count("error:") == 1
    assert f'{source}(2): error: identifier "valeu" is undefined' in message
    assert 'in the compilation of "host.cu"' in message


def test_log_names_only_the_users_own_files(daemon, work):
    source = write(work / "host.cu", '#include <unistd.h>\n#warning one\n#include "two.h"\n')
    write(work / "two.h", "#warning two\n")
    log = daemon.compile(source)["log"]
    assert log.startswith(f"{source}:2:")
    assert f"In file included from {source}:3:\n{work}/two.h:1:" in log


def test_without_nvcc_the_message_says_what_stood_in_the_way(daemon, work):
    source = write(work / "host.cu", "#include <vector>\n")
    env = {"KERNCACHE_NVCC": work / "none"}
    message = daemon.run("compile", source, "--arch", ARCH, env=env, status=1).stderr
    assert '"vector"' in message
    assert "nvcc may build what NVRTC cannot" in message


def test_an_unknown_option_is_for_nvcc_to_judge(daemon, work):
    source = write(work / "plain.cu", "__global__ void k(int *x) { *x = 1; }\n")
    for outcome in ("compiled", "hit"):
        answer = daemon.compile(source, "--", "-Xcicc", "-O1", "--no-align-double")
        assert (answer["compiler"], answer["outcome"]) == ("nvcc", outcome)

    arguments = ["compile", source, "--arch", ARCH, "--", "--frobnicate"]
    assert "Unknown option '--frobnicate'" in daemon.run(*arguments, status=1).stderr
    without_nvcc = daemon.run(*arguments, env={"KERNCACHE_NVCC": work / "none"}, status=1)
    assert "--frobnicate" in without_nvcc.stderr


def test_the_examples_of_the_manual(programs, daemon, work):
    env = {**os.environ, "PATH": f"{programs.bin}:{os.environ['PATH']}"}
    assert run_examples("sources.md", work, env=env) == 2
