"""`kerncache COMPILER`, with the real gcc, clang and nvcc."""

import ctypes
import os
import pty
import signal
import socket
import tty

import pytest
from compilers import KERNEL, needs_clang, needs_nvcc
from harness import wait_until
from harness.system import children, let_settle, overwrite

FUNCTION = "int value(void) { return 7; }\n"
WARNS = "int value(void) { int unused; return 7; }\n"


def build_twice(shell, words, outputs, **options):
    """The second time is a hit, which leaves what the first time did."""
    first = shell.launch(*words, **options)
    files = {name: (shell.folder / name).read_bytes() for name in outputs}
    for name in outputs:
        (shell.folder / name).unlink()
    second = shell.launch(*words, **options)
    assert (first.outcome, second.outcome) == ("built", "hit"), shell.last_reason()
    assert (second.stdout, second.stderr) == (first.stdout, first.stderr)
    assert {name: (shell.folder / name).read_bytes() for name in outputs} == files
    return second


@needs_nvcc
@pytest.mark.parametrize(
    ("options", "outputs"),
    [
        ("-c -MD", "k.o k.d"),
        ("-cubin -Xptxas -v", "k.cubin"),
        ("-ptx -odir out --generate-dependencies-with-compile", "out/k.ptx out/k.d"),
        ("--fatbin --output-file=out/a.bin", "out/a.bin"),
        ("-shared -Xcompiler -fPIC -o libk.so", "libk.so"),
    ],
)
def test_nvccs_products(shell, options, outputs):
    shell.write("k.cu", KERNEL)
    (shell.folder / "out").mkdir()
    build_twice(shell, ["nvcc", *options.split(), "k.cu"], outputs.split())


@needs_nvcc
def test_link_time_optimization_for_the_native_gpu_runs_as_given(shell):
    shell.write("k.cu", KERNEL)
    done = shell.launch(
        "nvcc", "-dc", "-dlto", "-arch=native", "k.cu", env={"KERNCACHE_ARCH": "sm_80"}
    )
    assert done.outcome == "uncached" and "link-time optimization" in shell.last_reason()


@needs_nvcc
def test_a_device_link_follows_its_objects(shell):
    for value in (1, 2):
        shell.write("k.cu", KERNEL.replace("42", str(value)))
        shell.launch("nvcc", "-dc", "k.cu")
        build_twice(shell, ["nvcc", "-dlink", "k.o"], ["a_dlink.o"])


def test_a_stopped_process_of_a_job_without_a_shell_gets_no_hangup(shell):
    """The kernel sends one to a group that loses its last parent elsewhere in its session."""
    shell.write("a.c", FUNCTION)
    script = """sleep 60 & kill -STOP $!
        until grep -q stopped /proc/$!/status; do :; done
        "$0" gcc -c a.c
        grep -c stopped /proc/$!/status
        kill -KILL $!"""
    done = shell.plain("sh", "-c", script, shell.kerncache, start_new_session=True, status=None)
    assert (done.stdout, done.outcome) == ("1\n", "built")


def test_a_shared_library_from_sources_in_one_step(shell):
    shell.write("a.c", "int other(void); int value(void) { return other(); }")
    for number in (1, 2):
        shell.write("b.c", f"int other(void) {{ return {number}; }}")
        name = f"lib{number}.so"
        build_twice(shell, ["cc", "a.c", "b.c", "-shared", "-fPIC", "-o", name], [name])
        assert os.access(shell.folder / name, os.X_OK)
        assert ctypes.CDLL(shell.folder / name).value() == number


def test_a_precompiled_header_of_gcc_is_restored_and_used(shell):
    shell.write("h.h", "#define VALUE 5\n")
    build_twice(shell, ["gcc", "-x", "c-header", "h.h"], ["h.h.gch"])
    shell.write("h.h", "#error the precompiled one is not used\n")
    shell.write("a.c", '#include "h.h"\nint value = VALUE;\n')
    build_twice(shell, ["gcc", "-c", "a.c"], ["a.o"])


@needs_clang
def test_a_precompiled_header_of_clang_follows_its_sources_mtime(shell):
    header = shell.write("h.h", "#define VALUE 5\n")
    shell.write("a.c", "int value = VALUE;\n")
    build_twice(shell, ["clang", "h.h", "-o", "h.pch"], ["h.pch"])
    os.utime(header, (1e9, 1e9))
    assert shell.launch("clang", "h.h", "-o", "h.pch").outcome == "built"
    shell.plain("clang", "-c", "-include-pch", "h.pch", "a.c")


def test_a_hit_goes_where_the_command_says(shell):
    shell.write("a.c", FUNCTION)
    shell.launch("gcc", "-c", "a.c", "-o", "first.o")
    assert shell.launch("gcc", "-c", "a.c", "-o", "second.o").outcome == "hit"
    assert (shell.folder / "second.o").read_bytes() == (shell.folder / "first.o").read_bytes()
    for target in ("absent/a.o", "a.c"):
        plain = shell.plain("gcc", "-c", "a.c", "-o", target, status=1)
        assert shell.launch("gcc", "-c", "a.c", "-o", target, status=1).stderr == plain.stderr
    assert (shell.folder / "a.c").read_text() == FUNCTION

    for name in ("x", "y"):  # the depfile has the name
        assert shell.launch("gcc", "-MD", "-c", "a.c", "-o", f"{name}.o").outcome == "built"
        assert (shell.folder / f"{name}.d").read_text().startswith(f"{name}.o: a.c")


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--version", "--version"),
        ("-E a.c", "-E"),
        ("-c -save-temps a.c", "-save-temps"),
        ("-c -fprofile-generate a.c", "-fprofile-generate"),
        ("-c a.c -o /dev/null", "a device"),
        ("-shared a.c -Wl,-Map=a.map", "also writes a.map"),
        ("-c -xc - -o b.o", "argument -"),
        ("-shared a.o", "no source"),
        ("-c -Wp,-v a.c", "prints where it searches"),
    ],
)
def test_what_cannot_be_cached_runs_untouched(shell, words, reason):
    shell.write("a.c", FUNCTION)
    shell.plain("gcc", "-c", "a.c")
    plain = shell.plain("gcc", *words.split(), input=FUNCTION)
    for _ in range(2):
        done = shell.launch("gcc", *words.split(), input=FUNCTION)
        assert (done.outcome, done.stdout, done.stderr) == ("uncached", plain.stdout, plain.stderr)
    assert reason in shell.last_reason()


@pytest.mark.parametrize(
    "compiler",
    ["gcc", pytest.param("clang", marks=needs_clang), pytest.param("nvcc", marks=needs_nvcc)],
)
@pytest.mark.parametrize("zone", [None, ":", "CET-1"])
def test_a_use_of_the_date_is_not_cached(shell, compiler, zone):
    shell.write("h.h", "/* __DATE__ */\n#ifdef USES\nconst char *when = __TIME__;\n#endif\n")
    source = shell.write("a.cu" if compiler == "nvcc" else "a.c", '#include "h.h"\n')
    words, env = [compiler, "-ptx" if compiler == "nvcc" else "-c", source], {"TZ": zone}
    assert shell.launch(*words, env=env).outcome == "built"
    assert shell.launch(*words, "-DUSES", env=env).outcome == "uncached"
    assert "SOURCE_DATE_EPOCH" in shell.last_reason()


def test_source_date_epoch_fixes_the_date_but_not_a_files_time(shell):
    shell.write("a.c", "const char *when = __DATE__;")
    for seconds, year in (("0", b"1970"), ("1000000000", b"2001")):
        build_twice(shell, ["gcc", "-c", "a.c"], ["a.o"], env={"SOURCE_DATE_EPOCH": seconds})
        assert year in (shell.folder / "a.o").read_bytes()
    shell.write("h.h", "const char *when = __TIMESTAMP__;")
    shell.write("a.c", '#include "h.h"')
    assert shell.launch("gcc", "-c", "a.c", env={"SOURCE_DATE_EPOCH": "0"}).outcome == "uncached"


def test_the_locale_shapes_the_messages(shell):
    shell.write("a.c", WARNS)
    words, seen = ["gcc", "-Wall", "-c", "a.c"], set()
    for locale in ("C", "C.UTF-8"):
        done = build_twice(shell, words, ["a.o"], env={"LC_ALL": locale})
        assert done.stderr == shell.plain(*words, env={"LC_ALL": locale}).stderr
        seen.add(done.stderr)
    assert len(seen) == 2


def on_terminal(run, *words, **env):
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    outcome = run(*words, stderr=theirs, env={"TERM": "xterm", **env}).outcome
    os.write(theirs, b"\0")
    text = b""
    while not text.endswith(b"\0"):
        text += os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    return outcome, text[:-1]


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=needs_clang)])
def test_colours_are_those_of_the_plain_compiler(shell, compiler):
    shell.write("a.c", WARNS)
    words = [compiler, "-Wall", "-c", "a.c"]
    assert "\033[" not in shell.launch(*words).stderr
    _, coloured = on_terminal(shell.plain, *words)
    assert b"\033[" in coloured
    assert on_terminal(shell.launch, *words) == ("built", coloured)
    assert on_terminal(shell.launch, *words) == ("hit", coloured)
    assert b"\033[" not in on_terminal(shell.launch, *words, TERM="dumb")[1]
    assert "\033[" not in shell.launch(*words).stderr

    assert shell.launch(compiler, "-c", "a.c").outcome == "built"  # which has no message
    assert on_terminal(shell.launch, compiler, "-c", "a.c") == ("hit", b"")


@pytest.mark.parametrize(
    "text", ["-DVALUE={}", '-I"a b"\r\n"-DVALUE=( {} )"\r\n', "'-DVALUE=({} )'", "-DVALUE=\\ {}"]
)
def test_a_response_file_counts_by_what_it_says(shell, text):
    shell.write("a.c", "int value(void) { return VALUE; }")
    shell.write("outer.rsp", "-shared a.c @inner.rsp -o liba.so")
    for number in (1, 2):
        shell.write("inner.rsp", text.format(number))
        build_twice(shell, ["gcc", "@outer.rsp"], ["liba.so"])
        library = (shell.folder / "liba.so").rename(shell.folder / f"{number}.so")
        assert ctypes.CDLL(library).value() == number


@pytest.mark.parametrize("text", ["@a.rsp", "@absent", "\ufeff-c a.c"])
def test_a_bad_response_file_gets_the_compilers_own_error(shell, text):
    shell.write("a.c", FUNCTION)
    shell.write("a.rsp", text)
    plain = shell.plain("gcc", "-c", "@a.rsp", status=1)
    assert shell.launch("gcc", "-c", "@a.rsp", status=1).stderr == plain.stderr


@needs_nvcc
def test_nvccs_options_file(shell):
    shell.write("k.cu", KERNEL.replace("42", "VALUE"))
    for number in (1234, 5678):
        shell.write("k.rsp", f'-D"VALUE={number}" -o=out.ptx')
        build_twice(shell, ["nvcc", "-ptx", "--options-file", "k.rsp", "k.cu"], ["out.ptx"])
        assert str(number) in (shell.folder / "out.ptx").read_text()


def test_a_mistyped_subcommand_is_a_usage_error(shell):
    shell.write("k.cu", KERNEL)
    for word in ("stat", "complie", "./k.cu", "ls-l", "cat", "clang-format"):
        assert "is no command" in shell.launch(word, status=2).stderr
    assert "cannot run gcc-99" in shell.launch("gcc-99", "-c", "k.cu", status=127).stderr


def test_without_a_daemon_the_compiler_runs_plain(shell):
    shell.write("a.c", WARNS)
    words = ["gcc", "-Wall", "-c", "a.c"]
    plain = shell.plain(*words)
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(shell.folder / "dead"))
    for env in (
        {"KERNCACHE_SOCKET": shell.folder / "absent"},
        {"KERNCACHE_SOCKET": shell.folder / "dead"},
        {"KERNCACHE_SOCKET": None, "KERNCACHE_DIR": "/proc/none"},
        {"KERNCACHE_DISABLE": "commands"},
    ):
        (shell.folder / "a.o").unlink()
        done = shell.launch(*words, env=env)
        assert (done.outcome, done.stderr) == ("unseen", plain.stderr)
        assert (shell.folder / "a.o").exists()


@pytest.mark.slow
def test_an_output_past_the_limit_is_not_cached(shell):
    shell.write("a.c", "char large[257 << 20] = {1};")
    done = shell.launch("gcc", "-c", "a.c")
    assert (done.outcome, done.stderr) == ("uncached", "")
    assert (shell.folder / "a.o").stat().st_size > 257 << 20
    assert "a.o is past the limit of 256 MiB" in shell.last_reason()


def test_messages_past_the_limit_all_arrive(shell):
    shell.write("a.c", FUNCTION)
    noisy = shell.script("noisy", 'head -c 5000000 /dev/zero | tr "\\0" x >&2; exec gcc "$@"')
    done = shell.launch(noisy, "-c", "a.c")
    assert (done.outcome, len(done.stderr)) == ("uncached", 5000000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("meanwhile", "outcome"),
    [("ln h.h more.h", "built"), ("ln h.h more.h; rm more.h", "built"), ("edit", "uncached")],
)
def test_a_new_hard_link_to_a_header_is_no_change(shell, meanwhile, outcome):
    header = shell.write("h.h", "int a = 1;\n")
    os.link(header, shell.folder / "in-a-cache.h")
    let_settle(header, shell.write("a.c", '#include "h.h"\n'))
    os.mkfifo(shell.folder / "gate")
    compiler = shell.script("cc", 'gcc "$@"; cat gate')
    before = shell.counts()
    build = shell.spawn(shell.kerncache, compiler, "-c", "a.c")
    with (shell.folder / "gate").open("w"):
        if meanwhile == "edit":
            overwrite(header, "int a = 2;\n")
        else:
            shell.plain("sh", "-c", meanwhile)
    assert build.communicate() == ("", "")
    _, built, uncached = (new - old for new, old in zip(shell.counts(), before))
    assert (built, uncached) == ((1, 0) if outcome == "built" else (0, 1))


def test_a_signal_ends_the_build_and_leaves_nothing(shell):
    shell.write("a.c", FUNCTION)
    compiler = shell.script("cc", "echo half > a.o; sleep 600")
    (shell.folder / "tmp").mkdir()
    env = {"TMPDIR": shell.folder / "tmp"}
    process = shell.spawn(shell.kerncache, compiler, "-c", "a.c", env=env)
    wait_until((shell.folder / "a.o").exists)
    observer = children(process.pid)
    process.terminate()
    assert process.communicate() == ("", "")
    assert process.returncode == -signal.SIGTERM
    assert observer
    assert not os.path.exists(f"/proc/{observer[0]}")
    assert sorted(path.name for path in shell.folder.rglob("*")) == ["a.c", "cc", "tmp"]


def test_the_launcher_dies_of_the_compilers_signal(shell):
    shell.write("a.c", FUNCTION)
    compiler = shell.script("cc", "echo half > a.o; kill -USR1 $$")
    shell.launch(compiler, "-c", "a.c", status=-signal.SIGUSR1)
    assert not (shell.folder / "a.o").exists()


def test_waiters_get_the_builders_failure_and_status(shell):
    shell.write("a.c", FUNCTION)
    os.mkfifo(shell.folder / "gate")
    shell.write("runs", "")
    compiler = shell.script("cc", "echo run >> runs; cat gate; echo refused >&2; exit 5")
    ranks = [shell.spawn(shell.kerncache, compiler, "-c", "a.c") for _ in range(3)]
    shell.daemon.await_requests("waiting", 2)
    for runs in (1, 2):  # a wrapper that fails is run once more, unobserved
        wait_until(lambda runs=runs: len((shell.folder / "runs").read_text().split()) == runs)
        (shell.folder / "gate").write_text("")
    assert [(rank.communicate(), rank.returncode) for rank in ranks] == [(("", "refused\n"), 5)] * 3


def test_a_waiter_does_not_get_a_failure_to_write_anothers_output(shell):
    shell.write("a.c", FUNCTION)
    os.mkfifo(shell.folder / "gate")
    script = 'case "$*" in *absent*) echo run >> runs; cat gate;; esac; exec gcc "$@"'
    words = [shell.kerncache, shell.script("cc", script), "-c", "a.c", "-o"]
    before = shell.counts()
    builder = shell.spawn(*words, "absent/my a.o")
    wait_until((shell.folder / "runs").exists)
    waiter = shell.spawn(*words, "a.o")
    shell.daemon.await_requests("waiting", 1)
    for runs in (1, 2):
        wait_until(lambda runs=runs: len((shell.folder / "runs").read_text().split()) == runs)
        (shell.folder / "gate").write_text("")
    assert "absent/my a.o" in builder.communicate()[1]
    assert (waiter.communicate(), waiter.returncode) == (("", ""), 0)
    assert shell.counts() == (before[0], before[1] + 1, before[2] + 1)


def test_a_failure_of_one_among_several_sources_is_not_shared(shell):
    shell.write("a.c", FUNCTION)
    shell.write("b.c", "no C")
    assert shell.launch("gcc", "-c", "a.c", "b.c", status=1).outcome == "uncached"
    assert (shell.folder / "a.o").exists()


def test_a_source_that_is_a_fifo_is_read_each_time(shell):
    os.mkfifo(shell.folder / "a.c")
    for value in ("41", "42"):
        writer = shell.spawn("sh", "-c", f"echo 'int value = 0x{value * 4};' > a.c")
        assert shell.launch("gcc", "-c", "a.c").outcome == "uncached"
        writer.communicate()
        assert bytes.fromhex(value * 4) in (shell.folder / "a.o").read_bytes()


def test_a_link_map_names_ones_own_output(shell):
    shell.write("a.c", FUNCTION)
    for name in ("first.so", "second one.so"):
        assert (
            f"OUTPUT({name} " in shell.launch("gcc", "-shared", "a.c", "-Wl,-M", "-o", name).stdout
        )


@needs_clang
def test_a_recorded_command_line_has_ones_own_output(shell):
    shell.write("a.c", FUNCTION)
    for name in ("first.o", "second.o"):
        shell.launch("clang", "-g", "-grecord-gcc-switches", "-c", "a.c", "-o", name)
        assert name.encode() in (shell.folder / name).read_bytes()


def test_a_program_that_was_built_on_a_noexec_mount_runs_elsewhere(shell):
    shell.write("a.c", "int main(void) { return 0; }")
    script = "mkdir out; mount -t tmpfs -o noexec none out; kerncache gcc a.c -o out/a"
    shell.daemon.programs.run_with_own_mounts(script, cwd=shell.folder)
    assert shell.launch("gcc", "a.c", "-o", "a").outcome == "hit"
    assert os.access(shell.folder / "a", os.X_OK)


def test_a_working_folder_that_no_path_leads_to(shell):
    source = shell.write("top/hidden/a.c", FUNCTION)
    script = 'mount -t tmpfs none "$1"; kerncache gcc -c a.c'
    shell.daemon.programs.run_with_own_mounts(script, shell.folder / "top", cwd=source.parent)
    assert source.with_suffix(".o").exists()
    assert "cannot be reached" in shell.last_reason()
