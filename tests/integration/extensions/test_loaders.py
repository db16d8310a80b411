"""The loaders of real packages that manage PyTorch's build folder themselves, under eight ranks.

Their sources are exchanged for one small file, as each would take many minutes to build.
KC_WHOLE_PACKAGES=1 keeps those of nerfacc and optimum-quanto.
"""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from projects import HOOK, MODULE, cuda_home

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")]

RANKS = 8


class Package(NamedTuple):
    loader: str  # its module
    result: str  # an expression in that
    sources: list  # C++ files that it builds, beside the loader: the first gets the module
    function: str = ""  # one of the whole extension's


PACKAGES = {
    "nerfacc": Package("nerfacc.cuda._backend", "_C", ["csrc/nerfacc.cpp"], "traverse_grids"),
    "gsplat": Package("gsplat.cuda._backend", "_C", ["ext.cpp"]),
    "optimum": Package(
        "optimum.quanto.library.extensions.cpp",
        "ext.lib",
        ["pybind_module.cpp", "unpack.cpp"],
        "unpack",
    ),
}


def install(name, folder, is_whole):
    """The packages around the loader are emptied of what they import."""
    if "KERNCACHE_TEST_LOADERS" not in os.environ:
        pytest.skip("needs the packages of scripts/needs/loaders.pip in KERNCACHE_TEST_LOADERS")
    package = PACKAGES[name]
    shutil.copytree(Path(os.environ["KERNCACHE_TEST_LOADERS"], name), folder / name)
    *parents, last = package.loader.split(".")
    place = folder
    for part in parents:
        place /= part
        (place / "__init__.py").write_text("")
    if (place / last).is_dir():
        place /= last
    if not is_whole:
        for source in [*place.rglob("*.cpp"), *place.rglob("*.cu")]:
            source.unlink()
        for number, source in enumerate(package.sources):
            (place / source).write_text("" if number else MODULE)
            (place / source).with_name("value.h").write_text("#define VALUE 1\n")
        if (place / "csrc").exists():
            (place / "csrc/kernel.cu").write_text("__global__ void kernel() {}\n")


@pytest.mark.parametrize("name", PACKAGES)
def test_warm_ranks_all_get_the_extension_and_build_nothing(newest, torch_daemon, name):
    package = PACKAGES[name]
    is_whole = bool(os.environ.get("KC_WHOLE_PACKAGES") and package.function)
    install(name, newest.folder, is_whole)
    del newest.environment["CXX"]
    newest.environment.update(KERNCACHE_ARCH="sm_90", TORCH_CUDA_ARCH_LIST="")
    code = f"""{HOOK}import os, sys
pytorch.CUDA_HOME = os.environ["CUDA_HOME"] = {cuda_home()!r}
sys.path[:0] = [os.getcwd(), {os.environ["KERNCACHE_TEST_LOADERS"]!r}]
import {package.loader} as loader
module = loader.{package.result}
print({f"callable(module.{package.function})" if is_whole else "module.value() == 1"})
"""

    def run(count):
        ranks = [newest.run(code) for _ in range(count)]
        for rank in ranks:
            assert rank.wait().endswith("True")
            assert "kerncache:" not in rank.stderr

    run(1)  # with no library in the folder, ranks delete it under each other, plain too
    builds = torch_daemon.stats()["builds"]
    for _ in range(8):
        run(RANKS)

    for folder in [*newest.root.glob("torch_extensions"), *newest.folder.rglob("build")]:
        shutil.rmtree(folder)  # as on a new node
    run(1)
    run(RANKS)
    assert torch_daemon.stats()["builds"] == builds
