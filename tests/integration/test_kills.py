"""kill -9 of the daemon, a worker or a client, at random moments under load.

KC_KILLS and KC_SEED choose the run; scripts/soak does 1,000.
"""

import collections
import contextlib
import multiprocessing
import os
import random
import signal
import sqlite3
import time

import pytest
from harness import wait_until, write
from harness.forked import Forked
from harness.kernels import mark_of, marked
from harness.library import Failure
from harness.system import children

KILLS = int(os.environ.get("KC_KILLS", "40"))
SEED = int(os.environ.get("KC_SEED", "1"))
CLIENTS = 6
RESTART_S = 2.9


class Load:
    """Clients whose requests drift, so that they build, join, hit and evict."""

    def __init__(self, library, work):
        self.library, self.work = library, work
        self.answers = multiprocessing.RawArray("q", CLIENTS)
        self.late_restarts = multiprocessing.RawArray("q", CLIENTS)
        self.era, self.ending = multiprocessing.RawValue("q"), multiprocessing.RawValue("b")
        self.clients = [self.start(index) for index in range(CLIENTS)]

    def start(self, index):
        return Forked(self.ask_until_the_end, index)

    def ask_until_the_end(self, index):
        chance = random.Random(f"{SEED} {index} {self.era.value}")
        while not self.ending.value:
            started = time.monotonic()
            try:
                self.ask(chance, self.work / str(index))
                self.answers[index] += 1
            except Failure as failure:
                # On a crowded machine the daemon can take longer than a new connection waits.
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


@pytest.mark.slow
def test_no_kill_gives_a_wrong_artifact_an_error_or_a_hang(use_daemon, library, work):
    daemon = use_daemon({"store.max_size": "1M", "store.memory": "300K", "build.jobs": 2})
    chance, load, killed = random.Random(SEED), Load(library, work), collections.Counter()
    find = {
        "worker": daemon.workers,
        "spare": lambda: daemon.workers("kerncache-spare"),
        "zygote": lambda: children(daemon.pid),
    }
    while killed.total() < KILLS:
        load.era.value += 1
        time.sleep(chance.random() / 10)
        victim = chance.choice(["daemon", "worker", "worker", "spare", "zygote", "client"])
        if victim == "daemon":
            daemon.kill()
            daemon.launch()
        elif victim == "client":
            index = chance.randrange(CLIENTS)
            load.await_answers(0)
            load.clients[index].kill()
            load.clients[index] = load.start(index)
        elif pids := find[victim]():
            with contextlib.suppress(ProcessLookupError):
                os.kill(chance.choice(pids), signal.SIGKILL)
        else:
            continue
        killed[victim] += 1
        if killed.total() % 100 == 0:
            print(f"{killed.total()} kills", flush=True)
        if chance.random() < 0.5:
            load.await_answers(CLIENTS)

    load.await_answers(CLIENTS)
    load.ending.value = True
    for client in load.clients:
        client.result()
    print(f"killed {dict(killed)} during {sum(load.answers)} answers")
    print(f"{sum(load.late_restarts)} requests were asked again after a late restart")
    assert daemon.json("verify")["damaged"] == 0
    daemon.stop()
    assert "damaged" not in daemon.log and "failed" not in daemon.log
    with contextlib.closing(sqlite3.connect(daemon.dir / "store.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
