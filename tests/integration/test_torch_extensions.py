"""PyTorch extensions through the cache, beside plain PyTorch, in a new and an old release.

Most extensions here use Python.h alone, since torch/extension.h takes half a minute to compile.
"""

import itertools
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, wait_until
from torch_forks import Forks

pytestmark = pytest.mark.slow

CACHED = "kerncache.torch"
PLAIN = "torch.utils.cpp_extension"

MODULE = """
#include <Python.h>
#include "value.h"
#define PASTE(a, b) a##b
#define INIT(name) PASTE(PyInit_, name)
static PyObject *value(PyObject *, PyObject *) { return PyLong_FromLong(VALUE); }
static PyObject *file(PyObject *, PyObject *) { return PyUnicode_FromString(__FILE__); }
static PyMethodDef methods[] = {{"value", value, METH_NOARGS}, {"file", file, METH_NOARGS}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "example", nullptr, -1, methods};
PyMODINIT_FUNC INIT(TORCH_EXTENSION_NAME)() { return PyModule_Create(&definition); }
"""
LARGE = "char too_large_to_send_in_vain[100000] = {1};"
NAMES = (f"example{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def releases(module_daemon, tmp_path_factory):
    """One daemon serves all, as it hashes the compilers and PyTorch's libraries once."""
    folder = tmp_path_factory.mktemp("torch")
    environment = {**os.environ, **module_daemon.env}
    environment.update(PYTHONPATH=str(BUILD / "python"), TMPDIR=str(folder))
    # Without bytecode, each of the ranks would take three times as long to import PyTorch.
    environment.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=str(folder / "bytecode"))
    forks = {}
    for age in ("new", "old"):
        variable = f"KERNCACHE_TEST_TORCH_{age.upper()}"
        if variable not in os.environ:
            pytest.skip(f"needs a Python with PyTorch, named by {variable}")
        (folder / age).mkdir()
        forks[age] = Forks(os.environ[variable], folder / age, environment)
    yield forks
    for release in forks.values():
        release.close()


class Project:
    """A checkout with one extension, and a compiler that keeps count."""

    def __init__(self, forks, root, name=None, checkout="checkout"):
        self.forks = forks
        self.root = root
        self.name = name or next(NAMES)
        self.folder = root / checkout
        self.environment = {
            "TORCH_EXTENSIONS_DIR": str(root / "torch_extensions"),
            "TORCH_DONT_CHECK_COMPILER_ABI": "1",
            "CCACHE_DISABLE": "1",  # a new PyTorch uses it where it is installed
        }
        self.options = {"sources": ["module.cpp"]}
        self.write("module.cpp", MODULE)
        self.write("value.h", "#define VALUE 1\n")
        self.use_compiler()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def use_compiler(self, before="", options=""):
        script = self.root / "tools" / "g++"
        script.parent.mkdir(exist_ok=True)
        count = f'echo "$*" >>"{self.root}/commands"'
        text = f'#!/bin/sh\n{count}\n{before}\nexec /usr/bin/g++ "$@" {options}\n'
        if not script.exists() or before or options:
            script.write_text(text)
            script.chmod(0o755)
        self.environment["CXX"] = str(script)

    def compiled(self):
        """The sources that were compiled since the last call."""
        log = self.root / "commands"
        sources = re.findall(r" -c .*?(\w+\.cpp)", log.read_text()) if log.exists() else []
        log.write_text("")
        return sources

    def code(self, side, then="print(module.value())"):
        call = f"load({self.name!r}, **{self.options!r})"
        return f"from {side} import load\nreload = lambda: {call}\nmodule = reload()\n{then}"

    def run(self, code):
        return self.forks.start(code, self.folder, self.environment)

    def start(self, side=CACHED, **options):
        return self.run(self.code(side, **options))

    def load(self, side=CACHED, **options):
        return self.start(side, **options).wait()


@pytest.fixture(params=["new", "old"])
def project(request, releases, tmp_path):
    return Project(releases[request.param], tmp_path)


@pytest.fixture
def newest(releases, tmp_path):
    """For what does not depend on the release."""
    return Project(releases["new"], tmp_path)


def edit_keeping_mtime(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


# Many ranks

RANK = """
import os, pathlib, time
from torch.utils.cpp_extension import load

for name, source in (("good", "module.cpp"), ("bad", "broken.cpp")):
    pathlib.Path(f"ready-{name}-{os.environ['RANK']}").touch()
    while len(list(pathlib.Path().glob(f"ready-{name}-*"))) < 8:
        time.sleep(0.01)
    try:
        outcome = load(NAME + name, [source]).value()
    except Exception as error:
        outcome = error
    pathlib.Path(f"{name}-{os.environ['RANK']}").write_text(str(outcome))
"""


def torchrun(project, *prefix):
    """What eight ranks get from a source that builds, and from one that does not."""
    project.write("broken.cpp", "#error the real cause\n")
    project.write("job.py", f"NAME = {project.name!r}\n{RANK}")
    project.use_compiler(before="sleep 1")
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=8", "--master-addr=127.0.0.1"]
    environment = {**project.forks.environment, **project.environment}
    del environment["PYTHONPATH"]
    subprocess.run(
        [*prefix, project.forks.python, *launch, f"--master-port={free_port()}", "job.py"],
        cwd=project.folder,
        env=environment,
        check=True,
    )
    return [
        [(project.folder / f"{n}-{rank}").read_text() for rank in range(8)] for n in ("good", "bad")
    ]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_eight_ranks_build_once_and_all_learn_why_a_build_failed(project):
    good, bad = torchrun(project, BUILD / "bin/kerncache", "run", "--")
    assert good == ["1"] * 8
    assert all("the real cause" in message and "broken.cpp" in message for message in bad)
    assert project.compiled() == ["module.cpp", "broken.cpp"]
    assert not list((project.root / "torch_extensions").rglob("lock"))


def test_plain_pytorch_hides_the_cause_from_ranks_or_fails_once_for_each(project):
    project.write("value.h", "#error the real cause\n")
    project.use_compiler(before="sleep 1")
    ranks = [project.start(PLAIN) for _ in range(3)]
    hidden = sum("cannot open shared object file" in rank.wait() for rank in ranks)
    assert (hidden, len(project.compiled())) == (
        (2, 1) if project.forks.version < (2, 14) else (0, 3)
    )


def stuck_builder(project, side):
    """Only the first compile is stuck, and it says so by making a folder."""
    project.use_compiler(before=f'mkdir "{project.root}/stuck" 2>/dev/null && sleep 600')
    builder = project.start(side)
    wait_until((project.root / "stuck").exists, "the build to start")
    return builder


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_a_waiter_takes_over(project, fate):
    builder = stuck_builder(project, CACHED)
    waiter = project.start()
    notice = rf"extension {project.name}: waiting for process {builder.pid}\b.*, \d+ s so far"
    wait_until(lambda: re.search(notice, waiter.stderr), "the waiter to say for whom it waits")
    os.kill(builder.pid, fate)
    assert waiter.wait() == "1"
    project.compiled()
    assert (project.load(), project.compiled()) == ("1", [])
    builder.kill()


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_plain_pytorch_hangs_instead(project, fate):
    builder = stuck_builder(project, PLAIN)
    os.killpg(builder.pid, fate)
    waiter = project.run(
        f"import faulthandler\nfaulthandler.dump_traceback_later(2)\n{project.code(PLAIN)}"
    )
    if fate == signal.SIGKILL and project.forks.version >= (2, 14):
        assert waiter.wait() == "1"
    else:
        wait_until(lambda: "_jit_compile" in waiter.stderr, "its stack")
        assert re.search("file_baton|filelock", waiter.stderr)
    waiter.kill()
    builder.kill()


def test_ctrl_c_ends_a_wait_and_a_build(newest):
    builder = stuck_builder(newest, CACHED)
    waiter = newest.start()
    wait_until(lambda: "waiting" in waiter.stderr, "the wait")
    for process in (waiter, builder):
        os.kill(process.pid, signal.SIGINT)
        assert process.wait().endswith("KeyboardInterrupt")
    wait_until(lambda: not group_is_alive(builder.pid), "the compiler to end")


@pytest.mark.parametrize("suffix", [".so", ".o"])
def test_a_canceled_build_is_not_left_to_pytorch(newest, module_daemon, suffix):
    newest.use_compiler(before='case "$*" in *" -c "*) sleep 600;; esac')
    hook = f"import {PLAIN}, kerncache._torch.pytorch as hook; hook.install({PLAIN})\n"
    builder = newest.run(hook + newest.code(PLAIN))
    wait_until(newest.compiled, "the compiler")
    (request,) = (row for row in module_daemon.requests() if row["name"].endswith(suffix))
    module_daemon.run("cancel", request["id"])
    assert "the build was canceled" in builder.wait()
    wait_until(lambda: not group_is_alive(builder.pid), "the compiler to end")
    assert newest.compiled() == []


def group_is_alive(group):
    listing = subprocess.check_output(["ps", "-eo", "pgid=,stat="], text=True)
    return re.search(rf"^ *{group} +[^Z ]", listing, re.MULTILINE)


# What rebuilds


def test_a_header_edit_that_keeps_its_mtime(project):
    assert (project.load(), project.load(PLAIN)) == ("1", "1")
    edit_keeping_mtime(project.folder / "value.h", "#define VALUE 2\n")
    assert (project.load(), project.load(PLAIN)) == ("2", "1")


def test_an_edit_to_a_system_header(project):
    project.write("value.h", "#include <library.h>\n")
    header = project.write("../system/library.h", "#define VALUE 1\n")
    project.options["extra_cflags"] = [f"-isystem {header.parent.resolve()}"]
    assert (project.load(), project.load(PLAIN)) == ("1", "1")
    header.write_text("#define VALUE 2\n")
    assert (project.load(), project.load(PLAIN)) == ("2", "1")


def test_a_new_header_that_shadows_another(project):
    project.write("value.h", "#include <library.h>\n")
    project.write("first/other.h", "")
    project.write("second/library.h", "#define VALUE 1\n")
    project.options["extra_include_paths"] = ["first", "second"]
    assert (project.load(), project.load(PLAIN)) == ("1", "1")
    project.write("first/library.h", "#define VALUE 2\n")
    assert (project.load(), project.load(PLAIN)) == ("2", "1")


def test_another_compiler_under_the_same_name(project):
    project.write("value.h", "")
    project.use_compiler(options="-DVALUE=1")
    assert (project.load(), project.load(PLAIN)) == ("1", "1")
    project.use_compiler(options="-DVALUE=2")
    assert (project.load(), project.load(PLAIN)) == ("2", "1")


def test_another_pytorch_rebuilds_but_a_return_to_the_first_does_not(newest, releases):
    newest.write("value.h", "#include <torch/version.h>\n#define VALUE TORCH_VERSION_MINOR\n")
    for side, builds in ((CACHED, 2), (PLAIN, 3)):
        for age in ("new", "old", "new"):
            newest.forks = releases[age]
            assert newest.load(side) == str(newest.forks.version[1])
            # The new release leaves this behind, and the old one would wait for it forever.
            (newest.root / "torch_extensions" / newest.name / "lock").unlink(missing_ok=True)
        assert len(newest.compiled()) == builds


@pytest.mark.parametrize(("side", "builds"), [(CACHED, 0), (PLAIN, 1)])
def test_a_touch_a_copy_and_an_earlier_version(project, side, builds):
    def rebuilds():
        project.compiled()
        assert project.load(side) == "1"
        return len(project.compiled())

    assert rebuilds() == 1
    (project.folder / "module.cpp").touch()
    assert rebuilds() == builds

    project.write("value.h", "#define VALUE 2\n")
    assert project.load(side) == "2"
    project.write("value.h", "#define VALUE 1\n")
    assert rebuilds() == builds

    original = project.folder
    project.folder = shutil.copytree(original, project.root / "the cöpy")
    shutil.rmtree(original)
    assert rebuilds() == builds


def test_the_build_sees_its_folder_under_a_fixed_name_unless_it_is_for_debugging(newest):
    assert newest.load(then="print(module.file())") == "/kerncache/source/module.cpp"
    newest.options["extra_cflags"] = ["-g"]
    for checkout in (newest.folder, shutil.copytree(newest.folder, newest.root / "copy")):
        newest.folder = checkout
        assert newest.load(then="print(module.file())") == str(checkout / "module.cpp")


@pytest.mark.parametrize("way", ["option", "source", "nested folder"])
def test_a_copy_that_still_reads_from_the_original(newest, way):
    """Its trace must not be checked against the copy's files of the same names."""
    header = newest.write("inner/real.h", "#define VALUE 1\n")
    newest.write("value.h", "")
    if way == "option":
        newest.options["extra_cflags"] = [f"-include {header}"]
    elif way == "source":
        newest.write("module.cpp", f'#include "{header}"\n{MODULE}')
    else:
        newest.write("value.h", '#include "inner/real.h"\n')
        newest.options["extra_include_paths"] = [str(header.parent)]
    assert newest.load() == "1"

    newest.folder = shutil.copytree(newest.folder, newest.root / "copy")
    (newest.folder / "inner/real.h" if way == "nested folder" else header).write_text(
        "#define VALUE 2\n"
    )
    assert newest.load() == "2"


def test_an_edit_rebuilds_one_object(project):
    project.write("value.h", "int other();\n#define VALUE other()\n")
    project.options["sources"].append("other.cpp")
    for value, built in ((1, ["module.cpp", "other.cpp"]), (2, ["other.cpp"])):
        project.write("other.cpp", f"int other() {{ return {value}; }}\n")
        assert (project.load(), sorted(project.compiled())) == (str(value), built)
    project.write("value.h", "#define VALUE 3\n")  # read by the object that was a hit just now
    project.options["verbose"] = True
    process = project.start()
    assert (process.wait(), project.compiled()) == ("3", ["module.cpp"])
    assert process.stderr.count(" -c ") == 1


def test_a_linked_library_is_covered_by_content(newest):
    newest.write("value.h", 'extern "C" int other();\n#define VALUE other()\n')
    newest.options["extra_ldflags"] = [f"-L{newest.folder}", "-lother"]
    for value in (1, 2):
        newest.write("other.c", f"int other(void) {{ return {value}; }}\n")
        subprocess.run(
            "cc -fPIC -c other.c && ar r libother.a other.o",
            shell=True,
            cwd=newest.folder,
            check=True,
        )
        assert newest.load() == str(value)
    assert newest.compiled() == ["module.cpp"]


def test_the_variables_that_compilers_read_count_and_no_others(newest):
    del newest.environment["CXX"]
    newest.write("value.h", "#include <library.h>\n")
    newest.options["verbose"] = True
    for value, extra, outcome in (
        (1, {}, "compiled"),
        (2, {}, "compiled"),
        (2, {"RANK": "5", "PATH": f"{newest.root}:{os.environ['PATH']}"}, "hit"),
    ):
        header = newest.write(f"../v{value}/library.h", f"#define VALUE {value}\n")
        newest.environment.update(extra, CPATH=str(header.parent.resolve()))
        process = newest.start()
        assert process.wait() == str(value)
        assert f"{newest.name}: {outcome}" in process.stderr


def test_flags_mean_what_they_mean_to_ninja_and_the_shell(project):
    project.write("value.h", "#define VALUE (sizeof(TEXT) + SUM + DOLLARS)\n")
    project.options["extra_cflags"] = [
        """ '-DTEXT="a b"' -DSUM=`expr 5 + 5` """,
        "-DDOLLARS=$$((100))",
    ]
    assert (project.load(), project.load(PLAIN)) == ("114", "114")


@pytest.mark.parametrize("flag", ["-DVALUE=2 2>/dev/null", "-DVALUE=(2)"])
def test_a_command_with_shell_syntax_is_left_to_pytorch(newest, flag):
    newest.write("value.h", "")
    newest.options["extra_cflags"] = [flag]
    process = newest.start()
    assert ("Syntax error" in process.wait()) if "(" in flag else process.wait() == "2"
    assert "one of its commands needs a shell" in process.stderr


def test_native_is_spelled_out(newest):
    del newest.environment["CXX"]
    newest.options.update(extra_cflags=["-march=native"], verbose=True)
    job = newest.start()
    assert job.wait() == "1"
    assert " -march=" in job.stderr and "=native" not in job.stderr


# One name, several extensions


def test_two_projects_with_one_name_at_the_same_time(project):
    other = Project(project.forks, project.root, project.name, checkout="other")
    other.write("module.cpp", MODULE.replace("(VALUE)", "(2)"))
    # Each compile goes on only once the other has begun, or after half a minute alone.
    meet = f"""case "$*" in *" -c "*)
        echo >>{project.root}/began; tries=0
        until [ $(wc -l <{project.root}/began) = 2 ] || [ $((tries += 1)) = 300 ]
        do sleep 0.1; done
        [ $tries = 300 ] || echo met >>{project.root}/met
    esac"""
    project.use_compiler(before=meet)
    assert [process.wait() for process in [project.start(), other.start()]] == ["1", "2"]
    assert (project.root / "met").read_text() == "met\n" * 2


def test_plain_pytorch_gives_one_of_two_projects_the_others_code(releases, tmp_path):
    project = Project(releases["old"], tmp_path)
    other = Project(project.forks, project.root, project.name, checkout="other")
    other.write("value.h", "#define VALUE 2\n")
    project.use_compiler(before="sleep 1")
    values = [process.wait() for process in [project.start(PLAIN), other.start(PLAIN)]]
    assert values in (["1", "1"], ["2", "2"])


def test_an_edit_is_loaded_again_in_one_process(project):
    edits = """
values = [module.value()]
for value in (2, 1):
    open("value.h", "w").write(f"#define VALUE {value}\\n")
    values.append(reload().value())
print(values, module.value())
"""
    assert project.load(then=edits) == "[1, 2, 1] 1"
    assert len(project.compiled()) == 3  # as NAME, NAME_v1 and NAME_v2
    assert project.load(PLAIN, then=edits) == "[1, 1, 1] 1"


def test_an_edit_to_an_inline_variable_is_loaded_again_in_one_process(project):
    """The dynamic linker keeps one of each in a process, which would be the first version's."""
    header = "inline int table[] = {%d};\ninline int get() { static int n = *table; return n; }\n"
    header += "#define VALUE get()\n"
    project.write("value.h", header % 1)
    edits = f"""
values = [module.value()]
for value in (2, 3, 2, 1):
    open("value.h", "w").write({header!r} % value)
    values.append(reload().value())
print(values)
"""
    assert project.load(then=edits) == "[1, 2, 3, 2, 1]"


OPERATORS = """
#include <torch/library.h>
#include "value.h"
static int64_t value() { return VALUE; }
#define EXPAND(macro, ...) macro(__VA_ARGS__)
namespace inner {
"""


@pytest.fixture
def operators(releases, tmp_path):
    def project_with(registration, **options):
        project = Project(releases["old"], tmp_path)  # its headers are the quicker to compile
        project.write("module.cpp", f"{OPERATORS}{registration}\n}}\n")
        project.options.update(options, is_python_module=False)
        return project

    return project_with


@pytest.mark.parametrize(
    ("macro", "ldflags"), [("TORCH_LIBRARY", ["-s"]), ("TORCH_LIBRARY_FRAGMENT", [])]
)
def test_operators_are_never_registered_twice(operators, macro, ldflags):
    """PyTorch aborts on that. As with PyTorch, a namespace that follows the name gets a suffix."""
    registration = f'EXPAND({macro}, TORCH_EXTENSION_NAME, m) {{ m.def("value", value); }}'
    project = operators(registration, extra_ldflags=ldflags)
    then = f"""
open("value.h", "w").write("#define VALUE 2\\n")
reload()
print(module, torch.ops.{project.name}.value(), torch.ops.{project.name}_v1.value())
"""
    assert project.load(then=then) == "None 1 2"


def test_an_edit_to_a_fixed_namespace_asks_for_a_restart(operators):
    then = """
open("value.h", "w").write("#define VALUE 2\\n")
try:
    reload()
except Exception as error:
    print(error)
"""
    project = operators('TORCH_LIBRARY(my_ops, m) { m.def("value", value); }')
    assert "torch.ops.my_ops cannot be registered twice: restart" in project.load(then=then)


def test_the_kernel_of_an_operator_is_that_of_the_latest_load(operators):
    registration = (
        'TORCH_LIBRARY_IMPL(my_ops, CompositeExplicitAutograd, m) { m.impl("value", value); }'
    )
    then = """
torch.library.define("my_ops::value", "() -> int")
values = []
for value in (1, 2, 1, 1, 2, 1):
    open("value.h", "w").write(f"#define VALUE {value}\\n")
    reload()
    values.append(torch.ops.my_ops.value())
print(values)
"""
    project = operators(registration)
    assert project.load(then=then) == "[1, 2, 1, 1, 2, 1]"
    assert len(project.compiled()) == 5


# PyTorch's interface


def test_the_signatures_are_pytorchs(project):
    code = f"""
import inspect, {CACHED} as ours, {PLAIN} as theirs
print([inspect.signature(getattr(ours, n)) == inspect.signature(getattr(theirs, n))
       and getattr(ours, n) is not getattr(theirs, n) for n in ("load", "load_inline")])
"""
    assert project.run(code).wait() == "[True, True]"


def test_a_program_a_library_and_a_build_directory(project):
    project.write("main.cpp", "int main() { return 7; }\n")
    for side in (CACHED, PLAIN):
        folder = project.root / side
        folder.mkdir()
        project.options = {
            "sources": "main.cpp",
            "is_python_module": False,
            "is_standalone": True,
            "build_directory": str(folder),
        }
        assert project.load(side, then="print(module)") == str(folder / project.name)
        assert subprocess.run([folder / project.name], check=False).returncode == 7

        project.options["is_standalone"] = False
        library = project.load(side, then="print(module)")
        assert library.endswith(f"/{project.name}.so") == (project.forks.version >= (2, 6))
        assert (folder / f"{project.name}.so").exists()


def test_load_inline_follows_its_text(project):
    project.write("torch/extension.h", "")  # in place of the slow one
    for value, built in ((1, ["main.cpp"]), (2, ["main.cpp"]), (1, [])):
        call = (
            f"{project.name!r}, {MODULE.replace('VALUE', str(value))!r}, extra_include_paths=['.']"
        )
        code = f"from {CACHED} import load_inline\nprint(load_inline({call}).value())"
        assert (project.run(code).wait(), project.compiled()) == (str(value), built)


def test_load_inline_with_pybind11_and_tensors(newest):
    project = newest
    source = "torch::Tensor add(torch::Tensor x) { return x + VALUE; }"
    code = f"""
from {CACHED} import load_inline
sources = ['#include "value.h"', {source!r}]
for _ in range(2):
    module = load_inline({project.name!r}, sources, functions="add", build_directory=".")
    print(module.add(torch.ones(2)).tolist())
"""
    assert project.run(code).wait().split("\n") == ["[2.0, 2.0]"] * 2
    assert project.run(code).wait().split("\n") == ["[2.0, 2.0]"] * 2
    assert project.compiled() == ["main.cpp"]
    assert source in (project.folder / "main.cpp").read_text()


def test_a_build_that_does_not_load_is_not_published(newest):
    newest.write("value.h", "int missing();\n#define VALUE missing()\n")
    newest.options["verbose"] = True
    for _ in range(2):
        process = newest.start()
        assert re.search("ImportError: .*undefined symbol: _Z7missingv", process.wait())
        assert " -shared " in process.stderr


def cuda_home():
    nvcc = subprocess.run(
        ["nvcc", "--dryrun", "-c", "x.cu"], capture_output=True, text=True, check=True
    )
    return os.path.dirname(re.search(r"_HERE_=(.*)", nvcc.stderr)[1])


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_native_gpu_that_no_flag_shows_is_not_cached(newest):
    """Its entry would serve every other GPU too."""
    newest.write("kernel.cu", "__global__ void kernel() {}\n")
    newest.options["sources"].append("kernel.cu")
    newest.environment.update(TORCH_CUDA_ARCH_LIST="8.0", NVCC_APPEND_FLAGS="-arch=native")
    prelude = f"import {PLAIN} as plain\nplain.CUDA_HOME = {cuda_home()!r}\n"
    process = newest.run(prelude + newest.code(CACHED))
    assert process.wait() == "1"
    assert "is left to PyTorch, as a variable or a script has it built for" in process.stderr


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_cuda_code_is_built_for_the_architectures_asked_for(newest):
    home = cuda_home()
    newest.folder = newest.folder.rename(newest.root / "with space")
    newest.write("kernel.cu", "__global__ void kernel(const char **out) { *out = __FILE__; }\n")
    newest.options["sources"].append("kernel.cu")
    prelude = (
        f"import {PLAIN} as plain\nplain.CUDA_HOME = {home!r}\nfrom kerncache import _binary\n"
    )
    then = """
code = open(module.__file__, "rb").read()
print(*_binary.architectures(code), b"/kerncache/source/kernel.cu" in code)
"""
    for arch in ("8.0", "9.0"):
        newest.environment["TORCH_CUDA_ARCH_LIST"] = arch
        found = newest.run(prelude + newest.code(CACHED, then)).wait()
        assert found == f"sm_{arch.replace('.', '')} True"
    assert newest.compiled() == ["module.cpp"]

    # It says that it builds what it was asked for, and does not.
    script = f"""#!/bin/sh
case "$*" in *--dryrun*) exec {home}/bin/nvcc "$@"; esac
exec {home}/bin/nvcc $(echo "$@" | sed s/_90/_80/g)
"""
    newest.write("../tools/nvcc", script).chmod(0o755)
    newest.folder = newest.folder.rename(newest.root / "plain")
    newest.environment["PYTORCH_NVCC"] = str(newest.root / "tools/nvcc")
    process = newest.run(prelude + newest.code(CACHED, then))
    assert process.wait() == "sm_80 True"
    assert "not cached: it holds no code for sm_90" in process.stderr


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
def test_a_damaged_file_in_the_build_folder_is_replaced(newest, module_daemon, damage):
    newest.write("module.cpp", MODULE + LARGE)
    path = Path(newest.load(then="print(module.__file__)"))
    whole = path.read_bytes()
    damage(path)
    hits = module_daemon.stats()["hits"]
    assert (newest.load(), module_daemon.stats()["hits"]) == ("1", hits + 1)
    assert path.read_bytes() == whole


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


def test_what_cannot_be_cached_is_left_to_pytorch(newest):
    newest.options["extra_cflags"] = ["-save-temps"]
    process = newest.start(then="reload()\nprint(module.value())")
    assert process.wait() == "1"
    assert process.stderr.count("is left to PyTorch, as with -save-temps") == 1
    assert list((newest.root / "torch_extensions").rglob("*.ii"))


def test_unknown_internals_are_mentioned_once(newest):
    change = f"""
import {PLAIN} as plain
known = plain._jit_compile
plain._jit_compile = lambda *arguments, **options: known(*arguments, **options)
"""
    process = newest.run(change + newest.code(CACHED, "reload()\nprint(module.value())"))
    assert process.wait() == "1"
    assert process.stderr.count("in an unknown way (see its _jit_compile)") == 1
    assert (newest.root / "torch_extensions").exists()
