"""PyTorch's build folder holds the library in use, whoever shares it and whatever befalls it."""

import hashlib
import os
import subprocess
import time
from pathlib import Path

import pytest
from harness import wait_until
from kerncache._cache import files
from kerncache._torch.build_folder import Output
from projects import CACHED, LARGE, MODULE, PLAIN, Project, edit_keeping_mtime

pytestmark = pytest.mark.slow


def test_a_home_that_cannot_be_written(project):
    del project.environment["TORCH_EXTENSIONS_DIR"]
    project.environment.update(HOME="/proc", XDG_CACHE_HOME="/proc/cache")
    assert project.load() == "1"


def zero_keeping_mtime(path):
    edit_keeping_mtime(path, "\0" * path.stat().st_size)


def replace_with_less(path):
    path.unlink()
    path.write_text("damaged")


@pytest.mark.parametrize("damage", [zero_keeping_mtime, replace_with_less, Path.unlink])
def test_a_damaged_file_in_the_build_folder_is_replaced(newest, torch_daemon, damage):
    newest.write("module.cpp", MODULE + LARGE)
    path = Path(newest.load(then="print(module.__file__)"))
    whole = path.read_bytes()
    damage(path)
    hits = torch_daemon.stats()["hits"]
    assert (newest.load(), torch_daemon.stats()["hits"]) == ("1", hits + 1)
    assert path.read_bytes() == whole


def test_a_large_file_is_hashed_again_only_once_its_metadata_has_changed(tmp_path, monkeypatch):
    def digest_and_hashed_bytes():
        sizes.clear()
        return Output(str(tmp_path), "a.so").read()[1], max(sizes)

    sizes, sha256, size = [], hashlib.sha256, 1 << 20
    monkeypatch.setattr(hashlib, "sha256", lambda data: sizes.append(len(data)) or sha256(data))
    monkeypatch.setattr(files, "root", lambda: str(tmp_path))
    (tmp_path / "a.so").write_text("x" * size)
    wait_until(lambda: digest_and_hashed_bytes()[1] < size, "its stamp to be trusted")
    assert digest_and_hashed_bytes()[0] == sha256(b"x" * size).hexdigest()
    zero_keeping_mtime(tmp_path / "a.so")
    assert digest_and_hashed_bytes() == (sha256(bytes(size)).hexdigest(), size)


def test_a_build_folder_that_goes_during_the_lookup_is_made_again(newest):
    newest.write("module.cpp", MODULE + LARGE)
    assert newest.load() == "1"
    code = """
import os, shutil
from kerncache._torch.build_folder import Output
read = Output.read

def read_and_gone(output):
    found = read(output)
    shutil.rmtree(os.path.dirname(output.path))
    return found

Output.read = read_and_gone
"""
    then = "print(module.value(), os.path.exists(module.__file__))"
    assert newest.run(code + newest.code(CACHED, then)).wait() == "1 True"


def on_own_tmp(project, options):
    """Code that moves its temporary and build folders to a file system with these options."""
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode != 0:
        pytest.skip("needs a mount namespace")
    (project.root / "tmp").mkdir()
    return f"""
import ctypes, os, tempfile
libc = ctypes.CDLL(None)
assert libc.unshare(0x20000) == 0
assert os.system("mount --make-rprivate / && mount -t tmpfs -o {options} none ../tmp") == 0
tempfile.tempdir = os.environ["TORCH_EXTENSIONS_DIR"] = "../tmp"
"""


def test_a_folder_that_forbids_execution(newest):
    load = newest.code(CACHED, "print(module.value(), module.__file__[:6])")
    assert newest.run(on_own_tmp(newest, "noexec") + load).wait() == "1 /proc/"


@pytest.mark.parametrize("options", ["size=4k", "nr_inodes=2", "ro"])
def test_a_hit_needs_no_room_on_disk(project, options):
    assert project.load() == "1"
    fill = "os.system('head -c 4096 /dev/zero >../tmp/filler')\n"
    load = project.code(CACHED, "print(module.value(), module.__file__[:6])")
    assert project.run(on_own_tmp(project, options) + fill + load).wait() == "1 /proc/"


def test_a_python_without_memfd_create_as_condas_is(newest):
    load = newest.code(CACHED, "print(module.value(), module.__file__[:6])")
    code = on_own_tmp(newest, "noexec") + "del os.memfd_create\n" + load
    assert newest.run(code).wait() == "1 /proc/"


def test_what_was_loaded_from_memory_is_the_same_once_there_is_room_again(newest):
    newest.write("module.cpp", MODULE + LARGE)
    fill = "os.system('head -c 1M /dev/zero >../tmp/filler')\n"
    assert newest.load() == "1"
    then = """
os.unlink("../tmp/filler")
print(module.__file__[:6], reload() is module)
"""
    code = on_own_tmp(newest, "size=1M") + fill + newest.code(CACHED, then)
    assert newest.run(code).wait() == "/proc/ True"


COUNTER = 'extern "C" int count() { static int calls; return ++calls; }\n'


def test_a_library_that_is_linked_to_it_sees_the_same_variables(project):
    project.write("counter.cpp", COUNTER)
    project.write("value.h", 'extern "C" int count();\n#define VALUE count()\n')
    folder = project.root / "torch_extensions/counter"
    project.options["extra_ldflags"] = [f"-L{folder}", "-l:counter.so", f"-Wl,-rpath,{folder}"]
    before = "pytorch.load('counter', 'counter.cpp', is_python_module=False)"
    then = f"import ctypes\nprint(module.value(), ctypes.CDLL('{folder}/counter.so').count())"
    for _ in ("cold", "warm"):
        assert project.hooked(before, then=then).wait() == "1 2"


def test_its_path_means_the_loaded_library_after_another_project_has_taken_the_name(newest):
    other = Project(newest.forks, newest.root, newest.name, checkout="other")
    other.write("value.h", "#define VALUE 2\n")
    newest.write("module.cpp", MODULE + COUNTER)
    then = """
import ctypes, os, time
print(ctypes.CDLL(module.__file__).count(), end=" ")
open("loaded", "w")
while os.path.exists("loaded"):
    time.sleep(0.01)
print(ctypes.CDLL(module.__file__).count(), module.value(), reload().value())
"""
    first = newest.hooked(then=then)
    wait_until((newest.folder / "loaded").exists, "the first load")
    (own,) = newest.build_folder.glob(".*.so.*")
    content = own.read_bytes()
    assert other.hooked().wait() == "2"
    assert own.read_bytes() == content  # on NFS, its mapping lives by this name
    (newest.folder / "loaded").unlink()
    assert first.wait() == "1 2 1 1"


def test_ranks_of_two_projects_in_one_folder_each_get_their_own(newest):
    other = Project(newest.forks, newest.root, newest.name, checkout="other")
    other.write("value.h", "#define VALUE 2\n")
    for _ in ("cold", "warm", "warm"):
        ranks = [project.hooked() for _ in range(6) for project in (newest, other)]
        assert [rank.wait() for rank in ranks] == ["1", "2"] * 6
    assert len(newest.compiled()) == 2
    assert len(os.listdir(newest.build_folder)) == 4  # build.ninja, NAME.so and the two contents


def test_plain_pytorch_in_the_same_folder_never_takes_our_file_for_its_own(project):
    other = Project(project.forks, project.root, project.name, checkout="other")
    other.write("value.h", "#define VALUE 2\n")
    for _ in range(2):
        assert (project.load(PLAIN), other.hooked().wait()) == ("1", "2")
    assert len(project.compiled()) == 2


def test_ranks_survive_loaders_that_delete_the_folder_at_any_time(newest):
    assert newest.hooked().wait() == "1"
    before = """
import os, shutil
def delete(frame, event, _):
    global calls
    if event == "return" and "/_torch/" in frame.f_code.co_filename:
        calls += 1
        if calls % 7 == OFFSET:
            shutil.rmtree(os.environ["TORCH_EXTENSIONS_DIR"], ignore_errors=True)
calls = 0
__import__("sys").setprofile(delete)
"""
    for offset in range(7):
        assert newest.hooked(f"OFFSET = {offset}{before}").wait() == "1"


def test_a_relative_folder_and_a_working_folder_that_changes(project):
    project.options.update(sources=[str(project.folder / "module.cpp")], build_directory="build")
    then = """
import hashlib
import os
import time
os.chdir("..")
print(reload().value(), os.path.samefile(module.__file__, "build/" + module.__spec__.name + ".so"))
"""
    assert project.hooked(then=then).wait() == "1 True"


def test_a_working_folder_that_is_gone(newest):
    newest.options["sources"] = [str(newest.folder / "module.cpp")]
    before = "import os\nos.mkdir('gone')\nos.chdir('gone')\nos.rmdir('../gone')"
    assert newest.hooked(before).wait() == "1"


def test_a_given_folder_that_is_read_only_and_holds_other_code(newest):
    assert newest.load() == "1"
    newest.options["build_directory"] = "../tmp"
    code = on_own_tmp(newest, "rw") + f"tempfile.tempdir = {str(newest.root)!r}\n"
    code += f"os.system('cp {newest.build_folder}/*.so ../tmp && mount -o remount,ro ../tmp')\n"
    newest.write("value.h", "#define VALUE 2\n")
    assert newest.hooked(code).wait() == "2"


def test_a_file_system_without_hard_links(newest):
    newest.write("module.cpp", MODULE + COUNTER)
    before = """
import errno, os
def link(*_):
    raise OSError(errno.EOPNOTSUPP, "as with FUSE")
os.link = link
"""
    then = "print(module.value(), module.__file__)"
    path = newest.build_folder / f"{newest.name}.so"
    assert newest.hooked(before, then=then).wait() == f"1 {path}"
    assert path.resolve().parent == newest.build_folder


def test_earlier_contents_are_kept_for_a_week_and_within_a_bound(tmp_path, monkeypatch):
    def place(number):
        content = str(number).encode()
        return Path(
            Output(str(tmp_path), "a.so").place(content, hashlib.sha256(content).hexdigest())
        )

    users, abandoned = tmp_path / ".a.so.mine", tmp_path / ".kerncache-0123456789abcdef"
    users.touch()
    abandoned.touch()
    paths = [place(number) for number in range(20)]
    assert all(path.exists() for path in paths)
    paths += [place(number) for number in range(20, 50)]
    assert sum(path.exists() for path in paths) in (32, 33)  # the current one is never counted out

    next_week = time.time() + 8 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: next_week)
    latest = place(50)
    assert set(tmp_path.iterdir()) == {users, latest, tmp_path / "a.so"}
    assert (tmp_path / "a.so").samefile(latest)
