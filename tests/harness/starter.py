"""Folders and daemons that last as long as a fixture."""

import contextlib
import itertools
import os
import shutil
import tempfile
from pathlib import Path

from .daemon import Daemon
from .programs import assert_no_sanitizer_report


@contextlib.contextmanager
def public_folder():
    """Unlike pytest's folders, it is open to other users, and short enough to hold a socket."""
    os.umask(0o022)
    folder = Path(tempfile.mkdtemp(prefix="kc-")).resolve()
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def daemon_starter(programs):
    def end(daemon):
        if daemon.process:
            daemon.stop()
        print(daemon.log)
        assert_no_sanitizer_report(daemon.log)

    def start(settings=(), *arguments, **options):
        folder = root / str(next(numbers))
        folder.mkdir()
        daemon = Daemon(programs, folder, settings, arguments, **options)
        started.callback(end, daemon)
        return daemon.start()

    numbers = itertools.count()
    with public_folder() as root, contextlib.ExitStack() as started:
        yield start
