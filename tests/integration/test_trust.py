"""Users of one daemon, with real uids, share work without having to trust each other."""

import os
import re
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from harness import ALICE, ARCH, BOB, CAROL, SERVICE, Daemon, needs_root, wait_until, write
from harness.forked import Forked
from harness.kernels import ENDLESS, kernel, mark_of, marked
from harness.library import Failure
from harness.nvrtc import nvrtc_files
from harness.system import process_status
from harness.wire import (
    MSG,
    SOURCE_FOLDER,
    TAG,
    Client,
    field,
    file_field,
    number,
    recipe_spec,
    source_spec,
    values,
)

pytestmark = needs_root

SOURCE = marked("MARK", "outer.h")
PRIVATE = {
    "outer.h": '#include "secret_name.h"\n#warning secret_log\n',
    "secret_name.h": '#define MARK "secret_value"\n',
}
OWN = {"outer.h": '#define MARK "own"\n'}


def home(work, uid, files):
    """A checkout that only this user can enter. Returns its source."""
    for name, text in {"k.cu": SOURCE, **files}.items():
        write(work / str(uid) / name, text)
    os.chown(work / str(uid), uid, uid)
    (work / str(uid)).chmod(0o700)
    return work / str(uid) / "k.cu"


def look_up(daemon, user, files, extra=b""):
    with Client(daemon, user, files) as client:
        client.kind, client.body = client.ask(MSG.LOOKUP, source_spec(SOURCE) + extra)
        return client


def keys(daemon, user):
    listed = daemon.json("ls", user=user)
    return {entry["key"] for entry in listed["entries"]}


def test_a_second_user_with_the_same_bytes_hits(daemon, work):
    built = daemon.compile(home(work, ALICE, PRIVATE), user=ALICE)
    served = daemon.compile(home(work, BOB, PRIVATE), user=BOB)
    assert (built["outcome"], served["outcome"]) == ("compiled", "hit")
    assert served["log"] == built["log"].replace(f"{work}/{ALICE}", f"{work}/{BOB}") != built["log"]


def test_a_second_user_joins_a_build_without_learning_whose_it_is(daemon, library, work):
    with daemon.builds_held():
        alice = Forked(library.compile, home(work, ALICE, PRIVATE), user=ALICE)
        daemon.await_requests("building")
        bob = Forked(library.compile, home(work, BOB, PRIVATE), user=BOB)
        daemon.await_requests("waiting for the same build")
    assert bob.result().code == alice.result().code


def test_no_command_tells_of_anothers_entries(daemon, work):
    built = daemon.compile(home(work, ALICE, PRIVATE), user=ALICE)
    daemon.compile(write(work / "secret_kernel.cu", kernel()), user=ALICE)
    source = home(work, BOB, {})
    usage = daemon.run("--help").stdout
    asks = [[command, *json] for command in ("ls", "stats", "ps", "log", "verify", "gc")
            for json in ([], ["--json"])]  # fmt: skip
    asks += [[command, source, "--arch", ARCH] for command in ("explain", "compile")]
    for ask in asks:
        if re.search(rf"\b{ask[0]}\b", usage):
            done = daemon.run(*ask, user=BOB, status=None, cwd=work)
            assert done.returncode in (0, 1)
            assert not re.search(
                rf"secret|\b{ALICE}\b|{built['key'][:8]}", done.stdout + done.stderr
            )
    stats = daemon.stats(user=BOB)
    assert (stats["entries"], stats["bytes"], stats["hits"]) == (0, 0, 0)


@pytest.mark.parametrize("files", [{}, OWN], ids=["without the header", "with another"])
@pytest.mark.parametrize("explaining", [0, 1])
def test_nothing_past_the_first_difference_crosses_the_wire(daemon, files, explaining):
    """Not even with Alice's very stamps, which the daemon remembers."""
    assert mark_of(look_up(daemon, ALICE, PRIVATE).body) == "secret_value"
    assert b"secret_name" in look_up(daemon, ALICE, PRIVATE).heard
    bob = look_up(daemon, BOB, files, field(TAG.EXPLAIN, explaining))
    assert b"outer.h" in bob.heard and b"secret" not in bob.heard


def test_nothing_of_a_build_under_way_or_its_failure_crosses_the_wire(use_daemon):
    daemon = use_daemon({"build.jobs": 2})
    with Client(daemon, ALICE, {**PRIVATE, "secret_name.h": "#error secret"}) as alice:
        alice.send(MSG.LOOKUP, source_spec(SOURCE))
        while b"secret_name" not in (question := alice.receive())[1]:
            alice.answer(*question)
        with Client(daemon, BOB, OWN) as bob:
            bob.send(MSG.LOOKUP, source_spec(SOURCE))
            bobs_question = bob.receive()
            alice.answer(*question)
            assert "secret" in alice.refusal()
            bob.answer(*bobs_question)
            assert mark_of(bob.converse()[1]) == "own"
            assert b"secret" not in bob.heard


@pytest.mark.parametrize("user", [BOB, None], ids=["another user", "the daemon's user"])
def test_a_trace_is_revealed_probe_by_probe_until_it_is_proved(daemon, user):
    look_up(daemon, ALICE, PRIVATE)
    first, again = look_up(daemon, user, PRIVATE), look_up(daemon, user, PRIVATE)
    outer, inner = (f"{SOURCE_FOLDER}/{name}" for name in PRIVATE)
    assert number(first.body, TAG.OUTCOME) == 1
    assert first.questions == [
        (kind, [path]) for path in (outer, inner) for kind in (MSG.STAT, MSG.READ)
    ]
    assert again.questions == [(MSG.STAT, [outer, inner])]


def test_what_one_user_says_of_a_file_misleads_no_other(daemon):
    look_up(daemon, BOB, {"outer.h": '#define MARK "forged"\n'})
    assert mark_of(look_up(daemon, ALICE, OWN).body) == "own"


def test_a_callers_build_serves_others_only_from_a_trusted_publisher(use_daemon, library):
    def build(user, recipe):
        return Forked(library.build, recipe, f"by {user}", user=user).result().code.decode()

    use_daemon({"server.trusted_publishers": CAROL})
    assert [build(user, "r") for user in (ALICE, None, BOB, ALICE)] == [
        f"by {user}" for user in (ALICE, None, BOB, ALICE)
    ]
    assert [build(user, "public") for user in (CAROL, BOB)] == [f"by {CAROL}"] * 2


def test_a_published_cubin_is_never_served_to_another(daemon):
    forged = values(look_up(daemon, BOB, {"outer.h": '#define MARK "forged"'}).body, TAG.PART)[0]
    nvrtc = b"".join(map(file_field, nvrtc_files()))
    with Client(daemon, BOB) as bob:
        parts = field(TAG.ARTIFACT, field(TAG.PART_NAME, "cubin") + field(TAG.PART, forged))
        assert bob.ask(MSG.PUBLISH, source_spec(SOURCE) + nvrtc + parts)[0] == MSG.RESULT
    assert mark_of(look_up(daemon, BOB, OWN, nvrtc).body) == "forged"
    assert mark_of(look_up(daemon, ALICE, OWN, nvrtc).body) == "own"


def test_a_lease_keeps_no_other_user_waiting(daemon):
    with Client(daemon, ALICE) as alice, Client(daemon, BOB) as bob:
        assert alice.ask(MSG.LOOKUP, recipe_spec("r"))[0] == MSG.LEASE
        assert bob.ask(MSG.LOOKUP, recipe_spec("r"))[0] == MSG.LEASE
        assert len(daemon.requests("building under a lease")) == 2


def test_ls_gc_and_stop_reach_further_only_for_an_administrator(use_daemon, work):
    daemon = use_daemon({"server.admins": CAROL})
    sources = [write(work / f"{value}.cu", kernel(value)) for value in range(3)]
    alices, both = (daemon.compile(source, user=ALICE)["key"] for source in sources[:2])
    _, bobs = (daemon.compile(source, user=BOB)["key"] for source in sources[1:])
    assert keys(daemon, BOB) == {both, bobs}
    assert keys(daemon, CAROL) == keys(daemon, None) == {alices, both, bobs}

    daemon.run("gc", "--all", user=BOB)
    assert keys(daemon, BOB) == set()
    assert keys(daemon, ALICE) == keys(daemon, CAROL) == {alices, both}
    assert "administrator" in daemon.run("stop", user=BOB, status=3).stderr
    assert daemon.compile(sources[1], user=ALICE)["outcome"] == "hit"

    daemon.run("gc", "--all", user=CAROL)
    assert keys(daemon, ALICE) == set()
    daemon.run("stop", user=CAROL)
    daemon.wait()


def test_the_daemon_reads_no_file_on_a_users_behalf(daemon, library, work):
    private = write(work / "roots/private.h", "secret_value")
    private.chmod(0o600)
    for include in (private, f"{'../' * 12}{private}"):
        for source in (f'#include "{include}"', f"#include <{include}>"):
            with pytest.raises(Failure, match="EBUILD") as failure:
                Forked(library.compile, work / "k.cu", source, user=BOB).result()
            assert "secret" not in str(failure.value)


def test_as_its_service_user_it_builds_from_files_that_it_cannot_read(programs, work):
    """In a mount namespace whose accounts name the service user."""
    accounts = write(work / "passwd", f"kerncache:x:{SERVICE}:{SERVICE}::/:/bin/false\n")
    script = """
        mount --bind "$1" /etc/passwd && install -d -o $2 run
        as() { uid=$1 && shift && setpriv --reuid $uid --regid $uid --clear-groups "$@"; }
        as $2 kerncached --socket run/socket --dir run/store &
        until as $3 kerncache stats >/dev/null 2>&1; do kill -0 $! && sleep 0.1 || exit; done
        as $3 kerncache compile $3/k.cu --arch $5 --json
        as $4 kerncache compile $4/k.cu --arch $5 --json
        kerncache stop >/dev/null
    """
    home(work, ALICE, OWN), home(work, BOB, OWN)
    env = {"KERNCACHE_SOCKET": work / "run/socket"}
    done = programs.run_with_own_mounts(
        script, accounts, SERVICE, ALICE, BOB, ARCH, env=env, cwd=work
    )
    assert re.findall(r'"outcome": *"(\w+)"', done.stdout) == ["compiled", "hit"]


def test_the_store_is_closed_to_users(daemon, work):
    daemon.compile(home(work, ALICE, PRIVATE), user=ALICE)
    for path in (daemon.dir, *daemon.dir.iterdir()):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path


def test_a_private_daemon_serves_only_its_user(start_daemon, work):
    daemon = start_daemon(user=ALICE)
    assert daemon.compile(write(work / "k.cu", kernel()), user=ALICE)["outcome"] == "compiled"
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o600
    daemon.socket.chmod(0o666)
    with Client(daemon, BOB) as bob:
        assert bob.refusal() == f"EDENIED: this daemon is the private one of user {ALICE}"


@pytest.mark.parametrize("variable", ["KERNCACHE_SOCKET", "KERNCACHE_DIR"])
def test_a_client_says_nothing_to_another_users_server(programs, work, variable):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(work / "socket"))
        (work / "socket").chmod(0o666)
        os.seteuid(BOB)
        server.listen()
        os.seteuid(0)
        place = work if variable == "KERNCACHE_DIR" else work / "socket"
        env = {"KERNCACHE_SOCKET": None, variable: place}
        source = write(work / "k.cu", kernel())
        refused = programs.run("compile", source, "--arch", ARCH, env=env, user=ALICE, status=3)
        assert str(BOB) in refused.stderr
        with server.accept()[0] as connection:
            assert connection.recv(1) == b""


def test_an_unmapped_daemon_is_believed_only_on_a_named_socket(daemon, programs):
    def in_namespace(env, status):
        prefix = ["--user", "--map-current-user", programs.bin / "kerncache", "stats"]
        return programs.run(*prefix, program="/usr/bin/unshare", env=env, user=BOB, status=status)

    if "unshare" in in_namespace({}, None).stderr:
        pytest.skip("needs user namespaces")
    in_namespace({}, 0)
    in_namespace({"KERNCACHE_SOCKET": None, "KERNCACHE_DIR": daemon.socket.parent}, 3)


def test_a_worker_is_confined(daemon, library, work):
    asker = Forked(library.compile, work / "k.cu", ENDLESS, user=ALICE)
    (worker,) = wait_until(daemon.workers)
    wait_until(lambda: process_status(worker)["Seccomp"] == "2")
    process = Path(f"/proc/{worker}")
    held = [os.readlink(fd) for fd in (process / "fd").iterdir()]
    assert [name.split(":")[0] for name in held if name != "/dev/null"] == ["socket"]
    assert not (process / "environ").read_bytes()
    assert re.search(r"Max address space +\d+", (process / "limits").read_text())
    asker.kill()
    wait_until(lambda: not daemon.workers())


@pytest.mark.parametrize(
    ("owner", "mode", "cause"), [(BOB, 0o775, f"user {BOB}"), (0, 0o1777, "every user")]
)
def test_no_store_is_kept_where_another_user_could_forge_it(programs, work, owner, mode, cause):
    os.chown(work, owner, ALICE)
    work.chmod(mode)
    env = {"KERNCACHE_SOCKET": None, "KERNCACHE_DIR": work}
    assert cause in programs.run("stats", env=env, user=ALICE, status=3).stderr
    assert not list(work.iterdir())


def test_a_daemon_in_a_container_refuses_users_that_it_cannot_tell_apart(programs, work):
    if subprocess.run(["unshare", "--map-root-user", "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    daemon = Daemon(programs, work, {})
    arguments = [programs.bin / "kerncached", "--socket", daemon.socket, "--dir", daemon.dir]
    daemon.log_path.touch()
    daemon.process = programs.spawn("--map-root-user", *arguments, program="/usr/bin/unshare")
    try:
        wait_until(daemon.is_listening)
        assert daemon.stats()["shared"]
        assert "user namespace" in daemon.run("stats", user=ALICE, status=3).stderr
    finally:
        daemon.stop()
