"""How the daemon finds and renews its credentials, region and endpoint, and how it signs."""

import calendar
import contextlib
import hashlib
import json
import os
import re
import subprocess
import time
from email.utils import formatdate
from urllib.parse import parse_qs

import pytest
from harness import ROOT, wait_until, write
from harness.gateway import Answer, Gateway, error
from harness.seaweed import WEED
from harness.tiers import Tier, make_certificate

PEER = os.environ.get("KERNCACHE_TEST_CLOUD")
NEW_LIBCURL = WEED.parent.parent / "lib"

needs_peer = pytest.mark.skipif(not PEER, reason="KERNCACHE_TEST_CLOUD names no Python")


def ask_botocore(question, cases):
    command = [PEER, ROOT / "tests/programs/botocore_peer.py", question]
    return json.loads(subprocess.check_output(command, input=json.dumps(cases), text=True))


def keys(name, token=None):
    lines = f"aws_access_key_id = {name}\naws_secret_access_key = s3cr3t/+{name}\n"
    return lines + (f"aws_session_token = {token}\n" if token else "")


def variables(name, token=None):
    lines = (line.split(" = ") for line in keys(name, token).splitlines())
    return {key.upper(): value for key, value in lines}


def iso(time_s):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time_s))


def printed(name, **more):
    return json.dumps({"Version": 1, "AccessKeyId": name, "SecretAccessKey": "s3cr3t", **more})


class Home:
    """A user's files, and the environment of a daemon that reads them and talks to the stub."""

    def __init__(self, folder, stub, config="", credentials="", **env):
        self.config = write(folder / ".aws/config", config)
        self.credentials = write(folder / ".aws/credentials", credentials)
        usual = {"AWS_CONFIG_FILE": None, "AWS_SHARED_CREDENTIALS_FILE": None, "HOME": str(folder)}
        self.env = {**usual, **stub.env, **env}


@pytest.fixture
def start(start_node, stub, work):
    def start(config="", credentials="", settings=(), **env):
        home = Home(work / f"home {len(homes)} é", stub, config, credentials, **env)
        homes.append(home)
        node = start_node(tier, {"toolchains.search": "no", **dict(settings)}, env=home.env)
        node.home = home
        return node

    homes, tier = [], Tier(work, "s3://builds/a b=é")
    return start


def signer_of(node, stub):
    """Who signs a probe, or else the trouble."""
    tier = node.stats()["cluster"]
    assert "s3cr3t" not in json.dumps(tier) + node.log
    return stub.requests[-1].signer if tier["up"] else tier["trouble"]


@needs_peer
@pytest.mark.slow
def test_settings_are_found_as_botocore_finds_them(start, stub, work):
    program = write(work / "my tools/keys", f"#!/bin/sh\necho '{printed('RUN', SessionToken='t')}'")
    program.chmod(0o755)
    process, url = f'credential_process = "{program}" --for me\n', stub.url
    named, unset = {"AWS_PROFILE": "my job"}, {"AWS_ENDPOINT_URL": None}
    services = (
        f"services = s\nendpoint_url = {url}/all\n[services s]\ns3 =\n endpoint_url = {url}/s3"
    )
    cases = [
        ("", "", variables("ENV")),
        ("", "", {}),
        ("", "", {"AWS_ACCESS_KEY_ID": "HALF"}),
        ("", "", {**variables("ENV"), **named}),
        ("", "[my job]\n", {**variables("ENV"), **named}),
        ("", f"[default]\n{keys('FILE')}", variables("ENV", "token")),
        ("", f"[default]\n{keys('FILE')}", {"AWS_ACCESS_KEY_ID": "", "AWS_SESSION_TOKEN": "stray"}),
        ("", f"[default]\n{keys('FILE')}", named),
        ("", f"[my job]\n{keys('JOB', 'a/b+c==')}[default]\n{keys('FILE')}", named),
        ("", f"[my job]\n{keys('JOB')}", {"AWS_DEFAULT_PROFILE": "my job"}),
        ("", f"[profile x]\n{keys('X')}", {"AWS_PROFILE": "x"}),
        ("", f"[Default]\n{keys('FILE')}", {}),
        ("", f"# a\r\n[default]\r\n; b\r\n{keys('FILE').upper().replace(' = ', ':')}\r\n", {}),
        (f"[x]\n{keys('X')}", "", {"AWS_PROFILE": "x"}),
        (f'[profile  "my job"]\n{keys("JOB")}[default]\nregion = eu-west-1', "", named),
        (f"[profile default]\n{keys('CONFIG')}region=eu-west-1", "", {}),
        (f"[default]\n{keys('CONFIG', 'stray')}", f"[default]\n{keys('FILE')}", {}),
        (f"[default]\n{keys('CONFIG')}{process}", "", {}),
        (f"[default]\n{process}", f"[default]\n{keys('FILE')}", {}),
        ("[default]\nregion = eu-west-1", f"[default]\n{process}region = eu-west-2", {}),
        ("[default]\nregion = eu-west-1", "", {**variables("ENV"), "AWS_DEFAULT_REGION": "auto"}),
        ("[default]\ns3 =\n  region = nested\noutput = json", "", variables("ENV")),
        ("[default]\n  output = json\n  region = eu-west-1", "", variables("ENV")),
        ("", f"[default]\n{keys('FILE')}", {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/config"}),
        (
            f"[x]\n{keys('X')}",
            "",
            {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/config", "AWS_PROFILE": "x"},
        ),
        (f"[default]\nendpoint_url = {url}/all/", "", {**variables("ENV"), **unset}),
        (f"[default]\n{services}", "", {**variables("ENV"), **unset}),
        (f"[default]\n{services}", "", variables("ENV")),
        (
            "[default]\nservices = none",
            "",
            {**variables("ENV"), **unset, "AWS_ENDPOINT_URL_S3": url},
        ),
        ("", "", {**variables("ENV"), "AWS_ENDPOINT_URL_S3": f"{url}/s3"}),
    ]
    ours, environments = [], []
    for config, credentials, env in cases:
        node = start(config, credentials, **env)
        signer = signer_of(node, stub)
        bucket = url + stub.requests[-1].path.split("/a%20b")[0]
        ours.append([*signer, bucket] if isinstance(signer, list) else None)
        environments.append(
            {name: value for name, value in node.home.env.items() if value is not None}
        )
        node.stop()
    assert list(enumerate(ours)) == list(enumerate(ask_botocore("settings", environments)))


def test_files_as_people_save_them(start, stub):
    text = f"\ufeff[ default ]  # mine\r\n{keys('FILE')}region = eu-west-1 ; Ireland"
    assert signer_of(start("", text), stub) == ["FILE", "eu-west-1", None]
    from_echo = {name: f"{value}\n" for name, value in variables("ENV", "t").items()}
    assert signer_of(start(**from_echo, AWS_REGION="auto"), stub) == ["ENV", "auto", "t"]


def test_what_is_wrong_is_named_and_no_secret_is_quoted(start, stub):
    def run(command):
        return f"[default]\ncredential_process = {command}"

    faults = {
        "config:1: it holds a NUL byte; save the file as UTF-8": "[default]\n".encode("utf-16"),
        "config:1: expected a heading such as [default]": keys("A"),
        "config:2: expected [section] or key = value": "[default]\ns3cr3t",
        "default: the secret access key is missing": "[default]\naws_access_key_id = A",
        "the access key id holds a space, a quote": "[default]\n" + keys('"A"'),
        "'eu west' is not the name of a region": "[default]\nregion = eu west",
        "role_arn without web_identity_token_file is not": f"[default]\n{keys('A')}role_arn = r",
        "single sign-on is not supported": "[default]\nsso_account_id = 1",
        "it needs AWS_ROLE_ARN": "[default]\nweb_identity_token_file = /token",
        "cannot read /no/token": "[default]\nweb_identity_token_file = /no/token\nrole_arn = r",
        "a program was not found": run("no-such-program s3cr3t"),
        "it exited with status 3": run("echo s3cr3t && echo s3cr3t >&2 && exit 3"),
        "it printed no JSON object": run("echo s3cr3t"),
        "it printed more than 64 KiB": run("yes s3cr3t"),
        "its Expiration is not a time": run(f"echo '{printed('A', Expiration='tomorrow')}'"),
    }
    for cause, config in faults.items():
        node = start(config)
        assert cause in signer_of(node, stub)
        node.stop()
    with_password = stub.url.replace("//", "//me:s3cr3t@")
    for url in (with_password, stub.url.removeprefix("http://")):
        assert "is not http[s]://HOST" in signer_of(
            start(**variables("A"), AWS_ENDPOINT_URL=url), stub
        )
    assert not stub.requests

    stub.intercept = lambda request: error(400, "InvalidToken", "s3cr3t-token is bad")
    trouble = signer_of(start(**variables("ENV", "s3cr3t-token")), stub)
    assert trouble.endswith("InvalidToken (with the credentials of the daemon's environment)")


def test_keys_that_were_replaced_in_their_file_are_taken(start, stub):
    node = start("", f"[default]\n{keys('OLD')}")
    assert signer_of(node, stub)[0] == "OLD"
    write(node.home.credentials, f"[default]\n{keys('NEW')}")
    stub.intercept = lambda request: request.signer[0] == "OLD" and error(403, "InvalidAccessKeyId")
    wait_until(lambda: signer_of(node, stub)[0] == "NEW")


@pytest.mark.slow
def test_a_program_is_run_again_before_the_end_and_nobody_waits_for_it(start, stub, work):
    output, gate, runs = work / "output", work / "gate", work / "runs"
    write(output, printed("FIRST", Expiration=iso(end_s := time.time() + 7)))
    node = start(f"[default]\ncredential_process = echo >>{runs} && cat {output}")
    assert signer_of(node, stub)[0] == "FIRST"
    os.mkfifo(gate)
    gate.replace(output)
    wait_until(lambda: signer_of(node, stub)[0] == "FIRST" and runs.stat().st_size == 2)
    assert signer_of(node, stub)[0] == "FIRST" and time.time() < end_s
    output.write_text(printed("SECOND"))
    wait_until(lambda: signer_of(node, stub)[0] == "SECOND")
    assert runs.stat().st_size == 2 and "out of reach" not in node.log


def test_a_slow_program_costs_one_timeout(start, stub, on, work):
    os.mkfifo(work / "output")
    config = f"[default]\ncredential_process = cat {work}/output"
    node = start(config, settings={"cluster.timeout": "300ms"})
    assert on(node).build("r", "code").outcome == "compiled"
    assert "credential_process or STS is slow" in node.log
    (work / "output").write_text(printed("LATE"))
    wait_until(lambda: signer_of(node, stub)[0] == "LATE")


@pytest.mark.slow
def test_a_web_identity_token_is_exchanged_and_read_anew(start, stub, work):
    def sts(request):
        if request.path != "/sts":
            return None
        assert not request.headers["authorization"]
        forms.append({name: value for name, (value,) in parse_qs(request.body.decode()).items()})
        token = forms[-1]["WebIdentityToken"]
        if len(forms) == 1:
            return error(400, "IDPCommunicationError")
        if token == "s3cr3t-bad":
            return error(400, "InvalidIdentityToken", f"{token} is bad")
        now_s = time.time() - 86400  # its clock is not ours
        fields = f"""<AccessKeyId>{token[-3:]}</AccessKeyId>
            <SecretAccessKey>s3cr3t</SecretAccessKey>
            <SessionToken>s/t+=</SessionToken><Expiration>{iso(now_s + 4)}</Expiration>"""
        body = f"<Response><Credentials>{fields}</Credentials></Response>"
        return Answer(200, body.encode(), {"date": formatdate(now_s, usegmt=True)})

    forms, stub.intercept = [], sts
    token, role = write(work / "token", "s3cr3t+&ONE\n"), "arn:aws:iam::1:role/a b"
    node = start(
        AWS_WEB_IDENTITY_TOKEN_FILE=token, AWS_ROLE_ARN=role, AWS_ENDPOINT_URL_STS=f"{stub.url}/sts"
    )
    assert signer_of(node, stub) == ["ONE", "us-east-1", "s/t+="]
    assert forms[1] == {
        "Action": "AssumeRoleWithWebIdentity",
        "Version": "2011-06-15",
        "RoleArn": role,
        "RoleSessionName": "kerncache",
        "WebIdentityToken": "s3cr3t+&ONE",
    }
    write(token, "s3cr3t-bad")
    wait_until(lambda: "HTTP 400: InvalidIdentityToken" in signer_of(node, stub))
    write(token, "s3cr3t-TWO")
    wait_until(lambda: signer_of(node, stub)[0] == "TWO")


def test_the_buckets_own_region_is_followed(start, stub):
    moved = error(400, "AuthorizationHeaderMalformed", x_amz_bucket_region="eu-north-1")
    stub.intercept = lambda request: request.signer[1] != "eu-north-1" and moved
    assert signer_of(start(**variables("ENV")), stub) == ["ENV", "eu-north-1", None]


def refuse_other_clocks(request):
    now_s = time.time() + 3600
    signed_s = calendar.timegm(time.strptime(request.headers["x-amz-date"], "%Y%m%dT%H%M%SZ"))
    skewed = error(403, "RequestTimeTooSkewed", date=formatdate(now_s, usegmt=True))
    return abs(signed_s - now_s) > 900 and skewed


def assert_signed_as_by_botocore(stub, secret):
    cases, signatures = [], []
    for request in stub.requests:
        found = re.search(
            r"SignedHeaders=(.*?), ?Signature=(\w+)", request.headers["authorization"]
        )
        signed = {name: ",".join(request.headers.get_all(name)) for name in found[1].split(";")}
        assert {name.lower() for name in request.headers if "amz" in name.lower()} <= signed.keys()
        assert signed["x-amz-content-sha256"] == hashlib.sha256(request.body).hexdigest()
        where = {"method": request.method, "url": stub.url + request.path}
        cases.append({**where, "headers": signed, "secret": secret, "region": request.signer[1]})
        signatures.append(found[2])
    assert ask_botocore("signatures", cases) == signatures


@needs_peer
@pytest.mark.parametrize("libcurl", ["the system's", "new"])
def test_requests_are_signed_rightly_and_a_wrong_clock_is_mended_or_named(start, stub, libcurl):
    if libcurl == "new" and not (NEW_LIBCURL / "libcurl.so.4").exists():
        pytest.skip("KERNCACHE_TEST_SEAWEEDFS names no environment with libcurl")
    env = {"LD_LIBRARY_PATH": NEW_LIBCURL} if libcurl == "new" else {}
    node = start(**variables("ENV", "a/b+c=="), **env)
    assert signer_of(node, stub)[0] == "ENV"
    stub.intercept = refuse_other_clocks
    signer = signer_of(node, stub)
    named = re.search(r"TooSkewed \(this machine's clock is .* behind the server's\)", str(signer))
    assert signer[0] == "ENV" or (named and libcurl != "new")
    assert_signed_as_by_botocore(stub, "s3cr3t/+ENV")


@pytest.mark.parametrize("place", ["file", "folder"])
def test_another_libcurl_than_the_systems_finds_its_authorities(programs, work, place):
    if not (NEW_LIBCURL / "libcurl.so.4").exists():
        pytest.skip("KERNCACHE_TEST_SEAWEEDFS names no environment with libcurl")
    own = make_certificate(work / "server.pem", "IP:127.0.0.1")
    if place == "file":
        write(work / "certs/ca-certificates.crt", own.read_bytes())
    else:
        name = subprocess.check_output(
            ["openssl", "x509", "-hash", "-noout", "-in", own], text=True
        )
        for each in [name.strip(), *(f"{number:08}" for number in range(40))]:
            write(work / f"certs/{each}.0", own.read_bytes())
    settings = Tier(work, "s3://builds").settings
    write(work / "kerncached.conf", "".join(f"{k} = {v}\n" for k, v in settings.items()))
    script = """mount --bind "$1/certs" /etc/ssl/certs
        LD_LIBRARY_PATH=$2 kerncached --detach --dir "$1"
        until [ -S "$1/socket" ]; do sleep 0.05; done
        kerncache stats --json; kerncache stop >&2"""
    with contextlib.closing(Gateway(certificate=own)) as stub:
        env = {**stub.env, **variables("ENV"), "KERNCACHE_SOCKET": work / "socket"}
        done = programs.run_with_own_mounts(script, work, NEW_LIBCURL, env=env)
    assert json.loads(done.stdout)["cluster"]["trouble"] == "" and stub.requests
