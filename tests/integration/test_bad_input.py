"""Bad input and runaway sources get a message that names the cause, and harm nothing else."""

import os
import re
import signal

import pytest
from harness import ALICE, ARCH, needs_root, wait_until, write
from harness.forked import Forked
from harness.kernels import ENDLESS, kernel, mark_of, marked
from harness.library import Failure


@pytest.fixture
def complaint(common_daemon, work):
    def compile_in_vain(content, *options, status=1, arch=ARCH, **how):
        source = work / "k.cu" if content is None else write(work / "k.cu", content)
        arguments = [source, "--arch", arch, "-o", work / "out", "--", *options]
        done = common_daemon.run("compile", *arguments, status=status, **how)
        assert not (work / "out").exists() and not re.search(r"\B/kerncache/", done.stderr)
        return done.stderr

    return compile_in_vain


def test_an_error_names_the_users_file_and_line(complaint, work):
    write(work / "my inc/a.h", "\n\nint a = nonsense;\n")
    log = complaint("#include <a.h>\nint b = rubbish;\n", f"-I{work}/my inc")
    assert f'{work}/my inc/a.h(3): error: identifier "nonsense"' in log
    assert f'{work}/k.cu(2): error: identifier "rubbish"' in log


def test_a_missing_source_or_header_is_named(complaint, work):
    assert f"{work}/k.cu" in complaint(None, status=None)
    assert "tile_sizes.h" in complaint(kernel(1, "tile_sizes.h"))


@needs_root
def test_an_unreadable_source_or_header_is_named(complaint, work):
    write(work / "a.h", "").chmod(0o600)
    log = complaint(kernel(1, "a.h"), user=ALICE)
    assert f"{work}/a.h" in log and "Permission denied" in log
    (work / "k.cu").chmod(0o600)
    assert "Permission denied" in complaint(None, user=ALICE, status=None)


@needs_root
def test_a_skipped_unreadable_header_is_part_of_the_trace(common_daemon, library, work):
    def compile_as_alice():
        source, options = marked("MARK", "a.h"), [f"-I{work}/later"]
        result = Forked(library.compile, work / "k.cu", source, options, user=ALICE).result()
        return mark_of(result.code), result.outcome, "Permission denied" in result.log

    write(work / "later/a.h", '#define MARK "later"')
    write(work / "a.h", '#define MARK "first"').chmod(0o600)
    assert compile_as_alice() == ("later", "compiled", True)
    assert compile_as_alice() == ("later", "hit", True)
    (work / "a.h").chmod(0o644)
    assert compile_as_alice() == ("first", "compiled", False)


def test_a_fifo_or_device_is_named_and_never_opened(complaint, work):
    os.mkfifo(work / "pipe.h")
    assert f"{work}/pipe.h: error: it is a FIFO" in complaint(kernel(1, "pipe.h"))
    assert "/dev/zero" in complaint(kernel(1, "/dev/zero"))
    (work / "pipe.h").rename(work / "k.cu")
    assert "FIFO" in complaint(None, status=None)


@pytest.mark.parametrize("in_header", [False, True])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (kernel().encode() + b"\0 hidden", "(2): error: the file holds a NUL byte"),
        *((kernel().encode(name), "UTF-16") for name in ("utf-16", "utf-16-le", "utf-16-be")),
    ],
    ids=["nul", "utf-16", "utf-16-le", "utf-16-be"],
)
def test_bytes_at_which_nvrtc_would_stop_are_named(complaint, work, content, cause, in_header):
    write(work / "a.h", content)
    log = complaint(kernel(1, "a.h") if in_header else content)
    assert cause in log and ("a.h" if in_header else "k.cu") in log


def test_files_as_users_save_them_give_the_same_code(common_daemon, library, work):
    def code(folder, save):
        write(work / folder / "a.h", save("#define VALUE \\\n 7 // café\n"))
        return library.compile(write(work / folder / "k.cu", save(kernel("VALUE", "a.h")))).code

    clean = code("clean", str.encode)
    assert code("Ünï cödé %s", lambda text: text.encode("utf-8-sig")) == clean
    assert code("crlf", lambda text: text.replace("\n", "\r\n")) == clean
    assert code("latin", lambda text: text.rstrip().encode("latin-1")) == clean


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--std=c++98x", "--std"),
        ("--create-pch=OUT", "--create-pch"),
        ("--time=OUT", "--time"),
        ("--fdevice-time-trace=OUT", "--fdevice-time-trace"),
        ("-Xptxas=--options-file=OUT", "--options-file"),
        ("--ptxas-options=-o,OUT", "'-o'"),
        ("-Xptxas=-arch=sm_90", "-arch"),
    ],
)
def test_a_bad_option_is_refused_by_name(complaint, work, option, named):
    assert named in complaint(kernel(), option.replace("OUT", f"{work}/out"), status=2)


def test_an_architecture_that_nothing_supports_is_named_with_those_that_are(complaint):
    message = complaint(kernel(), arch="sm_20", status=3)
    assert "sm_20" in message and "sm_80" in message
    assert "'H100' is not a GPU architecture" in complaint(kernel(), arch="H100", status=2)


def test_a_cubin_without_a_kernel_gets_a_warning_every_time(common_daemon, work):
    source = write(work / "k.cu", "template <int N> __global__ void k(int *out) { *out = N; }")
    for _ in range(2):
        assert "holds no kernel" in common_daemon.compile(source)["log"]
    assert common_daemon.compile(source, "--name", "k<1>")["log"] == ""


def test_input_past_a_limit_is_refused(complaint, common_daemon, library, work):
    with (work / "large.h").open("w") as large:
        large.truncate(1 << 40)
    assert "large.h is past the limit of 64 MiB" in complaint(kernel(1, "large.h"), status=3)
    (work / "large.h").rename(work / "k.cu")
    assert "limit of 64 MiB" in complaint(None, status=3)
    for past in (
        {"options": [f"-DA{i}" for i in range(16385)]},
        {"options": ["-DA=" + "1" * (1 << 20)]},
        {"options": ["-Xptxas=" + "-v," * 1000] * 22},
        {"names": ["k"] * 65537},
        {"headers": {"a.h": " " * (64 << 20)}},
    ):
        with pytest.raises(Failure, match=r"ELIMIT.*past the limit"):
            library.compile(work / "k.cu", kernel(), **past)


def test_a_header_that_has_grown_past_the_limit_is_refused_at_once(complaint, common_daemon, work):
    write(work / "a.h", "")
    common_daemon.compile(write(work / "k.cu", kernel(1, "a.h")))
    os.truncate(work / "a.h", 1 << 40)
    assert "a.h is past the limit" in complaint(None, status=3)


@pytest.mark.parametrize(
    ("setting", "value", "source", "error"),
    [
        ("build.timeout", "2s", ENDLESS, "ETIMEOUT"),
        (
            "build.max_memory",
            "200M",
            "__device__ char a[1 << 29] = {1};" + kernel("a[1]"),
            "ELIMIT",
        ),
        ("build.max_output", "64K", "__device__ char a[1 << 17] = {1};" + kernel("a[1]"), "ELIMIT"),
    ],
    ids=["time", "memory", "output"],
)
def test_a_runaway_build_ends_at_its_limit(
    use_daemon, library, work, setting, value, source, error
):
    daemon = use_daemon({setting: value})
    with pytest.raises(Failure, match=f"{error}.*{setting}"):
        library.compile(work / "k.cu", source)
    wait_until(lambda: not daemon.workers())
    assert daemon.stats()["entries"] == 0
    assert library.compile(work / "k.cu", kernel()).code


def test_a_crashed_worker_fails_its_own_request_alone(use_daemon, library, work):
    daemon = use_daemon({"build.jobs": 2})
    doomed = Forked(library.compile, work / "k.cu", ENDLESS)
    (worker,) = wait_until(daemon.workers)
    with daemon.builds_held():
        bystander = Forked(library.compile, work / "k.cu", kernel())
        daemon.await_requests("building", 2)
        os.kill(worker, signal.SIGSEGV)
    with pytest.raises(Failure, match=r"ECRASH.*signal 11"):
        doomed.result()
    assert bystander.result().outcome == "compiled"
