"""Triton's kernels in manifests."""

import json
import shutil

import pytest
from checkouts import counts
from harness import write
from harness.packages import new_environment
from harness.programs import finish
from harness.wire import MSG, TAG, Client, field

pytestmark = pytest.mark.slow

CALLS = [{}, {"block": 32, "options": {"num_warps": 1, "enable_fp_fusion": False}}, {"arch": 90}]

GLUON = """\
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def fill(x, BLOCK: gl.constexpr):
    gl.store(x + gl.arange(0, BLOCK, layout=gl.BlockedLayout([1], [32], [4], [0])), 1.0)
"""


@pytest.fixture
def manifest(work):
    return work / "job.json"


def record(checkout, node, manifest, *calls, **options):
    return checkout.compile(node, *calls, run=["--record", manifest, "--prefetch", 0], **options)


def test_warm_builds_what_the_job_would_without_the_program(start_daemon, checkout, manifest):
    first, second = start_daemon(), start_daemon()
    recorded = record(checkout, first, manifest, *CALLS, {"kernel": "unassembled"})
    text = manifest.read_text()
    record(checkout, first, manifest, *CALLS)
    assert manifest.read_text() == text

    assert second.json("warm", "--check", manifest, status=1)["missing"] == 3
    hidden = checkout.folder.rename(checkout.folder.with_name("hidden"))
    assert second.json("warm", manifest)["built"] == 3
    hidden.rename(checkout.folder)
    assert second.json("warm", "--check", manifest)["cached"] == 3
    checkout.forget()
    warmed = checkout.compile(second, *CALLS)
    assert counts(second) == (3, 3, 0)
    for ours, theirs in zip(warmed, recorded):
        assert {**ours, "cubin": None} == {**theirs, "cubin": None}


def test_a_warmed_cubin_is_the_jobs_own_with_the_jobs_variables(start_daemon, checkout, manifest):
    first, second = start_daemon(), start_daemon()
    variables = [{}, {"DISABLE_PTXAS_OPT": "1"}, {"TRITON_DISABLE_LINE_INFO": "1"}]
    recorded = [record(checkout, first, manifest, env=env) for env in variables]
    others = {"DISABLE_LLVM_OPT": "1", "TRITON_KERNEL_DUMP": "1", "PTXAS_OPTIONS": "-O0"}
    assert second.json("warm", "--jobs", "1", manifest, env=others)["built"] == 3
    checkout.forget()
    assert [checkout.compile(second, env=env) for env in variables] == recorded
    assert counts(second) == (3, 3, 0)


def test_a_kernel_that_another_node_has_begun_is_put_off(start_daemon, newest, tier, manifest):
    record(newest, start_daemon(), manifest, *CALLS)
    entry = json.loads(manifest.read_text())["recipes"][0]
    spec = field(TAG.KIND, 2) + field(TAG.NAME, entry["name"])
    spec += field(TAG.SOURCE, "\n".join(entry["recipe"]))
    other, node = start_daemon(tier.settings), start_daemon(tier.settings)
    with Client(other) as client:
        assert client.ask(MSG.LOOKUP, field(TAG.SPEC, spec))[0] == MSG.LEASE
        warm = node.spawn("warm", "--jobs", 1, manifest)
        node.await_requests("waiting for another node")
        assert node.stats()["builds"] == 2
    assert finish(warm).stdout.startswith("3 of 3 warm: 3 built")


def test_a_gluon_kernel_is_warmed(start_daemon, newest, manifest):
    first, second = start_daemon(), start_daemon()
    write(newest.folder / "low.py", GLUON)
    call = {"module": "low", "kernel": "fill", "block": 128}
    recorded = record(newest, first, manifest, call)
    assert recorded["cubin"] == newest.fresh(call)["cubin"]
    assert second.json("warm", manifest)["built"] == 1
    assert newest.compile(second, call) == recorded


def test_one_worker_builds_many_and_another_environment_will_do(
    start_daemon, newest, manifest, work
):
    first, second, python = start_daemon(), start_daemon(), newest.python
    newest.python = new_environment(work / "environment", python)
    record(newest, first, manifest, *CALLS)
    shutil.rmtree(work / "environment")
    gone = second.run("warm", manifest, env={"KERNCACHE_PYTHON": "/usr/bin/python3"}, status=1)
    assert "the job's Triton" in gone.stderr

    counting = write(work / "python", f'#!/bin/sh\necho >>"$0.log"\nexec {python} "$@"\n')
    counting.chmod(0o755)
    report = second.json("warm", "--jobs", "1", manifest, env={"KERNCACHE_PYTHON": counting})
    assert report["built"] == 3
    assert (work / "python.log").read_text() == "\n"


def test_what_cannot_be_built_is_said_plainly(start_daemon, newest, manifest, work):
    first, second = start_daemon(), start_daemon()
    library = shutil.copy(newest.package() / "backends/nvidia/lib/libdevice.10.bc", work)
    record(newest, first, manifest, env={"TRITON_LIBDEVICE_PATH": library})
    other_gpu = first.run("warm", "--arch", "sm_80,sm_90", manifest)
    assert "scale for sm_90: Triton made its IR for sm_80" in other_gpu.stderr
    assert other_gpu.stdout.startswith("1 of 2 warm")

    document = json.loads(manifest.read_text())
    document["recipes"][0]["triton"]["ir"] += "nonsense"
    edited = write(work / "edited.json", json.dumps(document))
    assert "the job had ir " in second.run("warm", edited, status=1).stderr
    with open(library, "ab") as file:
        file.write(b"\0\0\0\0")
    assert "the job had toolchain libdevice-" in second.run("warm", manifest, status=1).stderr
    assert second.stats()["entries"] == 0


def test_a_bundle_carries_them(start_daemon, newest, manifest, work):
    first, second = start_daemon(), start_daemon()
    recorded = record(newest, first, manifest)
    newest.compile(first, {"block": 32})
    first.run("export", work / "bundle", "--manifest", manifest)
    second.run("import", work / "bundle")
    newest.forget()
    assert newest.compile(second) == recorded
    assert (second.stats()["entries"], counts(second)) == (1, (0, 1, 0))
