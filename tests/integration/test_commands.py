"""The engine for compiler commands, with the real gcc."""

import os
import re
import shutil
import subprocess
import time

import pytest
from harness import BUILD, write

ENGINE = BUILD / "tests/integration/runs_command"
PROGRAM = """\
#include <stdio.h>
#ifndef VALUE
#define VALUE 0
#endif
int main(void) { printf("%d %s", VALUE, __FILE__); }
"""


class Checkout:
    def __init__(self, daemon, folder):
        self.daemon, self.folder = daemon, folder
        self.source = write(folder / "main.c", PROGRAM)
        self.output = folder / "program"

    def run(self, *words, env=None, cwd=None, **options):
        """What the command gave, with `built` for whether it was published."""
        environment = {**os.environ, **{k: str(v) for k, v in (env or {}).items()}}
        before = self.daemon.stats()
        options.setdefault("input", "")
        done = subprocess.run(
            [ENGINE, *words],
            cwd=cwd or self.folder,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
            **options,
        )
        assert done.returncode != 99, done.stderr
        after = self.daemon.stats()
        done.outcome = "hit" if after["hits"] > before["hits"] else "uncached"
        done.outcome = "built" if after["entries"] > before["entries"] else done.outcome
        return done

    def build(self, *options, compiler="gcc", **more):
        """How the program came about, and the value that it prints."""
        self.output.unlink(missing_ok=True)
        done = self.run(compiler, *options, self.source, "-o", self.output, **more)
        assert done.returncode == 0, done.stderr
        value, self.file = subprocess.check_output([self.output], text=True).split(" ", 1)
        self.stderr = done.stderr
        return done.outcome, int(value)

    def script(self, name, text):
        path = write(self.folder.parent / "tools" / name, text)
        path.chmod(0o755)
        return path

    def binary_wrapper(self, name):
        """It adds the option in $EXTRA_FLAGS, whose name it puts together as mpicxx does."""
        text = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **words) {
    char name[20], **all = memcpy(calloc(count + 2, sizeof *all), words, count * sizeof *all);
    sprintf(name, "%s_FLAGS", "EXTRA");
    all[count] = getenv(name);
    return execv(all[0] = "/usr/bin/gcc", all);
}"""
        path = self.script(name, "")
        subprocess.run(["gcc", "-xc", "-", "-o", path], input=text, text=True, check=True)
        return path


@pytest.fixture
def checkout(common_daemon, work):
    made = Checkout(common_daemon, work / "one checkout")
    write(made.source, f"// {work.name}\n{PROGRAM}")  # so that no other test has built it
    return made


# Results


def test_the_output_and_both_streams_come_back_with_the_callers_paths(checkout, work):
    wrapper = checkout.script("gcc", '#!/bin/sh\necho "compiling $1"\nexec /usr/bin/gcc "$@"\n')
    write(checkout.source, f"#warning careful\n{checkout.source.read_text()}")
    copy = shutil.copytree(checkout.folder, work / "größe")
    for folder, outcome in ((checkout.folder, "built"), (copy, "hit")):
        done = checkout.run(wrapper, folder / "main.c", "-o", "out", cwd=folder)
        assert (done.outcome, done.returncode) == (outcome, 0)
        assert done.stdout == f"compiling {folder}/main.c\n"
        assert done.stderr.startswith(f"{folder}/main.c:1:2: warning: #warning careful")
        assert subprocess.check_output([folder / "out"]) == b"0 /kerncache/source/main.c"


def test_a_failure_keeps_its_status_and_streams(checkout):
    wrapper = checkout.script("gcc", "#!/bin/sh\necho out\necho err >&2\nexit 7\n")
    done = checkout.run(wrapper, "-c", checkout.source, "-o", "main.o")
    assert (done.returncode, done.stdout, done.stderr) == (7, "out\n", "err\n")


def test_a_source_on_standard_input_is_built_and_not_cached(checkout):
    for value in (1, 2):
        text = f"int main(void) {{ return {value}; }}"
        assert checkout.run("gcc", "-xc", "-", "-o", "out", input=text).outcome == "uncached"
        assert subprocess.call([checkout.folder / "out"]) == value


def test_an_output_named_dash_is_standard_output(checkout):
    done = checkout.run("gcc", "-S", checkout.source, "-o", "-")
    assert "main:" in done.stdout
    assert os.listdir(checkout.folder) == ["main.c"]


def test_the_jobserver_is_passed_on(checkout):
    write(checkout.folder / "Makefile", f"out:\n\t+{ENGINE} gcc -flto=jobserver main.c -o out")
    done = subprocess.run(["make", "-sj2"], cwd=checkout.folder, capture_output=True, check=True)
    assert done.stderr == b""  # gcc warns if it finds no jobserver


@pytest.mark.parametrize(
    ("option", "file", "reason"),
    [
        ("-MD", "main.d", "gcc also writes main.d"),
        ("-fstack-usage", "main.su", "gcc also writes main.su"),
        ("-Wa,-a=listing", "listing", "gcc also writes in its working folder"),
        ("-save-temps", "main.i", "with -save-temps"),
    ],
)
def test_a_command_that_writes_another_file_is_declined(checkout, option, file, reason):
    for _ in range(2):
        done = checkout.run("gcc", option, "-c", checkout.source, "-o", checkout.folder / "main.o")
        assert (done.outcome, f"declined: {reason}" in done.stderr) == ("uncached", True)
        (checkout.folder / file).unlink()


def test_many_sources_of_one_name_all_stay(checkout):
    for expected in ("built", "hit"):
        for number in range(34):
            source = write(
                checkout.folder / "a.s", f".byte {number} # {checkout.folder.parent.name}\n"
            )
            assert checkout.run("gcc", "-c", source, "-o", "a.o").outcome == expected


def test_relative_paths_start_from_the_commands_folder(checkout, work):
    copy = shutil.copytree(checkout.folder, work / "copy")
    for folder, value, outcome in (
        (checkout.folder, 1, "built"),
        (copy, 1, "hit"),
        (copy, 2, "built"),
    ):
        write(folder / "headers/value.h", f"#define VALUE {value}\n")
        checkout.source = "main.c"
        assert checkout.build("-Iheaders", "-include", "value.h", cwd=folder) == (outcome, value)


def test_a_file_that_only_the_assembler_seeks_in_the_working_folder_counts(checkout, work):
    text = 'extern char d[];\nasm(".data; d: .incbin \\"data\\"; .text");\n#define VALUE d[0]\n'
    write(checkout.source, text + checkout.source.read_text())
    option = f"-I{write(work / 'include/data', chr(1)).parent}"
    assert checkout.build(option) == ("built", 1)
    for value in (2, 3):
        write(checkout.folder / "data", chr(value))
        assert [checkout.build(option) for _ in range(2)] == [("built", value), ("hit", value)]


# Our changes never make a command fail


def test_a_source_that_includes_itself_is_cached(checkout):
    text = "#ifndef VALUE\n#define VALUE 3\n#include __FILE__\n#else\n%s#endif\n"
    write(checkout.source, text % PROGRAM)
    assert [checkout.build(), checkout.build()] == [("built", 3), ("hit", 3)]


def test_a_command_that_works_only_as_given_is_run_so(checkout):
    write(
        checkout.folder / "twice.h", "#ifndef VALUE\n#define VALUE 4\n#include __FILE__\n#endif\n"
    )
    write(checkout.source, f'#include "twice.h"\n{PROGRAM}')
    assert checkout.build() == ("uncached", 4)
    assert (checkout.file, checkout.stderr) == (str(checkout.source), "")


@pytest.mark.parametrize(("text", "runs"), [("int x = y;\n", 1), ('#include "absent.h"\n', 2)])
def test_a_plain_mistake_is_compiled_once(checkout, work, text, runs):
    wrapper = checkout.script("gcc", f'#!/bin/sh\necho >>{work}/runs\nexec /usr/bin/gcc "$@"\n')
    done = checkout.run(wrapper, "-c", write(checkout.source, text), "-o", "main.o")
    assert (done.returncode, done.stderr.count("error")) == (1, 1)
    assert len((work / "runs").read_text()) == runs


# Wrappers

WRAPPERS = {
    "shell": '#!/bin/sh\nexec /usr/bin/gcc "$@" $EXTRA_FLAGS\n',
    "eval": '#!/bin/sh\nn=EXTRA\neval "x=\\$${n}_FLAGS"\nexec /usr/bin/gcc "$@" $x\n',
    "env": '#!/bin/sh\nexec /usr/bin/gcc "$@" $(env 2>&1 | sed -n s/^EXTRA_F.*S=//p)\n',
    "export": '#!/bin/bash\nexec /usr/bin/gcc "$@" $(export -p | grep -o -e -DVALUE=.)\n',
    "python": "#!/usr/bin/python3\nimport os, sys\n"
    'os.execv("/usr/bin/gcc", ["gcc", *sys.argv[1:], os.environ["EXTRA" + "_FLAGS"]])\n',
}


@pytest.mark.parametrize("kind", [*WRAPPERS, "binary"])
def test_what_a_wrapper_may_read_counts(checkout, kind):
    if kind == "binary":
        wrapper = checkout.binary_wrapper("mpicc")
    else:
        wrapper = checkout.script("gcc", WRAPPERS[kind])
    for rank, (value, outcome) in enumerate(((1, "built"), (2, "built"), (1, "hit"))):
        env = {"EXTRA_FLAGS": f"-DVALUE={value}", "RANK": rank, "SLURM_JOB_ID": rank}
        env.update(JOB_ID=rank, INVOCATION_ID=rank, OMP_NUM_THREADS=rank, WANDB_RUN_ID=rank)
        assert checkout.build(compiler=wrapper, env=env) == (outcome, value)


@pytest.mark.parametrize("way", ["a compiler's name", "behind a script", "an assembler"])
def test_a_hidden_wrapper_gets_its_variables_and_is_not_cached(checkout, way):
    options = []
    if way == "a compiler's name":
        compiler = checkout.binary_wrapper("gcc")
    elif way == "behind a script":
        inner = checkout.binary_wrapper("mpicc")
        compiler = checkout.script("gcc", f'#!/bin/sh\nexec {inner} "$@"\n')
    else:
        text = '#!/bin/sh\n[ "$EXTRA_FLAGS" ] || echo lost >&2\nexec /usr/bin/as "$@"\n'
        compiler, options = "gcc", [f"-B{checkout.script('as', text).parent}"]
    for value in (1, 2):
        env = {"EXTRA_FLAGS": f"-DVALUE={value}"}
        found = checkout.build(*options, compiler=compiler, env=env)
        assert found == ("uncached", 0 if options else value)
        assert re.fullmatch("declined: its build runs .*/tools/.*\n", checkout.stderr)


def test_an_error_is_not_final_where_a_hidden_wrapper_lacked_its_variable(checkout):
    write(checkout.source, f"int needed = VALUE;\n{checkout.source.read_text()}")
    found = checkout.build(
        compiler=checkout.binary_wrapper("gcc"), env={"EXTRA_FLAGS": "-DVALUE=3"}
    )
    assert found == ("uncached", 3)


@pytest.mark.parametrize(
    ("options", "outcomes"),
    [
        ("$extra", [("uncached", 1), ("uncached", 2)]),
        ("-march=native", [("uncached", 0), ("uncached", 0)]),
        ("$own", [("built", 5), ("hit", 5)]),
    ],
)
def test_a_script_behind_a_script_is_cached_if_its_text_decides_all(checkout, options, outcomes):
    inner = checkout.script("inner", f'#!/bin/sh\nown=-DVALUE=5\nexec gcc "$@" {options}\n')
    outer = checkout.script("outer", f'#!/bin/sh\nexec {inner} "$@"\n')
    found = [checkout.build(compiler=outer, env={"extra": f"-DVALUE={n}"}) for n in (1, 2)]
    assert found == outcomes


def test_the_file_that_bash_reads_at_its_start_counts(checkout, work):
    wrapper = checkout.script("gcc", '#!/bin/bash\nexec /usr/bin/gcc "$@"\n')
    assert checkout.build(compiler=wrapper) == ("built", 0)
    env = {"BASH_ENV": write(work / "start", 'set -- "$@" -DVALUE=4')}
    assert checkout.build(compiler=wrapper, env=env) == ("built", 4)


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("flags", "build/flags"),
        (".flags", "build/.flags"),
        ("../flags", "flags"),
        ("${PWD%/*}/flags", "flags"),
    ],
)
def test_a_wrapper_finds_the_files_of_its_working_folder(checkout, work, name, place):
    text = f'#!/bin/sh\nexec /usr/bin/gcc "$@" $(cat {name} 2>/dev/null)\n'
    wrapper = checkout.script("gcc", text)
    (work / "build").mkdir()
    assert checkout.build(compiler=wrapper, cwd=work / "build") == ("built", 0)
    write(work / place, "-DVALUE=1")
    for outcome in ("built", "hit"):
        assert checkout.build(compiler=wrapper, cwd=work / "build") == (outcome, 1)


def test_a_copy_is_checked_against_the_folder_that_a_wrapper_names(checkout, work):
    header = write(checkout.folder / "value.h", "#define VALUE 1\n")
    wrapper = checkout.script("gcc", f'#!/bin/sh\nexec /usr/bin/gcc -include "{header}" "$@"\n')
    assert checkout.build(compiler=wrapper) == ("built", 1)
    checkout.source = shutil.copytree(checkout.folder, work / "copy") / "main.c"
    write(header, "#define VALUE 2\n")
    assert checkout.build(compiler=wrapper) == ("built", 2)


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_ccache_is_taken_out(checkout, work):
    env = {"CCACHE_DIR": work / "ccache", "PATH": f"/usr/lib/ccache:{os.environ['PATH']}"}
    assert checkout.build(env=env) == ("built", 0)
    assert checkout.build("gcc", compiler="ccache", env=env) == ("hit", 0)


# Search paths count by what they resolve to


@pytest.mark.parametrize("variable", ["PATH", "LD_LIBRARY_PATH", "CPATH", "LIBRARY_PATH"])
def test_a_folder_that_supplies_nothing_changes_nothing(checkout, work, variable):
    (work / "empty").mkdir()
    folders = [work / "empty", work / "absent"]
    if variable in ("PATH", "LD_LIBRARY_PATH"):
        folders += [
            write(work / "other/libother.so.1", "").parent,
            checkout.script("sh", "").parent,
        ]
        folders.append(":".join(f"{work}/{'long' * 20}{number}" for number in range(100)))
    lists = [f"{folder}:{os.environ.get(variable, '')}" for folder in folders]
    found = [checkout.build(env={variable: value}, cwd=work / "empty") for value in lists]
    (work / "empty").rmdir()
    found.append(checkout.build())
    assert found == [("built", 0)] + [("hit", 0)] * len(folders)


def test_an_include_folder_that_appears_counts_though_it_is_in_a_search_path(checkout, work):
    text = "#if __has_include(<value.h>)\n#include <value.h>\n#endif\n"
    write(checkout.source, text + checkout.source.read_text())
    env = {"LD_LIBRARY_PATH": work / "made"}
    assert checkout.build(f"-I{work}/made", env=env) == ("built", 0)
    write(work / "made/value.h", "#define VALUE 1\n")
    assert checkout.build(f"-I{work}/made", env=env) == ("built", 1)


def test_a_listed_folder_counts_whatever_its_files_are_called(checkout, work):
    write(checkout.source, f"#include <.config/value.h>\n{checkout.source.read_text()}")
    write(work / "first/.config/value.h", "#define VALUE 1\n")
    write(work / "second/.config/value.h", "#define VALUE 2\n")
    write(work / "second/other.h", "")
    assert checkout.build(env={"CPATH": f"{work}/first:{work}/second"}) == ("built", 1)


def test_a_search_goes_on_past_what_it_cannot_use(checkout, work):
    (work / "folders/as").mkdir(parents=True)
    tools = checkout.script("as", '#!/bin/sh\nexec /usr/bin/as "$@"\n').parent
    for first in (f"{work}/folders", f"{work}/folders:{tools}"):
        assert checkout.build(env={"PATH": f"{first}:{os.environ['PATH']}"}) == ("built", 0)


@pytest.mark.parametrize("variable", ["CPATH", "C_INCLUDE_PATH"])
def test_an_include_path_counts_by_the_headers_that_it_supplies(checkout, work, variable):
    head = "#if __has_include(<site/value.h>)\n#include <site/value.h>\n#endif\n"
    write(checkout.source, head + checkout.source.read_text())
    write(work / "unused/other.h", "")
    write(work / "first/site/value.h", "#include_next <site/value.h>\n")
    for value in (1, 2):
        write(work / f"v{value}/site/value.h", f"#define VALUE {value}\n")
    for names, expected in (
        ([], ("built", 0)),
        (["unused"], ("hit", 0)),
        (["unused", "v1"], ("built", 1)),
        (["v1"], ("hit", 1)),
        (["first", "v1"], ("built", 1)),
        (["first", "v2", "v1"], ("built", 2)),
    ):
        env = {variable: ":".join(str(work / name) for name in names)}
        assert checkout.build(env=env) == expected, names


def test_a_system_folder_that_is_also_an_option_is_searched_later(checkout, work):
    write(checkout.source, f"#include <value.h>\n{checkout.source.read_text()}")
    options = [f"-I{write(work / f'v{n}/value.h', f'#define VALUE {n}').parent}" for n in (1, 2)]
    assert checkout.build(*options) == ("built", 1)
    assert checkout.build(*options, env={"C_INCLUDE_PATH": work / "v1"}) == ("built", 2)


def test_a_tool_from_another_folder_counts(checkout):
    assert checkout.build() == ("built", 0)
    tools = checkout.script("as", '#!/bin/sh\necho other >&2\nexec /usr/bin/as "$@"\n').parent
    assert checkout.build(env={"PATH": f"{os.environ['PATH']}:{tools}"}) == ("hit", 0)
    assert checkout.build(env={"PATH": f"{tools}:{os.environ['PATH']}"}) == ("built", 0)
    assert checkout.stderr == "other\n"


def test_a_library_of_the_compiler_from_another_folder_counts(checkout, work):
    compiler = subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip()
    library = re.search(r"=> (\S*libmpc\S*)", subprocess.check_output(["ldd", compiler], text=True))
    (work / "lib").mkdir()
    env = {"LD_LIBRARY_PATH": work / "lib"}
    assert checkout.build(env=env) == ("built", 0)
    shutil.copy(library[1], work / "lib")
    assert [checkout.build(env=env), checkout.build(env=env)] == [("built", 0), ("hit", 0)]


def test_debug_info_keeps_real_paths_but_for_folders_that_the_job_made(checkout, work):
    text = checkout.source.read_text()
    assert (checkout.build("-g"), checkout.file) == (("built", 0), str(checkout.source))
    for job, outcome in (("first", "built"), ("second", "hit")):
        (work / job).mkdir()
        env = {"KERNCACHE_JOB_START": int(time.time() * 1000) - 100, "TMPDIR": work / job}
        checkout.source = write(work / job / "random/main.c", text)
        assert checkout.build("-g", env=env) == (outcome, 0)
    assert checkout.build("-g", env={**env, "KERNCACHE_EXACT_PATHS": 1}) == ("built", 0)
    assert checkout.file == str(checkout.source)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.slow
def test_native_means_kerncache_arch_without_a_gpu_and_only_the_last_arch_counts(checkout):
    source = write(checkout.folder / "k.cu", "__global__ void k() {}\n")
    env = {"CUDA_VISIBLE_DEVICES": "", "KERNCACHE_ARCH": "sm_80"}
    for options, arch in (
        (["-arch=sm_90", "-arch", "native"], 80),
        (["-arch=native", "-arch=sm_90"], 90),
    ):
        assert (
            checkout.run("nvcc", *options, "-ptx", source, "-o", "k.ptx", env=env).outcome
            == "built"
        )
        assert f".target sm_{arch}" in (checkout.folder / "k.ptx").read_text()
    env["NVCC_APPEND_FLAGS"] = "-arch=native"
    done = checkout.run("nvcc", "-ptx", source, "-o", "k.ptx", env=env)
    assert "declined: a variable or a script has it built for -arch=native" in done.stderr
