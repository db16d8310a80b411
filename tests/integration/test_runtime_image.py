"""A real extension from a bundle, in a container without compilers. It takes minutes to build."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import needs_root, write
from harness.nvrtc import TOOLKIT

pytestmark = [
    needs_root,
    pytest.mark.skipif("KC_RUNTIME_IMAGE" not in os.environ, reason="scripts/soak image runs it"),
]

SOURCE = """
#include <torch/extension.h>
#include "value.h"
int hundred();
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
    module.def("add", [](torch::Tensor tensor) { return tensor + VALUE + hundred(); });
}
"""
JOB = """
import os, torch
from torch.utils.cpp_extension import load
print(os.getuid(), load("example", ["module.cpp", "kernel.cu"]).add(torch.zeros(1)).item())
"""
PACKAGES = "gcc gcc-?? g++* cpp* clang* ccache *binutils* libisl* libmpc* lib*-dev linux-libc-dev"


def remove_packages(layer):
    """Makes a layer of an overlay, which hides the files of the compilers' Debian packages."""
    listing = ["dpkg-query", "-Wf", "${db-fsys:Files}", *PACKAGES.split()]
    names = subprocess.run(listing, capture_output=True, text=True).stdout.split("\n")
    files = {Path(name.strip()) for name in names if name.strip()}
    files |= {*Path("/etc/alternatives").glob("c[c+]*")}
    files = {path.parent.resolve() / path.name for path in files if not path.is_dir()}
    toolkit = {(Path(TOOLKIT) / name).resolve() for name in ("bin", "nvvm", "include")}
    for path in toolkit | {path for path in files if toolkit.isdisjoint(path.parents)}:
        (layer / path.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        os.mknod(layer / path.relative_to("/"), 0o20000, 0)


def test_an_imported_extension_loads_under_another_uid(programs, private_dir, work):
    if not shutil.which("bwrap") or not shutil.which("dpkg-query"):
        pytest.skip("needs bubblewrap, and Debian's packages")
    write(work / "module.cpp", SOURCE)
    write(work / "kernel.cu", "__global__ void kernel() {}\nint hundred() { return 100; }\n")
    write(work / "value.h", "#define VALUE 1\n")
    job = "run", "--", os.environ["KERNCACHE_TEST_TORCH_NEW"], write(work / "job.py", JOB)
    env = {"CUDA_HOME": TOOLKIT, "TORCH_CUDA_ARCH_LIST": "9.0", "HOME": work / "home"}
    env["PATH"] = f"{programs.bin}:/usr/bin:/usr/sbin"
    builder = programs.spawn(*job, env=env, cwd=work)
    assert builder.communicate()[0] == "0 101.0\n"
    programs.run("export", work / "job.kcb")

    remove_packages(work / "layer")
    prefix = programs.bin.parent
    script = f"""
        for top in usr etc; do mount -t overlay -o lowerdir=layer/$top:/$top none /$top; done
        bwrap --ro-bind / / --unshare-all --die-with-parent --uid 1234 --proc /proc --dev /dev \\
            --tmpfs /run --tmpfs /tmp --ro-bind {work} {work} --ro-bind {prefix} {prefix} \\
            sh -c '! command -v c++ && kerncache import job.kcb && exec kerncache "$@"' - "$@"
    """
    env["KERNCACHE_DIR"] = None
    done = programs.run_with_own_mounts(script, *job, env=env, cwd=work)
    assert done.stdout.endswith("1234 101.0\n")
    assert "extension example cannot be built without c++" in done.stderr

    write(work / "value.h", "#define VALUE 2\n")
    done = programs.run_with_own_mounts(script, *job, env=env, cwd=work, status=1)
    assert f"has no entry: {work}/value.h changed" in done.stderr
