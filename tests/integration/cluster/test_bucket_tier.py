"""What is particular to a tier in a bucket, on a real server."""

import concurrent.futures
import contextlib
import itertools
import shutil
import subprocess
import threading
import time
from email.utils import formatdate, parsedate_to_datetime
from pathlib import Path

import pytest
from harness import ARCH, wait_until, write
from harness.forked import Forked
from harness.gateway import BROKEN, Answer, Gateway, error
from harness.kernels import kernel
from harness.seaweed import keys_of, secret_of
from harness.system import children
from harness.tiers import await_quiet, make_certificate, reserve_port

pytestmark = pytest.mark.slow


def trouble_of(node):
    return node.stats()["cluster"]["trouble"]


def test_each_fault_is_named_and_costs_only_the_sharing(bucket, gateway, start_node, on):
    gateway.intercept = lambda request: Answer(body=b"<html>Welcome</html>")
    with reserve_port() as closed:
        nobody = f"http://127.0.0.1:{closed.getsockname()[1]}"
        faults = {
            "NoSuchBucket": ({"cluster.url": "s3://misspelt/x"}, {}),
            "cannot list the bucket: HTTP 403: AccessDenied": ({}, keys_of("STRANGER")),
            "InvalidAccessKeyId": ({}, keys_of("NOBODY")),
            "SignatureDoesNotMatch": ({}, {"AWS_SECRET_ACCESS_KEY": secret_of("another")}),
            "no credentials": ({}, {"AWS_ACCESS_KEY_ID": None}),
            "connect": ({}, {"AWS_ENDPOINT_URL": nobody}),
            "proxy": (
                {},
                {"http_proxy": nobody.replace("//", "//me:s3cr3t@") + "x", "no_proxy": ""},
            ),
            "check the endpoint": ({}, gateway.env),
        }
        for cause, (settings, env) in faults.items():
            node = start_node(bucket, settings, env=env)
            assert on(node).build("r", "code").code == b"code"
            assert on(node).build("r", "unused").outcome == "hit"
            assert cause in trouble_of(node)
            shown = node.run("stats").stdout + node.log
            assert shown.count(cause) >= 2 and "s3cr3t" not in shown
    assert not bucket.keys()


def test_a_waiter_reads_a_lease_at_most_five_times_a_second(bucket, gateway, start_node, on):
    builder, other = start_node(bucket), start_node(bucket, env=gateway.env)
    with on(builder).claim("r") as lease:
        waiter = Forked(on(other).build, "r", "the waiter's")
        other.await_requests("waiting for another node")
        started, before = time.monotonic(), len(gateway.requests)
        wait_until(lambda: len(gateway.requests) >= before + 8, "some polls")
        assert time.monotonic() - started > 1
        on(builder)
        lease.publish("the builder's")
    assert waiter.result().code == b"the builder's"


def test_doctor_names_a_wrong_bucket(bucket, start_node):
    report = start_node(bucket, {"cluster.url": "s3://misspelt"}).run("doctor", status=1).stdout
    assert "s3://misspelt: " in report and "NoSuchBucket" in report


def test_credentials_for_reading_alone_still_fetch(bucket, gateway, start_node, on, work):
    writer = start_node(bucket)
    reader = start_node(
        bucket, {"cluster.retention": "1s"}, env={**gateway.env, **keys_of("READER")}
    )
    source = write(work / "k.cu", kernel())
    writer.compile(source)
    on(writer).build("r", "code")
    await_quiet(writer, bucket, sent=2)
    before = bucket.keys()
    assert on(reader).build("its own", "code").outcome == "compiled"
    time.sleep(1)  # so that it tries to record its use
    assert on(reader).build("r", "unused").outcome == "fetched"
    reader.run("warm", "--check", "--arch", ARCH, source)
    assert sum(request.path.endswith(".used") for request in gateway.requests) == 1
    assert "refuses writes" in reader.run("stats").stdout
    assert "cannot write to the bucket: HTTP 403: AccessDenied" in trouble_of(reader)
    assert bucket.keys() == before


def test_the_certificate_is_checked(bucket, start_node, on, work):
    own = make_certificate(work / "server.pem", "IP:127.0.0.1")
    other = make_certificate(work / "other.pem", "IP:127.0.0.1")
    with contextlib.closing(Gateway(bucket.seaweed.port, own)) as gateway:

        def start(settings=(), **env):
            return start_node(bucket, settings, env={**gateway.env, **env})

        assert "certificate" in trouble_of(start())
        assert "certificate" in trouble_of(start(AWS_CA_BUNDLE=other))
        assert str(work / "none") in trouble_of(start(AWS_CA_BUNDLE=work / "none"))
        by_name = gateway.url.replace("127.0.0.1", "localhost")
        assert "host name" in trouble_of(start(AWS_CA_BUNDLE=own, AWS_ENDPOINT_URL=by_name))
        assert not gateway.requests

        first = start(AWS_CA_BUNDLE=own)
        second = start({"cluster.ca_file": own}, AWS_CA_BUNDLE=other)
        on(first).build("r", "code")
        assert on(second).build("r", "unused").outcome == "fetched"
        assert not second.stats()["warnings"]
        await_quiet(first, bucket)


def test_passing_faults_are_retried(bucket, gateway, start_node, on):
    faults = itertools.cycle(
        [error(503, "SlowDown"), error(500, "InternalError"), BROKEN, error(400, "RequestTimeout")]
    )
    counts = {}

    def fail_every_other(request):
        count = next(counts.setdefault((request.method, request.path), itertools.count()))
        return None if count % 2 else next(faults)

    gateway.intercept = fail_every_other
    first, second = (start_node(bucket, env=gateway.env) for _ in range(2))
    on(first).build("r", "code")
    await_quiet(first, bucket)
    assert on(second).build("r", "unused").outcome == "fetched"
    assert [node.stats()["cluster"]["failures"] for node in (first, second)] == [0, 0]


def test_a_bucket_that_throttles_or_falls_silent_is_given_up(bucket, gateway, start_node, on):
    node = start_node(bucket, {"cluster.timeout": "1s"}, env=gateway.env)
    gateway.intercept = lambda request: error(503, "SlowDown", "Please reduce your request rate.")
    assert on(node).build("throttled", "code").outcome == "compiled"
    wait_until(lambda: "SlowDown: Please reduce" in trouble_of(node))
    assert not node.stats()["cluster"]["answers"]  # so further misses do not wait for it
    gateway.intercept = lambda request: None
    wait_until(lambda: node.stats()["cluster"]["up"])

    gateway.intercept = lambda request: time.sleep(2)
    assert on(node).build("silent", "code").outcome == "compiled"
    assert node.log.count("out of reach") == 2
    gateway.intercept = lambda request: None
    wait_until(lambda: node.stats()["cluster"]["up"])


def test_a_server_that_fails_all_writes_is_not_retried_at_each_miss(
    bucket, gateway, start_node, on
):
    gateway.intercept = lambda request: request.method == "PUT" and error(500, "InternalError")
    first, second = start_node(bucket), start_node(bucket, env=gateway.env)
    on(first).build("shared", "code")
    await_quiet(first, bucket)
    for number in range(5):
        on(second).build(number, "code")
    assert (
        sum(
            request.path.endswith(".lease") and request.method == "PUT"
            for request in gateway.requests
        )
        == 6 + 4
    )
    assert on(second).build("shared", "unused").outcome == "fetched"


def test_connections_are_kept_and_a_fetch_is_three_reads(bucket, gateway, start_node, on):
    first, second = start_node(bucket), start_node(bucket, env=gateway.env)
    for number in range(10):
        on(first).build(number, f"code {number}")
    await_quiet(first, bucket, sent=10)
    assert {on(second).build(number, "unused").outcome for number in range(10)} == {"fetched"}
    assert [request.method for request in gateway.requests] == ["GET"] * 30
    assert len({request.port for request in gateway.requests}) < 10


@pytest.mark.parametrize("conditions", ["refused", "lost"])
def test_a_lease_survives_a_refusal_of_its_condition(bucket, gateway, start_node, on, conditions):
    losses = [error(409, "ConditionalRequestConflict"), error(412, "PreconditionFailed")]

    def refuse(request):
        if request.headers["if-none-match"] or request.headers["if-match"]:
            return (
                error(501, "NotImplemented") if conditions == "refused" else losses and losses.pop()
            )
        return None

    gateway.intercept = refuse
    first, second = (start_node(bucket, env=gateway.env) for _ in range(2))
    with on(first).claim("r") as lease:
        assert len(bucket.leases()) == 1
        waiter = Forked(on(second).build, "r", "the waiter's")
        second.await_requests("waiting for another node")
        on(first)
        lease.publish("the first's")
    assert waiter.result().code == b"the first's"
    await_quiet(first, bucket)


def test_a_leases_age_is_by_the_servers_clock(bucket, gateway, start_node, on):
    def a_day_behind(request):
        answer = gateway.pass_on(request)
        for name in answer.headers.keys() & {"date", "last-modified"}:
            time_s = parsedate_to_datetime(answer.headers[name]).timestamp()
            answer.headers[name] = formatdate(time_s - 86400, usegmt=True)
        return answer

    gateway.intercept = a_day_behind
    first, second = start_node(bucket), start_node(bucket, env=gateway.env)
    with on(first).claim("r") as lease:
        waiter = Forked(on(second).build, "r", "the waiter's")
        second.await_requests("waiting for another node")
        on(first)
        lease.publish("the first's")
    assert waiter.result().code == b"the first's"


def test_a_purge_goes_through_pages_and_leaves_other_keys(bucket, gateway, start_node):
    ours = [f"{bucket.root}{n % 3:02x}/{n:064x}" for n in range(520)]
    others = [f"{bucket.root}00/{0:064x}.lease", f"{bucket.root}01/notes", f"{bucket.root[:-1]}0/x"]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(bucket.replace, ours, itertools.repeat(b"xy")))
        list(
            pool.map(
                bucket.replace, [f"{key}.used" for key in ours] + others, itertools.repeat(b"")
            )
        )
    node = start_node(bucket, env=gateway.env)
    report = node.json("tier", "--purge")
    assert (report["objects"], report["bytes"]) == (520, 1040)
    assert bucket.seaweed.keys(bucket.root[:-1]) == others
    assert sum("start-after" in request.path for request in gateway.requests) == 1
    assert [each.method for each in gateway.requests if each.method != "GET"] == ["POST"] * 5


def test_a_batch_of_removals_may_take_longer_than_the_timeout(bucket, gateway, start_node):
    bucket.replace(f"{bucket.root}00/{0:064x}", b"xy")
    gateway.intercept = lambda request: request.method == "POST" and time.sleep(1.5)
    node = start_node(bucket, {"cluster.timeout": "1s"}, env=gateway.env)
    assert node.json("tier", "--purge")["objects"] == 1
    assert not bucket.keys() and "out of reach" not in node.log


def test_a_purge_needs_no_batches_and_names_a_refusal(bucket, gateway, start_node, on):
    gateway.intercept = lambda request: request.method == "POST" and error(501, "NotImplemented")
    node = start_node(bucket, env=gateway.env)
    on(node).build("r", "code")
    await_quiet(node, bucket)
    reader = start_node(bucket, env=keys_of("READER"))
    assert "AccessDenied" in reader.run("tier", "--purge", status=3).stderr
    node.run("tier", "--purge")
    assert not bucket.keys()


def test_a_node_runs_one_sweep_at_a_time_and_then_the_one_that_is_due(
    bucket, gateway, start_node, on
):
    sweeps, go_on = [], threading.Event()

    def hold_sweeps(request):
        if request.path.endswith("kerncache-tier-1%2F"):
            sweeps.append(request)
            go_on.wait()

    gateway.intercept = hold_sweeps
    settings = {"cluster.max_size": "512K", "cluster.timeout": "10m"}
    node = start_node(bucket, settings, env=gateway.env)
    try:
        for number in range(5):
            on(node).build(number, "code")
        await_quiet(node, bucket, sent=5)
        assert len(sweeps) == 1
    finally:
        go_on.set()
    wait_until(lambda: len(sweeps) == 2)


def test_what_is_unused_expires_and_what_is_used_or_pinned_stays(bucket, start_node, on, work):
    first, second = (start_node(bucket, {"cluster.retention": "4s"}) for _ in range(2))
    source = write(work / "k.cu", kernel())
    first.run("warm", "--pin", "1h", "--arch", ARCH, source)
    for recipe in ("used", "unused"):
        on(first).build(recipe, "old")
    await_quiet(first, bucket, sent=3)
    orphan = f"{bucket.root}00/{0:064x}.used"
    bucket.replace(orphan, b"")
    time.sleep(6)
    assert on(second).build("used", "").outcome == "fetched"
    wait_until(lambda: len(bucket.keys(".used")) == 3)

    sweeper = start_node(bucket, {"cluster.retention": "5s", "cluster.max_size": "512K"})
    on(sweeper).build("new", "code")
    wait_until(lambda: not bucket.keys(orphan))
    node = start_node(bucket)
    assert [on(node).build(each, "new").code for each in ("used", "unused")] == [b"old", b"new"]
    assert node.compile(source)["outcome"] == "fetched"


def test_libcurl_is_loaded_for_a_bucket_alone(bucket, folder, start_node):
    for tier in (bucket, folder):
        node = start_node(tier)
        assert node.stats()["cluster"]["up"]
        assert ("libcurl" in Path(f"/proc/{node.pid}/maps").read_text()) == (tier is bucket)


def test_a_libcurl_that_is_unfit_is_named(bucket, programs, start_node, on, work):
    source = """struct { int age; const char *version; unsigned number; }
                    info = {0, "7.81.0", 0x75100};
                void *curl_version_info(int age) { return &info; }"""
    library = work / "libcurl.so.4"
    command = [shutil.which("cc"), "-shared", "-fPIC", "-o", library, write(work / "old.c", source)]
    subprocess.run(command, check=True)
    for cause in ("libcurl.so.4 is 7.81.0", "libcurl.so.4: file too short"):
        node = start_node(bucket, env={"LD_LIBRARY_PATH": f"{work}:{programs.library_path()}"})
        assert on(node).build("r", "code").code == b"code"
        assert "needs libcurl 7.87" in trouble_of(node) and cause in trouble_of(node)
        node.stop()
        write(library, "")


def test_a_private_daemon_reaches_the_bucket_by_its_first_callers_variables(
    bucket, start_node, programs, private_dir, work
):
    source, node = write(work / "k.cu", kernel()), start_node(bucket)
    node.compile(source)
    await_quiet(node, bucket)
    assert b"s3cr3t" not in Path(f"/proc/{programs.json('stats')['pid']}/environ").read_bytes()
    programs.run("stop")

    write(
        private_dir / "kerncached.conf", "".join(f"{k} = {v}\n" for k, v in bucket.settings.items())
    )
    assert programs.json("compile", source, "--arch", ARCH)["outcome"] == "fetched"


def test_a_worker_holds_no_credentials_and_no_connection(bucket, start_node, work):
    node = start_node(bucket)
    assert node.stats()["cluster"]["up"]
    node.compile(write(work / "k.cu", kernel()))
    connections = {line.split()[9] for line in Path("/proc/net/tcp").read_text().splitlines()}
    (zygote,) = children(node.pid)
    assert Path(f"/proc/{zygote}/environ").read_bytes() == b""
    held = {str(fd.readlink()).strip("socket:[]") for fd in Path(f"/proc/{zygote}/fd").iterdir()}
    assert not held & connections
