"""PyTorch's functions, public and private, as programs call and replace them."""

import re
import subprocess

import pytest
from harness import BUILD
from projects import CACHED, HOOK, MODULE, PLAIN

pytestmark = pytest.mark.slow


def test_the_signatures_are_pytorchs(project):
    code = f"""
import inspect, {CACHED} as ours, {PLAIN} as theirs
print([inspect.signature(getattr(ours, n)) == inspect.signature(getattr(theirs, n))
       and getattr(ours, n) is not getattr(theirs, n) for n in ("load", "load_inline")])
"""
    assert project.run(code).wait() == "[True, True]"


def test_a_program_a_library_and_a_build_directory(project):
    project.write("main.cpp", "int main() { return 7; }\n")
    for side in (CACHED, PLAIN):
        folder = project.root / side
        folder.mkdir()
        project.options = {
            "sources": "main.cpp",
            "is_python_module": False,
            "is_standalone": True,
            "build_directory": str(folder),
        }
        assert project.load(side, then="print(module)") == str(folder / project.name)
        assert subprocess.run([folder / project.name], check=False).returncode == 7

        project.options["is_standalone"] = False
        library = project.load(side, then="print(module)")
        assert library.endswith(f"/{project.name}.so") == (project.forks.version >= (2, 6))
        assert (folder / f"{project.name}.so").exists()


def test_the_linker_is_given_the_name_of_the_library(newest):
    newest.options["extra_ldflags"] = ["-Wl,--default-symver"]
    assert newest.load() == "1"
    library = newest.build_folder / f"{newest.name}.so"
    assert f"@@{library.name}" in subprocess.check_output(["nm", "-D", library], text=True)


def test_a_missing_compiler_raises_what_pytorch_raises(project):
    project.environment.update(CXX="/absent/g++", TORCH_DONT_CHECK_COMPILER_ABI="")
    plain = re.findall(r"\w+Error", project.load(PLAIN))[-1]
    assert re.findall(r"\w+Error", project.hooked().wait())[-1] == plain


def test_load_inline_follows_its_text(project):
    project.write("torch/extension.h", "")  # in place of the slow one
    for value, built in ((1, ["main.cpp"]), (2, ["main.cpp"]), (1, [])):
        call = (
            f"{project.name!r}, {MODULE.replace('VALUE', str(value))!r}, extra_include_paths=['.']"
        )
        code = f"from {CACHED} import load_inline\nprint(load_inline({call}).value())"
        assert (project.run(code).wait(), project.compiled()) == (str(value), built)


def test_load_inline_with_pybind11_and_tensors(newest):
    project = newest
    source = "torch::Tensor add(torch::Tensor x) { return x + VALUE; }"
    code = f"""
from {CACHED} import load_inline
sources = ['#include "value.h"', {source!r}]
for _ in range(2):
    module = load_inline({project.name!r}, sources, functions="add", build_directory=".")
    print(module.add(torch.ones(2)).tolist())
"""
    assert project.run(code).wait().split("\n") == ["[2.0, 2.0]"] * 2
    assert project.run(code).wait().split("\n") == ["[2.0, 2.0]"] * 2
    assert project.compiled() == ["main.cpp"]
    assert source in (project.folder / "main.cpp").read_text()


def test_a_build_that_does_not_load_is_not_published(newest):
    newest.write("value.h", "int missing();\n#define VALUE missing()\n")
    newest.options["verbose"] = True
    for _ in range(2):
        process = newest.start()
        assert re.search("ImportError: .*undefined symbol: _Z7missingv", process.wait())
        assert " -shared " in process.stderr


def test_unknown_internals_are_mentioned_once(newest):
    change = f"""
import {PLAIN} as plain
known = plain._jit_compile
plain._jit_compile = lambda *arguments, **options: known(*arguments, **options)
"""
    process = newest.run(change + newest.code(CACHED, "reload()\nprint(module.value())"))
    assert process.wait() == "1"
    assert process.stderr.count("in an unknown way (see its _jit_compile)") == 1
    assert (newest.root / "torch_extensions").exists()


WRAP = """
def wrap(inner):
    def outer(*positional, **named):
        calls.append(inner(*positional, **named))
        return calls[-1]
    return outer
calls = []
setattr(pytorch, NAME, wrap(getattr(pytorch, NAME)))
"""


@pytest.mark.parametrize(
    "name",
    [
        "_jit_compile",
        "_write_ninja_file_and_build_library",
        "_write_ninja_file_to_build_library",
        "_write_ninja_file",
        "_run_ninja_build",
        "_import_module_from_library",
        "get_compiler_abi_compatibility_and_version",
    ],
)
def test_a_wrapper_of_a_private_function_sees_what_it_would_plain(project, name):
    wrap = f"import {PLAIN} as pytorch\nNAME = {name!r}{WRAP}"
    then = "print(reload().value(), calls)"
    seen = [project.hooked(wrap, then=then).wait() for _ in ("cold", "warm")]
    assert project.compiled() == ["module.cpp"]
    assert seen == [project.run(wrap + project.code(PLAIN, then)).wait()] * 2
    assert seen[0].startswith("1 [")


REPLACEMENTS = {
    "edits build.ninja": """
run = pytorch._run_ninja_build
def edit_and_run(folder, *positional, **named):
    path = pathlib.Path(folder, "build.ninja")
    path.write_text(path.read_text().replace("-fPIC", "-fPIC -DVALUE=5"))
    run(folder, *positional, **named)
pytorch._run_ninja_build = edit_and_run
""",
    "runs ninja itself": """
def run_ninja(folder, *_, **__):
    subprocess.run(["ninja"], cwd=folder, capture_output=True, env={**os.environ, "CPATH": "."})
pytorch._run_ninja_build = run_ninja
write = pytorch._write_ninja_file
pytorch._write_ninja_file = lambda cflags, **named: write(cflags=[*cflags, "-DVALUE=5"], **named)
""",
    "builds without ninja": """
def build(name, sources, build_directory, **_):
    flags = [f"-DTORCH_EXTENSION_NAME={name}", "-DVALUE=5", "-I" + sysconfig.get_path("include")]
    output = f"{build_directory}/{name}.so"
    subprocess.run(["c++", "-shared", "-fPIC", *flags, *sources, "-o", output], check=True)
pytorch._write_ninja_file_and_build_library = build
""",
}


@pytest.mark.parametrize("way", REPLACEMENTS)
def test_a_replacement_of_a_private_function_decides_what_is_built(project, way):
    project.write("value.h", "")
    before = f"import os, pathlib, subprocess, sysconfig{REPLACEMENTS[way]}"
    assert project.hooked(before, then="print(module.value(), reload().value())").wait() == "5 5"


def test_a_wrong_call_of_a_private_function_gets_pythons_own_message(project):
    message = project.run(f"{HOOK}pytorch._jit_compile('name')").wait()
    assert "TypeError: _jit_compile() missing" in message


def test_a_thread_that_outlives_the_main_one(newest):
    job = f"""
import threading, {PLAIN}
def build():
    threading.main_thread().join()
    exec({newest.code(PLAIN)!r}, {{}})
threading.Thread(target=build).start()
"""
    output = subprocess.check_output(
        [BUILD / "bin/kerncache", "run", "--", newest.forks.python, "-c", job],
        cwd=newest.folder,
        env={**newest.forks.environment, **newest.environment},
    )
    assert (output, newest.load(), newest.compiled()) == (b"1\n", "1", ["module.cpp"])


@pytest.mark.parametrize("flags", [[], ["-save-temps"]], ids=["cached", "left to PyTorch"])
def test_a_loaded_module_can_be_imported_by_its_name(project, flags):
    """Even if an attempt before it has failed, so that it is NAME_v1."""
    in_phases = MODULE.replace("PyModule_Create", "PyModuleDef_Init").replace("-1,", "0,")
    project.write("module.cpp", in_phases)
    project.options["extra_cflags"] = flags
    then = f"import {project.name} as imported\nprint(imported is module, module.__name__)"
    assert project.hooked(then=then).wait() == f"True {project.name}"

    project.write("broken.cpp", "#error\n")
    before = (
        f"try:\n    pytorch.load({project.name!r}, 'broken.cpp')\nexcept RuntimeError:\n    pass"
    )
    assert project.hooked(before, then=then).wait() == f"True {project.name}_v1"
