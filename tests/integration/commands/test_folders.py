"""Which folders leave the key of a launched command."""

import shutil
import venv

import pytest
from compilers import KERNEL, needs_clang, needs_nvcc

# As pip does: random folders within each other, debug info, and a depfile.
BUILD = """
top=$(mktemp -d "$PWD/pip install-XXXXXX"); package=$(mktemp -d "$top/package_XXXXXX")
mkdir "$package/src" "$package/include" "$package/build"
cp a.c "$package/src"; cp h.h "$package/include"
cd "$package/build"
$1 -g -MD -MF "$PWD/a.o.d" -I "$package/src/../include" -I"$package/absent" \
    -c "$package/src/a.c" -o "$PWD/a.o"
cat a.o.d; cp a.o "$top/.."; echo "$package" >&2; rm -r "$top"
"""


@pytest.fixture
def sources(shell):
    shell.write("a.c", '#include "h.h"\nint value = VALUE;\n')
    return shell.write("h.h", "#define VALUE 0x41414141\n")


def test_random_folders_hit_and_the_depfile_has_the_real_ones(shell, sources):
    assert shell.job(BUILD, "gcc").outcome == "built"
    done = shell.job(BUILD, "gcc")
    assert done.outcome == "hit"
    package = done.stderr.strip().replace(" ", "\\ ")
    assert done.stdout.replace("\\\n ", "").strip() == (
        f"{package}/build/a.o: {package}/src/a.c /usr/include/stdc-predef.h "
        f"{package}/src/../include/h.h"
    )

    sources.write_text("#define VALUE 0x42424242\n")
    assert shell.job(BUILD, "gcc").outcome == "built"
    assert b"BBBB" in (shell.folder / "a.o").read_bytes()


def test_an_include_path_that_ends_in_a_colon_still_hits(shell, sources):
    outcomes = [shell.job(BUILD, "gcc", env={"CPATH": "/opt:"}).outcome for _ in range(2)]
    assert outcomes == ["built", "hit"]


def test_exact_paths_keeps_every_folder(shell, sources):
    for _ in range(2):
        done = shell.job(BUILD, "gcc", env={"KERNCACHE_EXACT_PATHS": 1})
        assert done.outcome == "built"
        assert done.stderr.strip().encode() in (shell.folder / "a.o").read_bytes()


@pytest.mark.parametrize("option", ['-DDATA=\\"$PWD\\"', "-Wl,-rpath,$PWD", "$PWD/libb.so"])
def test_a_folder_that_goes_into_the_code_stays(shell, option):
    shell.write("a.c", "#ifdef DATA\nconst char *data = DATA;\n#endif\nint b(); int a() { b(); }")
    shell.write("b.c", "int b() { return 0; }")
    shell.plain("gcc", "-shared", "b.c", "-o", "libb.so")
    script = f"""cd $(mktemp -d -p $PWD); cp ../a.c ../libb.so .
        gcc -shared -fPIC $PWD/a.c {option} -o ../a.so; echo $PWD"""
    for _ in range(2):
        done = shell.job(script)
        assert done.stdout.strip().encode() in (shell.folder / "a.so").read_bytes()


def test_another_checkout_hits_unless_its_path_reaches_the_output(shell):
    def outcome(checkout, *words):
        source = shell.write(f"{checkout}/a.c", "const char *file = __FILE__;")
        words = ["gcc", "-c", *(word or source for word in words)]
        shell.plain(*words, cwd=source.parent)
        expected = (source.parent / "a.o").read_bytes()
        done = shell.launch(*words, cwd=source.parent)
        assert (source.parent / "a.o").read_bytes() == expected
        return done.outcome

    assert [outcome(name, "a.c") for name in "xy"] == ["built", "hit"]
    assert [outcome(name, "-g", "a.c") for name in "xyx"] == ["built", "built", "hit"]
    assert [outcome(name, None) for name in "xyx"] == ["built", "built", "hit"]


def test_debug_info_has_the_working_folder_as_the_shell_spells_it(shell):
    source = shell.write("real/a.c", "int a;")
    for name in ("one", "two"):
        link = shell.folder / name
        link.symlink_to("real")
        shell.launch("gcc", "-g", "-c", "a.c", cwd=link, env={"PWD": link})
        assert bytes(link) in source.with_suffix(".o").read_bytes()


def test_another_environment_with_the_same_packages_hits(shell):
    shell.write("a.c", "#include <package/h.h>\nint value = VALUE;\n")

    def build(name, value):
        venv.create(shell.folder / name)
        include = shell.folder / name / "lib/python3/site-packages/include"
        shell.write(include / "package/h.h", f"#define VALUE {value}\n")
        options = ["-g", "-MD", "-isystem", include, f"-I{shell.folder}/{name}/include"]
        outcome = shell.launch("gcc", *options, "-c", "a.c").outcome
        assert f"{include}/package/h.h" in (shell.folder / "a.d").read_text()
        return outcome

    assert build("first", 1) == "built"
    shutil.rmtree(shell.folder / "first")
    assert (build("second", 1), build("third", 2)) == ("hit", "built")


def test_a_path_into_another_environment_is_not_taken_for_ones_own(shell):
    shell.write("a.c", "#include <h.h>\nint value = VALUE;\n")
    for name in ("first", "second"):
        shell.write(f"{name}/site-packages/h.h", "#define VALUE 0x41414141\n")

    def build(name):
        folders = ["-Ifirst/site-packages", f"-I{shell.folder}/{name}/site-packages"]
        shell.launch("gcc", *folders, "-c", "a.c")
        return (shell.folder / "a.o").read_bytes()

    assert b"AAAA" in build("first")
    shell.write("first/site-packages/h.h", "#define VALUE 0x42424242\n")
    assert b"BBBB" in build("second")


@needs_nvcc
def test_eight_ranks_build_a_kernel_once(shell):
    source = shell.write("k.cu", KERNEL)
    script = """for rank in 0 1 2 3 4 5 6 7; do
        (mkdir -p "$1/$rank"; cd "$1/$rank"; folder=$(mktemp -d); cp "$2" "$folder"
         nvcc -cubin -lineinfo "$folder/k.cu" -o "$folder/k.cubin"
         cksum < "$folder/k.cubin"; rm -r "$folder") &
    done; wait"""
    done = shell.job(script, shell.folder, source)
    assert done.counts[1:] == (1, 0)
    assert done.stdout.splitlines() == [done.stdout.splitlines()[0]] * 8
    assert shell.job(script, shell.folder, source).counts == (8, 0, 0)


@pytest.mark.parametrize(
    ("folder", "name"), [("$top/src/../include", "h.h"), ("$top/other", "../include/h.h")]
)
def test_a_system_header_that_gcc_reads_by_its_real_path(shell, folder, name):
    shell.write("a.c", f"#include <{name}>\nint value = VALUE;\n")
    script = f"""top=$(mktemp -d -p "$PWD"); mkdir $top/src $top/include $top/other
        echo "#define VALUE 0x$1" > $top/include/h.h; cp a.c $top/src; cd $top/src
        gcc -isystem {folder} -MD -c $top/src/a.c -o a.o; cp a.o a.d ../..; echo $top"""
    for value, outcome in (("41", "built"), ("42", "built"), ("41", "hit")):
        done = shell.job(script, value * 4)
        assert done.outcome == outcome
        assert bytes.fromhex(value * 4) in (shell.folder / "a.o").read_bytes()
        assert f"{done.stdout.strip()}/include/h.h" in (shell.folder / "a.d").read_text()


def test_a_relative_system_folder_is_that_of_ones_own_checkout(shell):
    depth = len(str(shell.folder)) // 3 + 2  # so that the real path is the shorter
    for value in ("41", "42"):
        shell.write(f"{value}/h.h", f"#define VALUE 0x{value * 4}\n")
        source = shell.write(f"{value}/{'d/' * depth}a.c", "#include <h.h>\nint value = VALUE;\n")
        shell.launch("gcc", "-isystem", "../" * depth, "-c", "a.c", cwd=source.parent)
        assert bytes.fromhex(value * 4) in source.with_suffix(".o").read_bytes()


@needs_nvcc
def test_nvccs_list_of_folders_is_not_taken_for_one(shell):
    source = shell.write("k.cu", "#include <h.h>\n" + KERNEL.replace("42", "VALUE"))
    script = """top=$(mktemp -d -p "$PWD"); mkdir $top/a $top/b
        echo "#define VALUE $1" > $top/a/h.h
        cd /; nvcc -ptx -I$top/a,$top/b "$2" -o $top/k.ptx; cat $top/k.ptx"""
    for value in ("123456", "654321"):
        assert value in shell.job(script, value, source).stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("nop", "gcc -Wa,--gdwarf-4 -c a.s"),
        ('.file 1 "a.c"\n.loc 1 1\nnop', "gcc -c a.s"),
        ("int a;", "wrapper -c a.c"),
    ],
)
def test_debug_info_that_no_option_shows_has_ones_own_folder(shell, text, words):
    wrapper = shell.script("wrapper", 'exec gcc -g "$@"')
    words = words.replace("wrapper", str(wrapper)).split()
    for name, outcome in (("x", "built"), ("y", "built"), ("x", "hit")):
        folder = shell.write(f"{name}/{words[-1]}", text + "\n").parent
        assert shell.launch(*words, cwd=folder).outcome == outcome
        assert bytes(folder) in (folder / "a.o").read_bytes()


@needs_clang
def test_the_environment_of_clang_counts_for_a_link(shell):
    shell.write("a.c", "int a;")
    outcomes = []
    for name in ("first", "second"):
        venv.create(shell.folder / name)
        clang = shutil.copy(shutil.which("clang"), shell.folder / name / "bin")
        outcomes += [shell.launch(clang, mode, "a.c").outcome for mode in ("-c", "-shared")]
    assert outcomes == ["built", "built", "hit", "built"]
