"""SeaweedFS on loopback, as a real server of S3."""

import contextlib
import hashlib
import hmac
import http.client
import json
import os
import subprocess
import time
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from .programs import TIMEOUT_S
from .system import wait_until, write
from .tiers import reserve_port

WEED = Path(os.environ.get("KERNCACHE_TEST_SEAWEEDFS", "/nonexistent"), "bin/weed")

# Each name is also its access key id.
IDENTITIES = {
    "WRITER": ["Admin", "Read", "List", "Write"],
    "SECOND": ["Read", "List", "Write"],
    "READER": ["Read", "List"],
    "STRANGER": ["Read:another-bucket"],
}


def secret_of(identity):
    return f"s3cr3t/of+{identity}"


def keys_of(identity):
    return {"AWS_ACCESS_KEY_ID": identity, "AWS_SECRET_ACCESS_KEY": secret_of(identity)}


def signed_headers(method, path, query, host):
    """By Signature Version 4."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = {"host": host, "x-amz-content-sha256": "UNSIGNED-PAYLOAD", "x-amz-date": now}
    names, scope = ";".join(headers), f"{now[:8]}/us-east-1/s3/aws4_request"
    lines = [f"{name}:{value}" for name, value in headers.items()]
    request = "\n".join([method, path, query, *lines, "", names, "UNSIGNED-PAYLOAD"])
    text = "\n".join(["AWS4-HMAC-SHA256", now, scope, hashlib.sha256(request.encode()).hexdigest()])
    key = f"AWS4{secret_of('WRITER')}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    signature = f"Credential=WRITER/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    return {**headers, "authorization": f"AWS4-HMAC-SHA256 {signature}"}


def reserve_pair():
    """SeaweedFS takes a server's port for gRPC to be 10,000 above its other."""
    while True:
        second = reserve_port()
        with contextlib.suppress(OSError):
            return reserve_port(second.getsockname()[1] - 10000), second
        second.close()


class Seaweed:
    BUCKET = "builds"

    def __init__(self, folder, address="127.0.0.1"):
        self.folder, self.address, self.process = folder, address, None
        self.reserved = {}
        for part in ("master", "volume", "filer", "s3"):
            self.reserved[f"{part}.port"], self.reserved[f"{part}.port.grpc"] = reserve_pair()
        self.port = self.reserved["s3.port"].getsockname()[1]
        self.env = {
            "AWS_ENDPOINT_URL": f"http://{address}:{self.port}",
            "no_proxy": "*",
            **keys_of("WRITER"),
        }

    def start(self):
        identities = [
            {
                "name": name,
                "credentials": [{"accessKey": name, "secretKey": secret_of(name)}],
                "actions": actions,
            }
            for name, actions in IDENTITIES.items()
        ]
        options = {
            **{name: reserved.getsockname()[1] for name, reserved in self.reserved.items()},
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": self.folder,
            "master.telemetry": "false",
            "master.raftHashicorp": "true",  # which elects itself sooner
            "master.electionTimeout": "100ms",
            "master.heartbeatInterval": "50ms",
            "volume.minFreeSpace": 0,
            "filer.localSocket": self.folder / "filer.socket",
            "s3": "true",
            "s3.ip.bind": self.address,
            "s3.config": write(self.folder / "s3.json", json.dumps({"identities": identities})),
            "s3.localSocket": self.folder / "s3.socket",
            "s3.port.iceberg": 0,
        }
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [WEED, "server", *(f"-{name}={value}" for name, value in options.items())],
                cwd=self.folder,
                env={"HOME": self.folder, "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},
                stdout=log,
                stderr=log,
            )
        wait_until(self.is_up, "SeaweedFS")
        for _ in range(2):  # its master then warms up for 15 s, which the second write waits for
            self.ask("PUT", "first", b"x")
        return self

    def is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with contextlib.suppress(ConnectionError):
            return self.send("PUT")[0] == 200

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        for reserved in self.reserved.values():
            for left in Path("/tmp").glob(f"seaweedfs-*-{reserved.getsockname()[1]}.sock"):
                left.unlink()
            reserved.close()

    def send(self, method, key="", body=b"", query=""):
        host, path = f"{self.address}:{self.port}", quote(f"/{self.BUCKET}/{key}".rstrip("/"))
        with contextlib.closing(http.client.HTTPConnection(host, timeout=TIMEOUT_S)) as connection:
            headers = signed_headers(method, path, query, host)
            connection.request(method, f"{path}?{query}", body, headers)
            answer = connection.getresponse()
            return answer.status, answer.read()

    def ask(self, *arguments, **options):
        status, body = self.send(*arguments, **options)
        assert status // 100 == 2, body
        return body

    def keys(self, prefix):
        keys, more = [], True
        while more:
            query = f"list-type=2&prefix={quote(prefix, '')}"
            query += f"&start-after={quote(keys[-1], '')}" if keys else ""
            page = ElementTree.fromstring(self.ask("GET", query=query))
            keys += [key.text for key in page.findall("{*}Contents/{*}Key")]
            more = page.findtext("{*}IsTruncated") == "true"
        return keys
