"""What the hook adds to the error of a native module that has not been repaired."""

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


@pytest.mark.parametrize("kind", ["editable", "develop", "egg-info"])
def test_the_package_is_known_however_it_was_installed(env, kind):
    root = env.site if kind == "egg-info" else env.folder / "check out"
    write(root / "mylab/_fast.so", "")
    if kind == "editable":
        info = env.record(origin={"url": root.as_uri(), "dir_info": {"editable": True}})
    else:
        info = write(root / "my_lab.egg-info/PKG-INFO", "Name: my-lab\nVersion: 1.0\n").parent
    write(info / "top_level.txt", "mylab\r\n")
    if root != env.site:
        write(root / "setup.py", "")
        write(env.site / "lab.pth", f"{root}\n")
    assert env.error().endswith("is empty. To build it for this machine: kerncache repair my-lab")
