"""`kerncache repair` on a package in C, which builds in a second: sources, failures, serving."""

import contextlib
import hashlib
import os
import pty
import shutil
import signal
import socket
import subprocess
import time

import pytest
from harness import needs_root, write
from harness.packages import pack_sdist
from harness.programs import finish
from harness.starter import public_folder
from harness.tiers import Folder
from lab import USE, Environment, library, project

pytestmark = pytest.mark.slow

LOST = "int lost(void); int use(void) { return lost(); }"
AGAIN = "does not apply here. Repair it again: kerncache repair my-lab"


def repairs(daemon):
    return [entry for entry in daemon.json("ls")["entries"] if entry["kind"] == "repair"]


@pytest.fixture(scope="module")
def bundle(module_daemon):
    """Of one repair."""
    with public_folder() as folder:
        env = Environment(folder, module_daemon)
        env.install()
        env.kerncache("repair", "my-lab", "--source", project(folder))
        env.kerncache("repair", "my-lab", "--export", "lab.bundle")
        yield folder / "lab.bundle"


def test_a_repair_from_the_index_is_served_until_it_is_stale_or_undone(env):
    info = env.install(version="1.0+cu118")
    env.publish(project(env.folder))
    env.publish(project(env.folder, "2.0", answer="0"))
    ended = env.kerncache("repair", "My_Lab")
    assert ended.stdout.startswith("my-lab 1.0+cu118 is repaired: mylab/_fast.so\n")
    said = ended.stderr
    assert (
        said.index("sdist of my-lab==1.0")
        < said.index("my_lab-1.0.tar.gz")
        < said.index("building")
    )
    assert list(env.folder.glob("tmp/kerncache-repair*")) == []

    # 2 of it come from the installed libhelper.so.
    served = env.run(f"{USE}; print(_fast.__file__, type(_fast.__loader__).__name__)")
    assert (served.stdout, served.stderr) == (f"42\n{env.module} ExtensionFileLoader\n", "")
    doctor = "run", "--", env.daemon.programs.bin / "kerncache", "doctor", "my-lab"
    assert "kerncache serves its repair" in env.kerncache(*doctor).stdout
    env.daemon.run("gc", "--all")
    assert env.run().stdout == "42\n"
    env.daemon.run("unpin", "--all")
    assert env.kerncache("repair", "--list").stdout.endswith(": not pinned\n")
    assert "repaired already" in env.kerncache("repair", "mylab").stdout
    (line,) = env.kerncache("repair", "--list").stdout.splitlines()
    assert line.startswith("my-lab 1.0+cu118 for Python 3.")
    assert int(line.partition(": pinned until ")[2][:4]) > time.gmtime().tm_year + 8

    write(info / "METADATA", "Name: my-lab\nVersion: 1.1\n")
    assert env.error().endswith(AGAIN)
    env.install("_ZN2at5other", version="1.0+cu118")
    assert env.error().endswith(AGAIN)
    env.install(version="1.0+cu118")
    assert env.run().stdout == "42\n"

    env.kerncache("repair", "my-lab", "--undo")
    assert "To build it" in env.error()
    assert repairs(env.daemon) == []
    assert "there is no repair" in env.kerncache("repair", "my-lab", "--undo", status=1).stderr


def test_other_nodes_get_it_from_the_tier_until_it_is_undone(env, bundle, start_daemon):
    tier = Folder(env.folder)
    first, second, third, fourth = (start_daemon(tier.settings) for _ in range(4))
    env.install()
    first.run("import", bundle)
    assert "repaired already" in env.kerncache("repair", "my-lab", on=first).stdout
    manifest = env.folder / "job.json"
    job = "run", "--record", manifest, "--", env.python, "-c", USE
    assert env.kerncache(*job, on=second).stdout == "42\n"
    second.run("warm", "--check", manifest)
    assert env.kerncache("run", "--recheck", *job[3:], on=second).stdout == "42\n"

    env.kerncache("repair", "my-lab", "--undo", on=third)
    assert "To build it" in env.error(on=fourth)
    for node in (first, second):  # which have copies
        assert env.error(on=node).endswith(AGAIN)
        assert env.kerncache("repair", "--list", on=node).stdout == ""
    assert "kerncache repair" in fourth.run("warm", "--check", manifest, status=1).stdout


def test_a_new_repair_replaces_the_copies_of_other_nodes(env, bundle, start_daemon):
    tier = Folder(env.folder)
    first, second = (start_daemon(tier.settings) for _ in range(2))
    env.install()
    first.run("import", bundle)
    env.kerncache("repair", "my-lab", on=first)
    before = repairs(first)
    assert env.run(on=second).stdout == "42\n"
    env.kerncache("repair", "my-lab", "--source", project(env.folder, answer="5"), on=first)
    assert [env.run(on=node).stdout for node in (first, second)] == ["7\n", "7\n"]
    names = [entry["name"] for entry in repairs(first) if entry["name"].startswith("my-lab")]
    assert len(names) == len(before)


def test_an_undo_reaches_the_repairs_for_other_gpus(env, start_daemon):
    tier = Folder(env.folder)
    first, second, login = (start_daemon(tier.settings) for _ in range(3))
    env.install()
    start = "from kerncache._repair import packages, store; lab = packages.named('my-lab')\n"
    keep = "f = {'a.so': b'a'}; store.pin(store.keep(lab, store.new_record(lab, f, [%d]), f, 1))"
    found = start + "print([record.archs for record in store.records(lab, [80])])"
    env.run(start + keep % 80, on=first)
    env.run(start + keep % 90, on=second)
    assert env.run(found, on=first).stdout.startswith("[[80], ")
    env.kerncache("repair", "my-lab", "--undo", on=login)
    assert env.run(found, on=first).stdout == "[]\n"


def test_a_process_that_outlives_an_upgrade_does_not_get_the_old_repair(env, bundle):
    info = env.install()
    env.daemon.run("import", bundle)
    code = f"""import os, shutil, sys, mylab._fast as fast
open({str(info / "METADATA")!r}, "w").write("Name: my-lab\\nVersion: 2.0\\n")
os.replace(shutil.copy(fast.__file__, "new"), fast.__file__)
del sys.modules["mylab._fast"]
import mylab._fast"""
    words = "run", "--", env.python, "-c", code
    ended = env.daemon.run(*words, status=1, env=env.variables, cwd=env.folder)
    assert ended.stderr.endswith(f"{AGAIN}\n")


@needs_root
def test_it_is_served_where_nothing_can_be_written(env, bundle, programs):
    env.install()
    env.daemon.run("import", bundle)
    script = """
        for top in $(stat -c %m / /tmp /var/tmp "$HOME"); do mount -o remount,bind,ro $top; done
        exec kerncache run -- "$@"
    """
    code = f"{USE}; print('memfd:_fast' in open('/proc/self/maps').read())"
    variables = {**env.variables, **env.daemon.env}
    ended = programs.run_with_own_mounts(script, env.python, "-c", code, env=variables, cwd="/")
    assert (ended.stdout, ended.stderr) == ("42\nTrue\n", "")


def test_it_finds_libraries_where_each_installed_file_is_a_link(env, bundle):
    env.install()
    env.daemon.run("import", bundle)
    env.module.symlink_to(env.module.rename(env.folder / "_fast.so"))
    assert env.run().stdout == "42\n"


def test_a_library_of_the_package_is_repaired_with_the_module_that_needs_it(env):
    source = project(env.folder)
    write(source / "MANIFEST.in", "include mylab/libhelper.so")
    setup = (
        (source / "setup.py").read_text().replace("/../my_lab.libs", "").replace('"lib"', '"mylab"')
    )
    build = "os.system('cc -shared -fPIC helper.c -Wl,--version-script=map -o mylab/libhelper.so')"
    write(
        source / "setup.py", setup.replace("setup(", f"{build}\nsetup(include_package_data=True, ")
    )
    write(source / "helper.c", "int helper(void) { return 3; }")
    write(source / "map", "V1 { global: helper; };")

    write(env.site / "mylab/__init__.py", "")
    unfit = "int lost(void); int helper(void) { return lost(); }"
    helper = library(env.site / "mylab/libhelper.so", unfit)
    flags = f"-L{helper.parent}", "-lhelper", "-Wl,-rpath,$ORIGIN"
    library(env.module, "int helper(void); int use(void) { return helper(); }", *flags)
    env.record("mylab/_fast.so", "mylab/libhelper.so")
    assert f"_fast.so needs {helper}, which does not link: undefined symbol lost" in env.error()
    env.kerncache("repair", "my-lab", "--source", source)
    assert env.run().stdout == "43\n"


def test_what_fits_is_kept_though_another_file_stays_unfit(env):
    source = project(env.folder)
    other = 'ext_modules=[fast, Extension("mylab.other", ["other.c"])]'
    write(
        source / "setup.py", (source / "setup.py").read_text().replace("ext_modules=[fast]", other)
    )
    library(env.site / "mylab/other.so", write(source / "other.c", LOST).read_text())
    env.install()
    env.record("mylab/_fast.so", "mylab/other.so")
    said = env.kerncache("repair", "my-lab", "--source", source, status=1).stderr
    assert "does not fit either: mylab/other.so does not link" in said
    assert env.run().stdout == "42\n"


def test_a_project_inside_a_repository_is_built_with_its_files_times_and_neighbours(env):
    source = project(env.folder / "repository", before="assert os.path.getmtime('fast.c') == 7")
    os.utime(source / "fast.c", (7, 7))
    write(source.parent / ".git/HEAD", "")
    write(source.parent / "csrc/answer.h", "int answer(void) { return 1; }")
    write(source / "z.c", '#include "../csrc/answer.h"')
    env.install(origin={"url": source.as_uri(), "dir_info": {}})
    env.kerncache("repair", "my-lab")
    assert env.run().stdout == "3\n"


def test_a_recorded_folder_is_built_in_a_clean_copy_with_the_users_switches(env):
    source = project(env.folder / "a földer", answer="SWITCH", before="print(os.environ['Lab'])")
    env.install(origin={"url": source.as_uri(), "dir_info": {}})
    variables = {"CFLAGS": "-DSWITCH=0", "Lab": ""}
    old = [env.python, "setup.py", "build"]  # whose products are newer than the sources
    subprocess.run(
        old, cwd=source, env={**os.environ, **variables}, check=True, capture_output=True
    )
    (source / "z.c").rename(env.folder / "z.c")
    (source / "z.c").symlink_to("../../z.c")
    write(source / "mylab/__init__.py", "changed = True")
    settings = "\ufeff[My_Lab]\r\nLab = 1\r\n[my-lab: _fast]\r\nCFLAGS = '-DSWITCH=5 -O0'\r\n"
    write(
        env.folder / "home/kerncache/repair.ini", settings + "[my-lab: _other]\r\nCFLAGS = -x\r\n"
    )

    before = {path: path.lstat().st_mtime_ns for path in source.rglob("*")}
    said = env.kerncache("repair", "my-lab").stderr
    assert f"is built from {source}\n" in said
    assert "it has another mylab/__init__.py" in said
    assert env.run().stdout == "7\n"
    assert {path: path.lstat().st_mtime_ns for path in source.rglob("*")} == before


def test_a_recorded_commit_is_built_and_not_the_branch(env):
    source = project(env.folder / "repository")
    git = ["git", "-C", source.parent, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in ("init -q", "add .", "commit -qm first"):
        subprocess.run([*git, *words.split()], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    write(source / "z.c", "#error")
    subprocess.run([*git, "commit", "-qam", "second"], check=True)
    vcs = {"vcs": "git", "commit_id": commit}
    env.install(
        origin={"url": source.parent.as_uri(), "vcs_info": vcs, "subdirectory": source.name}
    )
    assert commit in env.kerncache("repair", "my-lab").stderr
    assert env.run().stdout == "42\n"


def test_a_recorded_archive_must_have_its_checksum(env):
    sdist = pack_sdist(project(env.folder))
    checksum = {"hashes": {"sha256": hashlib.sha256(b"other").hexdigest()}}
    env.install(origin={"url": sdist.as_uri(), "archive_info": checksum})
    assert "HASHES" in env.kerncache("repair", "my-lab", status=1).stderr


@pytest.mark.parametrize(
    ("origin", "reason"),
    [
        ({"url": "file:///gone/my_lab-1.0-py3-none-any.whl"}, "it was installed from the wheel"),
        ({"url": "file:///gone", "dir_info": {}}, "it was installed from /gone, which is gone"),
        ({"url": "https://example.invalid/a.whl?id=1"}, "it was installed from the wheel"),
        ({"url": "file:///gone", "vcs_info": {"vcs": None}}, "its direct_url.json is damaged"),
        ({"url": "file:///gone", "dir_info": None}, "its direct_url.json is damaged"),
        (["no object"], "its direct_url.json is damaged"),
        (None, "its installation does not say where it came from"),
    ],
)
def test_a_name_alone_is_no_source(env, origin, reason):
    name = "my-lab" if origin else "apex"
    env.install(name=name, origin=origin)
    said = env.kerncache("repair", name, status=1).stderr
    assert said.startswith(f"kerncache: there is no source for {name} 1.0: {reason}")


def test_a_failure_says_which_it_is_and_changes_nothing(env):
    def failure(*arguments, status=1, **variables):
        said = env.kerncache("repair", "my-lab", *arguments, status=status, **variables).stderr
        assert repairs(env.daemon) == []
        return said

    assert "my-lab is not installed" in failure()
    env.install()
    assert "there is no source for my-lab 1.0: pip cannot find" in failure()
    assert "neither a folder, a file nor a URL" in failure("--source", "my-lab")
    assert "has no setup.py" in failure("--source", "home")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "there is no network" in failure(status=3, PIP_INDEX_URL=url, no_proxy="127.0.0.1")

    said = failure("--source", project(env.folder, answer="typo"))
    assert "the build of my-lab 1.0 failed\n  z.c:1:27: error: " in said
    assert "typo" in open(said.rpartition(" is in ")[2].strip()).read()  # noqa: SIM115
    said = failure("--source", project(env.folder, answer="lost()"), CFLAGS="-std=gnu89")
    assert "does not fit either: mylab/_fast.so does not link: undefined symbol lost" in said
    assert "that of my_lab 2.0, but my-lab 1.0 is" in failure(
        "--source", project(env.folder, "2.0")
    )
    said = failure("--source", project(env.folder, before="import absent_tool"))
    assert "No module named 'absent_tool'" in said
    assert said.endswith("must be installed first.\n")
    write(env.folder / "home/kerncache/repair.ini", "[my-lab]\nindex = perhaps\n")
    assert "repair.ini: Not a boolean: perhaps" in failure()


def test_a_healthy_package_is_not_built(env):
    env.install()
    library(env.module, "int x;")
    assert "needs no repair" in env.kerncache("repair", "my-lab").stdout

    # One library takes a symbol from the module, and another is loaded after the first.
    folder = env.module.parent
    library(folder / "libback.so", LOST)
    flags = f"-L{folder}", "-Wl,--no-as-needed", "-lback"
    library(env.module, "int lost(void) { return 0; }", *flags, "-Wl,-rpath,$ORIGIN")
    library(folder / "libplugin.so", "int x;", *flags)
    env.record("mylab/_fast.so", "mylab/libback.so", "mylab/libplugin.so")
    assert "needs no repair" in env.kerncache("repair", "my-lab").stdout
    assert "PyTorch itself" in env.kerncache("repair", "torch", status=1).stderr


@pytest.mark.parametrize("words", ["", "a b", "a --all", "--undo", "a --undo --list", "a --arch x"])
def test_wrong_usage(programs, words):
    assert "kerncache repair --help" in programs.run("repair", *words.split(), status=2).stderr


def test_an_interrupted_repair_goes_on_where_it_stopped(env):
    os.mkfifo(gate := env.folder / "gate")
    script = (
        f'case "$*" in *z.c*) [ ! -p {gate} ] || cat {gate};; esac\nexec {shutil.which("cc")} "$@"'
    )
    write(env.folder / "cc", f"#!/bin/sh\n{script}\n").chmod(0o755)
    env.install()
    words = "repair", "my-lab", "--source", project(env.folder)
    variables = {**env.variables, "CC": env.folder / "cc", "TERM": "xterm"}
    terminal, other_end = pty.openpty()
    first = env.daemon.programs.spawn(
        *words,
        env={**variables, **env.daemon.env},
        stderr=other_end,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    )
    os.close(other_end)
    with gate.open("w"):  # once fast.c has been compiled
        first.send_signal(signal.SIGINT)
        finish(first, 130)
    shown = b""
    with open(terminal, "rb", 0) as screen, contextlib.suppress(OSError):
        while True:
            shown += screen.read(4096)
    assert b"\r[------------------------] 0/1  0:" in shown
    assert b"interrupted" in shown
    assert repairs(env.daemon) == list(env.folder.glob("tmp/kerncache-repair*")) == []

    gate.unlink()
    assert "command: 1 hit, 1 built" in env.kerncache(*words, **variables).stderr


@pytest.mark.parametrize("words", ["--key abcdef12", f"--key {'a' * 64} --manifest job.json"])
def test_export_takes_whole_keys_or_else_a_manifest(programs, work, words):
    assert "key" in programs.run("export", work / "bundle", *words.split(), status=2).stderr
