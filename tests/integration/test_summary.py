"""kerncache run --summary."""

import json
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import ARCH, wait_until, write
from harness.nvrtc import nvrtc_of
from harness.programs import finish
from harness.tiers import Folder, await_quiet

KERNEL = "__global__ void k() {}\n"
SM = f"-arch={ARCH}"


def nvrtc_calls(*jobs):
    calls = [{"library": str(nvrtc_of("toolkit")), "name": "k.cu"} | job for job in jobs]
    return [sys.executable, Path(__file__).parent / "programs/calls_nvrtc.py", json.dumps(calls)]


def summary_of(done):
    """Its lines, and apart from them the time saved."""
    *lines, saved = (line.removeprefix("kerncache: ") for line in done.stderr.splitlines())
    assert saved.startswith("time saved: ")
    return lines, saved.removeprefix("time saved: ")


def shell(daemon, script, *options, **more):
    env = {"KERNCACHE_ARCH": ARCH, "K": daemon.programs.bin / "kerncache", **more.pop("env", {})}
    return daemon.spawn("run", "--summary", *options, "--", "sh", "-c", script, env=env, **more)


def test_it_tells_each_outcome_with_its_reason(daemon, work):
    job = nvrtc_calls(
        {"source": KERNEL, "options": [SM]},
        {"source": KERNEL, "options": [SM]},
        {"source": KERNEL, "options": [SM, "-DA"]},
        {"source": "typo", "options": [SM], "name": "bad.cu"},
        {"source": KERNEL, "options": [SM, "-arch=sm_86"], "name": "a\x1b.cu"},
    )
    lines, saved = summary_of(daemon.run("run", "--summary", "--", *job, env={"TMPDIR": work}))
    why = "its options do not name exactly one architecture, as sm_90 or compute_90"
    assert lines == [
        "nvrtc: 1 hit, 2 built, 1 failed, 2 uncached",
        "  built k.cu: it was not built before",
        "  built k.cu: the option -DA is new",
        "  failed bad.cu",
        "  uncached bad.cu: the program went on to ask what only NVRTC itself can answer",
        f"  uncached a?.cu: {why}",
    ]
    assert saved != "0 ms"
    assert list(work.iterdir()) == []
    assert daemon.stats()["kinds"]["nvrtc"] == {"builds": 3, "hits": 1, "uncached": 2}
    assert re.search(rf"uncached  a\?.cu: {why}\n", daemon.run("log").stdout)


def test_it_covers_all_ranks_of_its_job_and_no_other_job(daemon, work):
    source = write(work / "k.cu", KERNEL)
    daemon.compile(source)
    ranks = "for rank in $(seq 12); do $K compile k.cu >/dev/null & done; wait"
    job = shell(daemon, f"touch began; read line; {ranks}", cwd=work, stdin=-1)
    wait_until((work / "began").exists, "the job")
    other = finish(shell(daemon, "$K compile k.cu -- -DOTHER; $K explain k.cu", cwd=work))
    assert summary_of(other)[0][0] == "nvrtc: 1 built"
    assert summary_of(finish(job))[0] == ["nvrtc: 12 hit"]


def test_a_summary_within_a_job_is_part_of_the_jobs(daemon, work):
    write(work / "k.cu", KERNEL)
    done = finish(shell(daemon, "$K run --summary -- $K compile k.cu; $K compile k.cu", cwd=work))
    assert re.findall("nvrtc: .*", done.stderr) == ["nvrtc: 1 built", "nvrtc: 1 hit, 1 built"]


def test_many_reasons_take_a_few_lines(daemon):
    job = nvrtc_calls(*({"source": KERNEL, "options": [SM, f"-DA={n}"]} for n in range(7)))
    lines, _ = summary_of(daemon.run("run", "--summary", "--", *job))
    assert lines[0] == "nvrtc: 7 built"
    assert lines[5:] == ["  built 3 more, for reasons that `kerncache log` gives"]


def test_it_needs_no_daemon(programs):
    job = nvrtc_calls(*2 * [{"source": KERNEL, "options": [SM]}])
    lines, saved = summary_of(programs.run("run", "--summary", "--", *job))
    assert (lines[1], saved) == ("nvrtc: 2 uncached", "0 ms")
    assert "no-daemon-was-asked-for" in lines[2]


def test_a_fetch_is_told_and_explains_the_next_miss(start_daemon, work):
    tier = Folder(work)
    first, second = start_daemon(tier.settings), start_daemon(tier.settings)
    first.compile(write(work / "k.cu", KERNEL))
    await_quiet(first, tier)
    done = finish(shell(second, "$K compile k.cu; $K compile k.cu --arch sm_90", cwd=work))
    assert summary_of(done)[0] == [
        "nvrtc: 1 fetched, 1 built",
        f"  built k.cu: the architecture {ARCH} became sm_90",
    ]
    assert len(second.json("log")["builds"]) == 1


def test_it_goes_with_a_recording(daemon, work):
    write(work / "k.cu", KERNEL)
    done = finish(shell(daemon, "$K compile k.cu; exit 7", "--record", "job.json", cwd=work), 7)
    assert summary_of(done)[0][0] == "nvrtc: 1 built"
    assert sorted(path.name for path in work.iterdir()) == ["job.json", "k.cu"]
    assert daemon.run("explain", work / "job.json").stdout == f"hit: k.cu for {ARCH}\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGPWR, signal.SIGRTMIN])
def test_a_signal_reaches_the_job_and_ends_run_as_it_does(daemon, work, number):
    job = shell(daemon, "touch began; exec sleep 600", cwd=work, env={"TMPDIR": work / "absent"})
    wait_until((work / "began").exists, "the job")
    job.send_signal(number)
    assert summary_of(finish(job, -number))[0] == ["no build was seen"]


def test_a_closed_standard_error_does_not_change_the_status(daemon):
    job = shell(daemon, "read line; exit 5", stdin=-1)
    job.stderr.close()
    job.stdin.close()
    assert job.wait() == 5
    job.stdout.close()
