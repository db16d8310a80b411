"""A job that is recorded again gives the same entries, whatever it names its own folders."""

import json
import os
import shutil

import pytest
from harness import write
from jobs import assert_runs_without_a_build, counts, python, record

RANDOM = "tempfile.mkdtemp()"
BY_PID = "made(f'{os.environ[\"TMPDIR\"]}/build/{os.getpid()}')"
FIXED = "made('generated')"

PREAMBLE = """
import shutil
def made(path):
    os.makedirs(path, exist_ok=True)
    return os.path.abspath(path)
"""

KERNEL_JOB = """
source, include = {folder}, made({folder} + "/include")
pathlib.Path(source, "k.cu").write_text({prefix!r} + INCLUDING)
shutil.copy2("original.h", include + "/value.h")
kerncache.compile(pathlib.Path(source, "k.cu"), options=["-I" + include, *{options}])
"""

# PyTorch's part is left out, which takes longer to import than all of this to build.
EXTENSION_JOB = """
from kerncache._torch.build import Extension
from kerncache._torch.plan import OBJECTS, OUTPUT, Compile, Plan
def load(name, *options, value=1):
    folder, source = {folder}, os.path.abspath("a.cpp")
    pathlib.Path(folder, "value.h").write_text(f"#define VALUE {{value}}")
    command = ["g++", f"-DTORCH_EXTENSION_NAME={{name}}", "-I" + folder, *options, "-c", source]
    compiles = [Compile(source, [*command, "-o", OUTPUT])]
    link = ["g++", "-shared", OBJECTS, "-o", OUTPUT]
    Extension(Plan(name, compiles, link, dict(os.environ), ""), given_name="tiny").get()
"""


def own_tmpdir(work, name):
    """As Slurm gives each job. It lies in the source's folder, which must not count either."""
    (work / name).mkdir()
    return {"TMPDIR": work / name}


def extension_job(work, folder, calls):
    write(work / "a.cpp", '#include "value.h"\nint TORCH_EXTENSION_NAME() { return VALUE; }\n')
    return python(PREAMBLE + EXTENSION_JOB.format(folder=folder) + calls)


@pytest.mark.parametrize(
    ("folder", "prefix", "options"),
    [
        (RANDOM, "", []),
        (RANDOM, "", ["-lineinfo"]),
        (BY_PID, "", []),
        pytest.param(RANDOM, "#include <sys/utsname.h>\n", [], marks=pytest.mark.slow),
    ],
    ids=["random", "line info", "by pid", "nvcc"],
)
def test_a_kernel_in_the_jobs_own_folders(daemon, work, folder, prefix, options):
    write(work / "original.h", "#define VALUE 1")
    job = python(PREAMBLE + KERNEL_JOB.format(folder=folder, prefix=prefix, options=options))
    first = record(daemon, work / "job.json", job, env=own_tmpdir(work, "first"))
    assert len(first["kernels"]) == 1
    assert record(daemon, work / "job.json", job, env=own_tmpdir(work, "second")) == first
    if folder == RANDOM:
        record(daemon, work / "anew.json", job, env=own_tmpdir(work, "third"))
        assert (work / "anew.json").read_text() == (work / "job.json").read_text()

    shutil.rmtree(work / "first")
    daemon.run("gc", "--all")
    report = daemon.json("warm", work / "job.json", env=own_tmpdir(work, "login"))
    assert counts(report) == {"built": 1}
    assert not list((work / "login").iterdir())
    assert not (work / "first").exists()
    assert_runs_without_a_build(daemon, job, cwd=work, env=own_tmpdir(work, "last"))


@pytest.mark.parametrize(("folder", "tasks"), [(RANDOM, 1), (BY_PID, 2), (FIXED, 2)])
def test_an_extension_with_debug_info_in_the_jobs_own_folder(daemon, work, folder, tasks):
    project = work if folder == RANDOM else work / "project"
    job = extension_job(project, folder, "load('tiny', '-g')")
    first = record(daemon, project / "job.json", job, env=own_tmpdir(work, "first"))
    assert len(first["extensions"]) == 1
    assert record(daemon, project / "job.json", job, env=own_tmpdir(work, "second")) == first

    daemon.run("gc", "--all")
    report = daemon.json("warm", project / "job.json", env=own_tmpdir(work, "login"))
    assert counts(report) == {"built": tasks}
    assert_runs_without_a_build(daemon, job, cwd=project, env=own_tmpdir(work, "last"))


def test_a_folder_that_cannot_be_made_here_is_made_elsewhere(daemon, work):
    job = extension_job(work / "project", BY_PID, "load('tiny', '-g')")
    path = work / "project/job.json"
    record(daemon, path, job, env=own_tmpdir(work, "first"))
    write(path, path.read_text().replace(f"{work}/first", "/scratch-of-a-node"))
    daemon.run("gc", "--all")
    assert counts(daemon.json("warm", path)) == {"built": 1}
    assert_runs_without_a_build(daemon, job, cwd=path.parent, env=own_tmpdir(work, "last"))


def test_versions_that_are_otherwise_alike_share_an_entry(daemon, work):
    calls = "load('tiny'); load('tiny_v1', value=2); load('tiny_v2'); load('tiny_v3', '-O1')"
    job = extension_job(work, RANDOM, calls)
    first = record(daemon, work / "job.json", job)
    found = sorted((entry["name"], entry["versions"]) for entry in first["extensions"])
    assert found == [("tiny", [0, 2]), ("tiny", [1]), ("tiny", [3])]
    assert record(daemon, work / "job.json", job) == first

    daemon.run("gc", "--all")
    names = sorted(entry["name"] for entry in daemon.json("warm", work / "job.json")["entries"])
    assert names == ["tiny", "tiny_v1", "tiny_v2", "tiny_v3"]
    assert_runs_without_a_build(daemon, job, cwd=work)


def test_search_paths_make_another_entry_only_by_another_compiler(daemon, work):
    job = extension_job(work, RANDOM, "load('tiny')")
    record(daemon, work / "job.json", job)
    env = {"PATH": f"{work}/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": work / "lib"}
    (entry,) = record(daemon, work / "job.json", job, env=env)["extensions"]
    assert entry["plan"]["environment"]["LD_LIBRARY_PATH"] == "/kerncache/manifest/lib"

    write(work / "bin/g++", f'#!/bin/sh\nexec {shutil.which("g++")} "$@"\n').chmod(0o755)
    assert len(record(daemon, work / "job.json", job, env=env)["extensions"]) == 2


def test_an_inner_run_belongs_to_the_outer_ones_job(daemon):
    show = "echo $KERNCACHE_JOB_START"
    script = f"{show}; {daemon.programs.bin}/kerncache run -- sh -c '{show}'"
    outer, inner = daemon.run("run", "--", "sh", "-c", script).stdout.split()
    assert int(outer) == int(inner)


def test_versions_are_numbers(programs, work):
    entry = {"name": "x", "plan": {}, "versions": [0, -1]}
    path = write(work / "job.json", json.dumps({"version": 1, "extensions": [entry]}))
    assert "versions[1]: must be a number from 0 up" in programs.run("warm", path, status=2).stderr


def test_an_older_manifest_is_warmed_for_todays_job(daemon, work):
    """It has other variables, a compiler's link, and an option for the build folder."""
    calls = """
source = "/kerncache/generated/main.cpp"
compiles = [Compile(source, ["g++", "-c", source, "-o", OUTPUT])]
link, texts = ["g++", "-shared", OBJECTS, "-o", OUTPUT], {"main.cpp": "int f() { return 1; }"}
Extension(Plan("tiny", compiles, link, dict(os.environ), "", generated=texts)).get()
"""
    job = extension_job(work, RANDOM, calls)
    manifest = record(daemon, work / "job.json", job)
    (entry,) = manifest["extensions"]
    entry["compilers"][0]["file"] = shutil.which("g++")
    entry["plan"]["environment"] |= {"CCACHE_DISABLE": "1", "TZ": "UTC0"}
    write(work / "again.json", json.dumps(manifest))
    assert len(record(daemon, work / "again.json", job)["extensions"]) == 1

    entry["plan"]["folder"] = str(work / "build")
    entry["plan"]["compiles"][0]["command"].append("-iquote.")
    daemon.run("gc", "--all")
    daemon.run("warm", write(work / "job.json", json.dumps(manifest)))
    assert_runs_without_a_build(daemon, job, cwd=work)
