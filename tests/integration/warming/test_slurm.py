"""examples/slurm, under a real Slurm."""

import shlex

import pytest
from harness import ALICE, ARCH, ROOT, wait_until, write
from harness.kernels import ENDLESS
from harness.slurm import can_run_slurm, running_slurm
from harness.system import children, cpu_seconds, process_status
from harness.tiers import Folder
from jobs import numbered, python, record, write_manifest

EXAMPLES = ROOT / "examples/slurm"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def slurm(programs):
    if not can_run_slurm():
        pytest.skip("needs root, Debian's Slurm on PATH, and a network namespace to keep it in")
    with running_slurm(programs, 4) as cluster:
        yield cluster


def output(folder, job):
    return (folder / f"slurm-{job}.out").read_text()


def test_the_gpu_job_waits_for_the_warm_up_and_builds_nothing(slurm, start_daemon, work):
    job = python("print(kerncache.compile(KERNEL, options=['-DVALUE=1']).outcome)")
    record(start_daemon(), work / "job.json", job)
    node = start_daemon()
    number = slurm.run(EXAMPLES / "submit.sh", "job.json", *job, cwd=work, env=node.env)
    assert slurm.wait(number) == "COMPLETED"
    assert output(work, int(number) - 1).startswith("1 of 1 warm: 1 built")
    assert output(work, number).split() == ["hit", "hit"]


def test_a_failed_warm_up_takes_no_gpu(slurm, daemon, work):
    write_manifest(work / "job.json", {"file": "gone.cu", "arch": ARCH})
    number = slurm.run(EXAMPLES / "submit.sh", "job.json", "true", cwd=work)
    assert slurm.wait(number) == "CANCELLED"
    assert "gone.cu: No such file" in output(work, int(number) - 1)


def test_the_prolog_fetches_the_jobs_entries(slurm, start_daemon, work):
    settings = Folder(work).settings
    login, node = start_daemon(settings), start_daemon(settings)
    manifest = write_manifest(work / "job.json", *numbered(3))
    login.run("warm", manifest, user=ALICE)

    variables = shlex.join([f"PATH={slurm.env['PATH']}", f"KERNCACHE_SOCKET={node.socket}"])
    slurm.set_prolog(f"exec env {variables} {EXAMPLES}/prolog.sh")
    for named, entries in (("/gone.json", 0), (manifest, 3)):  # the first must not drain the node
        number = slurm.run(
            "sbatch", "--parsable", f"--comment=kerncache={named}", "--wrap=true", cwd=work
        )
        assert slurm.wait(number) == "COMPLETED"
        assert (node.stats()["entries"], node.stats()["builds"]) == (entries, 0)
    slurm.set_prolog("")


def test_four_nodes_warm_one_manifest_and_build_each_entry_once(slurm, start_daemon, work):
    nodes = [start_daemon({**Folder(work).settings, "build.jobs": 1}) for _ in range(4)]
    manifest = write_manifest(work / "job.json", *numbered(24))
    sockets = [node.socket for node in nodes]
    lines = slurm.run_on_each(sockets, "kerncache", "warm", "--jobs", 1, manifest).splitlines()
    assert [line.partition(":")[0] for line in lines] == ["24 of 24 warm"] * 4
    assert sum(node.stats()["builds"] for node in nodes) == 24


# This Slurm has no cgroups, and knows a job's processes by descent. So the job adopts its daemon.
HOST = """import ctypes, time
PR_SET_CHILD_SUBREAPER = 36
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
print(kerncache.compile(KERNEL, options=['-DVALUE=1']).outcome, flush=True)
time.sleep(600)
"""


def submit(slurm, work, code):
    command = shlex.join(["exec", "kerncache", "run", "--", *python(code)])
    return slurm.run("sbatch", "--parsable", "--wrap", command, cwd=work)


@pytest.fixture
def host(slurm, programs, private_dir, work):
    """A running job that has started the private daemon, and that daemon's pid."""
    job = submit(slurm, work, HOST)
    wait_until(lambda: (work / f"slurm-{job}.out").exists() and output(work, job))
    assert output(work, job) == "compiled\n"
    yield job, programs.json("stats")["pid"]
    slurm.run("scancel", job, check=False)
    slurm.wait(job)


def test_scancel_of_the_daemons_job_fails_no_build_of_another(slurm, host, programs, work):
    job, pid = host
    header = write(work / "value.h", ENDLESS)  # until the daemon's worker has been killed
    ask = "print(kerncache.compile(INCLUDING).outcome)\n"
    ask += "print(kerncache.compile(KERNEL, options=['-DVALUE=1']).outcome)"
    other = submit(slurm, work, ask)

    def is_deep_in_the_header():
        workers = [worker for zygote in children(pid) for worker in children(zygote)]
        return any(cpu_seconds(worker) > 0.5 for worker in workers)

    wait_until(is_deep_in_the_header)
    write(header, "#define VALUE 2\n")
    slurm.run("scancel", job)
    assert (slurm.wait(job), slurm.wait(other)) == ("CANCELLED", "COMPLETED")
    assert output(work, other) == "compiled\nhit\n"
    assert programs.json("stats")["pid"] != pid


def test_another_job_builds_for_itself_while_the_daemons_is_suspended(slurm, host, work):
    job, pid = host
    ask = """for value in (1, 2):
    result = kerncache.compile(KERNEL, options=[f'-DVALUE={value}'])
    print(result.outcome, 'cached' if result.key else 'uncached')"""

    def answers():
        other = submit(slurm, work, ask)
        assert slurm.wait(other) == "COMPLETED"
        return output(work, other).splitlines()

    slurm.run("scontrol", "suspend", job)
    wait_until(lambda: process_status(pid)["State"][0] == "T")
    assert answers() == ["compiled uncached"] * 2
    slurm.run("scontrol", "resume", job)
    wait_until(lambda: process_status(pid)["State"][0] != "T")
    assert answers() == ["hit cached", "compiled cached"]
