"""`run --record` builds what its manifest lists beside the job, and the job never notices."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from harness import write
from harness.programs import finish
from harness.system import children, process_status, require_mounts, wait_until
from harness.tiers import Folder, await_quiet
from jobs import INCLUDING, KERNEL, numbered, python, record, write_manifest
from test_record_again import extension_job

WAITING = ["sh", "-c", "echo; cat; exit 7"]  # until its input ends


def start(daemon, manifest, command=WAITING, jobs=2, **options):
    """With a number of jobs, since the machine may have no idle core."""
    arguments = ["run", "--record", manifest, *(["--prefetch", jobs] if jobs is not None else [])]
    options = {"stdin": subprocess.PIPE, "cwd": manifest.parent, **options}
    return daemon.spawn(*arguments, "--", *command, **options)


def await_builds(daemon, count):
    wait_until(lambda: daemon.stats()["entries"] >= count, f"{count} entries")


def descendants(pid):
    return [found for child in children(pid) for found in (child, *descendants(child))]


def has_ended(pid):
    return process_status(pid).get("State", "Z")[0] == "Z"


def test_a_job_with_an_edited_header_finds_its_kernels_built(daemon, work):
    write(work / "value.h", "#define VALUE 1\n")
    write(work / "k.cu", INCLUDING)
    code = "for n in range(3): kerncache.compile(pathlib.Path('k.cu'), options=[f'-DN={n}'])"
    manifest = record(daemon, work / "job.json", python(code))
    write(work / "value.h", "#define VALUE 2\n")

    job = start(daemon, work / "job.json", python("import sys; sys.stdin.read()\n" + code))
    await_builds(daemon, 6)
    assert daemon.stats()["hits"] == 0
    done = finish(job)
    assert (done.stdout, done.stderr) == ("", "")
    assert (daemon.stats()["builds"], daemon.stats()["hits"]) == (6, 3)
    assert json.loads((work / "job.json").read_text()) == manifest


def test_it_builds_for_the_gpu_of_this_node(daemon, work):
    manifest = write_manifest(work / "job.json", *numbered(2))
    job = start(daemon, manifest, env={"KERNCACHE_ARCH": "sm_90"})
    await_builds(daemon, 2)
    finish(job, 7)
    assert daemon.json("warm", "--check", "--arch", "sm_90", manifest)["cached"] == 2
    assert daemon.stats()["builds"] == 2


def test_it_fetches_without_an_idle_core(start_daemon, work):
    tier, manifest = Folder(work), write_manifest(work / "job.json", *numbered(3))
    first, second = start_daemon(tier.settings), start_daemon(tier.settings)
    first.run("warm", write_manifest(work / "some.json", *numbered(2)))
    await_quiet(first, tier, 2)

    one_core = {min(os.sched_getaffinity(0))}
    job = start(second, manifest, jobs=None, preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    await_builds(second, 2)
    finish(job, 7)
    assert second.stats()["builds"] == 0


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_it_builds_once_a_core_is_idle(daemon, work):
    require_mounts()
    stat = write(work / "stat", "")

    def idle_for(ticks):
        with stat.open("r+") as file:
            file.write("".join(f"cpu{n} 0 0 0 {ticks:20} 0\n" for n in os.sched_getaffinity(0)))

    idle_for(0)
    manifest = write_manifest(work / "job.json", *numbered(2))
    shell = ["--mount", "sh", "-ec", f'mount --bind {stat} /proc/stat; exec "$@"', "-"]
    command = [daemon.programs.bin / "kerncache", "run", "--record", manifest, "--", *WAITING]
    job = daemon.spawn(*shell, *command, program=shutil.which("unshare"), stdin=subprocess.PIPE)
    time.sleep(0.5)
    assert daemon.stats()["builds"] == 0
    wait_until(lambda: idle_for(int(time.monotonic() * 100)) or daemon.stats()["entries"] == 2)
    finish(job, 7)


def test_ranks_share_one_which_ends_with_its_job(daemon, work):
    manifest = write_manifest(work / "job.json", *numbered(8))
    (work / "tmp").mkdir()
    with daemon.builds_held():
        ranks = [start(daemon, manifest, env={"TMPDIR": work / "tmp"}) for _ in range(4)]
        assert [rank.stdout.readline() for rank in ranks] == ["\n"] * 4
        daemon.await_requests("building", 2)
        assert sorted(len(children(rank.pid)) for rank in ranks) == [1, 1, 1, 2]
        assert len(daemon.requests()) == 2

        processes = [pid for rank in ranks for pid in descendants(rank.pid)]
        assert [finish(rank, 7).stderr for rank in ranks] == [""] * 4
        wait_until(lambda: all(map(has_ended, processes)), "the end of the prefetch")
        wait_until(lambda: not daemon.requests(), "the end of its requests")
    assert not list((work / "tmp").iterdir())


def test_a_request_of_the_program_takes_the_slot(start_daemon, work):
    daemon = start_daemon({"build.jobs": 1})
    source = write(work / "other.cu", KERNEL.replace("VALUE", "9"))
    with daemon.builds_held():
        job = start(daemon, write_manifest(work / "job.json", *numbered(1)))
        daemon.await_requests("building")
        own = daemon.spawn("compile", source, "--arch", "sm_80", "--json")
        wait_until(lambda: [r["name"] for r in daemon.requests("building")] == ["other.cu"])
    assert json.loads(finish(own).stdout)["outcome"] == "compiled"
    finish(job, 7)


def test_a_build_that_the_program_waits_for_keeps_its_slot(start_daemon, work):
    daemon = start_daemon({"build.jobs": 1})
    source, other = write(work / "k.cu", KERNEL), write(work / "other.cu", KERNEL)
    options = ["--arch", "sm_80", "--json", "--", "-DVALUE=0"]
    with daemon.builds_held():
        job = start(daemon, write_manifest(work / "job.json", *numbered(1)))
        daemon.await_requests("building")
        same = daemon.spawn("compile", source, *options)
        daemon.await_requests("waiting for process")
        behind = daemon.spawn("compile", other, *options)
        wait_until(lambda: any(r["elapsed_ms"] > 300 for r in daemon.requests("queued")))
    assert [json.loads(finish(p).stdout)["outcome"] for p in (same, behind)] == [
        "joined",
        "compiled",
    ]
    finish(job, 7)


def test_it_leaves_the_files_of_the_job_to_the_job(daemon, work):
    written = [{"file": "generated/value.h", "text": "#define VALUE 1\n"}]
    entry = {"file": "k.cu", "source": INCLUDING, "arch": "sm_80", "written": written}
    entry["options"] = ["-I/kerncache/manifest/generated"]
    manifest = write_manifest(work / "job.json", entry, *numbered(1))
    with daemon.builds_held():
        job = start(daemon, manifest, jobs=1)
        daemon.await_requests("building")
        assert not (work / "generated").exists()
    await_builds(daemon, 1)
    finish(job, 7)
    assert daemon.stats()["entries"] == 1


def test_a_compiler_runs_at_the_jobs_priority_and_ends_with_it(daemon, work):
    write(work / "value.h", "")
    write(work / "a.c", '#include "value.h"\n')
    record(daemon, work / "job.json", ["gcc", "-c", "a.c"])
    (work / "a.o").unlink()
    os.mkfifo(work / "never")
    write(work / "value.h", f'asm(".include \\"{work}/never\\"");\n')

    job = start(daemon, work / "job.json")
    (assembler,) = wait_until(
        lambda: [pid for pid in descendants(job.pid) if process_status(pid).get("Name") == "as"]
    )
    assert os.getpriority(os.PRIO_PROCESS, assembler) == os.getpriority(os.PRIO_PROCESS, 0)
    processes = descendants(job.pid)
    job.kill()
    finish(job, -9)
    wait_until(lambda: all(map(has_ended, processes)), "the end of the compiler")
    assert not (work / "a.o").exists()


def test_an_extension_is_built_without_making_the_jobs_folder(daemon, work):
    manifest = work / "job/job.json"
    calls = "import sys; sys.stdin.read(); load('tiny')"
    command = extension_job(work / "job", "made('../made')", calls)
    record(daemon, manifest, command)
    shutil.rmtree(work / "made")
    daemon.run("gc", "--all")

    job = start(daemon, manifest, command, env={"KERNCACHE_PYTHON": sys.executable})
    await_builds(daemon, 2)
    assert not (work / "made").exists()
    builds = daemon.stats()["builds"]
    finish(job)
    assert daemon.stats()["builds"] == builds


def test_a_program_builds_for_itself_when_the_prefetch_is_canceled(daemon, work):
    source = write(work / "k.cu", KERNEL)
    with daemon.builds_held():
        job = start(daemon, write_manifest(work / "job.json", *numbered(1)))
        daemon.await_requests("building")
        own = daemon.spawn("compile", source, "--arch", "sm_80", "--json", "--", "-DVALUE=0")
        daemon.await_requests("waiting for process")
        daemon.run("cancel", daemon.requests("building")[0]["id"])
    assert json.loads(finish(own).stdout)["outcome"] == "compiled"
    finish(job, 7)


@pytest.mark.parametrize(("jobs", "env"), [(0, {}), (2, {"KERNCACHE_DISABLE": 1})])
def test_it_can_be_turned_off(daemon, work, jobs, env):
    manifest = write_manifest(work / "job.json", *numbered(1))
    job = start(daemon, manifest, jobs=jobs, env=env)
    job.stdout.readline()
    assert len(children(job.pid)) == 1
    finish(job, 7)


def test_a_bad_number_of_jobs_is_refused(programs):
    done = programs.run("run", "--prefetch", "many", "--", "true", status=2)
    assert "--prefetch takes 0 to 256, not 'many'" in done.stderr
