"""`kerncache run --record`: what one daemon records, another is warmed with."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ARCH, ROOT, wait_until, write
from harness.nvrtc import nvrtc_of
from harness.programs import finish
from harness.system import suspended
from jobs import (
    INCLUDING,
    KERNEL,
    assert_runs_without_a_build,
    counts,
    python,
    record,
    write_manifest,
)

JOB = """
kerncache.compile(pathlib.Path("src/k.cu"), options=["-Iinclude"])
kerncache.compile(KERNEL, options=["-DVALUE=2"], arch="sm_90a")
kerncache.compile(INCLUDING, headers={"value.h": b"#define VALUE 3 // \\xe9\\r\\n"})
kerncache.compile("template <int N> __global__ void t() {}", names=["t<4>"])
with tempfile.TemporaryDirectory(dir=os.environ["SCRATCH"]) as folder:
    pathlib.Path(folder, "k.cu").write_text(INCLUDING)
    for value in (5, 6):
        pathlib.Path(folder, "value.h").write_text(f"#define VALUE {value}")
        kerncache.compile(pathlib.Path(folder, "k.cu"))
"""


def test_a_recorded_job_starts_warm_in_another_checkout(start_daemon, work):
    first, second = work / "first", work / "é second"
    write(first / "src/k.cu", INCLUDING)
    write(first / "include/value.h", "#define VALUE 1\n")
    (work / "scratch").mkdir()
    env = {"SCRATCH": work / "scratch"}
    manifest = record(start_daemon(), first / "job.json", python(JOB), env=env)
    assert len(manifest["kernels"]) == 6
    assert all(entry["toolchain"].startswith("nvrtc-") for entry in manifest["kernels"])
    assert str(first) not in json.dumps(manifest)

    first.rename(second)
    login = start_daemon()
    assert counts(login.json("warm", second / "job.json", cwd="/")) == {"built": 6}
    assert not list((work / "scratch").iterdir())
    login.run("warm", "--check", second / "job.json")
    assert_runs_without_a_build(login, python(JOB), cwd=second, env=env)


def calling_nvrtc(*calls):
    text = json.dumps([{"library": str(nvrtc_of("toolkit")), **call} for call in calls])
    return [sys.executable, ROOT / "tests/integration/programs/calls_nvrtc.py", text]


def test_calls_that_the_cache_could_not_serve_do_not_fail_a_warm_up(daemon, work):
    job = calling_nvrtc({"source": "#error a probe"}, {"source": "auto now = __TIME__;"})
    record(daemon, work / "job.json", job)
    assert counts(daemon.json("warm", work / "job.json")) == {"uncached": 2}
    daemon.run("warm", "--check", work / "job.json", status=1)


def test_a_programs_own_nvrtc_calls_are_recorded(start_daemon, work):
    write(work / "include/value.h", "#define VALUE 1\n")
    job = calling_nvrtc(
        {"source": INCLUDING, "options": ["-Iinclude", "-arch=sm_80"]},
        {"source": KERNEL, "options": ["-DVALUE=2", "-lineinfo"], "name": "src/k.cu"},
    )
    manifest = record(start_daemon(), work / "job.json", job)
    found = [(entry["file"], entry["verbatim"]) for entry in manifest["kernels"]]
    assert found == [("k.cu", True), ("src/k.cu", True)]

    login = start_daemon()
    assert counts(login.json("warm", work / "job.json", cwd="/")) == {"built": 2}
    assert_runs_without_a_build(login, job, cwd=work)


@pytest.mark.slow
def test_nvcc_builds_with_the_jobs_environment(daemon, work):
    write(work / "host.cu", "#include <sys/utsname.h>\n__global__ void k() {}\n")
    job = python(
        "kerncache.compile(pathlib.Path('host.cu'))\n"
        "os.system('cp host.cu made.cu; kerncache compile made.cu; rm made.cu')"
    )
    env = {"CPATH": work / "include", "PATH": f"{daemon.programs.bin}:{os.environ['PATH']}"}
    manifest = record(daemon, work / "job.json", job, env=env)
    assert [entry["toolchain"][:5] for entry in manifest["kernels"]] == ["nvcc-"] * 2

    daemon.run("gc", "--all")
    assert counts(daemon.json("warm", work / "job.json")) == {"built": 2}
    assert_runs_without_a_build(daemon, job, cwd=work, env=env)


def test_ranks_make_one_manifest_whatever_their_order(daemon, work):
    manifest = work / "job.json"
    code = "for n in (0, 1, {}): kerncache.compile(KERNEL, options=[f'-DVALUE={{n}}'])"
    commands = [python(code.format(rank)) for rank in range(8)]
    ranks = [daemon.spawn("run", "--record", manifest, "--", *c, cwd=work) for c in commands]
    for rank in ranks:
        finish(rank)
    text = manifest.read_text()
    options = [entry["options"] for entry in json.loads(text)["kernels"]]
    assert options == [[f"-DVALUE={n}"] for n in range(8)]

    record(daemon, manifest, commands[3])
    assert manifest.read_text() == text
    assert list(work.iterdir()) == [manifest]


def test_a_file_is_named_so_that_warming_follows_its_edits(daemon, work):
    source = write(work / "k.cu", "__global__ void a() {}")
    job = python("kerncache.compile(pathlib.Path('k.cu'))")
    (entry,) = record(daemon, work / "job.json", job)["kernels"]
    assert (entry["file"], entry["arch"], "source" in entry) == ("k.cu", ARCH, False)

    write(source, "__global__ void b() {}")
    assert counts(daemon.json("warm", work / "job.json")) == {"built": 1}
    assert_runs_without_a_build(daemon, job, cwd=work)


@pytest.mark.parametrize("victim", ["os.getpid()", "os.getppid()"], ids=["job", "recorder"])
def test_a_killed_job_leaves_its_manifest(daemon, work, victim):
    job = python(f"kerncache.compile(KERNEL, options=['-DVALUE=1']); os.kill({victim}, 9)")
    record(daemon, work / "job.json", job, status=-signal.SIGKILL)
    assert counts(daemon.json("warm", "--check", work / "job.json")) == {"cached": 1}


def test_a_request_that_never_ended_is_recorded(daemon, work):
    manifest = work / "job.json"
    job = python("kerncache.compile(KERNEL, options=['-DVALUE=1'])")
    with suspended(daemon.pid):
        running = daemon.spawn("run", "--record", manifest, "--", *job, cwd=work)
        wait_until(lambda: manifest.exists() and "-DVALUE=1" in manifest.read_text())
        running.terminate()
        finish(running, -signal.SIGTERM)
    daemon.run("warm", manifest)
    assert_runs_without_a_build(daemon, job, cwd=work)


def test_the_job_keeps_its_streams_and_status(daemon, work):
    arguments = ["run", "--record", work / "job.json", "--"]
    job = daemon.spawn(*arguments, "sh", "-c", "cat; exit 7", stdin=subprocess.PIPE)
    assert (job.communicate("text")[0], job.returncode) == ("text", 7)
    daemon.run(*arguments, "no-such-program", status=127)
    assert daemon.run("warm", work / "job.json").stdout.startswith("0 of 0 warm")
    assert "nothing to check" in daemon.run("warm", "--check", work / "job.json", status=1).stderr


def test_a_file_that_is_no_manifest_is_left_alone(programs, work):
    script = write(work / "train.py", "print('hello')\n")
    done = programs.run("run", "--record", script, "--", "echo", "ran", status=2)
    assert (done.stdout, script.read_text()) == ("", "print('hello')\n")
    assert f"cannot add to {script}:1:" in done.stderr


def test_a_file_that_differs_from_the_jobs_is_left_alone(daemon, work):
    job = python("open('value.h', 'w').write('#define VALUE 1'); kerncache.compile(INCLUDING)")
    record(daemon, work / "job.json", job)
    header = write(work / "value.h", "mine")
    assert "is not as the job wrote it" in daemon.run("warm", work / "job.json", status=1).stderr
    assert header.read_text() == "mine"


def test_a_file_that_is_replaced_while_warming_stays(daemon, work):
    written = [{"file": "value.h", "text": "#define VALUE 1"}]
    entry = {"file": "k.cu", "source": KERNEL, "arch": ARCH, "written": written}
    with suspended(daemon.pid):
        warming = daemon.spawn("warm", write_manifest(work / "job.json", entry))
        descriptors = Path(f"/proc/{warming.pid}/fd")
        wait_until(lambda: any(path.is_socket() for path in descriptors.iterdir()))
        header = write(work / "value.h", "the job's own")
    finish(warming, 1)
    assert header.read_text() == "the job's own"


@pytest.mark.slow
@pytest.mark.parametrize("chooser", ["job", "daemon"])
def test_the_jobs_nvrtc_builds_whatever_the_login_nodes_is(daemon, work, chooser):
    job = python("kerncache.compile('')")
    nothing = dict.fromkeys(["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"])
    named = {"KERNCACHE_NVRTC": nvrtc_of(12)}
    jobs, logins = (named, nothing) if chooser == "job" else (nothing, named)
    record(daemon, work / "job.json", job, env=jobs)
    daemon.run("gc", "--all")
    assert counts(daemon.json("warm", work / "job.json", env=logins)) == {"built": 1}
    assert_runs_without_a_build(daemon, job, cwd=work, env=jobs)


def test_a_programs_own_recipe_is_checked_but_not_built(daemon, work):
    job = python(
        "target = kerncache._native.new_target([([b'gcc'], b'', False)] * 2, [], b'')\n"
        "lease = target.request(b'table', '').claim()\n"
        "lease.add_part('code', b'bytes'); lease.publish('')"
    )
    manifest = record(daemon, work / "job.json", job)
    assert [entry["name"] for entry in manifest["recipes"]] == ["table"]
    daemon.run("warm", "--check", work / "job.json")
    daemon.run("gc", "--all")
    assert "only its own program" in daemon.run("warm", work / "job.json", status=1).stderr


def test_another_nvrtc_than_the_jobs_is_refused(daemon, work):
    manifest = record(daemon, work / "job.json", python("kerncache.compile('')"))
    manifest["kernels"][0]["toolchain"] = "nvrtc-12.1-0123456789ab"
    write(work / "job.json", json.dumps(manifest))
    for mode in ([], ["--check"]):
        done = daemon.run("warm", *mode, work / "job.json", status=1)
        assert "the job used nvrtc-12.1-0123456789ab, but here it is nvrtc-" in done.stderr
