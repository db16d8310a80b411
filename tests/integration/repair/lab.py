"""A package of the tests' own, "my-lab", and an environment in which it is installed unfit."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import write
from harness.packages import new_environment, pack_sdist

TORCH = os.environ.get("KERNCACHE_TEST_TORCH_NEW")  # which also has pip and setuptools

GONE = "_ZN2at4_ops4gone4callEv"
MODULE = """#include <Python.h>
int helper(void), answer(void);
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast"};
PyMODINIT_FUNC PyInit__fast(void)
{
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "value", answer() + helper());
    return made;
}
"""
# It finds libhelper.so, which has no SONAME, through $ORIGIN.
SETUP = """import os
from setuptools import Extension, setup
{before}
fast = Extension("mylab._fast", ["fast.c", "z.c"], libraries=["helper"], library_dirs=["lib"],
                 extra_link_args=["-Wl,-rpath,$ORIGIN/../my_lab.libs"])
setup(name="my-lab", version="{version}", packages=["mylab"], ext_modules=[fast])
"""
USE = "from mylab import _fast; print(_fast.value)"


def library(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-x", "none", "-o", path, *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def project(parent, version="1.0", answer="40", before=""):
    folder = parent / f"my_lab-{version}"
    write(folder / "setup.py", SETUP.format(version=version, before=before))
    write(folder / "mylab/__init__.py", "")
    write(folder / "fast.c", MODULE)
    write(folder / "z.c", f"int answer(void) {{ return {answer}; }}")
    library(folder / "lib/libhelper.so", "int helper(void) { return 0; }")
    return folder


class Environment:
    """With an index of its own, which is a folder."""

    def __init__(self, folder, daemon):
        if not TORCH:
            pytest.skip("needs KERNCACHE_TEST_TORCH_NEW")
        self.folder, self.daemon = folder, daemon
        self.python = new_environment(folder / "an énv", TORCH)
        (self.site,) = self.python.parents[1].glob("lib/*/site-packages")
        self.module = self.site / "mylab/_fast.so"
        for name in ("home", "tmp", "index"):
            (folder / name).mkdir()
        self.variables = {name: None for name in os.environ if name.startswith("PIP_")}
        self.variables |= {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": (folder / "index").as_uri(),
            "PIP_RETRIES": 1,
            "HOME": folder / "home",
            "XDG_CONFIG_HOME": folder / "home",
            "TMPDIR": folder / "tmp",
            "KERNCACHE_PYTHON": self.python,
            "CUDA_VISIBLE_DEVICES": "",
            "TORCH_CUDA_ARCH_LIST": None,
        }

    def record(self, *files, name="my-lab", version="1.0", origin=None):
        info = self.site / f"{name.replace('-', '_')}-1.dist-info"
        write(info / "METADATA", f"Name: {name}\nVersion: {version}\n")
        write(info / "RECORD", "".join(f"{file},,\n" for file in files))
        if origin:
            write(info / "direct_url.json", json.dumps(origin))
        return info

    def install(self, symbol=GONE, **details):
        write(self.site / "mylab/__init__.py", "")
        library(self.site / "my_lab.libs/libhelper.so", "int helper(void) { return 2; }")
        library(self.module, f"int {symbol}(void); int use(void) {{ return {symbol}(); }}")
        return self.record("mylab/_fast.so", "my_lab.libs/libhelper.so", **details)

    def publish(self, source, name="my-lab"):
        """`source` is an sdist, or a project's folder."""
        sdist = pack_sdist(source) if source.is_dir() else source
        write(self.folder / "index" / name / sdist.name, sdist.read_bytes())
        links = (f'<a href="{path.name}"></a>' for path in self.folder.glob(f"index/{name}/*.gz"))
        write(self.folder / "index" / name / "index.html", f"<!DOCTYPE html>{''.join(links)}")

    def kerncache(self, *arguments, status=0, on=None, **variables):
        """It must leave the installed packages as they were."""
        before = self.contents()
        variables = {**self.variables, **variables}
        ended = (on or self.daemon).run(*arguments, status=status, env=variables, cwd=self.folder)
        assert self.contents() == before
        return ended

    def run(self, code=USE, **options):
        return self.kerncache("run", "--", self.python, "-c", code, **options)

    def error(self, code=USE, **options):
        """The last line of the traceback."""
        return self.run(code, status=1, **options).stderr.splitlines()[-1]

    def plain(self, code=USE, status=1):
        return self.run(code, status=status, KERNCACHE_DISABLE=1)

    def contents(self):
        tree = ((Path(top), names) for top, _, names in os.walk(self.site) if "pycache" not in top)
        return {
            top / name: (top / name).lstat().st_mtime_ns for top, names in tree for name in names
        }
