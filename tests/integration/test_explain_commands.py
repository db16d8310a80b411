"""log and explain for what the engine builds, which is how extensions are built."""

import re
import shutil
import subprocess

import pytest
from harness import BUILD, write

ENGINE = BUILD / "tests/integration/runs_command"


@pytest.fixture
def source(work):
    write(work / "one/value.h", "#define VALUE 1\n")
    return write(work / "one/a.c", '#include "value.h"\nint value = VALUE;\n')


def build(daemon, source, *options):
    """The reason that the log gives."""
    command = [ENGINE, "gcc", *options, "-c", source, "-o", source.parent.parent / "a.o"]
    subprocess.run(command, check=True, cwd="/")
    last = daemon.json("log")["builds"][-1]
    assert last["name"] == "a.c.o"
    return last["reason"]


def explain(daemon, operand, *arguments, **options):
    done = daemon.run("explain", operand, *arguments, status=None, **options)
    assert done.returncode == (0 if done.stdout.startswith("hit") else 1), done.stderr
    return done.stdout.strip()


def test_the_log_names_what_changed(daemon, source, work, monkeypatch):
    assert build(daemon, source) == "it was not built before"
    assert build(daemon, source, "-O1") == "the option -O1 is new"
    assert build(daemon, source, "-O2") == "the option -O1 became -O2"
    assert build(daemon, source, "-O2", "-g") == "the option -g is new"
    write(source, "int other;\n")
    assert build(daemon, source) == "the source a.c changed"
    for value, verb in (("1", "is new"), ("2", "changed")):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", value)
        assert build(daemon, source) == f"the variable SOURCE_DATE_EPOCH {verb}"

    (work / "bin").mkdir()
    shutil.copy(shutil.which("as"), work / "bin/as")
    monkeypatch.setenv("PATH", str(work / "bin"), prepend=":")
    assert build(daemon, source) == "`as` resolves to another folder of PATH"


def test_a_cut_outline_blames_no_option_that_stayed(daemon, source):
    many = [f"-DMACRO_{number}" for number in range(500)]
    build(daemon, source, *many)
    assert build(daemon, source, *many, "-DLAST") in (
        "the option -DLAST is new",
        "the options, their order or the paths changed",
    )
    write(source, "int other;\n")
    assert build(daemon, source, *many) == "the source a.c changed"


def test_explain_takes_a_source_a_name_and_a_key(daemon, source, work):
    build(daemon, source)
    (key,) = (entry["key"] for entry in daemon.json("ls")["entries"])
    operands = source, "a.c.o", key, key[:12], work / "a.c.o"
    write(work / "a.c.o", "a file of the entry's name")
    for operand in operands:
        assert explain(daemon, operand) == f"hit: a.c.o: key {key[:12]}"
    assert daemon.json("explain", "a.c.o")["key"] == key
    assert explain(daemon, source, "--arch", "sm_80") == (
        "miss: it was built only in another way, as a.c.o"
    )

    copy = shutil.copytree(source.parent, work / "two")
    header = write(source.parent / "value.h", "#define VALUE 2\n")
    for operand in operands:
        assert explain(daemon, operand) == f"miss: a.c.o: {header} changed"
    assert explain(daemon, copy / "a.c").startswith("hit")
    write(copy / "a.c", "int other;\n")
    assert explain(daemon, copy / "a.c") == "miss: a.c.o: the source a.c changed"

    daemon.run("gc", "--all")
    for operand in operands[:2]:
        assert re.fullmatch("miss: a.c.o: it was evicted at .* UTC", explain(daemon, operand))
    assert daemon.stats()["kinds"]["command"] == {"builds": 1, "hits": 0, "uncached": 0}
    assert "absent.c" in daemon.run("explain", "absent.c", "--arch", "sm_80", status=None).stderr


def test_a_miss_after_an_import_names_the_difference(use_daemon, source, work):
    first = use_daemon()
    build(first, source, "-g")
    first.run("export", work / "bundle")
    second = use_daemon()
    second.run("import", work / "bundle")
    assert second.json("log")["builds"] == []
    assert explain(second, source).endswith("not all its files were checked")

    copy = shutil.copytree(source.parent, work / "two") / "a.c"
    assert explain(second, copy) == f"miss: a.c.o: the path {source} became {copy}"
    assert build(second, copy, "-g") == f"the path {source} became {copy}"

    build(second, source, "-g")
    assert second.stats()["hits"] == 1
    header = write(source.parent / "value.h", "#define VALUE 2\n")
    assert explain(second, source) == f"miss: a.c.o: {header} changed"
