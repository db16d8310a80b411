"""Keeps samples of what the built release writes and says, in a folder named after it.

    KERNCACHE_TEST_NVRTC11=ENV/bin/python KERNCACHE_TEST_TORCH_NEW=ENV/bin/python \\
        PYTHONPATH=tests python tests/releases/record.py

Run it as root for each release, and write the release's commit into the file `commit` there. It
adds only the samples that are missing: none is ever recorded again. KC_BUILD_DIR names the build.
"""

import gzip
import io
import json
import os
import socket
import tarfile
import tempfile
import threading
import time
from pathlib import Path

import release_job
from harness import Daemon, Programs
from harness.library import Library
from harness.nvrtc import copy_toolkit, wheel_environment
from harness.tiers import Folder, await_quiet
from harness.wire import FRAME, MSG

NAMES = {number: name for name, number in vars(MSG).items()}
SETTLING_S = 4  # until a file's stamp is trusted


def relay(source, target, label, messages):
    with source.makefile("rb") as stream:
        while head := stream.read(FRAME.size):
            _, _, kind, size = FRAME.unpack(head)
            whole = head + stream.read(size)
            if kind not in (MSG.WAIT, MSG.HEARTBEAT):
                messages.append({**label, "type": NAMES[kind], "hex": whole.hex()})
            target.sendall(whole)


def eavesdrop(listener, daemon, messages):
    for number in range(100):
        client, server = listener.accept()[0], socket.socket(socket.AF_UNIX)
        server.connect(str(daemon.socket))
        for sender, ends in {"client": (client, server), "daemon": (server, client)}.items():
            label = {"connection": number, "from": sender}
            threading.Thread(target=relay, args=(*ends, label, messages), daemon=True).start()


def record_conversation(programs, work):
    """Each request twice, a miss and then a hit, by a client that has no NVRTC of its own."""
    daemon = start_daemon(programs, work / "conversation", {})
    listener, messages = socket.create_server(str(work / "relay"), family=socket.AF_UNIX), []
    threading.Thread(target=eavesdrop, args=(listener, daemon, messages), daemon=True).start()
    os.environ["KERNCACHE_SOCKET"] = str(work / "relay")
    for request in 2 * [release_job.compile_kernel] + 2 * [release_job.build_recipe]:
        request(Library(programs), work)
    programs.run("stats")
    daemon.stop()
    return ["".join(json.dumps(message) + "\n" for message in messages).encode()]


def record_store(programs, work):
    daemon = publish_entries(programs, work, "kept", {})
    daemon.stop()
    return [compressed_store(daemon)]


def record_bundle_and_tier(programs, work):
    tier = Folder(work)
    daemon = publish_entries(programs, work, "node", tier.settings)
    await_quiet(daemon, tier, sent=2)
    daemon.run("export", work / "bundle")
    daemon.stop()
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path in tier.path.iterdir():
            tar.add(path, path.name)
    return [(work / "bundle").read_bytes(), gzip.compress(archive.getvalue(), mtime=0)]


def record_job(programs, work):
    """The job runs with mounts of its own, so that no path of this machine is recorded."""
    script = """
        mount -t tmpfs none /opt && mount -t tmpfs none /var/tmp
        mkdir /opt/venv /opt/python /opt/nvrtc /opt/job
        mount --bind "$("$1/bin/python" -c 'import sys; print(sys.base_prefix)')" /opt/python
        mount --bind "$1" /opt/venv && mount --bind nvrtc /opt/nvrtc && mount --bind . /opt/job
        shift && cd /opt/job
        env -i PATH=/usr/bin:/bin HOME=/opt/job TMPDIR=/var/tmp PYTHONHOME=/opt/python \\
            KERNCACHE_SOCKET="$KERNCACHE_SOCKET" KERNCACHE_NVRTC=/opt/nvrtc "$@"
    """
    daemon = start_daemon(programs, work / "job", {"server.trusted_publishers": 0})
    environment = Path(release_job.torch_python()).parents[1]
    job = ["/opt/venv/bin/python", "-c", release_job.KERNEL_JOB + release_job.EXTENSION_JOB]
    command = [programs.bin / "kerncache", "run", "--record", "job.json", "--", *job]
    programs.run_with_own_mounts(script, environment, *command, env=daemon.env, cwd=work)
    daemon.stop()
    return [(work / "job.json").read_bytes(), compressed_store(daemon)]


RECORDERS = {
    record_conversation: ["conversation.jsonl"],
    record_store: ["store.db.gz"],
    record_bundle_and_tier: ["bundle.kcb", "tier.tar.gz"],
    record_job: ["job.json", "job.db.gz"],
}


def start_daemon(programs, folder, settings):
    folder.mkdir()
    return Daemon(programs, folder, settings).start()


def publish_entries(programs, work, name, settings):
    """Gives a daemon with a kernel and a caller's build that serve every user."""
    settings = {"server.trusted_publishers": 0, "toolchains.paths": work / "nvrtc", **settings}
    daemon = start_daemon(programs, work / name, settings)
    os.environ.update(daemon.env)
    release_job.compile_kernel(Library(programs), work, work / "nvrtc")
    release_job.build_recipe(Library(programs), work)
    return daemon


def compressed_store(daemon):
    return gzip.compress((daemon.dir / "store.db").read_bytes(), mtime=0)


def main(work):
    programs = Programs(work)
    copy_toolkit(work / "nvrtc", wheel_environment(11))
    for name in ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "VIRTUAL_ENV", "CONDA_PREFIX"):
        os.environ.pop(name, None)
    os.environ["PATH"] = os.defpath
    release_job.write_files(work)
    time.sleep(SETTLING_S)

    samples = Path(__file__).parent / programs.run("--version").stdout.split()[1]
    samples.mkdir(exist_ok=True)
    for record, names in RECORDERS.items():
        if not (samples / names[0]).exists():
            for name, content in zip(names, record(programs, work)):
                (samples / name).write_bytes(content)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
