"""The daemon's files and folders: who can reach them, and making them again once deleted."""

import shutil

import pytest
from harness import ALICE, needs_root, wait_until
from harness.system import process_status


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


def test_a_private_daemon_makes_its_log_file_again(programs, private_dir):
    programs.run("stats")
    log = private_dir / "kerncached.log"
    log.unlink()
    wait_until(lambda: log.exists() and "was deleted" in log.read_text())


def test_a_private_daemon_leaves_a_folder_that_was_moved(programs, private_dir, work):
    pid = programs.json("stats")["pid"]
    private_dir.rename(work / "moved")
    wait_until(lambda: not process_status(pid))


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
def test_a_deleted_socket_folder_admits_the_same_group_alone(daemon):
    folder = daemon.socket.parent
    shutil.chown(folder, group=ALICE)
    folder.chmod(0o750)
    shutil.rmtree(folder, ignore_errors=True)
    wait_until(daemon.is_listening)
    assert (folder.stat().st_gid, folder.stat().st_mode & 0o777) == (ALICE, 0o750)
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
