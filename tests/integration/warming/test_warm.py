"""`kerncache warm`, with --check and --pin."""

import contextlib
import os
import pty

import pytest
from harness import ARCH, write
from harness.programs import finish
from harness.system import suspended
from harness.tiers import Folder
from jobs import INCLUDING, KERNEL, counts, numbered, write_manifest

# 64 KiB of code that does not compress.
BULKY = """
struct Noise {
    unsigned long long words[8192];
    __device__ constexpr Noise(unsigned long long x) : words()
    {
        for (auto &word : words)
            word = x = x * 6364136223846793005 + 1442695040888963407;
    }
};
__device__ Noise noise = Noise(VALUE);
"""


def test_sources_are_built_for_each_architecture(daemon, work):
    sources = [write(work / name, KERNEL) for name in ("a.cu", "b c.cu")]
    arguments = [*sources, "--arch", "sm_80", "--arch", "8.6,90", "--", "-DVALUE=1"]
    assert counts(daemon.json("warm", *arguments)) == {"built": 6}
    assert daemon.run("warm", *arguments).stdout.startswith("6 of 6 warm: 0 built, 6 cached")
    for arch in ("sm_80", "sm_86", "sm_90"):
        assert daemon.compile(sources[1], "--", "-DVALUE=1", arch=arch)["outcome"] == "hit"


def test_arch_takes_the_place_of_the_manifests(daemon, work):
    entry = {"file": "k.cu", "source": KERNEL}
    manifest = write_manifest(
        work / "job.json",
        {**entry, "arch": ["sm_80", "sm_86"], "options": ["-DVALUE=1"]},
        {**entry, "arch": "sm_80", "options": ["-DVALUE=2", "-arch", "sm_80"]},
        {**entry, "arch": "sm_90a", "options": ["-DVALUE=3"]},
    )

    def built_for(*arguments):
        return [e["name"].split()[-1] for e in daemon.json("warm", manifest, *arguments)["entries"]]

    assert built_for() == ["sm_80", "sm_86", "sm_80", "sm_90a"]
    assert built_for("--arch", "sm_90") == ["sm_90", "sm_90", "sm_90a"]


def test_it_goes_on_past_failures_and_lists_them(daemon, work):
    broken = {"file": "broken.cu", "source": "int x = nonsense;\n", "arch": ARCH}
    gone = {"file": "gone.cu", "arch": ARCH}
    manifest = write_manifest(work / "job.json", broken, gone, *numbered(3))
    done = daemon.run("warm", "--jobs", "1", manifest, status=1)
    assert done.stdout.startswith("3 of 5 warm: 3 built, 0 cached, 2 failed")
    assert f"{work}/broken.cu(1): error" in done.stderr
    assert done.stderr.splitlines()[-2:] == [
        f"failed: {manifest}: kernels[0]: broken.cu for {ARCH}",
        f"failed: {manifest}: kernels[1]: gone.cu for {ARCH}: "
        f"cannot read {work}/gone.cu: No such file or directory",
    ]


def test_check_builds_nothing_and_follows_edits(daemon, work):
    write(work / "k.cu", INCLUDING)
    header = write(work / "include/value.h", "#define VALUE 1\n")
    entry = {"file": "k.cu", "arch": ARCH, "options": ["-Iinclude"], "folder": "."}
    manifest = write_manifest(work / "job.json", entry, *numbered(1))
    assert counts(daemon.json("warm", "--check", manifest, status=1)) == {"missing": 2}
    assert daemon.stats()["builds"] == 0

    daemon.run("warm", manifest)
    daemon.run("warm", "--check", manifest)
    for edited in (header, work / "value.h"):  # the second shadows the first
        write(edited, "#define VALUE 2\n")
        missing, summary = daemon.run("warm", "--check", manifest, status=1).stdout.splitlines()
        assert missing.startswith(f"missing: {manifest}: kernels[0]: k.cu for {ARCH}: ")
        assert str(edited) in missing
        assert summary.startswith("1 of 2 warm")
        assert counts(daemon.json("warm", manifest)) == {"built": 1, "cached": 1}


@pytest.mark.slow
def test_a_pin_outlasts_other_work(start_daemon, work):
    daemon = start_daemon({"store.max_size": "1M"})
    entries = numbered(22, source=BULKY)
    pinned = write_manifest(work / "pinned.json", *entries[:2])
    others = write_manifest(work / "others.json", *entries[2:])
    daemon.run("warm", "--pin", "48h", pinned)

    report = daemon.json("warm", others, status=1)  # they do not all fit
    assert report["missing"] > 0
    daemon.run("warm", "--check", pinned)


def test_pins_stay_within_the_users_quota(daemon, work):
    manifest = write_manifest(work / "job.json", *numbered(2, source=BULKY))
    daemon.run("warm", manifest)
    daemon.settings["store.max_size_per_user"] = daemon.stats()["entry_bytes"] * 9 // 8
    daemon.restart()
    refusal = daemon.run("warm", "--pin", "1h", manifest, status=3).stderr
    assert "nothing was pinned" in refusal
    assert "store.max_size_per_user" in refusal


def test_a_pin_past_a_limit_is_refused(start_daemon, work):
    daemon = start_daemon({"store.max_pin": "1h"})
    manifest = write_manifest(work / "job.json", *numbered(1))
    assert "store.max_pin" in daemon.run("warm", "--pin", "2h", manifest, status=3).stderr
    daemon.run("warm", "--check", "--pin", "1h", manifest)


def test_it_runs_behind_interactive_builds(start_daemon, work):
    daemon = start_daemon({"build.jobs": 1})
    manifest = write_manifest(work / "job.json", *numbered(4))
    source = write(work / "urgent.cu", KERNEL)
    with daemon.builds_held():
        processes = [daemon.spawn("warm", "--jobs", "4", manifest)]
        daemon.await_requests("queued", 3)
        processes.append(daemon.spawn("compile", source, "--arch", ARCH, "--", "-DVALUE=1"))
        daemon.await_requests("queued", 4)
    for process in processes:
        finish(process)
    names = [os.path.basename(build["name"]) for build in daemon.json("log")["builds"]]
    assert names[-5:] == ["k.cu", "urgent.cu", "k.cu", "k.cu", "k.cu"]


def test_a_terminal_gets_a_progress_bar(daemon, work):
    manifest = write_manifest(work / "job.json", *numbered(2))
    screen, terminal = pty.openpty()
    with suspended(daemon.pid):
        warming = daemon.spawn("warm", manifest, stderr=terminal, env={"TERM": "xterm"})
        os.close(terminal)
        shown = b""
        while b"k.cu for" not in shown:
            shown += os.read(screen, 4096)
    assert b"[------------------------] 0/2" in shown
    with contextlib.suppress(OSError):
        while True:
            shown += os.read(screen, 4096)
    os.close(screen)
    finish(warming)
    assert shown.endswith(b"\r\033[K")
    assert daemon.run("warm", manifest).stderr == ""


def test_check_covers_the_tier(start_daemon, work):
    tier = Folder(work)
    settings = tier.settings
    login, node = start_daemon(settings), start_daemon(settings)
    manifest = write_manifest(work / "job.json", *numbered(2))
    login.run("warm", "--pin", "48h", manifest)
    assert counts(node.json("warm", "--check", manifest)) == {"cached": 2}
    assert node.stats()["builds"] == 0

    for name in tier.objects():
        tier.remove(name)
    assert "tier" in login.run("warm", "--check", manifest, status=1).stdout
    assert counts(login.json("warm", manifest)) == {"cached": 2}
    start_daemon(settings).run("warm", "--check", manifest)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "warm takes manifests or source files"),
        (["job.json", "--arch", "banana"], "banana"),
        (["job.json", "--pin", "soon"], "soon"),
        (["job.json", "--jobs", "0"], "--jobs takes 1 to 256"),
        (["job.json", "--", "-DX"], "a manifest has its own"),
        (["absent.json"], "cannot read absent.json: No such file or directory"),
    ],
)
def test_wrong_usage(programs, work, arguments, message):
    write_manifest(work / "job.json", *numbered(1))
    assert message in programs.run("warm", *arguments, cwd=work, status=2).stderr


def test_without_a_daemon_it_says_so_once(programs, work):
    manifest = write_manifest(work / "job.json", *numbered(50))
    assert len(programs.run("warm", manifest, status=3).stderr.splitlines()) == 1
