"""The results of Triton's autotuner, which keeps none before 3.4."""

import pytest
from checkouts import HERE, counts
from harness.programs import finish
from harness.tiers import await_quiet

pytestmark = pytest.mark.slow


def tune(checkout, node, fastest, keep="keep", driver="580.1", run=(), **env):
    """The block size that it chose, and how many it timed."""
    env.update(checkout.pretend_driver(driver))
    job = checkout.start(node, HERE / "tuned_job.py", fastest, keep, env=env, run=run)
    done = finish(job)
    assert "kerncache" not in done.stderr
    return tuple(map(int, done.stdout.split()))


def test_nothing_is_shared_unless_the_program_asks(daemon, newest):
    assert [tune(newest, daemon, size, "forget") for size in (32, 64)] == [(32, 2), (64, 2)]
    assert daemon.stats()["entries"] == 0
    assert tune(newest, daemon, 32, "forget", TRITON_CACHE_AUTOTUNING=1) == (32, 2)
    assert counts(daemon, "tuning") == (1, 0, 0)


def test_the_next_node_times_nothing(start_daemon, tier, newest):
    first, second = (start_daemon(tier.settings) for _ in range(2))
    assert tune(newest, first, 64) == (64, 2)
    await_quiet(first, tier)
    newest.forget()
    assert tune(newest, second, 32) == (64, 0)


def test_another_model_or_driver_is_timed_for_itself(daemon, newest):
    assert tune(newest, daemon, 64) == (64, 2)
    assert tune(newest, daemon, 32, PRETEND_MODEL="Another") == (32, 2)
    assert tune(newest, daemon, 32, driver="580.2") == (32, 2)
    assert tune(newest, daemon, 32) == (64, 0)


def test_warm_fetches_a_result_but_cannot_make_one(start_daemon, tier, newest, work):
    first, second, apart = start_daemon(tier.settings), start_daemon(tier.settings), start_daemon()
    tune(newest, first, 64, run=["--record", work / "job.json"])
    await_quiet(first, tier)
    assert second.json("warm", "--pin", "1h", work / "job.json")["cached"] == 1
    assert second.json("ls")["entries"][0]["name"] == "fill.autotune"
    assert "the cache lacks this tuning result" in apart.run("warm", work / "job.json").stderr
    apart.run("warm", "--check", work / "job.json", status=1)
