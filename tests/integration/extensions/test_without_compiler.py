"""A runtime image, which has neither compilers nor their files. See also test_runtime_image.py."""

import os
import shutil

import pytest
from harness import needs_root, write
from harness.system import require_mounts
from projects import Project, cuda_home

pytestmark = [needs_root, pytest.mark.slow]

HIDE = """
import ctypes
libc = ctypes.CDLL(None)
assert libc.unshare(0x20000) == libc.mount(None, b"/", None, 0x44000, None) == 0  # private mounts
for folder in {folders!r}:
    assert libc.mount(b"none", folder.encode(), b"tmpfs", 0, None) == 0
"""
HEADERS = ["/usr/include"]
COMPILERS = [*HEADERS, "/usr/bin", "/usr/lib/gcc"]


@pytest.fixture(scope="module")
def built(releases, tmp_path_factory):
    """A checkout whose extension is built."""
    require_mounts()
    root = tmp_path_factory.mktemp("builder")
    project = Project(releases["new"], root)
    project.environment = {
        "PATH": "/usr/bin",
        "CUDA_HOME": cuda_home(),
        "TORCH_CUDA_ARCH_LIST": "8.0",
        "TORCH_EXTENSIONS_DIR": str(root / "torch_extensions"),
    }
    project.options["sources"].append("kernel.cu")
    project.write("kernel.cu", "__global__ void kernel() {}\n")
    project.write("value.h", '#include "a.h"\n#include "b.h"\n#define VALUE 1\n')
    project.write("b.h", project.write("a.h", "#pragma once\n").read_text())
    assert project.load() == "1"
    return project


@pytest.fixture
def image(built, tmp_path):
    """Another copy of that checkout."""
    project = Project(built.forks, tmp_path, built.name)
    shutil.copytree(built.folder, project.folder, dirs_exist_ok=True)
    project.options = built.options
    project.environment = {**built.environment, "TORCH_EXTENSIONS_DIR": str(tmp_path / "built")}
    return project


def load_without(project, folders):
    child = project.hooked(HIDE.format(folders=folders))
    return child.wait(), child.stderr


def nvcc_folders():
    return [os.path.join(cuda_home(), name) for name in ("bin", "nvvm", "include")]


@pytest.mark.parametrize("missing", ["c++", "nvcc"])
def test_it_is_served_with_a_line_that_says_so(image, torch_daemon, missing):
    printed, said = load_without(image, COMPILERS if missing == "c++" else nvcc_folders())
    assert printed == "1"
    assert f"extension {image.name} cannot be built without " in said
    assert "lacks a compiler, and is served entry" in torch_daemon.log


@pytest.mark.parametrize("change", ["changed", "is gone", "linked"])
def test_any_other_difference_is_an_error_that_names_the_file(image, change):
    header = image.folder / "b.h"
    header.unlink()
    if change == "changed":
        header.write_text("#pragma once\n#define OTHER\n")
    elif change == "linked":
        header.symlink_to("a.h")
    printed, said = load_without(image, COMPILERS)
    assert "Error" in printed
    assert f"has no entry: {header} {change.replace('linked', 'changed')}" in said


def test_a_system_header_that_is_there_must_match(image):
    edit = "open('/usr/include/stdio.h', 'w').write('another release')"
    child = image.hooked(HIDE.format(folders=COMPILERS) + edit)
    assert "Error" in child.wait()
    assert "has no entry: /usr/include/stdio.h changed" in child.stderr


def test_a_folder_that_is_gone_must_be_the_builders(built, tmp_path):
    project = Project(built.forks, tmp_path)
    project.environment = {"PATH": "/usr/bin", "TORCH_EXTENSIONS_DIR": str(tmp_path / "built")}
    project.write("value.h", "#include <library.h>\n")
    old, new = (write(tmp_path / n / "library.h", f"#define VALUE {n}\n").parent for n in "12")
    project.options["extra_cflags"] = [f"-isystem{old}"]
    assert project.load() == "1"

    gone = [*COMPILERS, str(old), str(new)]
    assert load_without(project, gone)[0] == "1"
    project.options["extra_cflags"] = [f"-isystem{new}"]
    printed, said = load_without(project, gone)
    assert "Error" in printed and f"has no entry: {new}/library.h is gone" in said


def test_with_its_compilers_a_machine_must_have_their_files_too(image):
    printed, said = load_without(image, HEADERS)
    assert "No such file" in printed and "without" not in said


def test_a_compiler_that_has_moved_builds_anew(newest, tmp_path):
    """The key lacks its path, and two hard links have the same bytes and the same inode."""
    script, link = tmp_path / "tools/g++", tmp_path / "g++"
    newest.environment["CXX"] = str(link)
    for folder in "one", "two":
        (tmp_path / folder).mkdir()
        os.link(script, tmp_path / folder / "g++")
    for folder, compiled in ("one", ["module.cpp"]), ("one", []), ("two", ["module.cpp"]):
        link.unlink(missing_ok=True)
        link.symlink_to(f"{folder}/g++")
        assert (newest.load(), newest.compiled()) == ("1", compiled)
