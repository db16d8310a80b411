"""A real kerncached, with its socket, store and log in a folder of its own."""

import contextlib
import json
import os
import shutil
import signal
import socket
from pathlib import Path

from .programs import ARCH, TIMEOUT_S
from .system import children, process_status, suspended, wait_until
from .wire import MSG, TAG, Client, source_spec, values


class Daemon:
    """Its methods that run `kerncache` take the options of Programs.spawn, such as user=ALICE."""

    def __init__(self, programs, folder, settings, arguments=(), **options):
        self.programs, self.settings = programs, dict(settings)
        self.arguments, self.options = arguments, options
        self.socket, self.dir, self.log_path = folder / "socket", folder / "store", folder / "log"
        self.env = {"KERNCACHE_SOCKET": str(self.socket)}
        self.env["KERNCACHE_DIR"] = str(folder / "private")  # so gc spares the developer's headers
        self.process = self.namespace = None
        if options.get("user") is not None:
            os.chown(folder, options["user"], options["user"])

    def keep_store_on(self, disk):
        """From its next start on, it runs in the namespace of this small_disk()."""
        _, _, self.namespace, _, *inside = disk.parts  # /proc/PID/root/...
        self.dir = Path("/", *inside, "store")

    def launch(self):
        """Starts the process without waiting for it."""
        arguments = ["--socket", self.socket, "--dir", self.dir, *self.arguments]
        for key, value in self.settings.items():
            arguments += ["--set", f"{key}={value}"]
        program = self.programs.bin / "kerncached"
        if self.namespace:
            arguments = [f"--target={self.namespace}", "--mount", program, *arguments]
            program = shutil.which("nsenter")
        with self.log_path.open("ab") as log:
            self.process = self.programs.spawn(
                *arguments, program=program, stdout=log, stderr=log, **self.options
            )

    def start(self):
        self.launch()
        wait_until(self.is_listening, "the daemon's socket")
        return self

    def is_listening(self):
        assert self.process.poll() is None, f"the daemon has ended:\n{self.log}"
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def stop(self):
        """SIGTERM, after which it must end cleanly."""
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.wait()

    def wait(self):
        try:
            assert self.process.wait(TIMEOUT_S) == 0, f"{self.process}:\n{self.log}"
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def restart(self):
        self.stop()
        self.start()

    def reload(self):
        """SIGHUP, and waits until the settings apply."""
        count = self.log.count("reloaded")
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log.count("reloaded") > count, "the reload")

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def workers(self, name="kerncache-build"):
        """The processes that are compiling, or else that wait to."""
        forked = [worker for zygote in children(self.pid) for worker in children(zygote)]
        return [worker for worker in forked if process_status(worker).get("Name") == name]

    @contextlib.contextmanager
    def builds_held(self):
        """Builds take their slots but make no progress, as what forks workers is suspended."""
        with Client(self) as client:
            assert client.ask(MSG.LOOKUP, source_spec("#error only to load NVRTC"))[0] == MSG.ERROR
        (zygote,) = children(self.pid)
        with suspended(zygote):
            yield

    def requests(self, status=""):
        """The lookups under way whose status starts so."""
        with Client(self) as client:
            report = json.loads(values(client.ask(MSG.PS)[1], TAG.JSON)[0])
        return [row for row in report["requests"] if row["status"].startswith(status)]

    def await_requests(self, status, count=1):
        wait_until(lambda: len(self.requests(status)) >= count, f"{count} {status}")

    def spawn(self, *arguments, env=None, **options):
        return self.programs.spawn(*arguments, env={**self.env, **(env or {})}, **options)

    def run(self, *arguments, env=None, **options):
        return self.programs.run(*arguments, env={**self.env, **(env or {})}, **options)

    def json(self, command, *arguments, **options):
        return json.loads(self.run(command, "--json", *arguments, **options).stdout)

    def stats(self, **options):
        return self.json("stats", **options)

    def compile(self, source, *arguments, arch=ARCH, **options):
        """The object that `kerncache compile --json` prints."""
        return self.json("compile", source, "--arch", arch, *arguments, **options)
