"""A tier that is far away: a proxy for a server, and a FUSE file system for a folder.

Both hold each request back for a round trip's time, and count the requests.
"""

import asyncio
import contextlib
import errno
import os
import re
import socket
import struct
import subprocess
import threading

from .tiers import Bucket, Folder

# What each command to Valkey has once, or the first line of a request to S3.
REQUEST = re.compile(rb"\r\nkerncache:|^[A-Z]+ /\S* HTTP/1\.1\r\n")


class Link:
    def __init__(self, delay_s):
        self.delay_s, self.loop = delay_s, asyncio.new_event_loop()
        self.requests = self.in_flight = self.most_in_flight = 0
        self.connections = self.answered_bytes = 0

    def delay(self, requests, action):
        def act():
            self.in_flight -= requests
            action()

        self.requests += requests
        self.in_flight += requests
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        self.loop.call_later(self.delay_s, act)

    @contextlib.contextmanager
    def running(self):
        thread = threading.Thread(target=self.loop.run_forever)
        thread.start()
        try:
            yield self
        finally:
            self.loop.call_soon_threadsafe(self.loop.stop)
            thread.join()
            self.loop.close()


class Relay:
    """One connection through the proxy."""

    def __init__(self, link, node, server):
        self.link, self.node, self.server = link, node, server
        for side in (node, server):
            side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.loop.add_reader(node, self.read_request)
        link.loop.add_reader(server, self.read_answer)

    def receive(self, side):
        with contextlib.suppress(OSError):
            if data := side.recv(1 << 16):
                return data
        self.link.loop.remove_reader(side)
        return b""

    def send(self, side, data):
        with contextlib.suppress(OSError):
            side.sendall(data) if data else side.shutdown(socket.SHUT_WR)

    def read_request(self):
        data = self.receive(self.node)
        self.link.delay(len(REQUEST.findall(data)), lambda: self.send(self.server, data))

    def read_answer(self):
        data = self.receive(self.server)
        self.link.answered_bytes += len(data)
        self.send(self.node, data)


@contextlib.contextmanager
def far_server(port, delay_s):
    """Gives the link, whose `port` leads to that one. Connecting takes no round trip."""
    link = Link(delay_s)
    with contextlib.ExitStack() as sockets:
        listener = sockets.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1024))
        link.port = listener.getsockname()[1]

        def accept():
            link.connections += 1
            node = sockets.enter_context(listener.accept()[0])
            Relay(link, node, sockets.enter_context(socket.create_connection(("127.0.0.1", port))))

        link.loop.add_reader(listener, accept)
        with link.running():
            yield link


# The structures and numbers of <linux/fuse.h>, version 7.31.
HEAD_IN, HEAD_OUT = struct.Struct("<IIQQ16x"), struct.Struct("<IiQ")
ATTRIBUTES, ENTRY = struct.Struct("<6Q10I"), struct.Struct("<4Q2I")
OPERATIONS = {1: "lookup", 3: "getattr", 4: "setattr", 9: "mkdir", 10: "unlink", 11: "rmdir"}
OPERATIONS |= {12: "rename", 14: "open", 15: "read", 16: "write", 18: "release", 26: "init"}
OPERATIONS |= {27: "opendir", 28: "readdir", 29: "releasedir", 35: "create"}
UNANSWERED = (2, 36, 42)  # forget, interrupt and batch_forget
ASYNC_READ, BIG_WRITES, PARALLEL_DIROPS = 1, 1 << 5, 1 << 18
SET_MODE, SET_MTIME, SET_MTIME_NOW = 1, 1 << 5, 1 << 8
WRITE_BYTES = 128 << 10
CACHED_S = 3  # names that exist, and attributes: the least that NFS keeps them by default


def name_in(body):
    return body.partition(b"\0")[0]


class Passthrough:
    """Each method takes a path and a request's body, and gives the answer's."""

    def __init__(self, root):
        self.paths, self.nodes = [None, os.fsencode(root)], {}

    def attributes(self, path):
        s = os.lstat(path)
        seconds, nanoseconds = divmod(s.st_mtime_ns, 10**9)
        numbers = s.st_ino, s.st_size, s.st_blocks, *[seconds] * 3, *[nanoseconds] * 3
        return ATTRIBUTES.pack(*numbers, s.st_mode, s.st_nlink, s.st_uid, s.st_gid, 0, 4096, 0)

    def entry(self, path):
        attributes = self.attributes(path)
        if path not in self.nodes:
            self.nodes[path] = len(self.paths)
            self.paths.append(path)
        return ENTRY.pack(self.nodes[path], 0, CACHED_S, CACHED_S, 0, 0) + attributes

    def init(self, _, body):
        flags = ASYNC_READ | BIG_WRITES | PARALLEL_DIROPS
        return struct.pack("<4I2H2I36x", 7, 31, WRITE_BYTES, flags, 1024, 1024, WRITE_BYTES, 1)

    def lookup(self, path, body):
        return self.entry(path + b"/" + name_in(body))

    def getattr(self, path, _):
        return struct.pack("<Q8x", CACHED_S) + self.attributes(path)

    def setattr(self, path, body):
        valid, seconds, nanoseconds, mode = struct.unpack_from("<I36xQ12xI4xI", body)
        if valid & SET_MODE:
            os.chmod(path, mode & 0o7777)
        if valid & SET_MTIME_NOW:
            os.utime(path)
        elif valid & SET_MTIME:
            os.utime(path, ns=(seconds * 10**9 + nanoseconds,) * 2)
        return self.getattr(path, None)

    def mkdir(self, path, body):
        os.mkdir(path + b"/" + name_in(body[8:]))
        return self.lookup(path, body[8:])

    def unlink(self, path, body):
        os.unlink(path + b"/" + name_in(body))

    def rmdir(self, path, body):
        os.rmdir(path + b"/" + name_in(body))

    def rename(self, path, body):
        old, new = body[8:].split(b"\0")[:2]
        old, new = path + b"/" + old, self.paths[struct.unpack_from("<Q", body)[0]] + b"/" + new
        os.rename(old, new)
        self.nodes[new] = self.nodes.pop(old)
        self.paths[self.nodes[new]] = new

    def open(self, path, body):
        return struct.pack("<Q8x", os.open(path, struct.unpack_from("<I", body)[0] & os.O_ACCMODE))

    def create(self, path, body):
        path += b"/" + name_in(body[16:])
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        return self.entry(path) + struct.pack("<Q8x", fd)

    def read(self, _, body):
        fd, offset, size = struct.unpack_from("<QQI", body)
        return os.pread(fd, size, offset)

    def write(self, _, body):
        fd, offset = struct.unpack_from("<QQ", body)
        return struct.pack("<I4x", os.pwrite(fd, body[40:], offset))

    def release(self, _, body):
        os.close(struct.unpack_from("<Q", body)[0])

    def opendir(self, *_):
        return bytes(16)

    def readdir(self, path, body):
        offset, size = struct.unpack_from("<8xQI", body)
        answer = b""
        for number, name in enumerate(sorted(os.listdir(path))[offset:], offset + 1):
            item = struct.pack("<QQII", number, number, len(name), 0) + name + bytes(-len(name) % 8)
            if len(answer) + len(item) > size:
                break
            answer += item
        return answer

    def releasedir(self, *_):
        pass

    def answer(self, message):
        _, operation, unique, node = HEAD_IN.unpack_from(message)
        body, error = b"", errno.ENOSYS
        if operation in OPERATIONS:
            try:
                method = getattr(self, OPERATIONS[operation])
                body, error = method(self.paths[node], message[HEAD_IN.size :]) or b"", 0
            except OSError as failure:
                error = failure.errno
        return HEAD_OUT.pack(HEAD_OUT.size + len(body), -error, unique) + body


def can_mount_fuse():
    return (
        os.access("/dev/fuse", os.W_OK)
        and subprocess.run(["unshare", "--mount", "true"], check=False).returncode == 0
    )


@contextlib.contextmanager
def far_folder(folder, delay_s):
    """Gives the link, whose `path` leads to that folder, in a mount namespace of its own."""
    link, files = Link(delay_s), Passthrough(folder)
    with open("/dev/fuse", "r+b", buffering=0) as device:

        def answer(message):
            link.answered_bytes += len(reply := files.answer(message))
            with contextlib.suppress(OSError):  # the caller was interrupted
                device.write(reply)

        def read_requests():
            while message := device.read(2 * WRITE_BYTES):
                if HEAD_IN.unpack_from(message)[1] not in UNANSWERED:
                    link.delay(1, lambda message=message: answer(message))

        options = f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0,allow_other"
        script = f'mount -ic -t fuse -o {options} far "$0" && echo mounted && exec cat'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = ["unshare", "--mount", "sh", "-c", script, folder]
        with subprocess.Popen(command, pass_fds=[device.fileno()], **pipes) as holder:
            assert holder.stdout.readline() == b"mounted\n"
            link.path = f"/proc/{holder.pid}/root{folder}"
            os.set_blocking(device.fileno(), False)
            link.loop.add_reader(device, read_requests)
            with link.running():
                yield link


@contextlib.contextmanager
def far(tier, delay_s):
    """Gives a link to the tier, whose `settings` and `env` are those of a node at its other end."""
    if isinstance(tier, Folder):
        tier.path.mkdir(exist_ok=True)
        way = far_folder(tier.path, delay_s)
    else:
        way = far_server((tier.seaweed if isinstance(tier, Bucket) else tier).port, delay_s)
    with way as link:
        link.settings, link.env = dict(tier.settings), {}
        if isinstance(tier, Folder):
            link.settings["cluster.url"] = f"file://{link.path}"
        elif isinstance(tier, Bucket):
            link.env = {**tier.env, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{link.port}"}
        else:
            link.settings["cluster.url"] = f"redis://127.0.0.1:{link.port}"
        yield link
