"""A user with no set-up, whose home is on NFS, on two nodes."""

import json
import os

import pytest
from harness import ALICE, ARCH, wait_until, write
from harness.kernels import mark_of, marked
from harness.programs import finish
from hosts import check, libc
from nfs import require_guest

require_guest()

CLONE_NEWNS, MS_BIND = 0x20000, 0x1000


class Login:
    def __init__(self, programs, host, home, work):
        self.programs, self.host, self.home = programs, host, home
        self.folder = work / host.address  # which is the node's /var/tmp
        self.folder.mkdir()
        self.folder.chmod(0o1777)

    def enter(self):
        check(libc.unshare(CLONE_NEWNS))
        check(libc.mount(bytes(self.folder), b"/var/tmp", None, MS_BIND, None))
        os.setgroups([])
        os.setgid(ALICE)
        os.setuid(ALICE)

    def spawn(self, *arguments):
        env = {"HOME": self.home, "XDG_CONFIG_HOME": None, "KERNCACHE_SOCKET": None}
        with self.host.network():
            return self.programs.spawn(*arguments, env=env, cwd=self.folder, preexec_fn=self.enter)

    def json(self, command):
        return json.loads(finish(self.spawn(command, "--json")).stdout)

    def start_compile(self, mark):
        write(self.folder / "k.cu", marked(f'"{mark}"'))
        return self.spawn("compile", "--json", "--arch", ARCH, "k.cu", "-o", "k.cubin")

    def result(self, process):
        outcome = json.loads(finish(process).stdout)["outcome"]
        return outcome, mark_of((self.folder / "k.cubin").read_bytes())

    def compile(self, mark):
        return self.result(self.start_compile(mark))

    def await_sent(self, count):
        wait_until(lambda: self.json("stats")["cluster"]["sent"] >= count, "the upload")


@pytest.fixture
def logins(nfs, hosts, programs, work):
    os.chown(nfs.exported, ALICE, ALICE)
    made = [Login(programs, host, nfs.mount(host), work) for host in hosts[:2]]
    yield made
    for login in made:
        finish(login.spawn("stop"), None)
        for log in login.folder.glob("*/kerncached.log"):
            print(log.read_text())


def test_two_nodes_that_start_at_once_make_one_key_and_one_build(nfs, logins):
    for login in logins:  # so that each remembers what the other is about to make as absent
        assert not (login.home / ".cache").exists()
    started = [login.start_compile("first") for login in logins]
    results = [login.result(process) for login, process in zip(logins, started)]
    assert sorted(results) == [("compiled", "first"), ("fetched", "first")]
    assert len({login.json("stats")["cluster"]["key_id"] for login in logins}) == 1
    assert not list(nfs.exported.rglob("store.db"))


def test_a_node_finds_the_key_that_it_remembers_as_absent(logins):
    first, second = logins
    tier = second.home / ".cache/kerncache/cluster"
    for folder in (tier.parents[1], tier.parent, tier):
        folder.mkdir(0o700)
        os.chown(folder, ALICE, ALICE)
    assert not (tier / "key").exists()
    assert first.compile("first") == ("compiled", "first")
    first.await_sent(1)
    assert second.compile("first") == ("fetched", "first")


def test_a_job_on_local_files_goes_on_while_the_home_is_away(server_host, logins):
    first, second = logins
    assert first.compile("before") == ("compiled", "before")
    first.await_sent(1)
    with server_host.cut_off():
        assert first.compile("before") == ("hit", "before")
        assert first.compile("meanwhile") == ("compiled", "meanwhile")
        write(first.folder / "c.c", "int c;\n")
        finish(first.spawn("run", "--", "gcc", "-c", "c.c"))
        stats = first.json("stats")
        assert (stats["kinds"]["command"]["builds"], stats["cluster"]["up"]) == (1, False)
    wait_until(lambda: first.json("stats")["cluster"]["up"], "the tier", timeout_s=150)
    assert first.compile("afterwards") == ("compiled", "afterwards")
    first.await_sent(2)
    assert second.compile("afterwards") == ("fetched", "afterwards")


@pytest.mark.parametrize("nfs", ["nfs4"], indirect=True)
def test_a_daemon_that_cannot_start_without_the_home_is_given_up(server_host, logins):
    login = logins[0]
    assert login.compile("before") == ("compiled", "before")
    finish(login.spawn("stop"))
    with server_host.cut_off():
        assert "the home's file server" in finish(login.start_compile("before"), 3).stderr
    assert login.compile("before") == ("hit", "before")
