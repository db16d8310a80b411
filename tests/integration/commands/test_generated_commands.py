"""Generated command lines give the same files, streams and status plain, cold and warm.

KC_SEED chooses the commands, and KC_RUNS says how many there are for each compiler.
"""

import os
import random
import re
import shutil

import pytest
from compilers import needs_clang, needs_nvcc

SEED = int(os.environ.get("KC_SEED", "1"))
RUNS = int(os.environ.get("KC_RUNS", "0"))

FILES = {
    "inc dé/h.h": "#ifndef VALUE\n#define VALUE 1\n#endif\n",
    "other/h.h": '#warning "the other header"\n#undef VALUE\n#define VALUE 2\n',
    "src/b.c": "int second(void) { return 2; }\n",
    "out/old.o": "an earlier output",
}
SOURCE = """#include <h.h>
const char *file = __FILE__;
#ifdef BROKEN
int broken = ;
#endif
#ifdef __CUDACC__
extern "C" __global__ void fill(int *out) { int unused; *out = VALUE; }
#endif
int main(void) { int unused; return VALUE; }
"""


def host_groups(folder):
    return [
        [["-c"], ["-c"], ["-c"], ["-S"], ["-shared", "-fPIC"], [], ["-E"], ["-MM"], ["-c", "-E"]],
        [[], [], ["src/b.c"]],
        [[], ["-o", "out/old.o"], ["-oout/x.y.o"], ["-o", f"{folder}/o ut"], ["-o", "no/x.o"]],
        [[], ["-MD"], ["-MMD", "-MP"], ["-MD", "-MF", "out/dep"], ["-Wp,-MMD,out/w.d"]],
        [[], [], [], ["-MD", "-MT", "a target"], ["-MD", "-MQ", "$x", "-MFq.d"]],
        [[], ["-O2"], ["-g"], ["-march=native"], ["-H"], ["-fstack-usage"], ["-pipe"]],
        [[], ["-Wall"], ["-Wall", "-fdiagnostics-color=always"], ["-Wall", "-Werror"]],
        [[], [], ["-include", "other/h.h"], ["-Wl,-S"], ["-Xlinker", "-O1"], ["--no-such"]],
    ]


def nvcc_groups(folder):
    return [
        [["-cubin"], ["--ptx"], ["-fatbin"], ["-E"], ["-M"]],
        [[], ["-o", "out/old.o"], ["-o=out/x.y"], ["-odir", "out"], ["-o", f"{folder}/o ut"]],
        [[], ["-MD"], ["-MMD", "-MF", "out/dep"], ["-MD", "-MT", "target", "-MP"]],
        [[], ["-lineinfo"], ["-arch=sm_80"], ["-Werror", "all-warnings"], ["-Xptxas", "-O1"]],
    ]


def generate(rng, compiler, folder):
    source = (
        rng.choice(["", f"{folder}/", "out/../"]) + "src/a." + ("cu" if compiler == "nvcc" else "c")
    )
    groups = [
        *(nvcc_groups if compiler == "nvcc" else host_groups)(folder),
        [["-Iinc dé"], ["-I", f"{folder}/inc dé"], ["-isystem", "inc dé"], ["-Iother"], ["-Ino"]],
        [[], [], ["-DVALUE=3"], ["-D", "VALUE=(4 + 1)"], ["-DBROKEN"]],
        [[source]],
    ]
    chosen = [rng.choice(group) for group in groups]
    rng.shuffle(chosen)
    in_file = [word for words in chosen[: rng.choice([0, 0, 3])] for word in words]
    words = [word for words in chosen for word in words][len(in_file) :]
    if in_file:
        words.insert(0, "-optf=words" if compiler == "nvcc" else "@words")
    env = {
        "LC_ALL": rng.choice(["C", "C.UTF-8"]),
        "CPATH": rng.choice([None, None, "other", f"{folder}/other", "/none:"]),
    }
    return [compiler, *words], "\n".join(f'"{word}"' for word in in_file), env


def observe(run, folder, words, response, env):
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in {**FILES, "src/a.c": SOURCE, "src/a.cu": SOURCE, "words": response}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    done = run(*words, cwd=folder, env=env, status=None)
    files = {
        str(path.relative_to(folder)): (path.stat().st_mode, path.read_bytes())
        for path in folder.rglob("*")
        if path.is_file()
    }
    errors = re.sub(r"/tmp/\S+\.o\b", "TEMPORARY", done.stderr)
    return done.outcome, (done.returncode, done.stdout, errors, files)


@pytest.mark.parametrize(
    ("compiler", "runs"),
    [
        ("gcc", 30),
        pytest.param("clang", 15, marks=[needs_clang, pytest.mark.slow]),
        pytest.param("nvcc", 10, marks=[needs_nvcc, pytest.mark.slow]),
    ],
)
def test_cached_commands_do_what_plain_ones_do(shell, compiler, runs):
    rng, folder, hits = random.Random(SEED), shell.folder / "a checkout", 0
    for _ in range(RUNS or runs):
        case = folder, *generate(rng, compiler, folder)
        _, expected = observe(shell.plain, *case)
        first, cold = observe(shell.launch, *case)
        second, warm = observe(shell.launch, *case)
        assert cold == expected, case
        assert warm == expected, case
        assert second == "hit" or first != "built" or expected[0] != 0, case
        hits += second == "hit"
    assert hits > 0
