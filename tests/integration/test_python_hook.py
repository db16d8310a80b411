"""`kerncache run`, `enable` and `disable`, with a Python that has neither kerncache nor PyTorch."""

import os
import shutil
import signal
import subprocess
import venv

import pytest
from harness import Programs, write

HOOKED = "import sys; print(sum(type(f).__module__ == '_kerncache_hook' for f in sys.meta_path))"
MODULES = "import sys; print(*sys.modules)"


@pytest.fixture
def python(work, monkeypatch):
    venv.create(work / "an énv", symlinks=True)
    monkeypatch.setenv("PATH", f"{work}/an énv/bin:{os.environ['PATH']}")
    for name in ("PYTHONPATH", "KERNCACHE_PYTHON"):
        monkeypatch.delenv(name, raising=False)
    return work / "an énv/bin/python"


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    assert done.stderr == ""
    return done.stdout.strip()


def test_run_exits_as_its_command_does(programs, work):
    programs.run("run", "--", "sh", "-c", "exit 7", status=7)
    programs.run("run", "sh", "-c", "kill $$", status=-signal.SIGTERM)
    assert programs.run("run", "--", "printf", "%s", "--help").stdout == "--help"
    assert "cannot run no-such" in programs.run("run", "--", "no-such", status=127).stderr
    assert "Permission denied" in programs.run("run", write(work / "text", ""), status=126).stderr
    assert "needs a command" in programs.run("run", "--", status=2).stderr


def test_run_hooks_grandchildren_once_unless_disabled(programs, python):
    nested = ["run", "--", programs.bin / "kerncache", "run", "--", "env", python, "-c", HOOKED]
    assert programs.run(*nested).stdout == "1\n"
    assert programs.run(*nested, env={"KERNCACHE_DISABLE": "1"}).stdout == "0\n"


def test_the_hook_imports_nothing_and_leaves_the_path_as_it_was(programs, python):
    plain = set(output_of(python, "-c", MODULES).split())
    hooked = set(programs.run("run", python, "-c", MODULES).stdout.split())
    assert hooked - plain == {"_kerncache_hook"}
    path = "import sys; print(sys.path)"
    assert programs.run("run", python, "-c", path).stdout.strip() == output_of(python, "-c", path)


def test_the_users_sitecustomize_still_runs(programs, python, work):
    write(work / "own/sitecustomize.py", "print('own')\nMARK = 5\n")
    code = f"import sitecustomize; print(sitecustomize.MARK); {HOOKED}"
    done = programs.run("run", python, "-c", code, env={"PYTHONPATH": work / "own"})
    assert (done.stdout, done.stderr) == ("own\n5\n1\n", "")


# All that a program can tell of how it was started, and then whether it is hooked.
VIEW = f"""
import os, sys
print(sys.path, sorted(sys.path_importer_cache), sys.builtin_module_names, sys.flags, dir())
print(os.environ.get("PYTHONPATH"), getattr(sys.modules.get("sitecustomize"), "__file__", None))
print(type(__builtins__), sorted(set(sys.modules) - {{"_kerncache_hook"}}))
{HOOKED}
"""


@pytest.mark.parametrize("flags", ["", "-E", "-I", "-S", "-IS", "-Xdev -Werror"])
@pytest.mark.parametrize("setting", ["unset PYTHONPATH", "PYTHONPATH=", "PYTHONPATH=$PWD/own"])
def test_the_hook_stays_on_unseen_however_a_script_starts_python(
    programs, python, work, setting, flags
):
    write(work / "own/sitecustomize.py", "print('own')")
    words = ["sh", "-c", f'export PYTHONPATH; {setting}; python {flags} -c "$0"', VIEW]
    plain = output_of(*words, cwd=work)
    done = programs.run("run", *words, cwd=work)
    assert plain.endswith("\n0")
    assert (done.stdout, done.stderr) == (f"{plain[:-1]}1\n", "")


def test_a_sitecustomize_ahead_of_the_hooks_does_not_hide_it(programs, python, work):
    write(work / "own/sitecustomize.py", "print('own')")
    script = 'PYTHONPATH=$PWD/own${PYTHONPATH:+:$PYTHONPATH} python -c "$0"'
    words = ["sh", "-c", script, f"import sys; print(sys.path); {HOOKED}"]
    plain = output_of(*words, cwd=work)
    assert programs.run("run", *words, cwd=work).stdout == f"{plain[:-1]}1\n"


def test_the_hook_is_on_in_a_python_that_is_a_library(programs, python, work):
    source = write(work / "main.c", "int main(int n, char **w) { return Py_BytesMain(n, w); }")
    flags = output_of("/usr/bin/python3-config", "--includes", "--ldflags", "--embed").split()
    output_of("cc", "-include", "Python.h", source, *flags, "-o", work / "embedded")
    assert programs.run("run", work / "embedded", "-I", "-c", HOOKED).stdout == "1\n"


def test_the_hook_is_found_where_a_wheel_has_it(python, work):
    programs = Programs(work / "a whéél/kerncache")
    shutil.copytree(programs.lib / "kerncache", programs.lib.parent, dirs_exist_ok=True)
    shutil.rmtree(programs.lib / "kerncache")
    assert programs.run("run", python, "-I", "-c", HOOKED).stdout == "1\n"


@pytest.mark.parametrize(
    ("folder", "missing", "line"),
    [
        ("a:b", None, "the command runs uncached: PYTHONPATH cannot hold"),
        ("a", "libkerncache-audit.so", "NVRTC runs uncached: libkerncache-audit.so is not in"),
        ("a", "kerncache/_startup", "PyTorch extensions are built uncached: the Python package"),
    ],
)
def test_run_without_its_hooks_still_runs_the_command(python, work, folder, missing, line):
    programs = Programs(work / folder)
    if missing:
        (programs.lib / missing).unlink()
    done = programs.run("run", python, "-c", "exit(7)", status=7)
    assert done.stderr.startswith(f"kerncache: {line}")
    assert done.stderr.count("\n") == 1


@pytest.fixture
def hooked_modules(work):
    """A CuPy and a DeepSpeed that are just enough to be hooked. Prints which of them are."""
    build = "def _compile_with_cache_cuda(source, options, cache_in_memory): pass\n"
    write(work / "cupy/cuda/compiler.py", f"{build}_get_bool_env_variable = None")
    names = "load = jit_load = absolute_name = validate_torch_version = lambda self: None"
    write(work / "op_builder/builder.py", f"class OpBuilder: {names}")
    return (
        "from cupy.cuda.compiler import _compile_with_cache_cuda as build\n"
        "from op_builder.builder import OpBuilder\n"
        "functions = {'nvrtc': build, 'repair': OpBuilder.load}\n"
        "print(*(name for name in functions if hasattr(functions[name], '__wrapped__')))"
    )


@pytest.mark.parametrize(
    ("value", "hooked"),
    [
        ("", "nvrtc repair"),
        ("0", "nvrtc repair"),
        ("torch", "nvrtc repair"),
        ("nvrtc", "repair"),
        ("triton, repair,", "nvrtc"),
        ("repair nvrtc", ""),
        ("1", ""),
        ("true", ""),
    ],
)
def test_hooks_are_disabled_by_name(programs, python, work, hooked_modules, value, hooked):
    code = f"{hooked_modules}\nimport os; print('CUPY_CACHE_IN_MEMORY' in os.environ)"
    done = programs.run("run", python, "-c", code, cwd=work, env={"KERNCACHE_DISABLE": value})
    assert (done.stdout, done.stderr) == (f"{hooked}\n{'nvrtc' in hooked}\n", "")


def test_a_release_that_the_hook_does_not_know_is_left_alone(
    programs, python, work, hooked_modules
):
    write(work / "cupy/cuda/compiler.py", "def _compile_with_cache_cuda(code): pass")
    done = programs.run("run", python, "-c", hooked_modules, cwd=work)
    assert done.stdout == "repair\n"
    assert done.stderr.startswith("kerncache: off for cupy.cuda.compiler: ")
    assert done.stderr.count("\n") == 1


def test_run_makes_the_package_importable(programs, python):
    version = programs.run("--version").stdout.split()[1]
    code = "import kerncache; print(kerncache.__version__)"
    assert programs.run("run", python, "-c", code).stdout.strip() == version


def test_enable_and_disable(programs, python, work):
    write(work / "site.py", "raise SystemExit('imported from the working folder')")
    for _ in range(2):
        assert f"enabled for {python}" in programs.run("enable", cwd=work).stdout
    assert output_of(python, "-I", "-c", HOOKED) == "1"
    assert programs.run("run", python, "-c", HOOKED).stdout == "1\n"
    assert output_of(python, "-c", HOOKED, env={"KERNCACHE_DISABLE": "1"}) == "0"

    assert "disabled" in programs.run("disable").stdout
    assert output_of(python, "-c", HOOKED) == "0"
    assert "was not enabled" in programs.run("disable").stdout


def test_a_hook_whose_package_is_gone_is_harmless(programs, python):
    programs.run("enable")
    (path,) = python.parents[1].glob("lib/*/site-packages/kerncache-hook.pth")
    path.write_text(path.read_text().replace("_startup", "gone"))
    assert output_of(python, "-c", HOOKED) == "0"
