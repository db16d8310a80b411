"""Fixtures for every test. KC_BUILD_DIR names the build to test, by default ./build."""

import functools
import os

import pytest

pytest.register_assert_rewrite("harness")

from harness import Programs
from harness.library import Library
from harness.programs import SANITIZED, assert_no_sanitizer_report
from harness.restrictions import call_restricted
from harness.starter import daemon_starter, public_folder


@pytest.fixture(scope="session")
def programs():
    with public_folder() as folder:
        yield Programs(folder)


@pytest.fixture(scope="session")
def library(programs):
    return Library(programs)


@pytest.fixture
def work():
    """An empty folder that every user may read."""
    with public_folder() as folder:
        yield folder


@pytest.fixture(scope="session", autouse=True)
def no_outside_daemon():
    """A test reaches only a daemon that it asks for, never the developer's or the machine's."""
    with pytest.MonkeyPatch.context() as patch, public_folder() as folder:
        for name in ("KERNCACHE_DIR", "KERNCACHE_ARCH", "KERNCACHE_DISABLE"):
            patch.delenv(name, raising=False)
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, os.devnull)
        patch.setenv("XDG_CONFIG_HOME", str(folder))
        patch.setenv("KERNCACHE_SOCKET", str(folder / "no-daemon-was-asked-for"))
        patch.setenv("KERNCACHE_PRECOMPILE", "0")  # a minute's work that would outlive its test
        if SANITIZED:  # tests preload libraries ahead of ASan's
            patch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0", prepend=":")
        yield


@pytest.fixture(params=["none", "no-ptrace", "no-notifications"])
def restriction(request):
    """The test runs under this filter, once for each way in which a build is observed."""
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if name := pyfuncitem.funcargs.get("restriction"):
        pyfuncitem.obj = functools.partial(call_restricted, name, pyfuncitem.obj)


@pytest.fixture
def start_daemon(programs):
    """start_daemon({"store.max_size": "1M"}, *arguments, user=UID, env={...}) gives a Daemon."""
    with daemon_starter(programs) as start:
        yield start


@pytest.fixture
def use_daemon(start_daemon, monkeypatch):
    """As start_daemon, and KERNCACHE_SOCKET names it in this process too."""

    def start(*arguments, **options):
        started = start_daemon(*arguments, **options)
        monkeypatch.setenv("KERNCACHE_SOCKET", str(started.socket))
        return started

    return start


@pytest.fixture
def daemon(use_daemon):
    return use_daemon()


@pytest.fixture
def common_daemon(module_daemon, monkeypatch):
    """module_daemon, named by KERNCACHE_SOCKET in this process."""
    monkeypatch.setenv("KERNCACHE_SOCKET", str(module_daemon.socket))
    return module_daemon


@pytest.fixture(scope="module")
def module_daemon(programs):
    """One daemon for the tests of a file. Pass its `env` to what should use it."""
    with daemon_starter(programs) as start:
        yield start()


@pytest.fixture
def private_dir(programs, monkeypatch):
    """KERNCACHE_DIR, for a daemon that the first client starts. It is stopped afterwards."""
    with public_folder() as folder:
        env = {"KERNCACHE_SOCKET": folder / "private/socket"}
        monkeypatch.delenv("KERNCACHE_SOCKET")
        monkeypatch.setenv("KERNCACHE_DIR", str(folder / "private"))
        yield folder / "private"
        if env["KERNCACHE_SOCKET"].exists():
            programs.run("stop", env=env, status=None)
        for log in folder.rglob("kerncached.log"):
            assert_no_sanitizer_report(log.read_text(errors="replace"))
