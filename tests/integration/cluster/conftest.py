"""Fixtures for the tests of several nodes. A node is a daemon with a store of its own."""

import contextlib

import pytest
from harness.gateway import Gateway
from harness.seaweed import WEED, Seaweed
from harness.starter import public_folder
from harness.tiers import Bucket, Folder, Server


@pytest.fixture
def unstarted_server(work):
    with contextlib.closing(Server(work)) as server:
        yield server


@pytest.fixture
def server(unstarted_server):
    return unstarted_server.start()


@pytest.fixture
def folder(work):
    return Folder(work)


@pytest.fixture(scope="session")
def seaweed():
    if not WEED.exists():
        pytest.skip("KERNCACHE_TEST_SEAWEEDFS does not name an installation of SeaweedFS")
    with public_folder() as folder, contextlib.closing(Seaweed(folder)) as seaweed:
        yield seaweed.start()


@pytest.fixture
def bucket(seaweed, work, monkeypatch):
    """Whatever the test starts finds the server in its environment."""
    bucket = Bucket(work, seaweed)
    for name, value in bucket.env.items():
        monkeypatch.setenv(name, value)
    return bucket


@pytest.fixture
def gateway(bucket):
    """The way to the real server."""
    with contextlib.closing(Gateway(bucket.seaweed.port)) as gateway:
        yield gateway


@pytest.fixture
def stub():
    with contextlib.closing(Gateway()) as stub:
        yield stub


@pytest.fixture(params=["server", "folder", pytest.param("bucket", marks=pytest.mark.slow)])
def tier(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def start_node(start_daemon):
    def start(tier, settings=(), *arguments, **options):
        return start_daemon({**tier.settings, **dict(settings)}, *arguments, **options)

    return start


@pytest.fixture
def on(library, monkeypatch):
    """on(node) gives the library, pointed at that node."""

    def point(node):
        monkeypatch.setenv("KERNCACHE_SOCKET", str(node.socket))
        return library

    return point
