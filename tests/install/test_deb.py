"""The Debian package, under a real systemd, on a node whose root is this machine's."""

import json
import shutil
import subprocess

import pytest
from harness import BUILD, wait_until, write
from harness.manual import run_examples
from harness.programs import TIMEOUT_S
from nodes import NEEDS_NODES, boot_node

pytestmark = NEEDS_NODES

# Builds and hits on one connection until its input ends, and prints a line for each round.
JOB = """
import itertools, select, sys
import kerncache
for n in itertools.count():
    source = f'extern "C" __global__ void kernel_{n}() {{}}'
    built, again = (kerncache.compile(source, arch="sm_80") for _ in range(2))
    assert built.code == again.code and f"kernel_{n}".encode() in built.code
    print(n, flush=True)
    if select.select([sys.stdin], [], [], 0)[0]:
        break
"""

JOIN_CLUSTER = """set -e
install -d -o kerncache -g kerncache -m 2770 /shared/kerncache
head -c 32 /dev/urandom | install -o kerncache -m 600 /dev/stdin /etc/kerncache/key
printf 'url = file:///shared/kerncache\\nkey_file = /etc/kerncache/key\\n' >>/etc/kerncache/*.conf
printf '[Service]\\nReadWritePaths=-/shared/kerncache\\n' |
    install -D -m 644 /dev/stdin /etc/systemd/system/kerncached.service.d/tier.conf
systemctl daemon-reload
"""

ADMIT_GROUP = """set -e
groupadd gpu && usermod -aG gpu daemon
printf '[Socket]\\nSocketGroup=gpu\\nSocketMode=0660\\n' |
    install -D -m 644 /dev/stdin /etc/systemd/system/kerncached.socket.d/group.conf
systemctl daemon-reload && systemctl restart kerncached.socket
"""

# With the link that `systemctl --user enable kerncached.socket` made under release 0.1.0.
LOG_IN = """set -e
systemctl stop kerncached.socket
wants=/run/home/.config/systemd/user/sockets.target.wants
mkdir -p $wants && ln -s /usr/lib/systemd/user/kerncached.socket $wants
chown -Rh daemon /run/home
systemd-run --uid=daemon --service-type=notify -p Delegate=yes -E HOME=/run/home \\
    -E XDG_RUNTIME_DIR=/run/home /lib/systemd/systemd --user
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    subprocess.run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder], check=True)
    return next(folder.glob("kerncache_*.deb"))


@pytest.fixture
def node(package, work):
    shutil.copy(package, work)
    with boot_node(work) as booted:
        yield booted


def test_the_operators_manual_works_as_written_and_a_purge_leaves_nothing(node):
    assert run_examples("shared-node.md", node.folder, node.shell) > 10
    assert node.run(f"stat -c %U /proc/{node.stats()['pid']}") == "kerncache"

    node.run("echo 'no such line' >>/etc/kerncache/kerncached.conf")
    assert node.attempt("systemctl reload kerncached").returncode == 1
    assert node.stats()["max_size"] == 50 << 30

    node.run("dpkg --remove kerncache")
    node.run("test -f /var/cache/kerncache/store.db -a -f /etc/kerncache/kerncached.conf")
    assert node.run("systemctl list-units --state=active --plain --no-legend 'kerncache*'") == ""
    node.run("dpkg --purge kerncache")
    assert node.run("find /etc /usr/bin /usr/lib /var/cache -maxdepth 4 -name 'kerncache*'") == ""


def test_one_group_is_admitted_and_deleted_files_come_back(node):
    def served(user):
        ask = f"runuser -u {user} -- env KERNCACHE_SOCKET=/run/kerncache/socket kerncache stats"
        return node.attempt(ask).returncode == 0

    def exists(path):
        return node.attempt(f"test -e {path}").returncode == 0

    node.install()
    node.run(ADMIT_GROUP)
    assert [served("daemon"), served("daemon"), served("nobody")] == [True, True, False]
    node.run("systemctl restart kerncached && kerncached --check && systemctl reload kerncached")
    assert [served("daemon"), served("nobody")] == [True, False]

    for path in ("/run/kerncache/socket", "/run/kerncache", "/var/cache/kerncache"):
        node.run(f"rm -r {path}")
        wait_until(lambda path=path: served("daemon") and exists(path), path)
        assert not served("nobody") and "trouble" not in node.stats()


def test_a_user_who_enabled_the_socket_unit_gets_the_service(node):
    node.install()
    node.run(LOG_IN)
    as_user = "runuser -u daemon -- env HOME=/run/home XDG_RUNTIME_DIR=/run/home"
    systemctl = f"{as_user} systemctl --user"
    wait_until(lambda: node.attempt(f"{systemctl} is-active kerncached").returncode == 0)
    stats = json.loads(node.run(f"{as_user} kerncache stats --json"))
    assert stats["pid"] == int(node.run(f"{systemctl} show -p MainPID --value kerncached"))
    assert stats["dir"] == "/run/home/.cache/kerncache"

    node.run(f"{systemctl} reload kerncached && {systemctl} disable --now kerncached")
    assert node.run("find /run/home/.config -name 'kerncached*'") == ""


def test_an_upgrade_and_a_crash_fail_no_running_job(node):
    node.install()
    node.run(JOIN_CLUSTER)
    node.run("sed -i '0,/^#max_size = 10G/s//max_size = 3G/' /etc/kerncache/kerncached.conf")
    write(node.folder / "job.py", JOB)
    command = [*node.shell, "runuser -u nobody -- python3 job.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        pids = []
        for fault in (node.install, lambda: node.run("systemctl kill -s KILL kerncached")):
            assert job.stdout.readline()
            pids.append(node.stats()["pid"])
            fault()
            wait_until(lambda: node.stats()["hits"] > 0 or job.poll() is not None)
        job.communicate(timeout=TIMEOUT_S)
    assert job.returncode == 0

    stats = node.stats()
    assert len({*pids, stats["pid"]}) == 3
    assert (stats["shared"], stats["max_size"]) == (True, 3 << 30)
    wait_until(lambda: node.stats()["cluster"]["sent"] > 0, "an entry to reach the tier")
    write(node.folder / "first.py", JOB.replace("print(n,", "print(built.outcome,"))
    assert node.run("runuser -u daemon -- python3 first.py") == "hit"
