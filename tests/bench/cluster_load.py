"""What 1,000 cold nodes ask of each backend, for a job of 2,000 kernels and 500 MB.

One node runs the prolog on 200 entries of 250 kB, through a proxy or a FUSE file system that counts
requests and bytes. The rows multiply that. The entries were used within the last minute, as all
but the first node find them. Valkey's CPU time is by its own counters.
A minute is the prolog's limit.
"""

from harness.latency import far
from harness.many_entries import publish
from harness.tiers import Server
from rows import report
from stage import open_stage, open_tiers

NODES, KERNELS, ENTRY_BYTES, MEASURED, DELAY_S = 1000, 2000, 250_000, 200, 0.002
ALL = NODES * KERNELS

# Requests a second to compare with. Only S3's is a stated limit, and that is for one prefix.
RATES = {"a server": 100_000, "a folder": 100_000, "a bucket": 5500}


def cpu_s(server):
    return sum(float(server.info()[name]) for name in ("used_cpu_sys", "used_cpu_user"))


def measure(stage, name, tier):
    manifest = stage.folder / "job.json"
    publish(stage.daemon(tier.settings), manifest, MEASURED, ENTRY_BYTES)
    before_s = cpu_s(tier) if isinstance(tier, Server) else 0
    with far(tier, DELAY_S) as link:
        node = stage.daemon(link.settings, env=link.env)
        node.run("warm", "--check", manifest)
        node.stop()

    each, rate = link.requests / MEASURED, RATES[name]
    note = f"{each:.1f} for an entry"
    note += f", on {link.connections} connections a node" if link.connections else ""
    peer = f"a minute at {rate:,} a second"
    report(f"requests to {name}", ALL * each / 1e6, peer, 60 * rate / 1e6, "million", note=note)
    each = link.answered_bytes / MEASURED
    note = f"{each / 1e3:.1f} kB for an entry"
    report(f"bytes from {name}", ALL * each / 1e9, "a minute of 100 Gb/s", 750, "GB", note=note)
    if isinstance(tier, Server):
        each = (cpu_s(tier) - before_s) / MEASURED
        note = f"{each * 1e6:.0f} µs for an entry"
        report(f"CPU time of {name}", ALL * each, "a minute of one core", 60, "s", note=note)


with open_stage() as stage:
    for name, tier in open_tiers(stage).items():
        measure(stage, name, tier)
