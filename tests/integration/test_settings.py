"""Settings do what they say: --check, warnings, reloads, groups and toolchains' paths."""

import contextlib
import os
import re
import signal
import sqlite3

import pytest
from harness import ALICE, BOB, CAROL, needs_root, wait_until, write
from harness.nvrtc import TOOLKIT
from harness.tiers import write_secret


def reload(daemon):
    before = daemon.log.count("the configuration\n")
    os.kill(daemon.pid, signal.SIGHUP)
    wait_until(lambda: daemon.log.count("the configuration\n") > before, "the reload")


def open_folder(work):
    (work / "store").chmod(0o777)


def newer_store(work):
    with contextlib.closing(sqlite3.connect(work / "store/store.db")) as store:
        store.execute("PRAGMA user_version = 999")


def file_as_socket(work):
    write(work / "run/socket", "")


def file_as_socket_folder(work):
    write(work / "run", "")


def dangling_store(work):
    (work / "store").rmdir()
    (work / "store").symlink_to("unmounted/store")


def dangling_socket_folder(work):
    (work / "run").symlink_to("unmounted/run")


def unusable_lock(work):
    (work / "run/socket.lock").mkdir(parents=True)


def folder_as_new_socket(work):
    (work / "run/socket.new").mkdir(parents=True)


@pytest.mark.parametrize(
    "fault",
    [
        open_folder,
        newer_store,
        file_as_socket,
        file_as_socket_folder,
        dangling_store,
        dangling_socket_folder,
        unusable_lock,
        folder_as_new_socket,
    ],
)
def test_a_check_refuses_the_places_that_a_start_does(programs, work, fault):
    (work / "store").mkdir()
    arguments = ["--dir", work / "store", "--socket", work / "run/socket"]
    programs.run(*arguments, "--check", program="kerncached")
    assert list(work.rglob("*")) == [work / "store"]
    fault(work)
    for how in (["--check"], []):
        assert str(work) in programs.run(*arguments, *how, program="kerncached", status=3).stderr


def test_a_check_refuses_a_socket_name_that_is_too_long(programs, work):
    arguments = ["--dir", work / "store", "--socket", work / ("s" * 100)]
    for how in (["--check"], []):
        assert "too long" in programs.run(*arguments, *how, program="kerncached", status=3).stderr


def test_doubtful_settings_are_named_by_check_log_and_stats(start_daemon, programs, work):
    settings = {
        "server.admins": "root, departed-user",
        "store.max_pin": "14",
        "toolchains.paths": f"{TOOLKIT}:{work}/typo",
        "cluster.url": f"file://{work}/tier",
        "cluster.key_file": write_secret(work / "key", "0123456789abcdef" * 4 + " \n"),
    }
    arguments = [
        "--check",
        "--dir",
        work / "store",
        *(f"--set={k}={v}" for k, v in settings.items()),
    ]
    checked = programs.run(*arguments, program="kerncached").stderr
    assert len(checked.splitlines()) == 4 and not (work / "tier").exists()
    daemon = start_daemon(settings)
    for said in (checked, daemon.run("stats").stdout, daemon.log):
        for words in ("departed-user", "counts seconds", f"{work}/typo", "ends with a space"):
            assert words in said


def test_a_check_warns_of_files_that_a_start_may_miss_or_ignore(programs, work):
    write_secret(work / "key")
    settings = [f"url=file://{work}/tier", "key_file=key", f"ca_file={work}/ca"]
    arguments = ["--check", "--dir", work / "store", *(f"--set=cluster.{s}" for s in settings)]
    said = programs.run(*arguments, program="kerncached", cwd=work).stderr
    assert "cluster.key_file: 'key' is relative" in said
    assert "cluster.ca_file is not used" in said


@needs_root
def test_a_check_warns_of_a_store_that_cannot_be_made(programs, work):
    (work / "closed").mkdir(0o755)
    (work / "run").mkdir()
    os.chown(work / "run", ALICE, ALICE)
    arguments = ["--check", "--dir", work / "closed/store", "--socket", work / "run/socket"]
    said = programs.run(*arguments, program="kerncached", user=ALICE).stderr
    assert "nothing will be stored" in said


def test_toolchains_are_listed_before_any_compile_and_after_a_reload(start_daemon, work):
    config = write(work / "k.conf", f"[toolchains]\nsearch = no\npaths = {TOOLKIT}\n")
    daemon = start_daemon({}, "--config", config)
    assert wait_until(lambda: daemon.stats()["toolchains"])
    write(config, f"[toolchains]\nsearch = no\npaths = {work}\n")
    reload(daemon)
    wait_until(lambda: daemon.stats()["paths_without_toolchain"] == [str(work)])
    assert daemon.stats()["toolchains"] == []


def test_a_reload_names_what_needs_a_restart(start_daemon, work):
    key = write_secret(work / "key")
    first = f"[cluster]\nurl = file://{work}/tier\nkey_file = {key}\n"
    config = write(work / "k.conf", first)
    daemon = start_daemon({}, "--config", config)

    def named():
        reload(daemon)
        return re.findall(r"(?m)^warning +(\S+) .* restart$", daemon.run("stats").stdout)

    write(config, first.replace("/tier", "/other") + "lease = 1m\nmax_wait = 1h30m\n")
    assert named() == named() == ["cluster.url", "cluster.lease"]
    write(config, first)
    assert named() == []
    write_secret(key, "x" * 32)
    assert named() == ["cluster.key_file"]


@needs_root
def test_a_group_stands_for_its_members(programs, work):
    users = {"alice": (ALICE, 700), "bob": (BOB, BOB), "carol": (CAROL, CAROL)}
    write(work / "passwd", "".join(f"{n}:x:{u}:{g}::/:\n" for n, (u, g) in users.items()))
    write(work / "group", "ops:x:700:bob\n")
    script = f"""
        mount --bind passwd /etc/passwd && mount --bind group /etc/group
        kerncached --socket socket --dir store --set server.admins=@ops &
        trap "kill $!" EXIT
        until kerncache stats >/dev/null 2>&1; do kill -0 $! && sleep 0.1 || exit; done
        for uid in {ALICE} {BOB} {CAROL}; do setpriv --reuid $uid kerncache stats --json; done
    """
    done = programs.run_with_own_mounts(script, env={"KERNCACHE_SOCKET": work / "socket"}, cwd=work)
    assert re.findall(r'"admin": (\w+)', done.stdout) == ["true", "true", "false"]


@needs_root
def test_a_user_sees_their_space_against_their_own_limit(start_daemon):
    daemon = start_daemon({"store.max_size": "1G", "store.max_size_per_user": "5M"})
    assert "0 B of 5 MiB" in daemon.run("stats", user=ALICE).stdout
    assert "0 B of 1 GiB" in daemon.run("stats").stdout
