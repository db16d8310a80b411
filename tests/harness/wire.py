"""A client that speaks the protocol by hand, to see and say what libkerncache would not."""

import os
import re
import socket
import struct
import time
from types import SimpleNamespace

from .library import ERROR_NAMES, encoded
from .programs import ARCH, ROOT, TIMEOUT_S

_HEADER = (ROOT / "common/wire/protocol.h").read_text()
MSG, TAG = (
    SimpleNamespace(**{n: int(v) for n, v in re.findall(rf"KC_{kind}_(\w+) = (\d+)", _HEADER)})
    for kind in ("MSG", "TAG")
)
FRAME, FIELD, STAMP = struct.Struct("<cBHI"), struct.Struct("<HI"), struct.Struct("<II4Q2q")
SOURCE_FOLDER = "/kerncache/source"


def field(tag, value):
    value = struct.pack("<Q", value) if isinstance(value, int) else encoded(value)
    return FIELD.pack(tag, len(value)) + value + b"\0"


def values(body, tag):
    found = []
    while body:
        its_tag, size = FIELD.unpack_from(body)
        found += [body[FIELD.size : FIELD.size + size]] * (its_tag == tag)
        body = body[FIELD.size + size + 1 :]
    return found


def number(body, tag):
    return int.from_bytes(values(body, tag)[0], "little")


def frame(kind, body=b"", size=None, version=1):
    return FRAME.pack(b"K", version, kind, len(body) if size is None else size) + body


def source_spec(source, *options):
    fields = field(TAG.KIND, 1) + field(TAG.NAME, f"{SOURCE_FOLDER}/k.cu")
    fields += field(TAG.SOURCE, source) + field(TAG.ARCH, ARCH)
    return field(TAG.SPEC, fields + b"".join(field(TAG.OPTION, option) for option in options))


def recipe_spec(recipe):
    return field(TAG.SPEC, field(TAG.KIND, 2) + field(TAG.NAME, "m") + field(TAG.SOURCE, recipe))


def artifact(code):
    return field(TAG.ARTIFACT, field(TAG.PART_NAME, "so") + field(TAG.PART, code))


def file_field(path):
    """A settled stamp of a real file."""
    status = os.stat(path)
    device = os.major(status.st_dev) << 32 | os.minor(status.st_dev)
    times = status.st_mtime_ns, status.st_ctime_ns
    stamp = STAMP.pack(1, 1, 0, device, status.st_ino, status.st_size, *times)
    return field(TAG.FILE, stamp + encoded(path))


def error_of(body):
    return f"{ERROR_NAMES[-number(body, TAG.CODE)]}: {values(body, TAG.TEXT)[0].decode()}"


class Client:
    """`files` are its headers by base name. Stamps are settled and depend on the name alone."""

    def __init__(self, daemon, user=None, files=()):
        self.files = dict(files)
        self.heard = b""
        self.questions = []
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT_S)
        own = os.geteuid()
        os.seteuid(own if user is None else user)
        try:
            self.socket.connect(str(daemon.socket))
        finally:
            os.seteuid(own)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, kind, body=b""):
        self.socket.sendall(frame(kind, body))

    def read(self, size):
        data = bytearray()
        while len(data) < size:
            if not (more := self.socket.recv(size - len(data))):
                raise ConnectionResetError("the daemon closed the connection")
            data += more
        self.heard += data
        return bytes(data)

    def receive(self):
        """The next message that is not WAIT."""
        while True:
            _, _, kind, size = FRAME.unpack(self.read(FRAME.size))
            body = self.read(size)
            if kind != MSG.WAIT:
                return kind, body

    def answer(self, kind, body):
        paths = [path.decode() for path in values(body, TAG.PATH)]
        self.questions.append((kind, paths))
        stamps = b""
        for path in paths:
            name = path.removeprefix(f"{SOURCE_FOLDER}/")
            if name in self.files and kind == MSG.READ:
                self.send(MSG.CHUNK, encoded(self.files[name]))
            present = name in self.files
            stamp = STAMP.pack(present, 1, 1, 1, sum(name.encode()), 1, 1, 1)
            stamps += field(TAG.FILE, stamp + encoded(path))
        self.send(MSG.FILES, stamps)

    def converse(self):
        """Answers questions about files, and returns the first other message."""
        while (message := self.receive())[0] in (MSG.STAT, MSG.READ):
            self.answer(*message)
        return message

    def ask(self, kind, body=b""):
        self.send(kind, body)
        return self.converse()

    def refusal(self):
        kind, body = self.converse()
        assert kind == MSG.ERROR
        return error_of(body)


class Build(Client):
    """Asks for a lease as a compiler command does, and reports the sizes that it is given."""

    def __init__(
        self, daemon, source, guess, limit, free=None, cgroup=1, command=1, user=None, more=b""
    ):
        super().__init__(daemon, user)
        self.memory = field(TAG.CGROUP, cgroup) + field(TAG.LIMIT_BYTES, limit)
        self.memory += field(TAG.FREE_BYTES, limit if free is None else free) + field(TAG.CORES, 5)
        self.spec = recipe_spec(f"{source} {command}")
        demand = field(TAG.GUESS_BYTES, guess) + field(TAG.COMMAND_ID, command)
        self.send(MSG.LOOKUP, self.spec + demand + field(TAG.SOURCE_ID, source) + more)
        self.state = self.settle()

    def settle(self):
        """Gives "leased", "served", or what it is waiting for."""
        while True:
            _, _, kind, size = FRAME.unpack(self.read(FRAME.size))
            body = self.read(size)
            assert kind in (MSG.WAIT, MSG.LEASE, MSG.RESULT), error_of(body)
            if kind != MSG.WAIT:
                return "leased" if kind == MSG.LEASE else "served"
            if values(body, TAG.MEASURE):
                self.send(MSG.HEARTBEAT, self.memory)
            status = values(body, TAG.TEXT)[0].decode()
            if status.startswith("waiting"):
                return status.partition(" behind")[0]

    def outcome(self):
        deadline = time.monotonic() + TIMEOUT_S
        while self.state.startswith("waiting") and time.monotonic() < deadline:
            self.state = self.settle()
        return self.state

    def finish(self, peak, complete=True):
        self.send(MSG.HEARTBEAT, field(TAG.PEAK_BYTES, peak) + field(TAG.COMPLETE, complete))
        failure = field(TAG.CODE, 1) + field(TAG.TEXT, "failed")
        self.ask(MSG.PUBLISH, self.spec + (artifact("code") if complete else failure))
