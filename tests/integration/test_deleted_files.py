"""The daemon's files and folders: who can reach them, and making them again once deleted."""

import shutil

import pytest
from harness import ALICE, needs_root, wait_until


@pytest.mark.parametrize("pattern", ["store/store.db", "store/store.db*", "store", "s*"])
def test_a_deleted_store_is_made_again(daemon, library, pattern):
    library.build("before", "lost")
    daemon.stats()
    for path in list(daemon.dir.parent.glob(pattern)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    wait_until(lambda: (daemon.dir / "store.db").exists() and daemon.is_listening())
    assert daemon.stats()["entries"] == 0 and "was deleted" in daemon.log
    assert library.build("before", "anew").outcome == "compiled"
    assert "trouble" not in daemon.stats()
    daemon.kill()
    daemon.start()
    assert library.build("before", "unused").code == b"anew"


@pytest.mark.parametrize("name", ["store.db-wal", "store.db-shm"])
def test_a_deleted_log_loses_nothing(daemon, library, name):
    library.build("before", "kept")
    daemon.stats()
    (daemon.dir / name).unlink()
    library.build("after", "kept")
    daemon.stats()
    daemon.kill()
    assert daemon.start().stats()["entries"] == 2


def test_a_deleted_socket_comes_back_as_it_was_and_locked(daemon, programs, work):
    daemon.socket.chmod(0o660)
    shutil.rmtree(daemon.socket.parent, ignore_errors=True)
    wait_until(daemon.is_listening)
    assert daemon.stats()["pid"] == daemon.pid and daemon.socket.stat().st_mode & 0o777 == 0o660
    for places in ((daemon.socket, work), (work / "socket", daemon.dir)):
        arguments = ["--socket", places[0], "--dir", places[1]]
        assert "is in use" in programs.run(*arguments, program="kerncached", status=3).stderr
    daemon.log_path.touch()


@needs_root
@pytest.mark.parametrize("closed", [False, True])
def test_it_says_truly_whom_it_serves(programs, work, closed):
    folder = work / "new/store"
    if closed:
        folder.parent.mkdir(0o700)
    daemon = programs.spawn("--dir", folder, program="kerncached")
    try:
        said = daemon.stderr.readline()
        assert (f"have access to {folder.parent} " if closed else "serves all users") in said
        env = {"KERNCACHE_SOCKET": folder / "socket"}
        programs.run("stats", env=env, user=ALICE, status=3 if closed else 0)
        assert all(file.stat().st_mode & 0o077 == 0 for file in folder.glob("store.db*"))
    finally:
        daemon.terminate()
        daemon.communicate()
