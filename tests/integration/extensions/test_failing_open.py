"""What cannot be cached costs one line under the hook, and never the job."""

import pytest
from projects import HOOK, MODULE, path_without_ninja

pytestmark = pytest.mark.slow


def test_what_cannot_be_cached_is_left_to_pytorch(newest):
    newest.options["extra_cflags"] = ["-save-temps"]
    process = newest.start(then="reload()\nprint(module.value())")
    assert process.wait() == "1"
    assert process.stderr.count("is left to PyTorch, as with -save-temps") == 1
    assert list((newest.root / "torch_extensions").rglob("*.ii"))


def no_daemon(project):
    project.environment["KERNCACHE_SOCKET"] = str(project.root / "absent")
    return "absent"


def no_store(project):
    project.environment.update(KERNCACHE_SOCKET="", KERNCACHE_DIR=f"{project.folder}/value.h/store")
    return "value.h/store"


def bad_settings(project):
    project.write("../config/kerncache/kerncached.conf", "[store]\nmax_size = plenty\n")
    project.environment.update(
        KERNCACHE_SOCKET="",
        KERNCACHE_DIR=str(project.root / "store"),
        XDG_CONFIG_HOME=str(project.root / "config"),
    )
    return "max_size"


@pytest.mark.parametrize("has_ninja", [True, False], ids=["ninja", "no ninja"])
@pytest.mark.parametrize("trouble", [no_daemon, no_store, bad_settings])
def test_trouble_costs_the_hook_a_line_and_is_an_error_to_our_own_load(newest, trouble, has_ninja):
    cause = trouble(newest)
    if not has_ninja:
        newest.environment["PATH"] = path_without_ninja(newest.root)
    process = newest.hooked(then="print(module.value(), reload() is module, module.__file__)")
    assert process.wait() == f"1 True {newest.build_folder}/{newest.name}.so"
    (line,) = process.stderr.splitlines()
    assert line.startswith(f"kerncache: extension {newest.name} ") and cause in line

    last_line = newest.load().splitlines()[-1]
    assert last_line.startswith("kerncache.Error: ") and cause in last_line

    newest.write("value.h", "#error the real cause\n")
    message = newest.hooked().wait()
    assert "\nRuntimeError: Error building extension" in message and "the real cause" in message


def test_a_daemon_that_goes_between_two_loads_makes_no_new_variant(project):
    project.write("torch/extension.h", "")  # in place of the slow one
    code = f"""{HOOK}import os
load = lambda: pytorch.load_inline({project.name!r}, {MODULE!r}, extra_include_paths=["."])
module = load()
os.environ["KERNCACHE_SOCKET"] = "absent"
print(load() is module)
"""
    assert project.run(code).wait() == "True"


def test_the_line_is_no_trouble_where_it_cannot_be_written(newest):
    no_daemon(newest)
    newest.environment["PATH"] = path_without_ninja(newest.root)
    before = "import io, sys\nsys.stderr = io.TextIOWrapper(io.BytesIO())\nsys.stderr.close()"
    then = "sys.stderr = sys.__stderr__\nprint(module.value())"
    assert newest.hooked(before, then=then).wait() == "1"
