"""Kills, freezes, deleted files and a full disk, at random moments under load.

KC_KILLS and KC_SEED choose the run; scripts/soak does 1,000.
"""

import collections
import contextlib
import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
import time

import pytest
from harness import Daemon, wait_until, write
from harness.disk import fill, small_disk
from harness.forked import Forked
from harness.kernels import mark_of, marked
from harness.library import Failure
from harness.system import children

KILLS = int(os.environ.get("KC_KILLS", "40"))
SEED = int(os.environ.get("KC_SEED", "1"))
CLIENTS = 6
RESTART_S = 2.9
SETTINGS = {"store.max_size": "1M", "store.memory": "300K", "build.jobs": 2}


class Load:
    """Clients whose requests drift, so that they build, join, hit and evict."""

    def __init__(self, library, work):
        self.library, self.work = library, work
        self.answers = multiprocessing.RawArray("q", CLIENTS)
        self.late_restarts = multiprocessing.RawArray("q", CLIENTS)
        self.era, self.ending = multiprocessing.RawValue("q"), multiprocessing.RawValue("b")
        self.socket_changes = multiprocessing.RawValue("q")  # odd while it is deleted
        self.clients = [self.start(index) for index in range(CLIENTS)]

    def start(self, index):
        return Forked(self.ask_until_the_end, index)

    def ask_until_the_end(self, index):
        chance = random.Random(f"{SEED} {index} {self.era.value}")
        while not self.ending.value:
            started, changes = time.monotonic(), self.socket_changes.value
            try:
                self.ask(chance, self.work / str(index))
                self.answers[index] += 1
            except Failure as failure:
                if "cannot reach" in str(failure) and "No such file" in str(failure):
                    assert changes % 2 or changes != self.socket_changes.value, failure
                else:  # on a crowded machine a start can take longer than a new connection waits
                    assert "Connection refused" in str(failure), failure
                    assert time.monotonic() - started > RESTART_S
                self.late_restarts[index] += 1
            time.sleep(chance.random() / 50)

    def ask(self, chance, folder):
        number, version = self.era.value - chance.randrange(6), chance.randrange(2)
        header = write(folder / "version.h", f'#define VERSION "{version}"\n')
        expected = f"{number}.{version}"
        if chance.random() < 0.6:
            source = marked(f'"{number}." VERSION', "version.h")
            assert mark_of(self.library.compile(folder / "k.cu", source).code) == expected
        else:
            module = random.Random(expected).randbytes(100_000)
            assert self.library.build(number, module, header, folder=folder).code == module

    def await_answers(self, count):
        """Every client that lives gets answers, and none gets an error."""
        before = list(self.answers)

        def enough():
            for client in self.clients:
                if not client.process.is_alive():
                    client.result()
            return sum(now > then for now, then in zip(self.answers, before)) >= count

        wait_until(enough, "answers", timeout_s=120)


class Faults:
    """Each gives what it struck, or None if that was not there."""

    def __init__(self, daemon, load, disk):
        self.daemon, self.load, self.disk = daemon, load, disk
        self.chance = random.Random(SEED)

    def find(self, victim):
        zygotes = children(self.daemon.pid)
        pids = zygotes if victim == "zygote" else self.daemon.workers(f"kerncache-{victim}")
        return self.chance.sample(pids, min(len(pids), 1))

    def kill(self):
        victim = self.chance.choice(["daemon", "build", "build", "spare", "zygote", "client"])
        if victim == "daemon":
            self.daemon.kill()
            self.daemon.launch()
        elif victim == "client":
            index = self.chance.randrange(CLIENTS)
            self.load.await_answers(0)
            self.load.clients[index].kill()
            self.load.clients[index] = self.load.start(index)
        elif not send(self.chance.choice([signal.SIGKILL, signal.SIGTERM]), self.find(victim)):
            return None
        return victim

    def freeze(self):
        """The whole service stays frozen until every client has built for itself."""
        wait_until(self.daemon.is_listening)
        victim = self.chance.choice(["service", "daemon", "build", "zygote", "client"])
        if victim == "service":
            pids = [self.daemon.pid, *children(self.daemon.pid), *self.daemon.workers()]
        elif victim in ("daemon", "client"):
            pids = [
                (self.daemon if victim == "daemon" else self.chance.choice(self.load.clients)).pid
            ]
        else:
            pids = self.find(victim)
        try:
            if not send(signal.SIGSTOP, pids):
                return None
            time.sleep(self.chance.random())
            for _ in range(2 * (victim == "service")):  # the first may have been on its way
                self.load.await_answers(CLIENTS)
        finally:
            send(signal.SIGCONT, pids)
        return victim

    def delete(self):
        wait_until(self.daemon.is_listening)
        name = self.chance.choice(["store.db", "store.db-wal", "store.db-shm", "folder", "socket"])
        if name == "socket":
            self.load.socket_changes.value += 1
            self.daemon.socket.unlink()
            wait_until(self.daemon.is_listening)
            self.load.socket_changes.value += 1
        elif name == "folder":
            shutil.rmtree(self.disk / "store", ignore_errors=True)
        else:
            (self.disk / "store" / name).unlink(missing_ok=True)
        return name

    def fill_or_free(self):
        if (self.disk / "filler").exists():
            (self.disk / "filler").unlink()
            return "freed"
        fill(self.disk)
        return "filled"


def send(number, pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
    return pids


def strike(faults, kinds):
    load, struck = faults.load, collections.Counter()
    while struck.total() < KILLS:
        load.era.value += 1
        time.sleep(faults.chance.random() / 10)
        kind = faults.chance.choice(kinds)
        if not (victim := kind(faults)):
            continue
        struck[f"{kind.__name__} {victim}"] += 1
        if struck.total() % 100 == 0:
            print(f"{struck.total()} faults", flush=True)
        if faults.chance.random() < 0.5:
            load.await_answers(CLIENTS)

    load.await_answers(CLIENTS)
    load.ending.value = True
    for client in load.clients:
        client.result()
    print(f"{dict(struck)} during {sum(load.answers)} answers")
    print(f"{sum(load.late_restarts)} requests were asked again as there was no socket")


def assert_sound_after_stop(daemon, folder):
    assert daemon.json("verify")["damaged"] == 0
    daemon.stop()
    copy = shutil.copy(folder / "store.db", daemon.socket.parent / "copy.db")
    with contextlib.closing(sqlite3.connect(copy)) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.slow
def test_no_kill_gives_a_wrong_artifact_an_error_or_a_hang(use_daemon, library, work):
    daemon = use_daemon(SETTINGS)
    strike(Faults(daemon, Load(library, work), None), [Faults.kill])
    assert_sound_after_stop(daemon, daemon.dir)
    assert "damaged" not in daemon.log and "failed" not in daemon.log


@pytest.mark.slow
def test_nor_do_freezes_deletions_and_a_full_disk(programs, library, work, monkeypatch):
    daemon = Daemon(programs, work, SETTINGS)
    monkeypatch.setenv("KERNCACHE_SOCKET", str(daemon.socket))
    with small_disk(work) as disk:
        daemon.keep_store_on(disk)
        try:
            faults = Faults(daemon.start(), Load(library, work), disk)
            strike(faults, [Faults.kill, Faults.freeze, Faults.delete, Faults.fill_or_free])
            (disk / "filler").unlink(missing_ok=True)

            def stores_again():
                recipe = os.urandom(8).hex()
                library.build(recipe, b"kept")
                stats = daemon.stats()
                return (
                    "trouble" not in stats
                    and stats["entries"]
                    and (disk / "store/store.db").exists()
                )

            wait_until(stores_again, "the store to recover", timeout_s=120)
            assert_sound_after_stop(daemon, disk / "store")
        finally:
            if daemon.process:
                daemon.kill()
            print(daemon.log[-4000:])
