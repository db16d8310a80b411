"""What users stored with each release must open whole. record.py makes the samples."""

import gzip
import json
import re
import shutil
import sys
from pathlib import Path

import pytest
import release_job
from harness import needs_root, write
from harness.kernels import mark_of
from harness.nvrtc import copy_toolkit, wheel_environment
from harness.tiers import Folder


@pytest.fixture
def open_store(samples, use_daemon, work):
    def start(name):
        write(work / "store/store.db", gzip.decompress((samples / name).read_bytes()))
        return use_daemon({}, "--private", "--dir", work / "store")

    return start


@pytest.fixture(params=["store", "bundle", "tier"])
def first_outcome(request, samples, open_store, use_daemon, work):
    """Starts a daemon that has a sample's two entries, and says how it first serves one."""
    release_job.write_files(work)
    if request.param == "tier":
        tier = Folder(work)
        shutil.unpack_archive(samples / "tier.tar.gz", tier.path)
        use_daemon(tier.settings, "--private")
        return "fetched"
    if request.param == "store":
        daemon = open_store("store.db.gz")
    else:
        daemon = use_daemon({}, "--private")
        assert daemon.json("import", samples / "bundle.kcb")["added"] == 2
    assert daemon.json("verify") == {"checked": 2, "damaged": 0}
    return "hit"


def test_a_callers_build_is_served(first_outcome, library, work):
    result = release_job.build_recipe(library, work)
    assert (result.outcome, result.code) == (first_outcome, release_job.ARTIFACT)

    write(work / "absent.h", "")
    assert release_job.build_recipe(library, work).outcome == "compiled"


def test_a_kernel_is_served(first_outcome, library, work):
    nvrtc = copy_toolkit(work / "nvrtc", wheel_environment(11))
    result = release_job.compile_kernel(library, work, nvrtc)
    assert (result.outcome, mark_of(result.code)) == (first_outcome, "from the header")
    assert result.names == {"fill<4>": "_Z4fillILi4EEvPi"}


@needs_root  # whose entries the sample has
def test_an_extensions_entries_are_listed_verified_and_exported(open_store, start_daemon, work):
    def keys(daemon):
        return {entry["name"]: entry["key"] for entry in daemon.json("ls")["entries"]}

    daemon, other = open_store("job.db.gz"), start_daemon()
    assert keys(daemon).keys() == {"fill.cu", "answer.cpp.o", "answer.so"}
    assert daemon.json("verify") == {"checked": 3, "damaged": 0}
    assert daemon.json("export", work / "bundle")["entries"] == 3
    assert other.json("import", work / "bundle")["added"] == 3
    assert keys(other) == keys(daemon)


def test_a_manifests_kernel_warms_and_its_job_hits(samples, use_daemon, work):
    release_job.write_files(work)
    nvrtc = copy_toolkit(work / "nvrtc", wheel_environment(11))
    manifest = json.loads((samples / "job.json").read_text().replace("/opt/nvrtc", str(nvrtc)))
    del manifest["extensions"]
    daemon = use_daemon({}, "--private")
    assert daemon.json("warm", write(work / "job.json", json.dumps(manifest)))["built"] == 1

    job = ["run", "--", sys.executable, "-c", release_job.KERNEL_JOB]
    daemon.run(*job, cwd=work, env={"KERNCACHE_NVRTC": nvrtc})
    assert (daemon.stats()["builds"], daemon.stats()["hits"]) == (1, 1)


@pytest.mark.slow
def test_a_manifests_extension_warms(samples, daemon, work):
    """With this machine's PyTorch and compiler. test_side_by_side.py has the job's hit."""
    release_job.write_files(work)
    python = release_job.torch_python()
    torch = next(Path(python).parents[1].glob("lib/python3*/site-packages/torch"))
    text = re.sub(r"/opt/venv/lib/[^\"]*?/torch", str(torch), (samples / "job.json").read_text())
    (entry,) = json.loads(text)["extensions"]
    del entry["compilers"]
    manifest = {"version": 1, "extensions": [{**entry, "python": python}]}
    path = write(work / "job.json", json.dumps(manifest))
    assert daemon.json("warm", path, env={"TMPDIR": work})["built"] == 1
    assert daemon.json("warm", "--check", path, env={"TMPDIR": work})["cached"] == 1


@pytest.mark.slow
def test_a_manifest_with_every_kind_of_entry_is_read(samples, daemon, work):
    path = shutil.copytree(samples / "every-kind", work / "job") / "job.json"
    report = daemon.json("warm", "--check", path, status=1)
    assert [entry["name"] for entry in report["entries"]] == [
        "example for sm_80",
        "fill.cu for sm_90a",
        "kernel.cu for sm_80",
        "own.cu for sm_80",
        "host.cu for sm_80",
        "scale.cu for sm_80",
    ]

    # This machine's compilers take the place of those that it names.
    manifest = json.loads(path.read_text())
    for entry in manifest["kernels"] + manifest["extensions"]:
        for key in ("toolchain", "nvrtc", "nvcc", "compilers"):
            entry.pop(key, None)
    write(path, json.dumps(manifest))
    assert daemon.json("warm", "--check", path, status=1)["missing"] == 6
    del manifest["extensions"]
    assert daemon.json("warm", write(path, json.dumps(manifest)))["built"] == 5
