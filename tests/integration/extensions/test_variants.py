"""Several extensions of one name, in one process or in several."""

import pytest
from harness import BUILD
from projects import HOOK, MODULE, PLAIN, Project, path_without_ninja

pytestmark = pytest.mark.slow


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


FRAGMENT = 'TORCH_LIBRARY_FRAGMENT(my_ops, m) { m.def("value", value); }'


def test_fragments_of_one_namespace_clash_only_if_their_operators_do(operators):
    then = """
source = open("module.cpp").read()
for edited in (source.replace('"value"', '"other_value"'), source.replace("VALUE", "2")):
    open("module.cpp", "w").write(edited)
    try:
        reload()
        print(torch.ops.my_ops.value(), torch.ops.my_ops.other_value())
    except RuntimeError as error:
        print(error)
"""
    both, clash = operators(FRAGMENT).load(then=then).split("\n")
    assert both == "1 1"
    assert "torch.ops.my_ops cannot be registered twice: restart" in clash


def test_operators_that_are_not_cached_are_loaded_once_though_builds_differ(operators):
    project = operators(FRAGMENT, extra_ldflags=["-Wl,--build-id=uuid"])
    project.environment.update(KERNCACHE_SOCKET="no daemon", PATH=path_without_ninja(project.root))
    assert project.hooked(then="reload()\nprint(torch.ops.my_ops.value())").wait() == "1"
    assert project.compiled() == ["module.cpp"]


def test_an_entry_that_was_evicted_is_the_same_variant_though_builds_differ(newest, torch_daemon):
    newest.options["extra_ldflags"] = ["-Wl,--build-id=uuid"]
    then = f"""
import subprocess
subprocess.run([{str(BUILD / "bin/kerncache")!r}, "gc", "--all"], capture_output=True)
print(reload() is module)
"""
    assert newest.load(then=then) == "True"
    assert len(newest.compiled()) == 2


def test_a_program_that_resets_pytorchs_versions_gets_its_new_code(project):
    then = """
from torch.utils.cpp_extension import JIT_EXTENSION_VERSIONER
JIT_EXTENSION_VERSIONER.entries.clear()
open("value.h", "w").write("#define VALUE 2\\n")
print(reload().value())
"""
    assert project.hooked(then=then).wait() == "2"


def test_threads_that_load_one_extension_get_one_library(newest):
    code = f"""{HOOK}
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(6) as pool:
    modules = list(pool.map(lambda _: pytorch.load({newest.name!r}, "module.cpp"), range(6)))
print(*{{f"{{module.value()}} {{module.__file__}}" for module in modules}})
"""
    for _ in ("cold", "warm"):
        assert newest.run(code).wait() == f"1 {newest.build_folder}/{newest.name}.so"
    assert newest.compiled() == ["module.cpp"]


CLASSES = """
#include <pybind11/pybind11.h>
#include "value.h"
namespace TORCH_EXTENSION_NAME { struct Box { int value = VALUE; }; }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    using TORCH_EXTENSION_NAME::Box;
    pybind11::class_<Box>(m, "Box").def(pybind11::init()).def_readonly("value", &Box::value);
}
"""


def test_the_classes_of_each_variant_have_its_name_and_pickle(newest):
    project = newest
    project.write("module.cpp", CLASSES)
    then = """
import pickle
open("value.h", "w").write("#define VALUE 2\\n")
for box in (module.Box, reload().Box, reload().Box):
    print(box.__module__, pickle.loads(pickle.dumps(box))().value)
"""
    lines = [f"{project.name} 1", *[f"{project.name}_v1 2"] * 2]
    assert project.hooked(then=then).wait().split("\n") == lines
