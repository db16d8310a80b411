"""Python environments, and the sources that are built and installed into them."""

import fcntl
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from .programs import ROOT


def import_path(python):
    code = "import sys; print(*sys.path[1:], sep='\\n')"
    return map(Path, subprocess.check_output([python, "-c", code], text=True).splitlines())


def new_environment(folder, python, *more):
    """The Python of a virtual environment that has links to the packages of `python`.

    Those in the folders of `more` take precedence.
    """
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    for source in [*more, *(path for path in import_path(python) if "-packages" in path.name)]:
        for entry in source.iterdir():
            if not (packages / entry.name).exists():
                (packages / entry.name).symlink_to(entry)
    return folder / "bin/python"


def pack_sdist(project):
    """Puts it beside the project's folder, whose name is NAME-VERSION."""
    path = project.with_name(f"{project.name}.tar.gz")
    with tarfile.open(path, "w:gz") as archive:
        archive.add(project, project.name)
    return path


def commit_checkout(folder):
    """Makes a repository of the checkout's files as they are now."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        subprocess.run(["git", *step], cwd=folder, capture_output=True, check=True)
    return folder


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


def build_release(commit):
    """From the repository's history, into build/releases."""
    builds = ROOT / "build/releases"
    builds.mkdir(parents=True, exist_ok=True)
    with (builds / "lock").open("w") as lock:  # against pytest's other processes
        fcntl.flock(lock, fcntl.LOCK_EX)
        return build_commit(commit, builds / commit)
