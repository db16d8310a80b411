"""The daemon's CPU time for a TLS connection to a bucket, up to the check of its certificate.

Each thread of the tier has a connection, and each connection reads the authorities. The peer is the
same daemon, given the system's file of them as AWS_CA_BUNDLE.
"""

import contextlib
import os

from harness.gateway import Gateway
from harness.seaweed import keys_of
from harness.system import cpu_seconds
from harness.tiers import Tier, make_certificate
from rows import report
from stage import open_stage

AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
DAEMONS = 20


def first_connection_ms(stage, env):
    os.environ.update(env)
    settings = {**Tier(stage.folder, "s3://builds").settings, "toolchains.search": "no"}
    total_s = 0
    for _ in range(DAEMONS):
        daemon = stage.daemon(settings)
        before_s = cpu_seconds(daemon.pid)
        assert "certificate" in daemon.stats()["cluster"]["trouble"]
        total_s += cpu_seconds(daemon.pid) - before_s
    return total_s * 1000 / DAEMONS


def main():
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    with open_stage() as stage:
        certificate = make_certificate(stage.folder / "server.pem", "IP:127.0.0.1")
        with contextlib.closing(Gateway(certificate=certificate)) as gateway:
            env = {**gateway.env, **keys_of("WRITER"), "HOME": str(stage.folder)}
            ours = first_connection_ms(stage, env)
            peer = first_connection_ms(stage, {"AWS_CA_BUNDLE": AUTHORITIES})
    report("first connection, libcurl's loading included", ours, "one file", peer, "ms")


if __name__ == "__main__":
    main()
