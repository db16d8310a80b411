"""kerncache compile, stats, ls and stop, and the exit statuses."""

import re

import pytest
from harness import ARCH, write
from harness.kernels import kernel
from harness.nvrtc import Nvrtc


def test_compile_writes_the_cubin_and_describes_it(daemon, work):
    source = write(work / "k.cu", "#warning mind\ntemplate <int N> __global__ void k() {}")
    built = daemon.compile(source, "--name", "k<VALUE>", "--", "-DVALUE=4")
    assert built.items() >= {"outcome": "compiled", "arch": ARCH}.items()
    assert built["names"] == {"k<VALUE>": "_Z1kILi4EEvv"} and "mind" in built["log"]
    assert re.fullmatch("[0-9a-f]{64}", built["key"])
    assert re.fullmatch(r"nvrtc-\d+\.\d+-[0-9a-f]{12}", built["toolchain"])

    write(source, "#warning mind\n" + kernel())
    for _ in range(2):
        done = daemon.run("compile", "--arch", ARCH, "k.cu", "-o", "my k.cubin", cwd=work)
        assert done.stdout == "" and "mind" in done.stderr
        assert (work / "my k.cubin").read_bytes() == Nvrtc().compile(source)
    assert sorted(path.name for path in work.iterdir()) == ["k.cu", "my k.cubin"]


def test_stats_and_ls_count_what_happened(daemon, work):
    empty = {"builds": 0, "hits": 0, "entries": 0, "bytes": 0}
    assert daemon.stats().items() >= empty.items()
    keys = [daemon.compile(write(work / "k.cu", kernel(value)))["key"] for value in (1, 2, 1, 1)]
    stats = daemon.stats()
    assert (stats["builds"], stats["hits"], stats["entries"]) == (2, 2, 2) and stats["bytes"] > 0
    listed = {
        entry["key"]: (entry["name"], entry["hits"]) for entry in daemon.json("ls")["entries"]
    }
    assert listed == {keys[0]: ("k.cu", 2), keys[1]: ("k.cu", 0)}
    assert re.search(r"hits +2\n", daemon.run("stats").stdout)
    assert keys[0][:12] in daemon.run("ls").stdout


def test_ls_lists_more_than_a_page(daemon, library):
    for number in range(1001):
        library.build(number, "")
    assert len({entry["key"] for entry in daemon.json("ls")["entries"]}) == 1001


def test_users_text_stays_text(daemon, work):
    source = write(work / "'); --%n\x1b[2J\udcff.cu", b"#warning caf\xe9\n" + kernel().encode())
    assert "caf" in daemon.compile(source)["log"]
    assert daemon.json("ls")["entries"][0]["name"] == "'); --%n\x1b[2J\ufffd.cu"
    assert "\x1b" not in daemon.run("ls").stdout


def test_stop_returns_once_the_daemon_has_ended(daemon):
    assert daemon.json("stop")["stopped"]
    daemon.wait()
    assert not daemon.json("stop")["stopped"]


@pytest.mark.parametrize("program", ["kerncache", "kerncached"])
def test_help_and_version(programs, program):
    assert programs.run("--help", program=program).stdout.startswith(f"usage: {program} ")
    assert re.fullmatch(
        rf"{program} \d+\.\d+\.\d+\n", programs.run("--version", program=program).stdout
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "usage:"),
        (["complie"], "'complie'"),
        (["compile"], "FILE"),
        (["compile", "a.cu", "b.cu"], "one FILE"),
        (["compile", "a.cu", "--arch"], "--arch"),
        (["compile", "a.cu", "-DA=1"], "such as -D, goes after --"),
        (["stats", "--jsno"], "--jsno"),
        (["gc", "--older-than", "ages"], "'ages'"),
        (["gc", "--older-than", "30"], "'30' needs a unit"),
        (["warm", "a.cu", "--pin", "48"], "'48' needs a unit"),
        (["stats", "--json", "--prometheus"], "one of --json and --prometheus"),
    ],
)
def test_wrong_usage_is_status_2(programs, arguments, cause):
    done = programs.run(*arguments, status=2)
    assert cause in done.stderr and done.stdout == ""


def test_what_the_service_cannot_do_is_status_3(daemon, programs, work):
    arguments = ["compile", write(work / "k.cu", kernel()), "--arch", ARCH]
    env = {"KERNCACHE_SOCKET": work / "none", "KERNCACHE_DIR": work / "unused"}
    assert f"{work}/none" in programs.run(*arguments, env=env, status=3).stderr
    assert not (work / "unused").exists()
    assert "No space left" in daemon.run(*arguments, "-o", "/dev/full", status=3).stderr


def test_a_fault_of_the_request_is_told_before_one_of_the_daemon(programs, work):
    source = write(work / "k.cu", kernel())
    env = {"KERNCACHE_SOCKET": source / "socket"}
    programs.run("compile", work / "missing.cu", "--arch", ARCH, env=env, status=1)
    programs.run("compile", source, "--arch", "sm_80", "--", "-arch=sm_90", env=env, status=2)
    refused = programs.run("compile", source, "--arch", ARCH, env=env, status=3)
    assert "cannot reach the daemon" in refused.stderr
