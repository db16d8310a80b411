"""The precompiled torch/extension.h, with the real g++ and a small header under that name."""

import contextlib
import fcntl
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import wait_until, write
from harness.system import children, process_status
from kerncache._cache import files
from kerncache._torch.build import Extension
from kerncache._torch.plan import OBJECTS, OUTPUT, Compile, Plan

pytestmark = pytest.mark.slow

HEADER = "#pragma once\n#include <detail.h>\ninline int base() { return BASE; }\n"
INCLUDE = "#include <torch/extension.h>\n"


class Site:
    """A PyTorch, and a user's jobs."""

    def __init__(self, daemon, folder):
        self.daemon, self.folder = daemon, folder
        self.precompiled = Path(daemon.env["KERNCACHE_DIR"], "precompiled")
        write(folder / "system/torch/extension.h", HEADER)
        write(folder / "system/detail.h", "#define BASE 10\n")

    def build(self, name, texts, *options):
        command = ["g++", "-H", f"-DTORCH_EXTENSION_NAME={name}", f"-I{self.folder}/{name}/include"]
        command += ["-isystem", f"{self.folder}/system", *options, "-o", OUTPUT, "-c"]
        paths = [str(write(self.folder / name / f"{i}.cpp", text)) for i, text in enumerate(texts)]
        compiles = [Compile(path, [*command, path]) for path in paths]
        link, environment = ["g++", OBJECTS, "-o", OUTPUT], {"PATH": os.defpath}
        return Extension(Plan(name, compiles, link, environment, "", standalone=True)).get()

    def run(self, name, addend, *options):
        """The program's exit status, and "compiled", "hit" or "compiled on the header"."""
        text = f"{INCLUDE}int main() {{ return base() + {addend}; }}\n"
        artifact = self.build(name, [text], *options)
        used = artifact.outcome == "compiled" and artifact.log.startswith("! ")
        program = write(self.folder / name / "program", bytes(artifact.code))
        program.chmod(0o700)
        status = subprocess.run([program], check=False).returncode
        return status, artifact.outcome + " on the header" * used

    def is_idle(self):
        with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as stack:
            fd = os.open(self.precompiled, os.O_RDONLY)
            stack.callback(os.close, fd)
            try:
                fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    def precompile(self, name="first", *options):
        assert self.run(name, 1, *options) == (11, "compiled")
        wait_until(self.is_idle, "the header", 300)

    def files(self):
        return list(self.precompiled.glob("*/extension.h.gch"))

    def start_endless_precompile(self):
        """Gives its processes. Only the header's own command waits for the FIFO."""
        os.mkfifo(self.folder / "system/fifo.h")
        text = "#ifndef TORCH_EXTENSION_NAME\n#include <fifo.h>\n#endif\n" + HEADER
        write(self.folder / "system/torch/extension.h", text)
        assert self.run("first", 1) == (11, "compiled")
        self.daemon.await_requests("building")
        (row,) = self.daemon.requests()
        wait_until(lambda: "cc1plus" in names(family(row["pid"])), "the compiler")
        return family(row["pid"])


def family(pid):
    return [pid, *(member for child in children(pid) for member in family(child))]


def names(pids):
    """Of those that are still running."""
    statuses = map(process_status, pids)
    return [status["Name"] for status in statuses if status and status["State"][0] != "Z"]


@pytest.fixture
def bare_site(daemon, work, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(work))
    monkeypatch.setenv("KERNCACHE_DIR", daemon.env["KERNCACHE_DIR"])
    monkeypatch.delenv("KERNCACHE_PRECOMPILE")
    files._choose_root.cache_clear()
    made = Site(daemon, work)
    yield made
    files._choose_root.cache_clear()
    wait_until(lambda: daemon.run("gc") and made.is_idle(), "the end of the precompile")


@pytest.fixture
def site(bare_site):
    bare_site.precompile()
    (bare_site.file,) = bare_site.files()
    return bare_site


def test_an_entry_depends_on_what_the_header_was_made_of_and_not_on_its_file(site):
    assert site.run("second", 2) == (12, "compiled on the header")
    aside = site.file.rename(site.folder / "aside")
    assert site.run("second", 2) == (12, "hit")
    aside.rename(site.file)
    write(site.folder / "system/detail.h", "#define BASE 20\n")
    assert site.run("second", 2) == (22, "compiled")


def test_a_header_of_the_project_shadows_a_precompiled_one(site):
    assert site.run("second", 2) == (12, "compiled on the header")
    write(site.folder / "second/include/detail.h", "#define BASE 30\n")
    assert site.run("second", 2) == (32, "compiled")
    assert site.run("third", 3) == (13, "compiled on the header")


def test_other_options_or_a_damaged_file_do_without(site):
    assert site.run("optimized", 2, "-O2") == (12, "compiled")
    site.file.chmod(0o600)
    with site.file.open("r+b") as file:
        file.seek(site.file.stat().st_size // 2)
        file.write(b"damage")
    assert site.run("second", 2) == (12, "compiled")


def test_a_job_with_another_tmpdir_uses_it(site, monkeypatch):
    (site.folder / "job").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(site.folder / "job"))
    monkeypatch.setenv("TMPDIR", str(site.folder / "job"))
    files._choose_root.cache_clear()
    assert site.run("second", 2) == (12, "compiled on the header")


def test_the_two_that_were_used_last_are_kept(site):
    site.precompile("other", "-O1")
    assert site.run("second", 2) == (12, "compiled on the header")
    site.precompile("another", "-O2")
    assert len(site.files()) == 2
    assert site.file.exists()


def test_stats_counts_it_and_gc_removes_it(site):
    size, daemon = site.file.stat().st_size, site.daemon
    assert daemon.stats()["precompiled_bytes"] == size
    assert "\nprecompiled " in daemon.run("stats").stdout
    assert daemon.json("gc", "--older-than", "1h")["precompiled_bytes"] == 0
    assert daemon.json("gc")["precompiled_bytes"] == size
    assert (daemon.stats()["precompiled_bytes"], site.files()) == (0, [])
    assert site.run("second", 2) == (12, "compiled")


@pytest.mark.parametrize("has_spare_core", [False, True])
def test_queued_sources_of_the_same_extension_use_it(bare_site, monkeypatch, has_spare_core):
    cores = os.sched_getaffinity(0)
    if has_spare_core and len(cores) < 2:
        pytest.skip("needs two cores")
    monkeypatch.setenv("MAX_JOBS", "1")
    texts = [f"{INCLUDE}int {name}() {{ return base(); }}\n" for name in ("main", "f", "g")]
    os.sched_setaffinity(0, cores if has_spare_core else {min(cores)})
    try:
        lines = bare_site.build("many", texts).log.splitlines()
    finally:
        os.sched_setaffinity(0, cores)
    assert sum(line.startswith("! ") for line in lines) == (2 if has_spare_core else 3)


def test_one_runs_at_a_time_and_no_single_source_waits_for_it(bare_site):
    pids = bare_site.start_endless_precompile()
    assert os.getpriority(os.PRIO_PROCESS, pids[-1]) == 19
    assert bare_site.run("second", 2) == (12, "compiled")
    assert bare_site.run("optimized", 3, "-O2") == (13, "compiled")
    (row,) = bare_site.daemon.json("ps")["requests"]
    assert (row["pid"], row["name"]) == (pids[0], "extension.h.gch")


@pytest.mark.parametrize("cause", ["deadline", "gc", "kill", "daemon"])
def test_it_ends_with_its_compiler_and_leaves_no_lock(bare_site, monkeypatch, cause):
    if cause == "deadline":
        monkeypatch.setenv("KERNCACHE_PRECOMPILE_TIMEOUT", "10s")
    pids = bare_site.start_endless_precompile()
    if cause == "gc":
        bare_site.daemon.run("gc")
    elif cause == "kill":
        os.kill(pids[0], signal.SIGKILL)
    elif cause == "daemon":
        bare_site.daemon.restart()
    wait_until(lambda: not names(pids), "its processes to end")

    monkeypatch.delenv("KERNCACHE_PRECOMPILE_TIMEOUT", raising=False)
    write(bare_site.folder / "system/torch/extension.h", HEADER)
    bare_site.precompile("second")
    assert sorted(path.name[:5] for path in bare_site.precompiled.iterdir()) == ["empty", "heade"]


def test_queued_sources_do_without_one_that_is_past_its_deadline(bare_site, monkeypatch):
    monkeypatch.setenv("KERNCACHE_PRECOMPILE_TIMEOUT", "1ms")
    monkeypatch.setenv("MAX_JOBS", "1")
    texts = [f"{INCLUDE}int {name}() {{ return base(); }}\n" for name in ("main", "f")]
    artifact = bare_site.build("many", texts)
    assert (artifact.outcome, "! " in artifact.log) == ("compiled", False)


def test_it_is_in_no_manifest(bare_site, monkeypatch):
    monkeypatch.setenv("KERNCACHE_RECORD", str(bare_site.folder / "job.json"))
    bare_site.precompile()
    write(bare_site.folder / "job.json", "")
    report = bare_site.daemon.json("warm", "--check", bare_site.folder / "job.json")
    assert [entry["name"] for entry in report["entries"]] == ["first"]
