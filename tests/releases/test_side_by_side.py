"""Each release's own programs, beside today's, on one daemon, store, bundle and tier."""

import contextlib
import functools

import pytest
import release_job
from harness import BOB, CAROL, Daemon, needs_root, write
from harness.forked import Forked
from harness.include_folders import write_project
from harness.kernels import kernel, mark_of
from harness.library import Library
from harness.nvrtc import TOOLKIT
from harness.programs import finish
from harness.tiers import Folder, Server, await_quiet

pytestmark = pytest.mark.slow

HOST_CODE = "#include <string>\n" + kernel()  # which only nvcc builds


@pytest.fixture(params=["old then new", "new then old"])
def first_and_second(request, old, programs):
    return (old, programs) if request.param == "old then new" else (programs, old)


@pytest.fixture
def start(work, monkeypatch):
    """start(programs, name) gives their daemon on the store of that name, for this process too."""

    def start(programs, name="node", settings=(), arguments=("--private",)):
        (work / name).mkdir(exist_ok=True)
        daemon = Daemon(programs, work / name, settings, arguments).start()
        started.callback(lambda: daemon.process and daemon.stop())
        monkeypatch.setenv("KERNCACHE_SOCKET", str(daemon.socket))
        return daemon

    release_job.write_files(work)
    with contextlib.ExitStack() as started:
        yield start


def outcomes(programs, work):
    """Of a kernel and of a caller's build, asked for by these programs' library."""
    compiled = release_job.compile_kernel(Library(programs), work, TOOLKIT)
    built = release_job.build_recipe(Library(programs), work)
    assert (mark_of(compiled.code), built.code) == ("from the header", release_job.ARTIFACT)
    return {compiled.outcome, built.outcome}


def run_job(programs, work, *arguments):
    """The harness's library path differs between the two, and would reach an extension's key."""
    job = release_job.torch_python(), "-c", release_job.KERNEL_JOB + release_job.EXTENSION_JOB
    env = {"LD_LIBRARY_PATH": None, "TMPDIR": work, "TORCH_EXTENSIONS_DIR": work / "extensions"}
    programs.run("run", *arguments, "--", *job, cwd=work, env=env)


def builds_during(daemon, action):
    before = daemon.stats()
    action()
    after = daemon.stats()
    assert after["builds"] + after["hits"] > before["builds"] + before["hits"]
    return after["builds"] - before["builds"]


def test_a_store_goes_from_one_to_the_other(first_and_second, start, work):
    first, second = first_and_second
    daemon = start(first)
    assert outcomes(first, work) == {"compiled"}
    assert outcomes(second, work) == {"hit"}
    keys = {entry["key"] for entry in daemon.json("ls")["entries"]}
    daemon.stop()

    daemon = start(second)
    assert daemon.json("verify") == {"checked": 2, "damaged": 0}
    for programs in first_and_second:
        assert {entry["key"] for entry in programs.json("ls")["entries"]} == keys
        assert outcomes(programs, work) == {"hit"}


def test_a_bundle_goes_from_one_to_the_other(first_and_second, start, work):
    first, second = first_and_second
    exporter = start(first)
    outcomes(first, work)
    exporter.run("export", work / "bundle")
    assert start(second, "other").json("import", work / "bundle")["added"] == 2
    assert outcomes(second, work) == {"hit"}


@pytest.mark.parametrize("backend", ["folder", "server"])
def test_nodes_of_both_share_a_tier(first_and_second, start, work, backend):
    first, second = first_and_second
    with contextlib.closing(Server(work)) as server:
        tier = server.start() if backend == "server" else Folder(work)
        builder = start(first, "builder", tier.settings)
        outcomes(first, work)
        await_quiet(builder, tier, sent=2)
        start(second, "fetcher", tier.settings)
        assert outcomes(second, work) == {"fetched"}


def test_commands_work_on_the_others_daemon(first_and_second, old, programs, start, work):
    first, second = first_and_second
    daemon = start(first)
    outcomes(first, work)
    for command in ("stats", "ls", "ps", "log", "verify", "gc"):
        assert old.json(command).keys() <= programs.json(command).keys()
        second.run(command)
    assert second.json("export", work / "bundle")["entries"] == 2
    assert second.json("stop")["pid"] == daemon.pid
    daemon.wait()


def test_an_old_daemon_refuses_what_it_could_mistake(old, programs, start, work):
    daemon = start(old)
    outcomes(old, work)
    key = daemon.json("ls")["entries"][0]["key"]
    selections = ["--user", 0], ["--publisher", 0], ["--kind", "triton"], ["--key", key]
    asks = [["gc", *each, *more] for each in (*selections, ["--force"]) for more in (["--all"], [])]
    for ask in (*asks[:-1], ["unpin", "--all"], ["cancel", 1], ["tier", "--purge"]):
        assert "upgrade the daemon" in programs.run(*ask, status=3).stderr
    assert daemon.stats()["entries"] == 2
    warm = "warm", write(work / "k.cu", kernel()), "--arch", "sm_80", "--pin", 0
    assert "no pin was lifted" in programs.run(*warm).stderr
    assert programs.json("gc", "--all")["removed"] == 3


@needs_root
def test_a_publisher_is_known_or_unknown_whoever_opens_the_store(old, programs, start):
    def start_shared(programs, trusted=CAROL):
        return start(programs, "node", {"server.trusted_publishers": trusted}, ())

    def builder(recipe, user):
        return int(Forked(Library(programs).build, recipe, user, user=user).result().code)

    daemon = start_shared(programs)
    assert [builder(recipe, CAROL) for recipe in ("new", "removed")] == [CAROL] * 2
    daemon.stop()

    # The old daemon gives the id of the entry that it removes to the next.
    daemon = start_shared(old)
    assert builder("new", BOB) == CAROL
    daemon.run("gc", "--all", user=CAROL)
    assert builder("old", CAROL) == CAROL
    daemon.stop()

    daemon = start_shared(programs, "")
    assert [entry["publisher"] for entry in daemon.json("ls")["entries"]] == [CAROL, "unknown"]
    assert (builder("new", BOB), builder("old", BOB)) == (BOB, CAROL)
    assert daemon.json("gc", "--publisher", "unknown")["removed"] == 1
    assert builder("old", BOB) == BOB


def test_extensions_and_nvcc_kernels_of_both_share_a_store(old, programs, start, work):
    """Each may have keys of its own for these, so each builds them once."""

    def use(client):
        run_job(client, work)
        report = client.json("compile", work / "host.cu", "--arch", "sm_80", env=same_path)
        assert report["toolchain"].startswith("nvcc")

    same_path = {"LD_LIBRARY_PATH": None}
    write(work / "host.cu", HOST_CODE)
    daemon = start(old)
    use(old)
    daemon.stop()
    daemon = start(programs)
    assert builds_during(daemon, functools.partial(use, old)) == 0
    use(programs)
    entries = daemon.stats()["entries"]
    daemon.stop()

    daemon = start(old)
    assert daemon.json("verify") == {"checked": entries, "damaged": 0}
    for client in (old, programs):
        assert builds_during(daemon, functools.partial(use, client)) == 0


def test_nodes_of_both_releases_warm_one_manifest_through_a_tier(old, programs, start, work):
    sources = [write(work / f"k{number}.cu", kernel(number)) for number in range(12)]
    pairs = [(old, old), (old, programs), (programs, old), (programs, programs)]
    nodes = [start(daemon, str(n), Folder(work).settings) for n, (_, daemon) in enumerate(pairs)]
    warms = [
        client.spawn("warm", "--arch", "sm_80", *sources, env=node.env)
        for (client, _), node in zip(pairs, nodes)
    ]
    assert all(finish(warm).stdout.startswith("12 of 12 warm") for warm in warms)
    assert sum(node.stats()["builds"] for node in nodes) == 12


def test_an_old_daemon_grants_a_lease_without_asking_for_memory(old, programs, start, work):
    daemon = start(old, arguments=())
    for _ in range(2):
        programs.run("gcc", "-c", write(work / "a.c", "int a;"), "-o", work / "a.o")
    assert (daemon.stats()["builds"], daemon.stats()["hits"]) == (1, 1)


def test_an_old_manifest_warms_and_then_the_job_hits(old, programs, start, work):
    start(old, "recorder")
    run_job(old, work, "--record", "job.json")
    daemon = start(programs)
    env = {"LD_LIBRARY_PATH": None, "TMPDIR": work}
    assert daemon.json("warm", work / "job.json", env=env)["built"] == 2
    assert builds_during(daemon, lambda: run_job(programs, work)) == 0


@pytest.mark.parametrize("seed", range(3))
def test_include_folders_give_one_key_whoever_asks_and_builds(old, programs, start, work, seed):
    source, options = write_project(work / "project", seed)
    leasing = {"toolchains.search": "no"}
    pairs = [(old, old, {}), (old, programs, {}), (programs, old, {}), (programs, programs, {})]
    results = set()
    for number, (client, daemon, settings) in enumerate([*pairs, (programs, old, leasing)]):
        start(daemon, str(number), settings)
        result = Library(client).compile(source, None, options, nvrtc=TOOLKIT)
        results.add((result.outcome, result.key, result.digest))
    assert len(results) == 1
