"""kerncache run --recheck, of NVRTC's hits and those of compiler commands."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from compilers import KERNEL, Shell, needs_clang, needs_nvcc
from harness import ARCH, BUILD
from harness.kernels import mark_of, marked
from harness.nvrtc import nvrtc_of
from harness.programs import finish
from harness.recheck import artifacts, plant, report_of
from harness.tiers import Folder, await_quiet

MARKED = 'const char *mark(void) { return "<<right>>"; }\n'
ANONYMOUS = "namespace { __global__ void k() {} void f() { k<<<1, 1>>>(); } }\n"
NAMES_FILE = "const char *file(void) { return __FILE__; }\n#warning look\n"


@pytest.fixture
def shell(daemon, work):
    """Its daemon is its own, to be stopped for a wrong entry."""
    made = Shell(daemon, work)
    (work / "tmp").mkdir()
    made.env.update(TMPDIR=work / "tmp", K=made.kerncache, KERNCACHE_ARCH=ARCH)
    return made


def recheck(shell, script, status=0, **options):
    return shell.launch("run", "--recheck", "--", "sh", "-ec", script, status=status, **options)


def in_new_folder(command):
    """As pip builds. The folders of two runs differ in their length too."""
    return f'cd "$(mktemp -d -p "$PWD" "XXXXXX$LONGER")"; cp ../a.c* .; {command}; cp a.o ..'


def test_a_wrong_object_is_reported_and_the_program_gets_the_right_one(shell):
    shell.write("a.c", MARKED + "#warning look\n")
    script = "gcc -c a.c; echo built"
    plain = shell.job(script)
    done = recheck(shell, script)
    assert (done.stdout, done.outcome) == (plain.stdout, "hit")
    assert done.stderr == plain.stderr + (
        "kerncache: command: 1 hit\nkerncache: recheck: 1 same, 0 different, 0 not compared\n"
    )
    assert not list((shell.folder / "tmp").iterdir())

    plant(shell.daemon, "a.c.o", b"<<right>>", b"<<wrong>>")
    report = report_of(recheck(shell, script, status=1))
    (found,) = report.differences
    assert (report.counts, found.name, found.what) == ((0, 1, 0), "a.c.o", "part code")
    assert mark_of(found.hit) == "wrong"
    assert found.fresh == (shell.folder / "a.o").read_bytes() and mark_of(found.fresh) == "right"
    recheck(shell, f"{script}; exit 7", status=7)

    shell.daemon.run("gc", "--key", found.key)
    assert report_of(recheck(shell, script)).counts == (0, 0, 0)


def test_a_compiler_that_does_not_repeat_fails_the_run(shell):
    shell.write("a.c", "int n = N;\n")
    shell.script("gcc", 'exec /usr/bin/gcc -DN=$$ "$@"')
    shell.job("$K ./gcc -c a.c")
    assert report_of(recheck(shell, "$K ./gcc -c a.c", status=1)).counts == (0, 1, 0)


def test_a_hit_that_no_longer_builds_is_a_difference(shell):
    shell.write("a.c", MARKED)
    shell.script(
        "gcc", '[ "$(umask)" = 0022 ] || { echo broken >&2; exit 4; }; exec /usr/bin/gcc "$@"'
    )
    shell.job("umask 22; $K ./gcc -c a.c")
    done = recheck(shell, "umask 77; $K ./gcc -c a.c || echo $?", status=1)
    (found,) = report_of(done).differences
    assert done.stdout == "4\n" and "now fails" in found.what and b"broken" in found.fresh


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=needs_clang)])
def test_a_hit_from_another_folder_is_compared_exactly(shell, compiler):
    shell.write("a.c", MARKED + NAMES_FILE)
    script = in_new_folder(f'{compiler} -g -O2 -MD -c "$PWD/a.c"')
    shell.job(script)
    first = (shell.folder / "a.o").read_bytes()
    assert report_of(recheck(shell, script, env={"LONGER": "XXX"})).counts == (1, 0, 0)
    assert (shell.folder / "a.o").read_bytes() == first
    plant(shell.daemon, "a.c.o", b"<<right>>", b"<<wrong>>")
    assert report_of(recheck(shell, script, status=1)).counts == (0, 1, 0)


def test_an_artifact_does_not_tell_the_builders_own_working_folder(shell):
    for folder in ("secret", "other"):
        shell.write(f"{folder}/a.c", MARKED + NAMES_FILE)
    shell.launch("gcc", "-c", "-MD", "a.c", cwd=shell.folder / "secret")
    (artifact,) = artifacts(shell.daemon)
    assert b"<<right>>" in artifact and b"secret" not in artifact
    done = recheck(shell, "gcc -c -MD a.c", cwd=shell.folder / "other")
    assert report_of(done).counts == (1, 0, 0)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("gcc -flto -c a.c", "random names"),
        ('gcc -g -ffile-prefix-map=/nowhere=. -c "$PWD/a.c"', "first builder's folders"),
        ("$K ../gcc -c a.c", "its messages"),
    ],
)
def test_what_need_not_repeat_is_told_and_fails_nothing(shell, command, reason):
    shell.write("a.c", NAMES_FILE)
    shell.script("gcc", 'echo "took $$ ms" >&2; exec /usr/bin/gcc "$@"')
    shell.job(in_new_folder(command))
    report = report_of(recheck(shell, in_new_folder(command)))
    assert report.counts == (0, 0, 1) and reason in report.excuses


@needs_nvcc
@pytest.mark.slow
def test_nvccs_generated_names_and_file_times_are_no_difference(shell):
    source = shell.write("a.cu", marked('"right"'))
    shell.write("b.cu", ANONYMOUS)
    whole = "nvcc -c a.cu -odir ."
    script = f"{whole}; nvcc -ptx b.cu; nvcc -cubin -lineinfo a.cu"
    shell.job(script)
    os.utime(source, (1e9, 1e9))
    report = report_of(recheck(shell, script))
    assert report.counts == (1, 0, 2)
    assert "its code is the same" in report.excuses and "named its symbols" in report.excuses
    plant(shell.daemon, "a.cu.o", b"<<right>>", b"<<wrong>>")
    assert report_of(recheck(shell, whole, status=1)).counts == (0, 1, 0)


@needs_nvcc
@pytest.mark.slow
def test_an_object_of_nvccs_stages_has_no_excuse_for_its_symbols(shell):
    shell.write("a.cu", ANONYMOUS)
    script = in_new_folder('nvcc -c "$PWD/a.cu"')
    shell.job(script)
    assert report_of(recheck(shell, script, env={"LONGER": "X"})).counts == (1, 0, 0)
    module = re.search(rb"_GLOBAL__N__\w{8}", (shell.folder / "a.o").read_bytes())[0]
    plant(shell.daemon, "a.cu.o", module, b"_GLOBAL__N__01234567")
    assert report_of(recheck(shell, script, status=1)).counts == (0, 1, 0)


def through(way, source):
    """A script that compiles k.cu."""
    if way == "interposer":
        job = {"library": str(nvrtc_of("toolkit")), "name": "k.cu", "source": source}
        calls = json.dumps([job | {"options": [f"-arch={ARCH}"], "outputs": ["CUBIN"]}])
        return f"{sys.executable} {Path(__file__).parents[1]}/programs/calls_nvrtc.py '{calls}'"
    if way == "python":
        code = 'import kerncache; print(kerncache.compile(open("k.cu").read()).outcome)'
        return f"PYTHONPATH={BUILD}/python {sys.executable} -c '{code}'"
    unset = "unset CUDA_HOME CUDA_PATH; " if way == "the daemon's NVRTC" else ""
    return f"{unset}$K compile k.cu --json -- -lineinfo"


@pytest.mark.parametrize("way", ["command", "the daemon's NVRTC", "python", "interposer"])
def test_a_kernel_is_rechecked_whichever_way_it_was_asked_for(shell, way):
    source = marked('"right"')
    shell.write("k.cu", source)
    script = through(way, source)
    shell.job(script)
    hit, done = shell.job(script), recheck(shell, script)
    assert (done.stdout, report_of(done).counts) == (hit.stdout, (1, 0, 0))
    (entry,) = shell.daemon.json("ls")["entries"]
    plant(shell.daemon, entry["name"], b"<<right>>", b"<<wrong>>")
    (found,) = report_of(recheck(shell, script, status=1)).differences
    assert (mark_of(found.hit), mark_of(found.fresh)) == ("wrong", "right")
    assert entry["key"].startswith(found.key)


@needs_nvcc
@pytest.mark.slow
def test_a_source_that_needs_nvcc_is_rechecked(shell):
    shell.write("k.cu", marked('"right"') + "void host() { k<<<1, 1>>>(0); }\n")
    shell.job("$K compile k.cu")
    assert report_of(recheck(shell, "$K compile k.cu")).counts == (1, 0, 0)
    plant(shell.daemon, "k.cu (nvcc)", b"<<right>>", b"<<wrong>>")
    assert report_of(recheck(shell, "$K compile k.cu", status=1)).counts == (0, 1, 0)


def test_joined_and_fetched_hits_are_rechecked(start_daemon, work):
    tier = Folder(work)
    first, second = (Shell(start_daemon(tier.settings), work) for _ in range(2))
    first.daemon.compile(first.write("k.cu", KERNEL))
    await_quiet(first.daemon, tier)
    compile = f"{second.kerncache} compile k.cu --arch {ARCH}"
    script = f"{compile}; {compile} -- -DA & {compile} -- -DA; wait"
    with second.daemon.builds_held():
        job = second.daemon.spawn("run", "--recheck", "--", "sh", "-ec", script, cwd=work)
        second.daemon.await_requests("waiting")
    done = finish(job)
    assert "1 joined, 1 fetched, 1 built" in done.stderr and report_of(done).counts == (2, 0, 0)
