"""What stats, log, explain and a summary say of extensions."""

import os
import re

import pytest
from harness import restrictions

pytestmark = pytest.mark.slow


class Counts:
    """Of the daemon that all these tests share, since the test began."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.before = daemon.stats()["kinds"]["extension"]

    def __call__(self):
        now = self.daemon.stats()["kinds"]["extension"]
        return {name: now[name] - count for name, count in self.before.items() if now[name] > count}

    def uncached(self, project):
        wanted = f"{project.name}.so", "uncached"
        rows = self.daemon.json("log")["builds"]
        return [row["reason"] for row in rows if (row["name"], row["cause"]) == wanted]


@pytest.fixture
def counts(torch_daemon):
    return Counts(torch_daemon)


def test_an_extension_and_its_objects_are_counted_and_explained(newest, counts):
    daemon, name = counts.daemon, newest.name
    source = newest.folder / "module.cpp"
    source.write_text(f"// {name}, which no other test builds\n{source.read_text()}")
    newest.options["sources"].append(str(newest.write("other.cpp", f"int {name}_one;\n")))
    newest.load()
    assert daemon.run("explain", name).stdout.startswith(f"hit: {name}.so")
    newest.write("other.cpp", f"int {name}_two;\n")
    newest.load()
    assert counts() == {"builds": 5, "hits": 1}
    assert [(row["name"], row["reason"]) for row in daemon.json("log")["builds"][-2:]] == [
        (built, "the source other.cpp changed") for built in ("other.cpp.o", f"{name}.so")
    ]
    header = newest.write("value.h", "#define VALUE 2\n")
    for operand in (name, source):
        assert daemon.json("explain", operand, status=1)["reason"] == f"{header} changed"


def test_each_build_that_is_left_to_pytorch_is_counted(project, counts):
    project.options["extra_cflags"] = ["-save-temps"]
    edit = "open('module.cpp', 'a').write('// edited')"
    assert project.load(then=f"reload()\n{edit}\nprint(reload().value())") == "1"
    assert counts() == {"uncached": 2}
    assert [reason[:16] for reason in counts.uncached(project)] == 2 * ["with -save-temps"]
    reason = counts.daemon.json("explain", project.name, status=1)["reason"]
    assert reason.startswith("its last build was not cached, as with -save-temps")


def test_a_build_that_turns_out_uncachable_is_no_build_and_no_hit(newest, counts):
    newest.use_compiler(before="touch stray")
    assert [newest.load(), newest.load()] == ["1", "1"]
    assert counts() == {"uncached": 2}


def test_without_a_way_to_observe_a_hit_is_served_and_a_miss_left_to_pytorch(newest, counts):
    def load(name):
        restrict = f"import runpy\nrunpy.run_path({restrictions.__file__!r})['restrict']({name!r})"
        return newest.hooked(before=restrict).wait(), newest.compiled()

    assert [load("no-ptrace"), load("neither")] == [("1", ["module.cpp"]), ("1", [])]
    newest.write("value.h", "#define VALUE 2\n")
    assert load("neither") == ("2", ["module.cpp"])
    (reason,) = counts.uncached(newest)
    assert reason.startswith("its build could not be observed: neither")


def test_a_library_that_does_not_load_is_uncached(newest, counts):
    newest.write("value.h", "int missing();\n#define VALUE missing()\n")
    assert "ImportError" in newest.load()
    assert counts.uncached(newest) == ["it does not load"]


def test_a_summary_has_an_extension_that_went_without_a_daemon(programs, newest):
    import_load = "from torch.utils.cpp_extension import load"
    job = f"{import_load}; load({newest.name!r}, ['module.cpp'])"
    python = os.environ["KERNCACHE_TEST_TORCH_NEW"]
    env = {**newest.environment, "KERNCACHE_SOCKET": newest.root / "absent"}
    done = programs.run("run", "--summary", "--", python, "-c", job, cwd=newest.folder, env=env)
    assert re.search(rf"extension: 1 uncached\n.* uncached {newest.name}.so: .*absent", done.stderr)
