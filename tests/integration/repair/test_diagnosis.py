"""What the hook adds to the error of a native module that has not been repaired."""

import base64
import hashlib
import os
import shlex
import shutil

import pytest
from harness import write
from lab import GONE, library

CATCH = """
try:
    import mylab._fast
except ImportError as error:
    print(type(error), error.name, error.path, error)
"""


def test_the_error_keeps_its_type_and_text_and_gains_the_cause_and_the_cure(env):
    env.install(version="1.0+pt113cu117")
    plain = env.plain(CATCH, status=0).stdout
    assert f"undefined symbol: {GONE}" in plain
    ended = env.run(CATCH)
    assert (ended.stdout[: len(plain)], ended.stderr) == (plain, "")
    cause, stated, cure = ended.stdout[len(plain) :].split(". ")
    assert (
        cause == f"kerncache: {env.module} was built for another PyTorch: undefined symbol {GONE}"
    )
    assert stated.startswith("my-lab 1.0+pt113cu117 is for PyTorch 1.13, and this is 2.")
    assert cure == "To build it for this machine: kerncache repair my-lab\n"
    assert env.daemon.stats()["builds"] == 0
    assert env.run(CATCH, KERNCACHE_DISABLE="repair").stdout == plain


def test_a_missing_library_is_named(env):
    env.install()
    needed = library(env.folder / "libcudart.so.10.2", "int x;", "-Wl,-soname,libcudart.so.10.2")
    library(env.module, "extern int x; int *y = &x;", needed)
    assert "needs libcudart.so.10.2, which cannot be found. To build it" in env.error()

    needed = library(env.folder / "libc10.so", "int x;", "-Wl,-soname,libc10.so")
    library(env.module, "extern int x; int *y = &x;", needed)
    assert env.error().endswith("so `import torch` must come first")


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="needs a machine with no driver")
def test_a_missing_driver_is_no_reason_to_repair_and_hides_no_other(env):
    env.install()
    driver = library(env.folder / "libcuda.so.1", "int cuInit;", "-Wl,-soname,libcuda.so.1")
    library(env.module, "extern int cuInit; int *y = &cuInit;", driver)
    assert env.error().endswith("needs libcuda.so.1, which cannot be found")
    library(env.module, f"extern int cuInit, {GONE}; int *y = &cuInit, *z = &{GONE};", driver)
    assert f"another PyTorch: undefined symbol {GONE}. To build it" in env.error()
    assert "there is no source" in env.kerncache("repair", "my-lab", "--source=?", status=1).stderr


def test_the_cure_names_a_python_that_the_command_would_not_take(env):
    env.install()
    choice = f"KERNCACHE_PYTHON={shlex.quote(str(env.python))}"
    assert env.error(KERNCACHE_PYTHON=None).endswith(f": {choice} kerncache repair my-lab")
    activated = f"{env.python.parent}:{os.environ['PATH']}"
    assert env.error(KERNCACHE_PYTHON=None, PATH=activated).endswith(": kerncache repair my-lab")


@pytest.mark.parametrize("owner", ["a-lab", "z-lab"])
def test_of_two_packages_that_list_a_file_its_checksum_tells_the_owner(env, owner):
    shutil.rmtree(env.install())
    digest = base64.urlsafe_b64encode(hashlib.sha256(env.module.read_bytes()).digest()).decode()
    for name in ("a-lab", "z-lab"):
        checksum = digest.rstrip("=") if name == owner else "other"
        write(env.record(name=name) / "RECORD", f"mylab/_fast.so,sha256={checksum},1\r\n")
    assert env.error().endswith(f"kerncache repair {owner}")
    other = "z-lab" if owner == "a-lab" else "a-lab"
    assert f"is that of {owner} 1.0" in env.kerncache("repair", other, status=1).stderr


def test_the_program_may_still_choose_its_temporary_folder(env):
    code = """import os, tempfile
from kerncache._cache import files
files.root()
os.environ["TMPDIR"] = os.getcwd()
print(tempfile.gettempdir())"""
    assert env.run(code).stdout == f"{env.folder}\n"


def test_a_file_of_no_package_gets_the_cause_alone(env):
    path = write(env.site / "loose.so", "version https://git-lfs.github.com/spec/v1\n" * 2)
    assert env.error("import loose") == f"kerncache: {path} is a Git LFS pointer"


def test_an_error_that_is_not_the_files_fault_is_left_alone(env):
    env.install()
    source = """void *PyImport_ImportModule(const char *);
        void *PyInit__fast(void) { return PyImport_ImportModule("no"); }"""
    library(env.module, source)
    assert env.error() == "ModuleNotFoundError: No module named 'no'"


def test_without_a_daemon_the_cause_is_still_named(env):
    env.install()
    error = env.error(KERNCACHE_SOCKET=env.folder / "gone")
    assert "was built for another PyTorch" in error
    assert error.endswith("kerncache repair my-lab")


@pytest.mark.parametrize("kind", ["editable", "editable, from lib", "develop", "egg-info"])
def test_the_package_is_known_however_it_was_installed(env, kind):
    root = env.site if kind == "egg-info" else env.folder / "check out"
    on_path = root / "lib" if kind.endswith("lib") else root
    write(on_path / "mylab/_fast.so", "")
    if kind.startswith("editable"):
        info = env.record(origin={"url": root.as_uri(), "dir_info": {"editable": True}})
    else:
        info = write(root / "my_lab.egg-info/PKG-INFO", "Name: my-lab\nVersion: 1.0\n").parent
    write(info / "top_level.txt", "mylab\r\n")
    if root != env.site:
        write(root / "setup.py", "")
        write(env.site / "lab.pth", f"{on_path}\n")
    assert env.error().endswith("is empty. To build it for this machine: kerncache repair my-lab")
