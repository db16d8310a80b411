"""Each test here runs once for each release: on its samples, or on its programs."""

import fcntl
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, Programs
from harness.starter import public_folder


@pytest.fixture(
    scope="session", params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name
)
def samples(request):
    return request.param


def build_commit(commit, folder):
    """Builds in `folder`, unless that was done before, and returns the build's own folder."""
    if not (folder / "built").exists():
        git = shutil.which("git") or pytest.skip("needs git, to build a release")
        archive = subprocess.run([git, "-C", ROOT, "archive", commit], capture_output=True)
        if archive.returncode != 0:
            pytest.skip(f"needs commit {commit} in the repository's history")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
        subprocess.run(["cmake", "-B", "build", "-G", "Ninja"], cwd=folder, check=True)
        subprocess.run(["cmake", "--build", "build"], cwd=folder, check=True)
        (folder / "built").touch()
    return folder / "build"


@pytest.fixture(scope="session")
def old(samples):
    """The release's Programs, built from the repository's history into build/releases."""
    commit, builds = (samples / "commit").read_text().strip(), ROOT / "build/releases"
    builds.mkdir(parents=True, exist_ok=True)
    with (builds / "lock").open("w") as lock:  # against pytest's other processes
        fcntl.flock(lock, fcntl.LOCK_EX)
        build = build_commit(commit, builds / commit)
    with public_folder() as folder:
        yield Programs(folder, build)
