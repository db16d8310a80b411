"""Sources on NFS, edited from another client. KC_STEPS and KC_SEED choose the random run."""

import contextlib
import os
import random
import shutil
import subprocess

import pytest
from harness import wait_until, write
from harness.forked import Forked
from harness.kernels import mark_of, marked
from harness.nvrtc import Nvrtc
from harness.random_changes import Project, Run
from harness.system import overwrite
from nfs import pass_time, require_guest

require_guest()

STEPS = int(os.environ.get("KC_STEPS", "20"))
SEED = int(os.environ.get("KC_SEED", "1"))
SETTLING_S = 61
MS_NOATIME = 0x400  # without which a read has the next stat ask the server

# With several in a folder, the client opens that once and looks within it.
HEADERS = ["a.h", "b.h", "c.h", "d.h", "mark.h"]


class Kernel:
    """A source that includes HEADERS from the folders `early` and `late`."""

    def __init__(self, daemon, library, work):
        self.daemon, self.library, self.work = daemon, library, work

    def write(self, root, mark):
        for name in HEADERS:
            write(root / "late" / name, f'#define MARK "{mark}"\n' * (name == "mark.h"))
        (root / "early").mkdir(exist_ok=True)
        write(root / "k.cu", marked("MARK", *HEADERS))
        includes = "".join(f'#include "{name}"\n' for name in HEADERS)
        write(root / "k.c", includes + 'char mark[] = "<<" MARK ">>";\n')


class ByNvrtc(Kernel):
    def served(self, root):
        """The mark, and whether it took a build."""
        result = self.library.compile(root / "k.cu", None, [f"-I{root}/early", f"-I{root}/late"])
        return mark_of(result.code), result.outcome == "compiled"

    def plain(self, root):
        return mark_of(Nvrtc().compile(root / "k.cu", [f"-I{root}/early", f"-I{root}/late"]))


class ByCommand(Kernel):
    def command(self):
        return ["gcc", "-Iearly", "-Ilate", "-c", "k.c", "-o", self.work / "k.o"]

    def served(self, root):
        before = self.daemon.stats()["builds"]
        self.daemon.run(*self.command(), cwd=root)
        stats = self.daemon.stats()
        assert not stats["kinds"]["command"]["uncached"], self.daemon.run("log").stdout
        return mark_of((self.work / "k.o").read_bytes()), stats["builds"] > before

    def plain(self, root):
        subprocess.run(self.command(), cwd=root, check=True)
        return mark_of((self.work / "k.o").read_bytes())


@pytest.fixture(params=[ByNvrtc, ByCommand])
def kernel(request, daemon, library, work):
    return request.param(daemon, library, work)


@pytest.fixture
def here(nfs, hosts):
    return nfs.mount(hosts[0])


@pytest.fixture
def elsewhere(nfs, hosts):
    return nfs.mount(hosts[1])


def test_an_edit_is_seen_while_the_metadata_is_still_cached(nfs, kernel, here, elsewhere):
    def in_place(text):
        before = (here / "early/mark.h").stat()
        overwrite(elsewhere / "early/mark.h", text)
        assert nfs.delegates or (here / "early/mark.h").stat().st_ctime_ns == before.st_ctime_ns

    def by_rename(text):
        write(elsewhere / "new", text).rename(elsewhere / "early/mark.h")

    def with_a_new_folder(text):
        shutil.rmtree(elsewhere / "early")
        write(elsewhere / "early/mark.h", text)

    kernel.write(elsewhere, "shadowed")
    write(elsewhere / "early/mark.h", '#define MARK "0"\n')
    assert kernel.served(here) == ("0", True)
    for mark, edit in enumerate([in_place, by_rename, with_a_new_folder]):
        pass_time(SETTLING_S)
        for _ in range(2):  # which has the stamps remembered, and then believed
            assert kernel.served(here) == (str(mark), False)
        edit(f'#define MARK "{mark + 1}"\n')
        assert kernel.served(here) == (str(mark + 1), True), edit.__name__


def test_a_new_header_shadows_another_as_soon_as_for_the_compiler(
    nfs, hosts, kernel, here, elsewhere
):
    strict = nfs.mount(hosts[2], "lookupcache=positive", "nosharecache")
    kernel.write(elsewhere, "late")
    pass_time(SETTLING_S)
    assert kernel.served(here)[0] == kernel.served(strict)[0] == "late"
    write(elsewhere / "early/mark.h", '#define MARK "early"\n')
    assert kernel.served(here)[0] == kernel.plain(here) == "late"  # it is remembered as absent
    assert kernel.served(strict) == ("early", True)
    list((here / "early").iterdir())
    assert kernel.served(here)[0] == kernel.plain(here) == "early"
    (elsewhere / "early/mark.h").unlink()
    assert kernel.served(here) == ("late", False)


@pytest.mark.parametrize("age_s", [0, SETTLING_S])
def test_a_build_is_not_kept_if_a_header_changed_under_it(daemon, library, here, elsewhere, age_s):
    write(elsewhere / "mark.h", "old")
    pass_time(age_s)
    with library.claim("r") as lease:
        lease.note(here / "mark.h")
        overwrite(elsewhere / "mark.h", "new")
        assert lease.publish("from the old").code == b"from the old"
    assert library.build("r", "from the new", here / "mark.h").code == b"from the new"


def test_a_build_is_not_filed_under_an_edit_that_came_as_it_was_published(
    daemon, library, nfs, hosts, elsewhere
):
    here = nfs.mount(hosts[0], "actimeo=60", "rsize=32768", flags=MS_NOATIME)
    size, link = 4 << 20, hosts[0].link
    write(elsewhere / "large.h", bytes(size))
    pass_time(SETTLING_S)
    link.delay_s, before = 0.05, link.bytes
    builder = Forked(library.build, "r", "from the old", here / "large.h")
    wait_until(lambda: link.bytes > before + (100 << 10), "the first bytes of the header")
    with (elsewhere / "large.h").open("r+b") as file:
        file.seek(size - 1)
        file.write(b"\n")
    link.delay_s = 0
    assert builder.result().code == b"from the old"
    assert library.build("r", "from the new", here / "large.h").code == b"from the new"


def test_a_build_whose_files_are_away_holds_nobody_else_up(
    use_daemon, library, hosts, here, elsewhere, work
):
    """Its own process waits for the server, as a compiler would on a hard mount."""
    daemon = use_daemon({"build.jobs": 1})
    kernel = ByNvrtc(daemon, library, work)
    kernel.write(elsewhere, "on the server")
    kernel.write(work / "checkout", "local")
    with contextlib.ExitStack() as outage:
        with daemon.builds_held():
            stuck = Forked(kernel.served, here)
            daemon.await_requests("building")
            waiter = Forked(kernel.served, work / "checkout")
            wait_until(lambda: len(daemon.requests()) == 2, "the waiter")
            outage.enter_context(hosts[0].cut_off())
        assert waiter.result() == ("local", True)
        assert stuck.process.is_alive()
        overwrite(elsewhere / "late/mark.h", '#define MARK "edited meanwhile"\n')
    assert stuck.result()[0] == "edited meanwhile"


class RunOnAnotherClient(Run):
    def __init__(self, library, here):
        super().__init__(library)
        self.here = here

    def root_to_serve(self, project):
        """Opening a folder refreshes the names in it, but not the metadata of its files."""
        root = self.here / project.root.name
        for folder, _, _ in os.walk(project.root):
            os.close(os.open(root / os.path.relpath(folder, project.root), os.O_RDONLY))
        return root


def test_every_answer_is_a_fresh_build(use_daemon, library, here, elsewhere, work, monkeypatch):
    monkeypatch.setenv("KERNCACHE_NVCC", str(work / "none"))  # the answers to match are NVRTC's
    use_daemon()
    project = Project(elsewhere / "checkout", random.Random(SEED))
    run = RunOnAnotherClient(library, here)
    for step in range(STEPS):
        latest = run.step(project)
        if step % 2:
            pass_time(SETTLING_S)
            assert run.served(project) == latest  # which has its stamps remembered
    print(f"seed {SEED}: {dict(run.seen)}")
    assert min(run.seen["hit"], run.seen["compiled"]) > STEPS / 5
