"""Compiler commands under debuggers and containers' filters, and where nothing can observe them."""

import json
import os
import shutil
import sys

import pytest
from compilers import KERNEL, needs_nvcc
from harness import BUILD, wait_until
from harness.restrictions import call_restricted
from harness.system import children, process_status
from test_stages import was_staged

NO_WAY = "neither seccomp's notifications nor ptrace can be used here"
STRACE = ["strace", "-f", "-e", "trace=none", "-o", "/dev/null"]
GDB_SETTINGS = ["non-stop on", "detach-on-fork off", "auto-solib-add off", "startup-with-shell off"]
GDB = ["gdb", "-q", "-nx", "-readnever", *(f"-iex=set {setting}" for setting in GDB_SETTINGS)]
GDB += ["-ex=python gdb.events.exited.connect(lambda e: e.inferior.num == 1 and os._exit(0))"]
TOOLS = {
    "strace": STRACE,
    "gdb": [*GDB, "-ex=python import os", "-ex=run &", "--args"],
    "perf": ["perf", "record", "-q", "-e", "cpu-clock", "-N", "-B", "-o", "perf.data"],
}


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}")


def assert_fresh(shell, launch):
    """Through a header's edit, and one that comes to shadow it."""
    shell.write("a.c", "#include <value.h>\nint value = VALUE;\n")
    shell.write("first/other.h", "")
    for folder, value, outcome in (
        ("second", 1001, "built"),
        ("second", 1001, "hit"),
        ("second", 1002, "built"),
        ("first", 1003, "built"),
    ):
        shell.write(f"{folder}/value.h", f"#define VALUE {value}\n")
        assert launch("gcc", "-Ifirst", "-Isecond", "-c", "a.c").outcome == outcome
        assert value.to_bytes(4, sys.byteorder) in (shell.folder / "a.o").read_bytes()


def test_a_build_is_fresh_under_each_filter(shell, restriction):
    way = "ptrace" if restriction == "no-notifications" else "seccomp's notifications"
    assert (
        shell.plain(shell.kerncache.with_name("kerncache-observe"), "--check").stdout == way + "\n"
    )
    assert_fresh(shell, shell.launch)


@pytest.mark.slow
@pytest.mark.parametrize("tool", [pytest.param(tool, marks=needs(tool)) for tool in TOOLS])
def test_a_build_is_fresh_under_a_debugger_or_profiler(shell, tool):
    reading, writing = os.pipe()  # gdb ends with its input

    def run(*words, **options):
        return shell.plain(*TOOLS[tool], *words, stdin=reading, **options)

    with open(reading), open(writing):
        if tool == "perf" and run("true", status=None).returncode:
            pytest.skip("needs the right to profile")
        assert_fresh(shell, lambda *words: run(shell.kerncache, *words))
        if tool != "perf":  # it does hold the place that ptrace would need
            words = shell.kerncache, "gcc", "-Ifirst", "-DNEW", "-c", "a.c"
            assert call_restricted("no-notifications", run, *words).outcome == "uncached"
            assert NO_WAY in shell.last_reason()


@needs_nvcc
@pytest.mark.slow
@pytest.mark.parametrize("name", ["no-ptrace", "no-notifications"])
def test_nvccs_stages_are_run_either_way(shell, name):
    shell.write("k.cu", KERNEL)
    assert call_restricted(name, shell.launch, "nvcc", "-c", "k.cu").outcome == "built"
    assert was_staged({".o": (shell.folder / "k.o").read_bytes()})


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_no_process_outlives_the_launcher(shell, restriction, ending):
    shell.write("a.c", "")
    compiler = shell.script("cc", "(setsid sleep 600 & echo $! >new); mv new pid; sleep 600")
    launcher = shell.spawn(shell.kerncache, compiler, "-c", "a.c")
    wait_until((shell.folder / "pid").exists)
    pids = [int((shell.folder / "pid").read_text()), *children(launcher.pid)]
    getattr(launcher, ending)()
    launcher.communicate()
    wait_until(lambda: all(process_status(pid).get("State", "Z")[0] == "Z" for pid in pids))


@pytest.mark.parametrize(
    ("outer", "said"),
    [
        ("", "output=another program intercepts its file calls\n"),
        ("--uname-2.6", "outcome=setarch could not be observed: it intercepts its own file calls"),
    ],
)
def test_a_tracer_knows_when_a_listener_gets_the_calls(shell, outer, said):
    """One observer is within the other, and that which sees an old kernel's uname uses ptrace."""
    setarch, programs = ["setarch", os.uname().machine], shell.kerncache.parent
    observes = shutil.copy(BUILD / "tests/integration/observes", programs)
    words = [observes, outer, shell.folder, shell.folder, "alone", "--"]
    inner = [*setarch, programs / "kerncache-observe", "--check"]
    assert said in shell.plain(*setarch, *outer.split(), *words, *inner).stdout.split("\0")


def test_without_a_way_to_observe_it_is_said_and_other_builds_hit(shell):
    shell.write("a.c", "int a;\n")
    shell.write("b.c", "int b;\n")
    assert shell.launch("gcc", "-c", "a.c").outcome == "built"
    (shell.folder / "a.o").unlink()

    words = "run", "--summary", "--", "sh", "-c", "gcc -c a.c; gcc -c b.c"
    done = call_restricted("neither", shell.launch, *words)
    assert done.counts == (1, 0, 1)
    assert f"gcc could not be observed: {NO_WAY}" in done.stderr
    assert (shell.folder / "a.o").exists() and (shell.folder / "b.o").exists()

    env = {"KERNCACHE_PYTHON": sys.executable}
    for name, status, text in ("neither", "note", NO_WAY), ("no-ptrace", "ok", "notifications"):
        done = call_restricted(name, shell.launch, "doctor", "--json", env=env, status=None)
        (found,) = (f for f in json.loads(done.stdout)["findings"] if f["topic"] == "observer")
        assert found["status"] == status and text in found["text"]


def test_without_a_way_to_observe_ranks_do_not_take_turns(shell):
    """Each run of the compiler waits for the other."""
    shell.write("a.c", "")
    meeting = "touch run.$$; until [ $(ls run.* | wc -l) = 2 ]; do sleep 0.01; done"
    compiler = shell.script("cc", meeting)
    words = "sh", "-c", '"$@" & "$@" && wait $!', "-", shell.kerncache, compiler, "-c", "a.c"
    assert call_restricted("neither", shell.plain, *words).counts == (0, 0, 2)
