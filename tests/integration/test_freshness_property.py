"""Random changes to projects, after each of which the answer must be a fresh NVRTC compile's.

KC_STEPS and KC_SEED choose the run; scripts/soak does 10,000 steps.
"""

import os
import random
import time

import pytest
from harness.random_changes import Project, Run
from harness.system import SETTLING_S

STEPS = int(os.environ.get("KC_STEPS", "200"))
SEED = int(os.environ.get("KC_SEED", "1"))

# The daemon believes metadata only once a file has been at rest, so projects take turns.
PROJECTS, STEPS_A_TURN = 8, 5


@pytest.mark.slow
def test_every_answer_is_a_fresh_build(use_daemon, library, work, monkeypatch):
    monkeypatch.setenv("KERNCACHE_NVCC", str(work / "none"))  # the answers to match are NVRTC's
    daemon = use_daemon({"build.pch_min_text": 0, "build.jobs": 4})
    chance, run = random.Random(SEED), Run(library)
    projects = [Project(work / f"checkout {number}", chance) for number in range(PROJECTS)]
    latest = {project: run.fresh(project) for project in projects}
    precompiled = 0  # before the daemon's latest restart
    for turn in range(STEPS // STEPS_A_TURN):
        project = projects[turn % PROJECTS]
        time.sleep(max(0, project.changed + SETTLING_S - time.monotonic()))
        assert run.served(project) == latest[project]  # which has its stamps remembered
        if chance.random() < 0.05:
            precompiled += daemon.stats()["pch_used"]
            daemon.restart()
        for _ in range(STEPS_A_TURN):
            latest[project] = run.step(project)
        if (done := (turn + 1) * STEPS_A_TURN) % 100 == 0 or done == STEPS:
            run.seen["precompiled"] = precompiled + daemon.stats()["pch_used"]
            print(f"{done} steps of seed {SEED}: {dict(run.seen)}", flush=True)
    assert run.seen["precompiled"] > 0
    assert min(run.seen["hit"], run.seen["compiled"]) > STEPS / 5
