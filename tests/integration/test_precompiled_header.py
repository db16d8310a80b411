"""The precompiled torch/extension.h, with the real g++ and a small header under that name."""

import os
import subprocess
import tempfile

import pytest
from harness import wait_until, write
from kerncache._cache import files
from kerncache._torch.build import Extension
from kerncache._torch.plan import OBJECTS, OUTPUT, Compile, Plan

pytestmark = pytest.mark.slow

HEADER = "#pragma once\n#include <detail.h>\ninline int base() { return BASE; }\n"


class Site:
    """A PyTorch whose header has been precompiled, after a first extension."""

    def __init__(self, daemon, folder):
        self.folder = folder
        write(folder / "system/torch/extension.h", HEADER)
        write(folder / "system/detail.h", "#define BASE 10\n")
        assert self.run("first", 1) == (11, "compiled")
        wait_until(lambda: "extension.h.gch" in daemon.run("ls").stdout, "the header", 300)
        (self.file,) = folder.glob("kerncache-*/precompiled/*/extension.h.gch")

    def run(self, name, addend, *options):
        """The program's exit status, and "compiled", "hit" or "compiled on the header"."""
        text = f"#include <torch/extension.h>\nint main() {{ return base() + {addend}; }}\n"
        source = str(write(self.folder / name / "main.cpp", text))
        command = ["g++", "-H", f"-DTORCH_EXTENSION_NAME={name}", f"-I{self.folder}/{name}/include"]
        command += ["-isystem", f"{self.folder}/system", *options, "-c", source, "-o", OUTPUT]
        link = ["g++", OBJECTS, "-o", OUTPUT]
        environment = {"PATH": os.defpath}
        plan = Plan(name, [Compile(source, command)], link, environment, "", standalone=True)
        artifact = Extension(plan).get()
        used = artifact.outcome == "compiled" and artifact.log.startswith("! ")
        program = write(self.folder / name / "program", bytes(artifact.code))
        program.chmod(0o700)
        status = subprocess.run([program], check=False).returncode
        return status, artifact.outcome + " on the header" * used


@pytest.fixture
def site(daemon, work, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(work))
    monkeypatch.setenv("TMPDIR", str(work))
    monkeypatch.delenv("KERNCACHE_PRECOMPILE")
    files._choose_root.cache_clear()
    made = Site(daemon, work)
    yield made
    files._choose_root.cache_clear()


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
