"""Fixtures for nodes that reach their tier and their files over a network."""

import contextlib
import os

import pytest
from harness.seaweed import WEED, Seaweed
from harness.starter import public_folder
from harness.tiers import Bucket, Folder, Server
from hosts import network
from nfs import IN_GUEST, VARIANTS, Share, serving

SERVERS = ["server", "bucket"] if os.environ.get("KC_SOAK") else ["server"]


@pytest.fixture(scope="module")
def all_hosts():
    with network(4) as made:
        yield made


@pytest.fixture(scope="module")
def server_host(all_hosts):
    return all_hosts[0]


@pytest.fixture
def hosts(all_hosts):
    """The three for nodes."""
    yield all_hosts[1:]
    for host in all_hosts:
        host.link.delay_s = host.link.loss = host.link.lost = 0


@pytest.fixture(scope="module")
def exported(server_host):
    with public_folder() as folder, serving(server_host, folder):
        yield folder


@pytest.fixture(params=VARIANTS)
def nfs(request, exported, server_host, work):
    with contextlib.closing(Share(server_host, exported, work, request.param)) as share:
        yield share


@pytest.fixture(scope="module")
def seaweed(server_host):
    if not WEED.exists():
        pytest.skip("KERNCACHE_TEST_SEAWEEDFS does not name an installation of SeaweedFS")
    with public_folder() as folder, contextlib.ExitStack() as stack:
        with server_host.network():
            server = stack.enter_context(contextlib.closing(Seaweed(folder, server_host.address)))
            server.start()
        yield server


@pytest.fixture(params=VARIANTS if IN_GUEST else SERVERS)
def tier(request, server_host, work, monkeypatch):
    """Its url_on(host) is the way to it from there."""
    if request.param == "server":
        with server_host.network(), contextlib.closing(Server(work)) as tier:
            tier.url_on = lambda _: f"redis://{server_host.address}:{tier.port}"
            yield tier.start("--bind", server_host.address, "--protected-mode", "no")
    elif request.param == "bucket":
        tier = Bucket(work, request.getfixturevalue("seaweed"))
        tier.url_on = lambda _: tier.settings["cluster.url"]
        for name, value in tier.env.items():
            monkeypatch.setenv(name, value)
        with server_host.network():
            yield tier
    elif request.param == "folder":
        tier = Folder(work)
        tier.url_on = lambda _: tier.settings["cluster.url"]
        yield tier
    else:
        exported = request.getfixturevalue("exported")
        with contextlib.closing(Share(server_host, exported, work, request.param)) as share:
            tier = Folder(work)
            tier.path = share.exported / "tier"
            tier.url_on = lambda host: f"file://{share.mount(host)}/tier"
            yield tier


@pytest.fixture
def start_node(tier, start_daemon):
    def start(host, settings=(), nvrtc=False, **options):
        own = {"cluster.url": tier.url_on(host), "toolchains.search": "yes" if nvrtc else "no"}
        with host.network():
            return start_daemon({**tier.settings, **own, **dict(settings)}, **options)

    return start


@pytest.fixture
def on(library, monkeypatch):
    """on(node) gives the library, pointed at that node."""

    def point(node):
        monkeypatch.setenv("KERNCACHE_SOCKET", str(node.socket))
        return library

    return point
