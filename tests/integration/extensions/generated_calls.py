"""A seeded run of `load` and `load_inline` calls, and all that a program can see of each.

It runs in a process that has PyTorch, in an empty folder. Its choices never depend on an outcome.
"""

import contextlib
import ctypes
import os
import pickle
import random
import re
import subprocess
import sys
from pathlib import Path

import torch
from torch.utils import cpp_extension

CALLS = 6

SOURCE = """
#include "value.h"
#include "pick.h"
#ifndef ADD
#define ADD 0
#endif
extern "C" {
int helper() __attribute__((weak));
__attribute__((visibility("default"))) int value() {
    return VALUE * 100000 + PICK * 10000 + ADD * 100 + (helper ? helper() : 0) * 50 + %d;
}
__attribute__((visibility("default"))) int count() { static int calls; return ++calls; }
}
"""
MODULE = """
#include <Python.h>
#define TEXT_(x) #x
#define TEXT(x) TEXT_(x)
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
static PyObject *get(PyObject *, PyObject *) { return Py_BuildValue("ii", value(), count()); }
static PyMethodDef methods[] = {{"get", get, METH_NOARGS}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, TEXT(TORCH_EXTENSION_NAME), 0, 0, methods};
PyMODINIT_FUNC JOIN(PyInit_, TORCH_EXTENSION_NAME)() { return %s(&definition); }
"""
ENDINGS = {
    "module": MODULE % "PyModule_Create",
    "module in phases": MODULE % "PyModuleDef_Init",
    "library": "",
    "program": '#include <stdio.h>\nint main() { printf("%d", value()); }\n',
}
MISTAKES = [
    "#error a mistake\n",
    '#include "absent.h"\n',
    'int absent(); extern "C" __attribute__((visibility("default"))) int f() { return absent(); }',
]
HEADER_FOLDERS = ["source files", "build", "bü ild", "first", "second", "variable", "."]
BUILD_FOLDERS = [None, None, "build", "./build/", Path("build"), "{root}/bü ild", "link", "."]
CFLAGS = [
    "-O2",
    "-g",
    "-fvisibility=hidden",
    " -Wall -Werror=return-type ",
    "-DADD=3",
    "'-DADD=(1 + 3)'",
    "-DADD=$$((2+3))",
    "-DADD=$$FROM_SHELL",
    "-I.",
    "-iquote ../second",
    "-isystem {root}/second",
    "-march=native",
]
LDFLAGS = [
    "-s",
    "-Wl,-z,now",
    "-Wl,--no-as-needed -L{root}/lib -lhelper -Wl,-rpath,{root}/lib",
    "-Wl,--no-as-needed -L{root}/lib -lhelper -Wl,-rpath,'$$ORIGIN/../lib'",
    "-Wl,--no-as-needed -L{root}/lib -lhelper",  # for LD_RUN_PATH to find
]
UNCACHED_FLAGS = ["-save-temps", "2>/dev/null", "-DADD=(1)"]
WRONG_OPTIONS = [
    {"extra_cflags": ["--no-such-option"]},
    {"extra_ldflags": ["-lno_such_library"]},
    {"sources": ["absent.cpp"]},
    {"is_python_module": True, "is_standalone": True},
    {"no_such_argument": 1},
]
VARIABLES = {
    "CPATH": [None, "{root}/variable"],
    "CXX": [None, None, "g++", "{root}/wrapper"],
    "FROM_SHELL": ["6", "7"],
    "LD_RUN_PATH": [None, "$ORIGIN/../lib"],
    "MAX_JOBS": [None, "1", "0", "many"],
    "TORCH_EXTENSIONS_DIR": [None, "{root}/extensions", "extensions"],
}
DLOPEN_FLAGS = [os.RTLD_NOW, os.RTLD_NOW, os.RTLD_LAZY, os.RTLD_NOW | os.RTLD_GLOBAL]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def here(value):
    return value.replace("{root}", os.getcwd()) if isinstance(value, str) else value


def make_files(chance):
    for number, folder in enumerate(HEADER_FOLDERS, 1):
        os.makedirs(folder, exist_ok=True)
        if chance.random() < 0.4:
            write(f"{folder}/pick.h", f"#define PICK {number}\n")
    write("last/pick.h", "#define PICK 0\n")
    write("last/torch/extension.h", "")  # in place of the slow one
    write("source files/other.cpp", "int other;\n")
    write("wrapper", '#!/bin/sh\nexec g++ "$@"\n')
    os.chmod("wrapper", 0o755)
    if not os.path.exists("link"):
        os.symlink("build", "link")
        write("lib/helper.c", "int helper(void) { return 1; }\n")
        subprocess.run(["cc", "-shared", "lib/helper.c", "-o", "lib/libhelper.so"], check=True)
    os.environ["XDG_CACHE_HOME"] = here("{root}/home")


def choose_call(chance):
    kind = chance.choice(list(ENDINGS))
    options = {
        "extra_cflags": [here(flag) for flag in chance.sample(CFLAGS, chance.randrange(3))],
        "extra_ldflags": [here(flag) for flag in chance.sample(LDFLAGS, chance.randrange(2))],
        "extra_include_paths": [*chance.sample(["first", "second"], chance.randrange(3)), "last"],
        "build_directory": here(chance.choice(BUILD_FOLDERS)),
        "verbose": chance.random() < 0.2,
        "is_python_module": kind.startswith("module"),
    }
    if kind == "program" or chance.random() < 0.6:
        main, other = "source files/main.cpp", "source files/other.cpp"
        options["sources"] = chance.choice([main, [Path(main)], [other, os.path.abspath(main)]])
        options["is_standalone"] = kind == "program"
    if chance.random() < 0.1:
        options["extra_cflags"].append(chance.choice(UNCACHED_FLAGS))
    if chance.random() < 0.1:
        options.update(chance.choice(WRONG_OPTIONS))
    mistake = chance.choice(MISTAKES) if chance.random() < 0.15 else ""

    for name, values in VARIABLES.items():
        os.environ.pop(name, None)
        if value := chance.choice(values):
            os.environ[name] = here(value)
    sys.setdlopenflags(chance.choice(DLOPEN_FLAGS))
    return kind, options, ENDINGS[kind] + mistake


def describe(result, kind, path):
    if kind == "program":
        run = subprocess.run([os.path.abspath(result)], capture_output=True, text=True, check=False)
        return {"result": result, "run": [run.returncode, run.stdout]}
    seen = {"result": repr(result)}
    if kind != "library":
        seen.update(file=result.__file__, values=result.get())
    if kind == "module":
        seen["pickles"] = pickle.loads(pickle.dumps(result.get)) is result.get
    library = ctypes.CDLL(path, os.RTLD_LAZY)  # a second copy would count for itself
    return seen | {"by path": [library.value(), library.count()]}


def call(name, kind, options, text):
    given = {key: value[:] if isinstance(value, list) else value for key, value in options.items()}
    try:
        if "sources" in given:
            write("source files/main.cpp", text)
            result = cpp_extension.load(name, **given)
        else:
            result = cpp_extension.load_inline(name, text, **given)
    except Exception as error:
        failed = re.match("Error building extension '.*?'", str(error))
        return {"error": type(error).__name__, "text": failed[0] if failed else str(error)}

    version = cpp_extension.JIT_EXTENSION_VERSIONER.get_version(name)
    folder = given["build_directory"] or cpp_extension._get_build_directory(name, False)
    path = os.path.abspath(f"{folder}/{name}{f'_v{version}' if version else ''}.so")
    return {
        **describe(result, kind, path),
        "is global": hasattr(ctypes.CDLL(None), "value"),
        "libraries": sorted(torch.ops.loaded_libraries),
    }


def files():
    """Without what only ninja and the compiler need, and what is hidden."""
    found = {}
    for path in Path().rglob("*"):
        if not re.search(r"(^\.|^lock$|\.o$|\.d$)", path.name):
            with contextlib.suppress(FileNotFoundError):
                found[str(path)] = oct(path.stat().st_mode)
    return found


def run(seed, is_plain):
    chance = random.Random(seed)
    make_files(chance)
    name, seen, is_cached = f"generated{seed}", [], True
    header = source = comments = 0
    for number in range(CALLS):
        change = chance.choice(["call", "call", "call", "source", "header", "nothing"])
        if number == 0 or change == "call":
            kind, options, ending = choose_call(chance)
            is_cached &= not set(options["extra_cflags"]) & set(UNCACHED_FLAGS)
        os.environ["RANK"] = str(number)

        # Plain PyTorch builds again only if a source or an argument differs. So after a failure,
        # and for it to see a new header, its source changes too.
        has_failed = bool(seen) and "error" in seen[-1]
        source += change in ("call", "source") or has_failed
        header += change == "header"
        comments += change == "header" and (is_plain or not is_cached)
        write("last/value.h", f"#define VALUE {header}\n")
        text = SOURCE % source + ending + "\n// edited" * comments

        seen.append(call(name, kind, options, text))
        seen[-1].update(call=f"{change}: {kind}, {options}", files=files())
    return seen
