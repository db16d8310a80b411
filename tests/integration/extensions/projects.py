"""Checkouts with one extension each, loaded in fresh processes.

Most use Python.h alone, since torch/extension.h takes half a minute to compile.
"""

import itertools
import os
import re
import shutil
import subprocess

CACHED = "kerncache.torch"
PLAIN = "torch.utils.cpp_extension"
# What the hook does once PyTorch has been imported.
HOOK = f"import {PLAIN} as pytorch, kerncache._torch.pytorch as hook\nhook.install(pytorch)\n"

MODULE = """
#include <Python.h>
#include "value.h"
#define PASTE(a, b) a##b
#define INIT(name) PASTE(PyInit_, name)
static PyObject *value(PyObject *, PyObject *) { return PyLong_FromLong(VALUE); }
static PyObject *file(PyObject *, PyObject *) { return PyUnicode_FromString(__FILE__); }
static PyMethodDef methods[] = {{"value", value, METH_NOARGS}, {"file", file, METH_NOARGS}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "example", nullptr, -1, methods};
PyMODINIT_FUNC INIT(TORCH_EXTENSION_NAME)() { return PyModule_Create(&definition); }
"""
LARGE = "char too_large_to_send_in_vain[100000] = {1};"
NAMES = (f"example{number}" for number in itertools.count())


class Project:
    """A checkout with one extension, and a compiler that keeps count."""

    def __init__(self, forks, root, name=None, checkout="checkout"):
        self.forks = forks
        self.root = root
        self.name = name or next(NAMES)
        self.folder = root / checkout
        self.environment = {
            "TORCH_EXTENSIONS_DIR": str(root / "torch_extensions"),
            "TORCH_DONT_CHECK_COMPILER_ABI": "1",
            "CCACHE_DISABLE": "1",  # a new PyTorch uses it where it is installed
        }
        self.options = {"sources": ["module.cpp"]}
        self.write("module.cpp", MODULE)
        self.write("value.h", "#define VALUE 1\n")
        self.use_compiler()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def use_compiler(self, before="", options=""):
        script = self.root / "tools" / "g++"
        script.parent.mkdir(exist_ok=True)
        count = f'echo "$*" >>"{self.root}/commands"'
        text = f'#!/bin/sh\n{count}\n{before}\nexec /usr/bin/g++ "$@" {options}\n'
        if not script.exists() or before or options:
            script.write_text(text)
            script.chmod(0o755)
        self.environment["CXX"] = str(script)

    def compiled(self):
        """The sources that were compiled since the last call."""
        log = self.root / "commands"
        sources = re.findall(r" -c .*?(\w+\.cpp)", log.read_text()) if log.exists() else []
        log.write_text("")
        return sources

    def code(self, side, then="print(module.value())"):
        call = f"load({self.name!r}, **{self.options!r})"
        return f"from {side} import load\nreload = lambda: {call}\nmodule = reload()\n{then}"

    def run(self, code):
        return self.forks.start(code, self.folder, self.environment)

    def start(self, side=CACHED, **options):
        return self.run(self.code(side, **options))

    def load(self, side=CACHED, **options):
        return self.start(side, **options).wait()

    def hooked(self, before="", **options):
        """Starts it under the hook, after the code `before`."""
        return self.run(f"{HOOK}{before}\n{self.code(PLAIN, **options)}")

    @property
    def build_folder(self):
        return self.root / "torch_extensions" / self.name


def edit_keeping_mtime(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def cuda_home():
    nvcc = subprocess.run(
        ["nvcc", "--dryrun", "-c", "x.cu"], capture_output=True, text=True, check=True
    )
    return os.path.dirname(re.search(r"_HERE_=(.*)", nvcc.stderr)[1])


def path_without_ninja(root):
    folder = root / "without ninja"
    folder.mkdir()
    for name in ("as", "ld", "sh"):
        (folder / name).symlink_to(shutil.which(name))
    return str(folder)
