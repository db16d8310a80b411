"""Triton's kernels: built once, and never stale."""

import os
import random
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from checkouts import HERE, KERNELS, READ_ONLY_CACHE, answers_in, code_of, counts, reasons
from harness import BUILD, wait_until, write
from harness.packages import new_environment
from harness.programs import finish
from harness.tiers import await_quiet

pytestmark = pytest.mark.slow


def without_folder(answer):
    return {**answer, "folder": None}


def ptxas_script(checkout, before=""):
    """Its variables, and a log that gets a line for each kernel that it assembles."""
    real, log = checkout.package() / "backends/nvidia/bin/ptxas", checkout.folder / "ptxas.log"
    text = f'#!/bin/sh\n[ "$1" = --version ] || {{ echo $$ >>"{log}"; {before or ":"}; }}\n'
    script = write(checkout.folder.parent / "ptxas", f'{text}exec "{real}" "$@"\n')
    script.chmod(0o755)
    return {"TRITON_PTXAS_PATH": script}, log


def test_a_miss_and_a_hit_are_what_plain_triton_gives(daemon, checkout):
    plain = without_folder(checkout.fresh())
    assert without_folder(checkout.compile(daemon)) == plain
    checkout.forget()
    hit = checkout.compile(daemon)
    assert without_folder(hit) == plain
    assert counts(daemon) == (1, 1, 0)
    assert Path(hit["folder"]).is_relative_to(checkout.tmp)
    assert not list(checkout.home.iterdir())
    assert [(row["name"], row["kind"]) for row in daemon.json("ls")["entries"]] == [
        ("scale", "triton")
    ]
    assert daemon.json("explain", "scale")["outcome"] == "hit"


@pytest.mark.parametrize("variable", ["TRITON_CACHE_DIR", "TRITON_HOME"])
def test_a_chosen_folder_is_filled_as_usual_and_never_trusted(daemon, newest, variable):
    env = {variable: newest.folder / "chosen é"}
    first = newest.compile(daemon, env=env)
    cubin = Path(first["folder"], "scale.cubin")
    assert cubin.is_relative_to(env[variable])
    cubin.write_bytes(b"damaged")
    assert newest.compile(daemon, env=env) == first
    cubin.write_bytes(b"damaged")
    daemon.run("gc", "--all")
    assert newest.compile(daemon, env=env) == first
    assert counts(daemon) == (2, 1, 0)


def test_a_read_only_folder_serves_as_it_does_plain(daemon, checkout):
    env = {"TRITON_CACHE_DIR": checkout.folder / "of the image"}
    plain = checkout.compile(None, env=env)
    image = checkout.with_own_mounts(READ_ONLY_CACHE)
    assert image.compile(daemon, env=env, says="of the image cannot be written") == plain
    assert counts(daemon) == (0, 0, 1)


def test_a_hit_needs_no_room_in_tmpdir(daemon, newest):
    newest.compile(daemon)
    small = newest.with_own_mounts('mount -t tmpfs -o size=16k none "$TMPDIR"')
    assert Path(small.compile(daemon)["folder"]).is_relative_to(newest.home)
    assert counts(daemon) == (1, 1, 0)


def test_the_default_folder_is_bounded(daemon, newest):
    old, new = (Path(a["folder"]) for a in newest.compile(daemon, {}, {"block": 32}))
    os.truncate(old / "scale.ptx", 3 << 30)
    for path in (old, old.with_name("trimmed")):
        os.utime(path, (time.time() - 7200,) * 2)
    newest.compile(daemon, {"block": 32})
    assert new.exists() and not old.exists()


def test_the_default_folder_is_local_although_tmpdir_is_not(daemon, newest, programs, work):
    (work / "nfs").mkdir()
    env = {**daemon.env, "TMPDIR": work / "nfs"}
    env["LD_PRELOAD"] = BUILD / "tests/integration/libpretend_nfs.so"
    code = "import triton; print(triton.knobs.cache.dir)"
    done = programs.run("run", "--", newest.python, "-c", code, env=env)
    assert Path(done.stdout.strip()).parent == Path("/tmp")


def test_an_edited_constant_in_another_module_gives_new_code(daemon, checkout):
    first = checkout.compile(daemon)
    checkout.edit(factor=3.0)
    assert code_of(first) != code_of(checkout.compile(daemon)) == code_of(checkout.fresh())
    assert counts(daemon) == (2, 0, 0)


def test_the_log_and_the_summary_say_why_it_was_built_again(daemon, newest):
    newest.compile(
        daemon, {}, {"block": 32}, {"block": 32, "options": {"num_warps": 2}}, {"arch": 86}
    )
    newest.edit(factor=3.0)
    newest.compile(daemon, {"arch": 86})
    newest.compile(daemon, {"arch": 86}, env={"TRITON_DISABLE_LINE_INFO": "1"})
    write(newest.folder / "kernels.py", KERNELS.replace("* settings", "/ settings"))
    summary = finish(newest.start_job(daemon, run=["--summary"])).stderr
    assert "scale" in summary and "the source scale changed" in summary
    assert reasons(daemon, "scale") == [
        "it was not built before",
        "the option BLOCK=64 became BLOCK=32",
        "the option num_warps=4 became num_warps=2",
        "the architecture sm_80 became sm_86",
        "something that the kernel reads changed its IR",
        "the variable TRITON_DISABLE_LINE_INFO is new",
        "the source scale changed",
    ]


def test_another_ptxas_at_the_same_path_gives_new_code(daemon, checkout):
    env, _ = ptxas_script(checkout)
    first = checkout.compile(daemon, env=env)
    env, _ = ptxas_script(checkout, 'set -- "$@" -O0')
    second = checkout.compile(daemon, env=env)
    assert first["cubin"] != second["cubin"] == checkout.fresh(env=env)["cubin"]
    assert reasons(daemon, "scale")[-1].startswith("the toolchain ptxas-")


def test_a_ptxas_that_is_found_on_the_path_is_cached(daemon, newest):
    path = f"{newest.package()}/backends/nvidia/bin:{os.environ['PATH']}"
    newest.compile(daemon, {}, {}, env={"TRITON_PTXAS_PATH": "ptxas", "PATH": path})
    assert counts(daemon) == (1, 1, 0)


def test_a_ptxas_that_is_replaced_during_the_build_is_not_published(daemon, newest):
    env, _ = ptxas_script(newest, 'echo "# edited" >>"$0"')
    assert "cubin" in newest.compile(daemon, env=env, says="the toolchain changed meanwhile")
    assert counts(daemon) == (0, 0, 1)


def test_another_checkout_and_environment_hit_but_other_lines_do_not(daemon, checkout, work):
    first = checkout.compile(daemon)
    other = checkout.another("élsewhere")
    other.python = new_environment(work / "environment", checkout.python)
    hit = other.compile(daemon)
    assert hit["cubin"] == first["cubin"]
    assert hit["metadata"] == other.fresh()["metadata"] != first["metadata"]
    assert counts(daemon) == (1, 1, 0)

    write(other.folder / "kernels.py", "\n" + KERNELS)
    assert other.compile(daemon)["ptx"] == other.fresh()["ptx"]
    exact = {"KERNCACHE_EXACT_PATHS": "1"}
    checkout.compile(daemon, env=exact)
    write(other.folder / "kernels.py", KERNELS)
    assert other.compile(daemon, env=exact)["ptx"] == other.fresh()["ptx"]
    assert counts(daemon) == (4, 1, 0)


def test_a_source_with_crlf_and_a_byte_order_mark_hits(daemon, newest):
    first = newest.compile(daemon)
    write(newest.folder / "kernels.py", "\ufeff" + KERNELS.replace("\n", "\r\n"))
    assert newest.compile(daemon) == first
    assert counts(daemon) == (1, 1, 0)


def test_the_files_that_inductor_generates_for_two_ranks_hit(daemon, checkout):
    helper = "\n\n@triton.jit\ndef twice(value):\n    return value + value\n"
    text = KERNELS.replace("helpers.shift", "twice") + helper
    names = ["c" + letter * 51 for letter in "ab"]
    for rank, name in enumerate(names):
        write(checkout.folder / f"{name}.py", f"{text}\n# device {rank}\n")
    checkout.compile(daemon, *({"module": name} for name in names))
    assert counts(daemon) == (1, 1, 0)


def test_the_next_node_fetches_it(start_daemon, tier, checkout):
    first, second = (start_daemon(tier.settings) for _ in range(2))
    built = checkout.compile(first)
    await_quiet(first, tier)
    checkout.forget()
    assert checkout.compile(second) == built
    assert (counts(second)[0], second.stats()["fetched"]) == (0, 1)


def start_ranks(daemon, checkout, call):
    """Three of them, one in ptxas and two waiting, until the file that comes with them appears."""
    go = checkout.folder / "go"
    waiting = f'while [ -e "$0" ] && [ ! -e "{go}" ]; do sleep 0.05; done'  # or the test is over
    env, log = ptxas_script(checkout, waiting)
    ranks = [checkout.start_job(daemon, call, env=env) for _ in range(3)]
    daemon.await_requests("waiting for process", 2)
    wait_until(lambda: log.exists() and log.read_text())
    return ranks, go, log


def test_ranks_wait_for_one_build(daemon, checkout):
    ranks, go, log = start_ranks(daemon, checkout, {})
    go.touch()
    answers = [answers_in(finish(rank).stdout)[0] for rank in ranks]
    assert "cubin" in answers[0] and answers == [answers[0]] * 3
    assert len(log.read_text().split()) == 1


def test_a_failure_reaches_every_rank_as_tritons_own(daemon, checkout):
    call = {"kernel": "unassembled"}
    ranks, go, log = start_ranks(daemon, checkout, call)
    go.touch()
    answers = [answers_in(finish(rank).stdout)[0] for rank in ranks]
    assert answers == [answers[0]] * 3
    assert answers[0]["error"] == checkout.fresh(call)["error"]
    assert "nonsense" in answers[0]["text"]
    assert len(log.read_text().split()) == 1


def test_a_killed_ptxas_fails_only_its_own_rank(daemon, checkout):
    ranks, go, log = start_ranks(daemon, checkout, {})
    os.kill(int(log.read_text()), signal.SIGKILL)
    go.touch()
    answers = [answers_in(finish(rank).stdout)[0] for rank in ranks]
    assert sorted("cubin" in answer for answer in answers) == [False, True, True]


def test_errors_before_the_build_are_as_plain(daemon, checkout):
    calls = {"kernel": "mistyped"}, {"options": {"num_warps": 3}}
    assert checkout.compile(daemon, *calls) == checkout.fresh(*calls)


def test_dumps_and_overrides_work_and_reach_nobody_else(daemon, checkout):
    dumps = checkout.home / ".triton/dump"
    env = {"TRITON_KERNEL_DUMP": "1"}
    first = checkout.compile(daemon, env=env, says="TRITON_KERNEL_DUMP is set")
    (dumped,) = dumps.glob("*/scale.ptx")
    override = dumps.with_name("override") / dumped.parent.name / dumped.name
    write(override, dumped.read_text().replace("0f3F800000", "0f40400000"))
    env = {"TRITON_KERNEL_OVERRIDE": "1", "TRITON_ALWAYS_COMPILE": "1"}
    overridden = checkout.compile(daemon, env=env, says="is set")
    assert first["cubin"] != overridden["cubin"] == checkout.fresh(env=env)["cubin"]
    assert checkout.compile(daemon)["cubin"] == checkout.fresh()["cubin"]
    assert counts(daemon) == (1, 0, 2)


def test_the_interpreter_runs(daemon, newest):
    code = "import torch, kernels; x = torch.ones(4); kernels.scale[(1,)](x, 4); print(x.tolist())"
    write(newest.folder / "kernels.py", KERNELS.replace("helpers.shift", ""))
    done = finish(newest.start(daemon, "-c", code, env={"TRITON_INTERPRET": "1"}))
    assert (done.stdout, done.stderr) == ("[2.0, 2.0, 2.0, 2.0]\n", "")


def test_without_a_daemon_it_still_is_exact(daemon, newest):
    env = {"KERNCACHE_SOCKET": newest.folder / "nobody"}
    first, _ = newest.compile(daemon, {}, {"block": 32}, env=env, says="are not cached")
    newest.edit(factor=3.0)
    second = newest.compile(daemon, env=env, says="are not cached")
    assert code_of(first) != code_of(second) == code_of(newest.fresh())


def test_it_can_be_turned_off(daemon, newest):
    answer = newest.compile(daemon, env={"KERNCACHE_DISABLE": "triton"})
    assert answer == newest.compile(None)
    assert counts(daemon) == (0, 0, 0)


def test_an_unknown_release_runs_plain_with_one_line(daemon, newest, work):
    package = work / "future/triton"
    package.mkdir(parents=True)
    for entry in newest.package().iterdir():
        if entry.suffix == ".py":
            shutil.copy(entry, package)
        elif entry.name != "__pycache__":
            (package / entry.name).symlink_to(entry)
    first = package / "__init__.py"
    first.write_text(re.sub(r"__version__ = .*", "__version__ = '4.0.0'", first.read_text()))
    env, calls = {"PYTHONPATH": package.parent}, ({}, {"block": 32})
    answers = newest.compile(daemon, *calls, env=env, says="Triton 4.0.0 is not a release")
    assert answers == newest.compile(None, *calls, env=env)
    assert counts(daemon) == (0, 0, 2)


def test_each_answer_after_random_edits_is_a_fresh_compile(daemon, checkout):
    seed = int(os.environ.get("KC_SEED", "1"))
    choose = random.Random(seed).choice
    bodies = ["* settings", "+ settings", "* BLOCK * settings"]
    edits = [
        lambda: checkout.edit(factor=choose([2.0, 3.0, 2])),
        lambda: checkout.edit(shift=choose([1.0, 0.5])),
        lambda: write(
            checkout.folder / "kernels.py",
            choose(["", "\n"]) + KERNELS.replace("* settings", choose(bodies)),
        ),
        checkout.forget,
    ]
    options = [{}, {"num_warps": 1}, {"enable_fp_fusion": False}, {"maxnreg": 32}]
    variables = [{}, {}, {"TRITON_DISABLE_LINE_INFO": "1"}, {"DISABLE_PTXAS_OPT": "1"}]
    for step in range(int(os.environ.get("KC_STEPS", "8"))):
        choose(edits)()
        checkout.edit()
        for path in checkout.folder.glob("*.py"):  # ptxas puts their times into the line info
            os.utime(path, (0, 0))
        calls = [{"block": choose([32, 64]), "options": choose(options)} for _ in range(2)]
        env = choose(variables)
        ours, fresh = checkout.compile(daemon, *calls, env=env), checkout.fresh(*calls, env=env)
        assert [*map(without_folder, ours)] == [*map(without_folder, fresh)], (seed, step)
    assert min(counts(daemon)[:2]) > 0


def test_inductors_compile_workers_share_the_cache(daemon, checkout):
    shutil.copy(HERE / "triton_job.py", checkout.folder)
    code = """
import os, sys, triton_job
from torch._inductor.async_compile import AsyncCompile
built = triton_job.answer()
pool = AsyncCompile.process_pool()
assert pool.submit(os.getpid).result() != os.getpid()
again = [pool.submit(triton_job.answer, "kernels", "scale", size) for size in (64, 32, 32)]
print([future.result()["cubin"] == built["cubin"] for future in again])
"""
    env = {"TORCHINDUCTOR_COMPILE_THREADS": 2, "PYTHONPATH": checkout.folder}
    assert finish(checkout.start(daemon, "-c", code, env=env)).stdout == "[True, False, False]\n"
    assert counts(daemon)[0] == 2 and counts(daemon)[1] + daemon.stats()["joined"] == 2
