"""The cluster tier's backends, with what their operator can do to them."""

import contextlib
import os
import select
import socket
import subprocess
import threading

from .programs import TIMEOUT_S
from .system import wait_until, write

SERVER = os.environ.get("KERNCACHE_TEST_SERVER", "redis-server")  # or a valkey-server


def write_secret(path, secret="0123456789abcdef" * 2):
    write(path, secret).chmod(0o600)
    return path


def make_certificate(path, subject):
    """Self-signed, with its key in the same file."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout -"
    names = ["-subj", f"/CN={path.stem}", "-addext", f"subjectAltName={subject}"]
    return write_secret(path, subprocess.check_output([*command.split(), *names]))


class Tier:
    def __init__(self, folder, url):
        self.key_file = write_secret(folder / "cluster.key")
        # Patient, so that a busy machine is not taken for a dead server or node.
        self.settings = {
            "cluster.url": url,
            "cluster.key_file": self.key_file,
            "cluster.timeout": "1m",
            "cluster.lease": "1m",
        }


class Folder(Tier):
    def __init__(self, folder):
        self.path = folder / "the tiér"
        super().__init__(folder, f"file://{self.path}")

    def objects(self):
        return [path for path in self.path.glob("*/*/**/*") if path.is_file() and not path.suffix]

    def leases(self):
        return list(self.path.glob("*/*/*/lease.*"))

    def read(self, name):
        return name.read_bytes()

    def replace(self, name, content):
        name.write_bytes(content)

    def remove(self, name):
        name.unlink()


class Bucket(Tier):
    """A prefix of its own on a Seaweed. A daemon needs `env` besides the settings."""

    def __init__(self, folder, seaweed):
        self.seaweed, self.env = seaweed, seaweed.env
        prefix = f"{folder.name}/the tiér & 100%"
        self.root = f"{prefix}/kerncache-tier-1/"
        super().__init__(folder, f"s3://{seaweed.BUCKET}/{prefix}")

    def keys(self, part=""):
        return [key for key in self.seaweed.keys(self.root) if part in key]

    def objects(self):
        return [key for key in self.keys() if "." not in key.removeprefix(self.root)]

    def leases(self):
        return self.keys(".lease")

    def read(self, name):
        return self.seaweed.ask("GET", name)

    def replace(self, name, content):
        self.seaweed.ask("PUT", name, content)

    def remove(self, name):
        self.seaweed.ask("DELETE", name)


def read_reply(stream):
    line = stream.readline()[:-2]
    kind, rest = line[:1], line[1:]
    assert kind != b"-", rest
    if kind == b"*":
        return [read_reply(stream) for _ in range(int(rest))]
    if kind == b"$":
        return stream.read(int(rest) + 2)[:-2] if int(rest) >= 0 else None
    return int(rest) if kind == b":" else rest


def reserve_port(port=0):
    """A server can listen on it while the socket is open, but nobody is given it by chance."""
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind(("127.0.0.1", port))
    return reserved


class Server(Tier):
    """A real server on loopback. The tests' own commands go through its Unix socket."""

    def __init__(self, folder):
        self.folder, self.reserved, self.process = folder, reserve_port(), None
        self.port = self.reserved.getsockname()[1]
        super().__init__(folder, f"redis://127.0.0.1:{self.port}")

    def start(self, *arguments):
        fixed = ["--bind", "127.0.0.1", "--port", self.port, "--unixsocket", "server.socket"]
        self.process = subprocess.Popen(
            [SERVER, *map(str, [*fixed, "--save", "", "--loglevel", "warning", *arguments])],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
        )
        wait_until(self.is_up, "the server")
        return self

    def is_up(self):
        assert self.process.poll() is None, f"{self.process} has ended"
        with contextlib.suppress(ConnectionRefusedError, FileNotFoundError):
            return self.ask("PING")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def close(self):
        self.kill()
        self.reserved.close()

    def ask(self, *words):
        words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(TIMEOUT_S)
            connection.connect(str(self.folder / "server.socket"))
            connection.sendall(
                b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words)
            )
            with connection.makefile("rb") as stream:
                return read_reply(stream)

    def info(self):
        lines = self.ask("INFO", "all").decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def objects(self):
        return self.ask("KEYS", "kerncache:object:*")

    def leases(self):
        return self.ask("KEYS", "kerncache:lease:*")

    def read(self, name):
        return self.ask("GET", name)

    def replace(self, name, content):
        self.ask("SET", name, content, "KEEPTTL")

    def remove(self, name):
        self.ask("DEL", name)


@contextlib.contextmanager
def slow_link(server, bytes_per_s):
    """Gives the URL of a way to the server on which its answers trickle."""

    def relay(node):
        address = ("127.0.0.1", server.port)
        with contextlib.suppress(OSError), node, socket.create_connection(address) as upstream:
            while not closing.wait(0.01):
                for side in select.select([node, upstream], [], [], 0)[0]:
                    if not (data := side.recv(bytes_per_s // 100 if side is upstream else 1 << 20)):
                        return
                    (node if side is upstream else upstream).sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=relay, args=listener.accept()[:1]).start()

    closing = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept).start()
        try:
            yield f"redis://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            closing.set()
            listener.shutdown(socket.SHUT_RDWR)


def await_quiet(node, tier, sent=1):
    """Until the node has sent so many entries, and no lease is held."""
    wait_until(lambda: node.stats()["cluster"]["sent"] >= sent, "the upload")
    wait_until(lambda: not tier.leases(), "the release of the lease")
