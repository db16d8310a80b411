"""Each allocation of a request fails in turn, in the library and in the daemon.

The request gets the right result or an error that names the memory, and the next one the right
result. Leaks show under KC_SANITIZED_DIR, where a program that has one does not exit with 0.
"""

import functools
import itertools
import json
import mmap
import shutil

import pytest
from harness import BUILD, wait_until, write
from harness.kernels import mark_of, marked
from harness.library import Failure, Lease
from harness.nvrtc import TOOLKIT
from harness.programs import SANITIZED
from harness.tiers import Folder, await_quiet


class Countdown:
    """The file that pretend_no_memory.c counts in."""

    def __init__(self, folder):
        path = write(folder / "countdown", bytes(8))
        with path.open("r+b") as file:
            self.memory = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
        preload = shutil.copy(BUILD / "tests/integration/libpretend_no_memory.so", folder)
        self.env = {"KC_COUNTDOWN": path, "LD_PRELOAD": preload}

    def fail_each(self, action):
        """Calls action(n) with the nth allocation failing, until it makes fewer than n."""
        for n in itertools.count(1):
            self.memory[0] = n
            outcome = action(n)
            left, self.memory[0] = self.memory[0], 0
            if left > 0:
                assert n > 1, "nothing was counted"
                return
            yield n, outcome


@pytest.fixture
def countdown(work):
    return Countdown(work)


@pytest.fixture
def source(work):
    return write(work / "k.cu", marked("MARK SUFFIX", "mark.h"))


def write_header(work, mark):
    return write(work / "mark.h", f'#define MARK "{mark}"')


@pytest.mark.parametrize(
    ("kind", "cached"),
    [
        pytest.param("kernel", False, marks=pytest.mark.slow),
        ("kernel", True),
        ("recipe", False),
        ("recipe", True),
    ],
)
def test_in_the_library(common_daemon, countdown, source, work, kind, cached):
    def ask_twice(n):
        header = write_header(work, "cached" if cached else f"{kind} {n}")
        program = (SANITIZED or BUILD) / "tests/integration/asks_twice"
        env = {**countdown.env, "LD_LIBRARY_PATH": None, "KERNCACHE_NVRTC": TOOLKIT}
        env["KC_MAIN_THREAD_ONLY"] = 1  # ASan gives up if it cannot set a new thread up
        common_daemon.run(kind, source, header, "turn", program=program, env=env, cwd=work)
        return [(work / f"turn{turn}").read_bytes().split(b"\0", 1) for turn in (1, 2)]

    ask_twice(0)
    for n, turns in countdown.fail_each(ask_twice):
        mark = "cached" if cached else f"{kind} {n}"
        assert [status for status, _ in turns].count(b"success") >= 1, (n, turns)
        for status, content in turns:
            if status != b"success":
                assert status == b"out of memory" and content, (n, status, content)
            elif kind == "kernel":
                assert mark_of(content) == f"{mark}!", n
            else:
                assert content == (work / "mark.h").read_bytes(), n


@pytest.fixture
def check_daemon(use_daemon, countdown):
    """check_daemon(request): request(n) must assert that its result is right, or raise Failure."""

    def is_idle(daemon):
        stats = daemon.stats()
        return (stats["queued_bytes"], stats["running"], stats["queued"]) == (0, 0, 0)

    def check(request, settings=(), env=()):
        def attempt(n):
            try:
                request(daemon, n)
            except Failure as failure:
                assert "memory" in str(failure), n

        daemon = use_daemon(settings, env={**countdown.env, **dict(env)})
        request(daemon, 0)
        for n, _ in countdown.fail_each(attempt):
            request(daemon, n)
        wait_until(lambda: is_idle(daemon), "the charges to return to zero")
        assert daemon.json("verify")["damaged"] == 0
        assert "damaged" not in daemon.log
        daemon.stop()

    return check


@pytest.mark.parametrize("where", ["nowhere", "in memory", "on disk"])
def test_in_the_daemon_with_a_kernel(check_daemon, library, source, work, where):
    def request(_, n):
        mark = str(n) if where == "nowhere" else "cached"
        write_header(work, mark)
        options = [f'-DSUFFIX="{mark}"']
        result = library.compile(source, options=options, names=["k"], nvrtc=TOOLKIT)
        assert (mark_of(result.code), result.names) == (2 * mark, {"k": "k"})

    # Compiles are slow, and a caller's build is stored by the same code on the other threads.
    env = {"KC_MAIN_THREAD_ONLY": 1} if where == "nowhere" else {}
    check_daemon(request, {"store.memory": 0} if where == "on disk" else {}, env)


@pytest.mark.slow
def test_in_the_daemon_with_a_source_that_does_not_build(check_daemon, library, work):
    def request(_, n):
        with pytest.raises(Failure) as failure:
            library.compile(work / "k.cu", f"typo_{n} x;", nvrtc=TOOLKIT)
        if not str(failure.value).startswith("EBUILD"):
            raise failure.value
        assert f"typo_{n}" in str(failure.value)

    check_daemon(request, env={"KC_MAIN_THREAD_ONLY": 1})


def test_in_the_daemon_with_a_fetch(check_daemon, start_daemon, library, work):
    @functools.cache
    def build_elsewhere(n):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("KERNCACHE_SOCKET", str(builder.socket))
            library.build(f"recipe {n}", n)
        await_quiet(builder, tier, sent=n + 1)

    def request(_, n):
        build_elsewhere(n)
        with library.claim(f"recipe {n}") as claimed:
            assert isinstance(claimed, Lease) or claimed.code == str(n).encode()

    tier = Folder(work)
    builder = start_daemon(tier.settings)
    check_daemon(request, tier.settings)
    assert len(tier.objects()) == 2 * builder.stats()["builds"]


def test_in_the_daemon_with_a_callers_build(check_daemon, library, work):
    def request(_, n):
        paths = write_header(work, n), work / "absent.h"
        assert library.build(f"recipe {n}", n, *paths, folder=work).code == str(n).encode()

    check_daemon(request)


@pytest.mark.parametrize("command", ["gc", "unpin"])
def test_in_the_daemon_with_a_selection(check_daemon, library, command):
    def request(daemon, n):
        if n == 0:
            library.build("recipe", "code")
            daemons.append(daemon)
        done = daemon.run(command, "--key", "0" * 8, status=None)
        if done.returncode != 0:
            raise Failure(done.stderr)

    daemons = []
    check_daemon(request)
    assert daemons[0].start().stats()["entries"] == 1


@pytest.mark.parametrize("command", ["stats", "ls", "verify", "export", "import"])
def test_in_the_daemon_with_a_command(check_daemon, library, work, command):
    def request(daemon, n):
        if n == 0:
            library.build("recipe", "code")
            daemon.run("export", work / "bundle")
        arguments = [work / "bundle"] * (command in ("export", "import"))
        done = daemon.run(command, "--json", *arguments, status=None)
        if done.returncode != 0:
            raise Failure(done.stderr)
        report = json.loads(done.stdout)
        if n == 0:
            expected.update(report)
        trouble = report.pop("trouble", "")  # stats keeps the latest
        assert report.keys() == expected.keys(), n
        for key in report.keys() & {"entries", "checked", "damaged"}:
            assert report[key] == expected[key] or "memory" in trouble, (n, report)

    expected = {}
    check_daemon(request)
