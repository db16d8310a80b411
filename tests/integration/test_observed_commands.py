"""kc_observe(): the streams, descriptors and written files of a command, and its programs."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import BUILD, write

NOT_OBSERVED = "sh could not be observed: "
pytestmark = pytest.mark.usefixtures("restriction")


@pytest.fixture
def checkout(work):
    (work / "checkout").mkdir()
    return work / "checkout"


@pytest.fixture
def observe(programs, common_daemon, work, checkout):
    """Runs a shell command in `checkout`, as a recipe of this test's own."""
    shutil.copy(BUILD / "tests/integration/observes", programs.bin)
    (work / "scratch").mkdir()

    def run(text, *outputs, inherits=False, **options):
        mode = "inherits" if inherits else "alone"
        arguments = [f"{work} {text}", checkout, work / "scratch", mode, *outputs]
        done = programs.run(*arguments, "--", "sh", "-c", text, program="observes", **options)
        fields = [field.split("=", 1) for field in done.stdout.split("\0")[:-1]]
        lists = {
            name: sorted(Path(value) for key, value in fields if key == name)
            for name in ("written", "programs")
        }
        return SimpleNamespace(**{**dict(fields), **lists})

    return run


def test_the_streams_and_the_status_are_kept_apart(observe):
    seen = observe("echo 1; echo 2 >&2; echo 3 >/dev/stdout; echo 4 >/dev/stderr; exit 7")
    assert (seen.output, seen.errors) == ("1\n3\n", "2\n4\n")
    assert os.waitstatus_to_exitcode(int(seen.status)) == 7
    assert os.waitstatus_to_exitcode(int(observe("kill $$").status)) == -signal.SIGTERM


def test_output_past_the_limit_is_not_cached(observe):
    seen = observe("yes | head -c 5000000")
    assert len(seen.output) == 4 << 20
    assert seen.outcome == "what sh printed is past the limit of 4 MiB"


@pytest.mark.parametrize("text", ["cat", "cat /dev/stdin", "exec 5<&0 </dev/null; cat <&5"])
@pytest.mark.parametrize("kind", ["file", "pipe"])
def test_standard_input_is_passed_on_and_reading_it_is_not_cached(observe, work, text, kind):
    path = write(work / "typed", "typed")
    with path.open() as file, subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        seen = observe(text, inherits=True, stdin=file if kind == "file" else cat.stdout)
    assert (seen.output, seen.outcome) == ("typed", NOT_OBSERVED + "it read its standard input")


def test_standard_input_that_is_not_read_or_not_passed_on_is_no_input(observe, work, checkout):
    write(checkout / "input", "text")
    with write(work / "typed", "typed").open() as file:
        seen = observe("cat <input", inherits=True, stdin=file)
        assert (seen.output, seen.outcome) == ("text", "built")
        seen = observe("cat", stdin=file)
        assert (seen.output, seen.outcome) == ("", "built")


@pytest.mark.parametrize("text", ["bash -c 'cat <&{}'", "cat /dev/fd/{}"])
def test_reading_another_inherited_descriptor_is_not_cached(observe, work, text):
    with write(work / "given", "given").open() as file:
        seen = observe(text.format(file.fileno()), inherits=True, pass_fds=[file.fileno()])
    assert seen.output == "given"
    assert seen.outcome == NOT_OBSERVED + "it used an inherited descriptor"


def test_the_jobserver_of_make_is_passed_on(observe, checkout):
    """Each of the two jobs waits for the other, so they end only if make gets a token."""
    write(checkout / "Makefile", "all: a b\na:\n\t@echo >$$TMPDIR/f\nb:\n\t@cat $$TMPDIR/f\n")
    reading, writing = os.pipe()
    os.write(writing, b"+")
    env = {"MAKEFLAGS": f"-j2 --jobserver-auth={reading},{writing}"}
    text = "mkfifo $TMPDIR/f; make"
    seen = observe(text, inherits=True, env=env, pass_fds=[reading, writing])
    os.close(writing)
    with open(reading, "rb") as tokens:
        assert (seen.output, seen.errors, seen.outcome, tokens.read()) == ("\n", "", "built", b"+")


def test_a_jobserver_that_is_a_fifo_stays_out_of_the_trace(observe, work):
    text = 'exec 3<>"${MAKEFLAGS#*fifo:}"; echo token >&3; read line <&3; echo $line'
    seen = []
    for fifo in (work / "GMfifo1", work / "GMfifo2"):
        os.mkfifo(fifo)
        seen.append(
            observe(text, inherits=True, env={"MAKEFLAGS": f"--jobserver-auth=fifo:{fifo}"})
        )
        fifo.unlink()
    assert (seen[0].output, seen[0].written, seen[1].outcome) == ("token\n", [], "hit")


def in_python(code):
    return f'{sys.executable} -ISBc "import os; {code}"'


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("echo >new", ["new"]),
        ("printf old >old", ["old"]),
        ("mkdir folder; echo >folder/new", ["folder/new"]),
        ("echo >link", ["old"]),
        ("ln -s $PWD/new $TMPDIR/link; echo >$TMPDIR/link", ["new"]),
        ("echo >/proc/self/cwd/new", ["new"]),
        ("echo >temporary; mv temporary new", ["new"]),
        ("echo >$TMPDIR/temporary; mv $TMPDIR/temporary old", ["old"]),
        ("echo >$TMPDIR/temporary; ln $TMPDIR/temporary new", ["new"]),
        ("ln -s old new", ["new"]),
        ("mv old new", ["new", "old"]),
        ("rm link", ["link"]),
        ("touch new", ["new"]),
        ("chmod 700 old", ["old"]),
        ("echo longer 1<>old", ["old"]),
        (in_python("os.truncate('old', 1)"), ["old"]),
        ("echo >>old; echo >>log", []),
        ("echo >/dev/null; echo >$TMPDIR/new", []),
        ("mkdir folder", []),
        ("echo >temporary; rm temporary", []),
        ("echo >absent/new; rm -f absent", []),
        ("set -C; echo >old", []),
    ],
)
def test_files_that_are_left_changed_are_reported(observe, checkout, text, written):
    write(checkout / "old", "old")
    (checkout / "link").symlink_to("old")
    assert observe(text).written == [checkout / name for name in written]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_what_was_at_an_output_is_no_input(observe, checkout, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    write(checkout / "a.c", "int a;")
    outputs = ["a.d", "a.o", "a.so"]
    for name in outputs[1:]:
        write(checkout / name, "of an earlier build")
    text = f"{compiler} -MD -fPIC -c a.c -o a.o && {compiler} -shared a.o -o {checkout}/a.so"
    seen = observe(text, *outputs)
    assert (seen.outcome, seen.written) == ("built", [checkout / name for name in outputs])
    assert observe(text, *outputs).outcome == "hit"
    for name in outputs:
        (checkout / name).unlink()
    assert observe(text, *outputs).outcome == "hit"


@pytest.mark.parametrize("text", ["echo >>out", "echo 1<>out", "cat out >$TMPDIR/a; echo >out"])
def test_an_output_that_builds_on_what_was_there_is_not_cached(observe, checkout, text):
    path = write(checkout / "out", "old")
    assert observe(text, "out").outcome == f"{path} changed during the build"


def test_an_output_that_is_looked_at_and_left_is_an_input(observe, checkout):
    path = write(checkout / "out", "old")
    text = "test -e out || echo >out"
    assert observe(text, "out").outcome == "built"
    path.unlink()
    assert observe(text, "out").written == [path]


def test_programs_and_scripts_are_reported_by_their_real_paths(observe, checkout):
    write(checkout / "inner", "#!/bin/sh\nenv true\n").chmod(0o755)
    write(checkout / "outer", "#!./inner\n").chmod(0o755)
    write(checkout / "not-executable", "")
    (checkout / "link").symlink_to("outer")
    seen = observe("./link; ./link; ./not-executable; ./absent")
    expected = [Path(shutil.which(name)).resolve() for name in ("sh", "env", "true")]
    assert seen.programs == sorted([*expected, checkout / "inner", checkout / "outer"])
