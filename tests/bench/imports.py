"""The import of a healthy native module after PyTorch's, under `kerncache run` and without it.

A process imports 200 copies of a small module that links PyTorch, and gives the median. The hook
reads each file in its first process, and knows it in the second.
"""

import importlib.util
import os
import shutil
import subprocess
import sys

from harness import write
from rows import report
from stage import open_stage, settle

COPIES = 200

MODULE = """#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&definition); }
"""
FOLDERS = """import importlib.util, sysconfig
print(sysconfig.get_path("include"), *importlib.util.find_spec("torch").submodule_search_locations)
"""
JOB = f"""import statistics, time, torch
times = []
for number in range({COPIES}):
    __import__(f"package{{number}}")
    start = time.perf_counter()
    __import__(f"package{{number}}.fast")
    times.append(time.perf_counter() - start)
print(statistics.median(times) * 1000)
"""


def install(folder, python):
    headers, torch = subprocess.check_output([python, "-c", FOLDERS], text=True).split()
    command = ["cc", "-shared", "-fPIC", f"-I{headers}", write(folder / "fast.c", MODULE)]
    libraries = ["-Wl,--no-as-needed", f"{torch}/lib/libc10.so"]
    subprocess.run([*command, *libraries, "-o", folder / "fast.so"], check=True)
    for number in range(COPIES):
        shutil.copy(folder / "fast.so", write(folder / f"package{number}/__init__.py", "").parent)
    settle()


def main():
    has_torch = importlib.util.find_spec("torch")
    python = sys.executable if has_torch else os.environ.get("KERNCACHE_TEST_TORCH_NEW")
    if not python:
        return
    with open_stage() as stage:
        daemon = stage.daemon()
        install(stage.folder, python)

        def import_ms(is_disabled):
            env = {"KERNCACHE_DISABLE": int(is_disabled), "TMPDIR": stage.folder}
            ended = daemon.run("run", "--", python, "-c", JOB, env=env, cwd=stage.folder)
            assert "kerncache" not in ended.stderr, ended.stderr
            return float(ended.stdout)

        new, known, alone = map(import_ms, (False, False, True))
        report("a module that the hook has not seen", new, "alone", alone, "ms")
        report("a module that it knows", known, "alone", alone, "ms")
        report("what the hook adds to that", known - alone, "the limit", 1, "ms", at_most=1)


if __name__ == "__main__":
    main()
