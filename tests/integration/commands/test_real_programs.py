"""pip, uv, CMake and tvm-ffi, unmodified. Each builds a second time in other folders."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from harness import write
from harness.packages import import_path, new_environment, pack_sdist

pytestmark = pytest.mark.slow

MODULE = """#include <Python.h>
#include "answer.h"
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "answer"};
PyMODINIT_FUNC PyInit_answer(void)
{
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "value", ANSWER);
    return made;
}
"""
KERNEL = """__global__ void fill(int *x) { *x = 1; }
int answer() { return 42; }
"""
CUDA_SETUP = """from pathlib import Path
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
extension = CUDAExtension(
    "answer", ["module.cpp", "kernel.cu"], include_dirs=[Path("include").resolve()],
    extra_compile_args={{"nvcc": ["-lineinfo", "-arch=sm_80"], "cxx": []}})
setup(name="answer", version="1", ext_modules=[extension],
      cmdclass={{"build_ext": BuildExtension.with_options(use_ninja={ninja})}})
"""
C_SETUP = """from setuptools import Extension, setup
extension = Extension("answer", ["module.c"], include_dirs=["include"])
setup(name="answer", version="1", ext_modules=[extension])
"""
PYPROJECT = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.18)
project(answer CXX CUDA)
configure_file(answer.h.in answer.h)
add_executable(answer main.cpp kernel.cu)
target_include_directories(answer PRIVATE ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR})
"""
TVM_FFI = f"""import tvm_ffi.cpp
sources = {{"cpp_sources": "int answer();", "cuda_sources": {KERNEL!r}}}
assert tvm_ffi.cpp.load_inline("answer", functions="answer", **sources).answer() == 42
"""


def provided(name):
    if f"KERNCACHE_TEST_{name}" not in os.environ:
        pytest.skip(f"needs the packages that KERNCACHE_TEST_{name} names")
    return Path(os.environ[f"KERNCACHE_TEST_{name}"])


@pytest.fixture
def counted(module_daemon, work):
    """counted(*COMMAND) gives its builds and hits. Each has an empty home, and no index."""

    def run(*command, **variables):
        shutil.rmtree(work / "home", ignore_errors=True)
        (work / "home").mkdir()
        variables |= {"HOME": work / "home", "XDG_CACHE_HOME": None, "CCACHE_DIR": None}
        variables |= {"PIP_NO_INDEX": 1, "UV_OFFLINE": 1, "PYTHONDONTWRITEBYTECODE": None}
        before = module_daemon.stats()["kinds"]["command"]
        ended = module_daemon.run(*command[1:], program=command[0], env=variables, cwd=work)
        after = module_daemon.stats()["kinds"]["command"]
        print(ended.stdout, ended.stderr)
        return after["builds"] - before["builds"], after["hits"] - before["hits"]

    return run


def install(counted, programs, folder, installer, *arguments):
    """Into a new environment. Gives the builds, the hits and what the module answers."""
    builders, with_torch = provided("BUILDERS"), provided("TORCH_NEW")
    python = new_environment(folder, with_torch, builders)
    pip = [python, "-m", "pip"] if installer == "pip" else [builders / "bin/uv", "pip"]
    counts = counted(
        *("kerncache", "run", "--summary", "--", *pip, "install", "--no-index", *arguments),
        PATH=f"{python.parent}:{with_torch.parent}:{os.environ['PATH']}",
        VIRTUAL_ENV=folder,
    )
    loaded = programs.run("-c", "import answer; print(answer.value)", program=python)
    return *counts, int(loaded.stdout)


@pytest.mark.parametrize("ninja", [True, False], ids=["ninja", "distutils"])
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_cuda_extension_is_not_compiled_for_a_second_environment(
    counted, programs, work, installer, ninja
):
    project, tag = work / "answer-1", f"// {installer} {ninja}\n"
    write(project / "setup.py", CUDA_SETUP.format(ninja=ninja))
    write(project / "module.cpp", tag + "#include <c10/macros/Macros.h>\n" + MODULE)
    write(project / "kernel.cu", tag + "#include <c10/macros/Macros.h>\n" + KERNEL)
    write(project / "include/answer.h", "int answer();\n#define ANSWER answer()\n")
    arguments = installer, "--no-build-isolation", pack_sdist(project)

    assert install(counted, programs, work / "first", *arguments) == (2, 0, 42)
    assert install(counted, programs, work / "the-second", *arguments) == (0, 2, 42)


def pack_setuptools(folder):
    """A wheel of the installed one, for a build's isolated environment."""
    (info,) = (i for p in import_path(provided("TORCH_NEW")) for i in p.glob("setuptools-*-info"))
    with zipfile.ZipFile(folder / f"{info.stem}-py3-none-any.whl", "w") as wheel:
        for line in (info / "RECORD").read_text().splitlines():
            name = line.split(",")[0]
            if not name.endswith(".pyc"):
                wheel.write(info.parent / name, name)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_isolated_build_hits_until_a_header_changes(counted, programs, work, installer):
    project = work / "answer-1"
    write(project / "pyproject.toml", PYPROJECT)
    write(project / "setup.py", C_SETUP)
    write(project / "module.c", f"// {installer}\n{MODULE}")
    pack_setuptools(work)

    def install_with(answer, name):
        write(project / "include/answer.h", f"#define ANSWER {answer}\n")
        arguments = installer, "--find-links", work, pack_sdist(project)
        return install(counted, programs, work / name, *arguments)

    assert install_with(42, "first") == (1, 0, 42)
    assert install_with(42, "the-second") == (0, 1, 42)
    assert install_with(43, "third") == (1, 0, 43)


def write_cmake_project(folder):
    write(folder / "CMakeLists.txt", CMAKE_LISTS)
    write(folder / "answer.h.in", "int answer();\n")
    write(folder / "offset.h", "#define OFFSET 0\n")
    write(folder / "kernel.cu", '#include "offset.h"\n' + KERNEL.replace("42", "42 + OFFSET"))
    write(folder / "main.cpp", '#include "answer.h"\nint main() { return answer(); }\n')
    return ["cmake", "-S", folder, "-DCMAKE_CUDA_ARCHITECTURES=80"]


def test_cmake_with_the_launcher_hits_after_a_clean_and_sees_an_edit(counted, programs, work):
    cmake, *configure = write_cmake_project(work / "project")
    cmake, launcher = shutil.which(cmake), programs.bin / "kerncache"
    launchers = [f"-DCMAKE_{language}_COMPILER_LAUNCHER={launcher}" for language in ("CXX", "CUDA")]
    counted(cmake, *configure, "-B", "build", "-G", "Ninja", *launchers)

    assert counted(cmake, "--build", "build") == (2, 0)
    assert counted(cmake, "--build", "build", "--clean-first") == (0, 2)
    programs.run(program=work / "build/answer", status=42)

    write(work / "project/offset.h", "#define OFFSET 1\n")  # known only from the restored depfile
    assert counted(cmake, "--build", "build") == (1, 0)
    programs.run(program=work / "build/answer", status=43)


def test_cmake_under_run_compiles_nothing_in_a_second_build_folder(counted, programs, work):
    configure = write_cmake_project(work / "project")

    def build(folder):
        script = f'"$@" -B {folder} -DCMAKE_BUILD_TYPE=RelWithDebInfo && make -C {folder}'
        counts = counted("kerncache", "run", "--summary", "sh", "-c", script, "-", *configure)
        programs.run(program=work / folder / "answer", status=42)
        return counts

    builds, _ = build("first")
    assert builds >= 2
    assert build("the-second") == (0, builds)


def test_tvm_ffi_with_an_empty_cache_of_its_own_compiles_nothing(counted, work):
    program = write(work / "program.py", TVM_FFI)
    variables = {"PYTHONPATH": provided("BUILDERS"), "TVM_FFI_CUDA_ARCH_LIST": "8.0"}
    command = "kerncache", "run", "--summary", "--", sys.executable, program

    assert counted(*command, **variables) == (2, 0)
    assert counted(*command, **variables) == (0, 2)
