"""Compilers that a job starts go through the launcher, under `run` and `enable`."""

import os
import shutil
import venv

import pytest
from compilers import KERNEL, needs_clang, needs_nvcc
from harness import Programs
from harness.starter import public_folder

GCC = shutil.which("gcc")


@pytest.fixture(autouse=True)
def source(shell):
    return shell.write("a.c", "int value(void) { int unused; return 7; }\n")


@pytest.mark.parametrize(
    "compiler",
    [
        "cc",
        GCC,
        os.path.realpath(GCC),
        "./another-name",
        "./script",
        "g++",
        "make -sB a.o CC=gcc #",
        pytest.param("clang", marks=needs_clang),
    ],
)
def test_a_compiler_is_caught_by_whatever_path(shell, compiler):
    (shell.folder / "another-name").symlink_to(GCC)
    shell.script("script", 'exec gcc "$@"')
    script = f"{compiler} -Wall -c a.c"
    plain = shell.plain("sh", "-c", script)
    expected = (shell.folder / "a.o").read_bytes()
    for outcome in ("built", "hit"):
        (shell.folder / "a.o").unlink()
        done = shell.job(script)
        assert (done.outcome, done.stdout, done.stderr) == (outcome, plain.stdout, plain.stderr)
        assert (shell.folder / "a.o").read_bytes() == expected


def test_what_is_no_build_is_left_alone(shell):
    shell.plain("gcc", "-c", "a.c")
    assert shell.job("gcc --version; gcc -shared a.o; gcc-ar rc a.a a.o").outcome == "unseen"
    assert shell.job("gcc -E a.c").outcome == "uncached"
    assert shell.job("gcc -c a.c", env={"KERNCACHE_DISABLE": "commands"}).outcome == "unseen"
    assert shell.job("gcc -c a.c", env={"KERNCACHE_DISABLE": "torch,nvrtc"}).outcome == "built"


def test_a_source_of_any_name_is_counted(shell, source):
    for name in ("a.inc", "a.CPP"):
        shutil.copy(source, shell.folder / name)
    assert shell.job("gcc -x c -c a.inc").outcome == "built"
    assert shell.job("gcc -c a.CPP").outcome == "built"
    assert shell.job("gcc -x c -c -O2 a.inc").outcome == "uncached"


def test_a_compiler_under_a_false_name_runs_plain(shell):
    done = shell.job(f'bash -c "exec -a {GCC}-false {GCC} -c a.c"')
    assert done.outcome == "uncached"
    assert (shell.folder / "a.o").exists()


@needs_nvcc
def test_asking_nvcc_about_itself_is_no_build(shell):
    assert shell.job("nvcc --version; nvcc -V; nvcc --list-gpu-arch").outcome == "unseen"


@needs_nvcc
def test_a_command_counts_once_whatever_it_starts(shell):
    shell.write("k.cu", KERNEL)
    assert shell.job("nvcc -ptx k.cu").outcome == "built"
    assert shell.job('"$1" nvcc -ptx k.cu', shell.kerncache).outcome == "hit"
    assert shell.job("nvcc -ptx --keep k.cu").outcome == "uncached"
    assert shell.job('"$1" nvcc -ptx --keep k.cu', shell.kerncache).outcome == "uncached"
    assert (shell.folder / "k.cpp1.ii").exists()


def test_the_summary_has_commands(shell):
    script = "gcc -c a.c; gcc -c a.c; gcc -E a.c"
    summary = shell.launch("run", "--summary", "--", "sh", "-c", script).stderr
    assert "command" in summary
    assert "it has the argument -E" in summary


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
@pytest.mark.parametrize("chain", ["ccache gcc", "links/gcc", '"$1" ccache gcc', '"$1" links/gcc'])
def test_ccache_in_the_chain_does_no_harm(shell, chain):
    (shell.folder / "links").mkdir()
    (shell.folder / "links/gcc").symlink_to(shutil.which("ccache"))
    shell.write("a.c", '#include "h.h"\nint value = VALUE;\n')
    env = {"CCACHE_DIR": shell.folder / "ccache"}
    for value, outcome in (("41", (0, 1)), ("42", (0, 1)), ("41", (1, 0))):
        shutil.rmtree(shell.folder / "ccache", ignore_errors=True)
        shell.write("h.h", f"#define VALUE 0x{value * 4}\n")
        done = shell.job(f"{chain} -c a.c", shell.kerncache, env=env)
        assert (done.counts[:2], done.stderr) == (outcome, "")
        assert bytes.fromhex(value * 4) in (shell.folder / "a.o").read_bytes()


def test_the_compiler_runs_plain_if_the_launcher_cannot_start(shell):
    with public_folder() as folder:
        copy = Programs(folder)
        launcher = copy.bin / "kerncache-launcher"
        for damage in (lambda: launcher.write_text("no program"), launcher.unlink):
            damage()
            done = shell.plain(copy.bin / "kerncache", "run", "gcc", "-c", "a.c")
            assert (done.outcome, done.stderr) == ("unseen", "")
            (shell.folder / "a.o").unlink()


@pytest.mark.parametrize("hidden", ["bin", "lib"])
def test_a_container_that_lacks_our_files_still_compiles(shell, hidden):
    programs = shell.daemon.programs
    script = 'kerncache run -- sh -ec \'mount -t tmpfs none "$0"; gcc -c a.c\' "$1"'
    before = shell.counts()
    done = programs.run_with_own_mounts(script, getattr(programs, hidden), cwd=shell.folder)
    assert (shell.folder / "a.o").exists()
    assert shell.counts() == before
    assert all("ld.so" in line for line in done.stderr.splitlines())


def test_enable_catches_what_that_python_starts(shell):
    venv.create(shell.folder / "env", symlinks=True)
    python = shell.folder / "env/bin/python"
    shell.launch("enable", env={"KERNCACHE_PYTHON": python})
    program = """if True:
        import shutil, subprocess, tempfile
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["gcc", "-g", "-c", shutil.copy("a.c", folder)], check=True)"""
    assert [shell.plain(python, "-c", program).outcome for _ in range(2)] == ["built", "hit"]
    assert shell.plain(python, "-c", program, env={"KERNCACHE_DISABLE": "commands"}).outcome == (
        "unseen"
    )
