"""kc_lease_run() and steps of a build, by way of the Python binding."""

import itertools
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import kerncache
import pytest
from harness import wait_until, write
from harness.system import process_status
from kerncache import _native

NUMBERS = itertools.count()
PYTHON = f"{sys.executable} -ISBc"
pytestmark = pytest.mark.usefixtures("common_daemon", "restriction")


class Script:
    """A shell command as a recipe. What it prints is its artifact."""

    def __init__(self, folder, text):
        self.folder, self.text = folder / "checkout", text
        self.scratch = folder / "scratch"
        self.name = f"script-{next(NUMBERS)}".encode()
        self.folder.mkdir(exist_ok=True)
        self.scratch.mkdir(exist_ok=True)

    def request(self):
        request = _native.recipe_request(self.name, self.text)
        request.add_folder("source", bytes(self.folder))
        return request

    def run(self, lease):
        command = (b"sh", b"-c", self.text.encode())
        return lease.run(command, (b"PATH=/usr/bin:/bin",), bytes(self.folder), bytes(self.scratch))

    def get(self, request=None):
        """Its output, and "hit", "built" or the reason why it was not cached."""
        claim = (request or self.request()).claim()
        if isinstance(claim, _native.Result):
            return claim.facts()["log"], "hit"
        log = self.run(claim)
        claim.add_part("code", b"code")
        return log, claim.publish(log)[1] or "built"


@pytest.mark.parametrize(
    "text",
    [
        "cat input",
        "(cd .. && sh -c 'cat checkout/input')",
        "cat /proc/self/cwd/input",
        "find . -name input -execdir cat {} +",  # relative to a descriptor
        "cat input & wait",
        "(set -C; : >input) 2>/dev/null; cat input",  # O_CREAT|O_EXCL fails
        f"{PYTHON} \"import os\ntry: os.open('input', os.O_CREAT | os.O_EXCL)\n"
        "except OSError: print(end=open('input').read())\"",
        f"{PYTHON} \"import os\ntry: os.open('input', os.O_TRUNC | os.O_DIRECTORY)\n"
        "except OSError: print(end=open('input').read())\"",
        'ln -sf "$PWD/input" "$TMPDIR/link"; cat "$TMPDIR/link"',
        'ln -sfn "$PWD" "$TMPDIR/link"; cat "$TMPDIR/link/input"',
        'cd "$TMPDIR"; ln -sf ../checkout/input a; ln -sf a b; cat b',
        'cat "$TMPDIR/../checkout/input"',
        "ln -s input link; cat link; rm link",
        'cat "/proc/self/root$PWD/input"',
        'cat "/proc/$$/root$PWD/input"',
        "cat /proc/thread-self/cwd//./input",
        "cat /proc/$$/cwd/input",
        "exec 3<.; cat /proc/self/fd/3/input",
        "exec 3>>input; cat /dev/fd/3",
    ],
)
def test_a_file_is_seen_however_it_is_reached(work, text):
    script = Script(work, text)
    for content, outcome in (("1", "built"), ("1", "hit"), ("2", "built"), ("1", "hit")):
        write(script.folder / "input", content)
        assert script.get() == (content, outcome)


@pytest.mark.parametrize(
    "text",
    [
        "link input $TMPDIR/other; cat $TMPDIR/other; rm $TMPDIR/other",
        *(
            f"{PYTHON} \"import os; other = os.environ['TMPDIR'] + '/other'; {steps}\""
            for steps in (
                "os.link('input', other); print(end=open(other).read()); os.unlink(other)",
                "os.rename('input', other); print(end=open(other).read());"
                "os.rename(other, 'input')",
                "os.chdir('..'); os.rename('checkout', other);"
                "print(end=open(other + '/input').read()); os.rename(other, 'checkout')",
            )
        ),
    ],
)
def test_a_file_that_is_read_under_a_new_name_is_never_stale(work, text):
    script = Script(work, text)
    for content in "12":
        write(script.folder / "input", content)
        assert script.get()[0] == content


def test_a_file_that_is_read_after_an_append_is_not_cached(work):
    script = Script(work, "printf x >>list; cat list")
    reason = f"sh could not be observed: it read {script.folder}/list after it had changed it"
    assert [script.get(), script.get()] == [("x", reason), ("xx", reason)]


def test_a_file_that_the_command_makes_anew_is_no_input(work):
    script = Script(work, "printf made >./new; cat ../checkout/new")
    write(script.folder / "new", "old")
    assert script.get() == ("made", "built")
    (script.folder / "new").unlink()
    assert script.get() == ("made", "hit")


def test_a_precompiled_header_is_left_to_the_caller(work):
    script = Script(work, 'cat "$TMPDIR/precompiled/a.h.gch"')
    (script.scratch / "precompiled").mkdir()
    (script.scratch / "precompiled/a.h.gch").symlink_to(write(work / "kept.gch", "1"))
    assert script.get() == ("1", "built")
    (work / "kept.gch").unlink()
    assert script.get() == ("1", "hit")


def test_an_absent_file_counts(work):
    script = Script(work, "test -e flag && echo yes || echo no")
    assert [script.get(), script.get()] == [("no\n", "built"), ("no\n", "hit")]
    write(script.folder / "flag", "")
    assert script.get() == ("yes\n", "built")


@pytest.mark.parametrize(
    "text",
    [
        "echo $(ls folder)",
        "cd folder; echo *",
        "echo $(ls link/)",
        f"{PYTHON} \"import os; os.path.isdir('folder') and print(*sorted(os.listdir('folder')))\"",
    ],
)
def test_the_names_in_a_listed_folder_count(work, text):
    script = Script(work, text)
    write(script.folder / "folder/a", "")
    (script.folder / "link").symlink_to("folder")
    assert [script.get(), script.get()] == [("a\n", "built"), ("a\n", "hit")]
    write(script.folder / "folder/b", "")
    assert script.get() == ("a b\n", "built")
    (script.folder / "folder/b").unlink()
    script.folder = script.folder.rename(work / "copy")
    assert script.get() == ("a\n", "hit")


def test_a_folder_that_is_listed_through_a_link_counts_by_the_link(work):
    script = Script(work, "ls current/")
    for version in "12":
        write(script.folder / version / version, "")
    for version in "12":
        (script.folder / "current").unlink(missing_ok=True)
        (script.folder / "current").symlink_to(version)
        assert script.get() == (f"{version}\n", "built")


def test_a_listing_may_be_longer_than_a_message(work):
    script = Script(work, "ls -U | wc -l")
    for number in range(5000):
        (script.folder / f"{number:0250}").touch()
    assert [script.get(), script.get()] == [("5000\n", "built"), ("5000\n", "hit")]


def test_a_precompiled_header_that_joins_its_folder_is_used(work):
    script = Script(work, "gcc -S -o - a.c | grep -o 'long.*'")
    write(script.folder / "a.c", '#include "p.h"\nint x = X;\n')
    write(script.folder / "p.h", "#define X 1\n")
    (script.folder / "p.h.gch").mkdir()
    assert [script.get(), script.get()] == [("long\t1\n", "built"), ("long\t1\n", "hit")]
    other = write(work / "other.h", "#define X 2\n")
    subprocess.run(["gcc", other, "-o", script.folder / "p.h.gch/other"], check=True)
    assert script.get() == ("long\t2\n", "built")


@pytest.mark.parametrize("shadow", ["shlex.py", "shlex/__init__.py"])
def test_of_the_files_beside_a_python_script_only_modules_count(work, shadow):
    script = Script(work, f"{sys.executable} -B wrapper.py")
    text = "import shlex\nopen('log', 'a').write('ran')\nprint(end=shlex.quote('a b'))"
    write(script.folder / "wrapper.py", text)
    assert script.get() == ("'a b'", "built")
    write(script.folder / "build/a.o", "")
    write(script.folder / "notes.txt", "")
    assert script.get() == ("'a b'", "hit")
    write(script.folder / shadow, "quote = str.upper")
    assert script.get() == ("A B", "built")


def test_a_program_and_its_interpreter_count_by_content(work):
    script = Script(work, "./tool")
    write(script.folder / "tool", f"#!{work}/interpreter\n").chmod(0o755)
    for program, output in (("true", ""), ("echo", "./tool\n")):
        shutil.copy(shutil.which(program), work / "interpreter")
        assert [script.get(), script.get()] == [(output, "built"), (output, "hit")]


def test_an_interpreter_counts_by_the_link_that_names_it(work):
    script = Script(work, "./tool")
    write(script.folder / "tool", f"#! {work}/interpreter\n").chmod(0o755)
    for program, output in (("true", ""), ("echo", "./tool\n")):
        (work / "interpreter").unlink(missing_ok=True)
        (work / "interpreter").symlink_to(shutil.which(program))
        assert [script.get(), script.get()] == [(output, "built"), (output, "hit")]


def test_a_link_to_a_folder_that_the_command_resolves_itself(work):
    script = Script(work, 'cat "$(realpath current)/input"')
    for version in "12":
        write(script.folder / version / "input", version)
    for version in "12":
        (script.folder / "current").unlink(missing_ok=True)
        (script.folder / "current").symlink_to(version)
        assert script.get() == (version, "built")


def test_temporary_files_are_no_inputs(work):
    script = Script(work, 'file=$(mktemp) && echo $$ >"$file" && cat "$file" && dirname "$file"')
    output, outcome = script.get()
    assert (output.split()[1], outcome) == (str(script.scratch), "built")
    shutil.rmtree(script.scratch)
    assert script.get() == (output, "hit")


def test_a_copy_hits_and_finds_its_own_paths_in_the_log(work):
    script = Script(work, 'echo "warning: $PWD/input: $(cat input)"')
    write(script.folder / "input", "text")
    assert script.get()[1] == "built"
    script.folder = script.folder.rename(work / "the cöpy")
    assert script.get() == (f"warning: {script.folder}/input: text\n", "hit")


def test_a_file_that_changes_meanwhile_is_not_cached(work):
    script = Script(work, "cat input; echo more >>input")
    path = write(script.folder / "input", "first")
    assert script.get() == ("first", f"{path} changed during the build")


def test_a_command_that_uses_the_network_is_not_cached(work):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = Script(work, f"bash -c 'echo >/dev/tcp/127.0.0.1/{server.getsockname()[1]}'")
        for _ in range(2):
            assert script.get() == ("", "sh could not be observed: it used the network")


def test_a_child_that_ends_makes_no_file_call_fail(work):
    """dash's handler of SIGCHLD lacks SA_RESTART."""
    tests = "for i in $(seq 20); do test -e input || echo missed; done"
    script = Script(work, f"for round in $(seq 40); do sleep 0.002 & {tests}; done; wait")
    write(script.folder / "input", "")
    assert script.get() == ("", "built")


@pytest.mark.parametrize(
    "sender",
    [
        "alarm(60)",
        "setitimer(ITIMER_REAL, 60)",
        "raise_signal(SIGALRM)",
        "os.kill(os.getpid(), 14)",
    ],
)
def test_another_signal_that_can_make_a_call_fail(work, restriction, sender):
    handler = "signal(SIGALRM, slice)"
    script = Script(work, f'{PYTHON} "import os; from _signal import *; {handler}; {sender}"')
    reason = "sh could not be observed: it uses a signal that can make its file calls fail"
    assert script.get() == ("", "built" if restriction == "no-notifications" else reason)


def test_a_signal_whose_handler_restarts_calls_is_harmless(work):
    assert Script(work, "timeout 0.01 sleep 60; echo $?").get() == ("124\n", "built")


@pytest.mark.parametrize(
    "text",
    [
        "./program",
        "./absent 2>/dev/null; PATH=/nowhere:. /usr/bin/env program",
        f"{PYTHON} \"import os; os.execve(os.open('program', os.O_RDONLY), ['program'], {{}})\"",
        f"{PYTHON} \"import os, _thread; _thread.start_new_thread(os.execv, ('program', ['p']))\n"
        "while True: os.stat('.')\"",
    ],
)
def test_a_programs_loader_counts(work, text):
    """Only the kernel opens it."""
    script = Script(work, text)
    maps = Path("/proc/self/maps").read_text()
    loader = Path(shutil.copy(re.search(r"/\S*/ld-\S*", maps)[0], work / "loader"))
    link = ["gcc", "-xc", "-", f"-Wl,-I{loader}", "-o", script.folder / "program"]
    subprocess.run(link, input=b"int main(void) {}", check=True)
    assert [script.get()[1], script.get()[1]] == ["built", "hit"]
    loader.write_bytes(loader.read_bytes() + b"\0")
    assert script.get()[1] == "built"


def test_what_the_command_leaves_running_is_ended(work):
    output, outcome = Script(work, "(setsid sleep 600 >/dev/null 2>&1 & echo $!)").get()
    assert outcome == "built"
    wait_until(lambda: not process_status(int(output)), "the sleeper to end")


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("echo out; echo err >&2; exit 1", kerncache.BuildError, "^out\nerr\n$"),
        ("exit 3", kerncache.BuildError, "^sh ended with status 3$"),
        ("kill -9 $$", kerncache.Error, "^sh was ended by a signal: Killed$"),
        ("yes | head -c 9000000; exit 1", kerncache.BuildError, r"\(the rest is left out\)\n$"),
    ],
)
def test_failures(work, text, error, message):
    with pytest.raises(error, match=message):
        Script(work, text).get()


def test_a_missing_program_or_folder_is_named(work):
    lease = Script(work, "").request().claim()
    with pytest.raises(kerncache.BuildError, match="cannot run no-such-cc: No such file"):
        lease.run((b"no-such-cc",), (), bytes(work), bytes(work))
    with pytest.raises(kerncache.BuildError, match=f"cannot enter {work}/gone: No such file"):
        lease.run((b"true",), (), bytes(work / "gone"), bytes(work))


def test_the_command_does_not_outlive_a_killed_observer(work):
    script = Script(work, 'sleep 600 & echo $! >"$TMPDIR/pid"; sleep 0.05; kill -9 $PPID; wait')
    with pytest.raises(kerncache.Error, match="kerncache-observe died while it ran sh"):
        script.get()
    pid = int((script.scratch / "pid").read_text())
    wait_until(lambda: not process_status(pid), "the sleeper to end")


def test_giving_up_ends_all_that_the_command_started(work):
    script = Script(
        work, 'setsid sleep 600 & echo $! >"$TMPDIR/new"; cd "$TMPDIR"; mv new pid; wait'
    )
    path = script.scratch / "pid"

    def give_up(status, _seconds):
        if path.exists():
            raise InterruptedError(status)

    request = script.request()
    request.on_wait(give_up)
    with pytest.raises(InterruptedError, match="building"):
        script.get(request)
    wait_until(lambda: not process_status(int(path.read_text())), "the sleeper to end")


def test_the_callers_descriptors_stay_out_of_the_command(work):
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)
    output, _ = Script(work, f"test -e /proc/$$/fd/{writing} && echo leaked; cat").get()
    os.close(reading)
    os.close(writing)
    assert output == ""


@pytest.mark.parametrize("step_outcome", ["built", "hit"])
def test_the_trace_of_a_step_joins_its_parents(work, step_outcome):
    whole, step = Script(work, "whole"), Script(work, "cat input private/note")
    write(step.folder / "input", "1")
    write(step.folder / "private/note", "a")
    if step_outcome == "hit":
        step.get()

    lease, request = whole.request().claim(), step.request()
    request.set_parent(lease, bytes(step.folder / "private"))
    assert step.get(request) == ("1a", step_outcome)
    lease.add_part("code", b"code")
    lease.publish("")

    write(step.folder / "private/note", "b")
    assert isinstance(whole.request().claim(), _native.Result)
    write(step.folder / "input", "2")
    assert isinstance(whole.request().claim(), _native.Lease)


def test_a_step_that_cannot_be_observed_keeps_its_parent_out_of_the_cache(work):
    with socket.create_server(("127.0.0.1", 0)) as server:
        step = Script(work, f"bash -c 'echo >/dev/tcp/127.0.0.1/{server.getsockname()[1]}'")
        lease, request = Script(work, "whole").request().claim(), step.request()
        request.set_parent(lease, None)
        step.get(request)
    lease.add_part("code", b"code")
    assert lease.publish("")[1].endswith("it used the network")
