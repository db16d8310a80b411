"""What has an extension rebuilt and what does not, beside plain PyTorch."""

import os
import shutil
import subprocess

import pytest
from projects import CACHED, MODULE, PLAIN, edit_keeping_mtime

pytestmark = pytest.mark.slow


def test_a_header_edit_that_keeps_its_mtime(project):
    assert (project.load(), project.load(PLAIN)) == ("1", "1")
    edit_keeping_mtime(project.folder / "value.h", "#define VALUE 2\n")
    assert (project.load(), project.load(PLAIN)) == ("2", "1")


def test_an_edit_to_a_system_header(project):
    project.write("value.h", "#include <library.h>\n")
    header = project.write("../system/library.h", "#define VALUE 1\n")
    project.options["extra_cflags"] = [f"-isystem {header.parent.resolve()}"]
    assert (project.load(), project.load(PLAIN)) == ("1", "1")
    header.write_text("#define VALUE 2\n")
    assert (project.load(), project.load(PLAIN)) == ("2", "1")


def test_a_new_header_that_shadows_another(project):
    project.write("value.h", "#include <library.h>\n")
    project.write("first/other.h", "")
    project.write("second/library.h", "#define VALUE 1\n")
    project.options["extra_include_paths"] = ["first", "second"]
    assert (project.load(), project.load(PLAIN)) == ("1", "1")
    project.write("first/library.h", "#define VALUE 2\n")
    assert (project.load(), project.load(PLAIN)) == ("2", "1")


def test_another_compiler_under_the_same_name(project):
    project.write("value.h", "")
    project.use_compiler(options="-DVALUE=1")
    assert (project.load(), project.load(PLAIN)) == ("1", "1")
    project.use_compiler(options="-DVALUE=2")
    assert (project.load(), project.load(PLAIN)) == ("2", "1")


def test_another_pytorch_rebuilds_but_a_return_to_the_first_does_not(newest, releases):
    newest.write("value.h", "#include <torch/version.h>\n#define VALUE TORCH_VERSION_MINOR\n")
    for side, builds in ((CACHED, 2), (PLAIN, 3)):
        for age in ("new", "old", "new"):
            newest.forks = releases[age]
            assert newest.load(side) == str(newest.forks.version[1])
            # The new release leaves this behind, and the old one would wait for it forever.
            (newest.root / "torch_extensions" / newest.name / "lock").unlink(missing_ok=True)
        assert len(newest.compiled()) == builds


@pytest.mark.parametrize(("side", "builds"), [(CACHED, 0), (PLAIN, 1)])
def test_a_touch_a_copy_and_an_earlier_version(project, side, builds):
    def rebuilds():
        project.compiled()
        assert project.load(side) == "1"
        return len(project.compiled())

    assert rebuilds() == 1
    (project.folder / "module.cpp").touch()
    assert rebuilds() == builds

    project.write("value.h", "#define VALUE 2\n")
    assert project.load(side) == "2"
    project.write("value.h", "#define VALUE 1\n")
    assert rebuilds() == builds

    original = project.folder
    project.folder = shutil.copytree(original, project.root / "the cöpy")
    shutil.rmtree(original)
    assert rebuilds() == builds


def test_the_build_sees_its_folder_under_a_fixed_name_unless_it_is_for_debugging(newest):
    assert newest.load(then="print(module.file())") == "/kerncache/source/module.cpp"
    newest.options["extra_cflags"] = ["-g"]
    for checkout in (newest.folder, shutil.copytree(newest.folder, newest.root / "copy")):
        newest.folder = checkout
        assert newest.load(then="print(module.file())") == str(checkout / "module.cpp")


@pytest.mark.parametrize("way", ["option", "source", "nested folder"])
def test_a_copy_that_still_reads_from_the_original(newest, way):
    """Its trace must not be checked against the copy's files of the same names."""
    header = newest.write("inner/real.h", "#define VALUE 1\n")
    newest.write("value.h", "")
    if way == "option":
        newest.options["extra_cflags"] = [f"-include {header}"]
    elif way == "source":
        newest.write("module.cpp", f'#include "{header}"\n{MODULE}')
    else:
        newest.write("value.h", '#include "inner/real.h"\n')
        newest.options["extra_include_paths"] = [str(header.parent)]
    assert newest.load() == "1"

    newest.folder = shutil.copytree(newest.folder, newest.root / "copy")
    (newest.folder / "inner/real.h" if way == "nested folder" else header).write_text(
        "#define VALUE 2\n"
    )
    assert newest.load() == "2"


def test_an_edit_rebuilds_one_object(project):
    project.write("value.h", "int other();\n#define VALUE other()\n")
    project.options["sources"].append("other.cpp")
    for value, built in ((1, ["module.cpp", "other.cpp"]), (2, ["other.cpp"])):
        project.write("other.cpp", f"int other() {{ return {value}; }}\n")
        assert (project.load(), sorted(project.compiled())) == (str(value), built)
    project.write("value.h", "#define VALUE 3\n")  # read by the object that was a hit just now
    project.options["verbose"] = True
    process = project.start()
    assert (process.wait(), project.compiled()) == ("3", ["module.cpp"])
    assert process.stderr.count(" -c ") == 1


def test_a_linked_library_is_covered_by_content(newest):
    newest.write("value.h", 'extern "C" int other();\n#define VALUE other()\n')
    newest.options["extra_ldflags"] = [f"-L{newest.folder}", "-lother"]
    for value in (1, 2):
        newest.write("other.c", f"int other(void) {{ return {value}; }}\n")
        subprocess.run(
            "cc -fPIC -c other.c && ar r libother.a other.o",
            shell=True,
            cwd=newest.folder,
            check=True,
        )
        assert newest.load() == str(value)
    assert newest.compiled() == ["module.cpp"]


def test_the_variables_that_compilers_read_count_and_no_others(newest):
    del newest.environment["CXX"]
    newest.write("value.h", "#include <library.h>\n")
    newest.options["verbose"] = True
    for value, extra, outcome in (
        (1, {}, "compiled"),
        (2, {}, "compiled"),
        (2, {"RANK": "5", "PATH": f"{newest.root}:{os.environ['PATH']}"}, "hit"),
    ):
        header = newest.write(f"../v{value}/library.h", f"#define VALUE {value}\n")
        newest.environment.update(extra, CPATH=str(header.parent.resolve()))
        process = newest.start()
        assert process.wait() == str(value)
        assert f"{newest.name}: {outcome}" in process.stderr


def test_flags_mean_what_they_mean_to_ninja_and_the_shell(project):
    project.write("value.h", "#define VALUE (sizeof(TEXT) + SUM + DOLLARS)\n")
    project.options["extra_cflags"] = [
        """ '-DTEXT="a b"' -DSUM=`expr 5 + 5` """,
        "-DDOLLARS=$$((100))",
    ]
    assert (project.load(), project.load(PLAIN)) == ("114", "114")


@pytest.mark.parametrize("flag", ["-DVALUE=2 2>/dev/null", "-DVALUE=(2)"])
def test_a_command_with_shell_syntax_is_left_to_pytorch(newest, flag):
    newest.write("value.h", "")
    newest.options["extra_cflags"] = [flag]
    process = newest.start()
    assert ("Syntax error" in process.wait()) if "(" in flag else process.wait() == "2"
    assert "one of its commands needs a shell" in process.stderr


def test_native_is_spelled_out(newest):
    del newest.environment["CXX"]
    newest.options.update(extra_cflags=["-march=native"], verbose=True)
    job = newest.start()
    assert job.wait() == "1"
    assert " -march=" in job.stderr and "=native" not in job.stderr
