"""Recording and warming the compiler commands that a job runs."""

import json
import shutil

import pytest
from harness import write
from harness.programs import finish
from harness.tiers import Folder
from jobs import assert_runs_without_a_build, counts, record

# As pip builds an sdist: in a random folder, with debug info and depfiles, after some probes.
PACKAGE = r"""
cd "$(mktemp -d)" && trap 'rm -r "$PWD"' EXIT
mkdir -p src include empty build/temp
for i in $(seq 100); do echo "#define VALUE_$i $i"; done > include/values.h
echo '#include "values.h"
int a(void) { return VALUE_7; }' > src/a.c
echo '#include "values.h"
int a(void); int main(void) { return a() - VALUE_7; }' > src/main.c
echo nonsense > probe.c && ! gcc -c probe.c 2> /dev/null
echo 'char date[] = __DATE__;' > date.c && gcc -c date.c
top=$PWD
cd build/temp
gcc -g -march=native -MMD -MF $PWD/a.d -I$top/include -c $top/src/a.c -o $PWD/a.o
cd $top
gcc -g -Iinclude -Iempty src/main.c build/temp/a.o -o build/main
build/main
"""

# Two libraries, from files of the same names. Each output is written under a random name.
JIT = r"""
for value in 1 2; do
    folder=$CACHE/kernels/$value-$SUFFIX && mkdir -p $folder
    echo "int f(void) { return $value; }" > $folder/k.c
    echo "int f(void); int main(void) { return f(); }" > $folder/main.c
    gcc -g -c $folder/k.c -o $folder/k.o
    gcc $folder/main.c $folder/k.o -o $folder/$$
    $folder/$$ || [ $? = $value ]
done
"""

DEVICE_LINK = r"""
cd "$(mktemp -d)" && trap 'rm -r "$PWD"' EXIT
echo '__global__ void k() {}' > k.cu
nvcc -arch=native -lineinfo -dc $PWD/k.cu -o $PWD/k.o
nvcc -arch=native -dlink $PWD/k.o -o $PWD/link.o
"""


def shell(script):
    return ["sh", "-ec", script]


def names(manifest):
    return sorted(entry["name"] for entry in manifest["commands"])


def files(folder):
    return {p: p.is_file() and (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*")}


@pytest.fixture
def env(work):
    (work / "tmp").mkdir()
    (work / "job").mkdir()
    return {"TMPDIR": work / "tmp", "CACHE": work / "cache", "SUFFIX": ""}


@pytest.fixture
def path(work, env):
    return work / "job/job.json"


def warm_anew(daemon, path, env, *options):
    """On an empty store. It must leave every file as it is."""
    daemon.run("gc", "--all")
    before = files(path.parents[1])
    report = daemon.json("warm", path, *options, env=env)
    assert files(path.parents[1]) == before
    return report


def test_a_package_is_built_ahead_without_its_folder(daemon, start_daemon, work, path, env):
    job = shell(PACKAGE)
    manifest = record(daemon, path, job, env=env)
    assert manifest.keys() == {"version", "commands", "texts"}
    assert names(manifest) == ["a.c.o", "main.c.out"]
    text = path.read_text()
    assert (text.count("#define VALUE_7 "), "=native" in text, str(work) in text) == (1, 0, 0)

    daemon.run("gc", "--all")
    assert counts(daemon.json("warm", "--check", path, env=env, status=1)) == {"missing": 2}
    assert counts(warm_anew(daemon, path, env, "--pin", "1h")) == {"built": 2}
    assert counts(daemon.json("warm", "--check", path, env=env)) == {"cached": 2}
    assert daemon.json("explain", path, env=env)["outcome"] == "hit"
    assert daemon.json("export", work / "bundle", "--manifest", path, env=env)["entries"] == 2

    node = start_daemon()
    node.run("import", work / "bundle")
    assert record(node, path, job, env=env).keys() == manifest.keys()
    assert node.stats()["kinds"]["command"]["hits"] == 2
    assert names(json.loads(path.read_text())) == names(manifest)


def test_a_check_fetches_commands_from_the_tier(daemon, start_daemon, work, path, env):
    job = shell(PACKAGE)
    record(daemon, path, job, env=env)
    login, node = map(start_daemon, [Folder(work).settings] * 2)
    assert counts(login.json("warm", path, env=env)) == {"built": 2}
    manifest = json.loads(path.read_text())
    manifest["commands"].sort(key=lambda entry: "inputs" not in entry)  # the reader goes first
    path.write_text(json.dumps(manifest))
    assert counts(node.json("warm", "--check", "--jobs", 1, path, env=env)) == {"cached": 2}
    assert node.stats()["builds"] == 0


def test_a_job_that_is_recorded_again_keeps_its_entries(daemon, work, path, env):
    job = shell(JIT)
    for suffix in ("first", "second"):
        daemon.run("gc", "--all")
        manifest = record(daemon, path, job, env={**env, "SUFFIX": suffix})
        assert names(manifest) == ["k.c.o", "k.c.o", "main.c.out", "main.c.out"]
    shutil.rmtree(work / "cache")
    assert counts(warm_anew(daemon, path, env)) == {"built": 4}
    assert_runs_without_a_build(daemon, job, env={**env, "SUFFIX": "third"}, cwd=path.parent)


@pytest.mark.parametrize("stays", [True, False])
def test_a_folder_that_is_left_is_warmed_for_both_kinds_of_run(daemon, work, path, env, stays):
    job = shell('mkdir -p $CACHE; echo "int k;" > $CACHE/k.c; gcc -c $CACHE/k.c -o $CACHE/k.o')
    record(daemon, path, job, env=env)
    assert counts(warm_anew(daemon, path, env)) == {"built": 2}
    if not stays:
        shutil.rmtree(work / "cache")
    assert_runs_without_a_build(daemon, job, env=env, cwd=path.parent)


@pytest.mark.parametrize("is_here", [True, False])
def test_a_folder_older_than_the_job_need_not_be_here(daemon, work, path, env, is_here):
    cache = work / "cache"
    cache.mkdir()
    job = shell('cd $CACHE; echo "int k;" > k.c; gcc -g -MD -c $CACHE/k.c -o k.o')
    record(daemon, path, job, env=env)
    depfile = (cache / "k.d").read_text()
    if not is_here:
        shutil.rmtree(cache)
    assert counts(warm_anew(daemon, path, env)) == {"built": 1}
    cache.mkdir(exist_ok=True)
    assert_runs_without_a_build(daemon, job, env=env, cwd=path.parent)
    assert (cache / "k.d").read_text() == depfile


@pytest.mark.parametrize(
    "script",
    [
        "gcc -MD -c a.c",
        "mkdir out; gcc -c a.c -o out/a.o; gcc -shared b.c out/a.o -o out/b.so",
        "mkdir out; cd out; gcc -g -c ../a.c",
        "mkdir out; echo 'int c;' > out/c.h; gcc -include c.h -I$PWD/out -c a.c -o out/a.o",
        "mkdir $CACHE; cp a.c $CACHE; gcc -DROOT=$CACHE -c $CACHE/a.c -o $CACHE/a.o",
        'echo "-DA=\\"x\\ y\\" -c a.c" > $TMPDIR/words; cp a.c $(mktemp -d); cd $TMPDIR/tmp.*;'
        "gcc @$TMPDIR/words; rm -r $PWD",
    ],
)
def test_commands_on_a_checkout(daemon, work, path, env, script):
    write(path.parent / "a.c", "int a;")
    write(path.parent / "b.c", "int b;")
    count = len(record(daemon, path, shell(script), env=env)["commands"])
    for folder in (path.parent / "out", work / "cache"):
        shutil.rmtree(folder, ignore_errors=True)
    assert counts(warm_anew(daemon, path, env)) == {"built": count}
    assert_runs_without_a_build(daemon, shell(script), env=env, cwd=path.parent)


def test_what_cannot_be_warmed_is_left_out_or_listed(daemon, path, env):
    script = """
        cd "$(mktemp -d)"; echo 'int a;' > a.c; echo 'int b;' > b.c
        gcc -c a.c -DFOLDER=$PWD; ar rc a.a a.o; gcc -shared b.c a.a"""
    assert names(record(daemon, path, shell(script), env=env)) == ["b.c.so"]
    (entry,) = warm_anew(daemon, path, env)["entries"]
    assert entry["outcome"] == "uncached"
    assert entry["reason"] == "it reads a.a, which no recorded command makes"
    daemon.run("warm", "--check", path, env=env, status=1)


def test_the_active_environment_stands_in_for_one_that_is_gone(daemon, work, path, env):
    job = shell("""
        packages=$(mktemp -d)/lib/python3.12/site-packages; mkdir -p $packages/p
        echo 'int of_package;' > $packages/p/p.h
        cd "$(mktemp -d)"; echo '#include <p.h>' > a.c; gcc -I$packages/p -c a.c
        rm -r $TMPDIR/*""")
    record(daemon, path, job, env=env)
    assert names(record(daemon, path, job, env=env)) == ["a.c.o"]
    assert "of_package" not in path.read_text()
    (entry,) = warm_anew(daemon, path, {**env, "VIRTUAL_ENV": None, "CONDA_PREFIX": None})[
        "entries"
    ]
    assert entry["outcome"] == "uncached"
    assert "activate an environment" in entry["reason"]

    write(work / "venv/lib/python3.12/site-packages/p/p.h", "int of_package;\n")
    assert counts(warm_anew(daemon, path, {**env, "VIRTUAL_ENV": work / "venv"})) == {"built": 1}
    assert_runs_without_a_build(daemon, job, env=env)


@pytest.mark.parametrize("folder", ["", "include"])
def test_an_environment_that_supplies_nothing_needs_no_stand_in(daemon, work, path, env, folder):
    write(path.parent / "a.c", "#include <stddef.h>")
    job = shell(f"""
        venv=$CACHE/$$; mkdir -p $venv/{folder}; touch $venv/pyvenv.cfg
        gcc -I$venv/include -c a.c; rm -r $CACHE""")
    record(daemon, path, job, env=env)
    env = {**env, "VIRTUAL_ENV": None, "CONDA_PREFIX": None}
    assert counts(warm_anew(daemon, path, env)) == {"built": 1}
    assert_runs_without_a_build(daemon, job, env=env, cwd=path.parent)


def test_variables_count_and_another_compiler_fails(daemon, path, env):
    write(path.parent / "a.c", "int a;")
    job = shell("gcc -c a.c; SOURCE_DATE_EPOCH=1 gcc -c a.c; PATH=/absent:$PATH gcc -c a.c")
    manifest = record(daemon, path, job, env=env)
    assert counts(warm_anew(daemon, path, env)) == {"built": 2}
    assert_runs_without_a_build(daemon, job, env=env, cwd=path.parent)

    manifest["commands"][0]["compilers"][0]["checksum"] = "0"
    write(path, json.dumps(manifest))
    assert "is not the one that the job used" in daemon.run("warm", path, env=env, status=1).stderr


def test_commands_that_read_each_other_are_not_warmed(daemon, path, env):
    def entry(own, other):
        inputs = [{"file": "a.o", "checksum": other}]
        return {"name": own, "command": ["gcc"], "folder": ".", "outputs": [own], "inputs": inputs}

    write(path, json.dumps({"version": 1, "commands": [entry("1", "2"), entry("2", "1")]}))
    assert counts(warm_anew(daemon, path, env)) == {"uncached": 2}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc on the PATH")
def test_a_device_link_is_warmed_for_another_gpu(daemon, path, env):
    job = shell(DEVICE_LINK)
    record(daemon, path, job, env={**env, "KERNCACHE_ARCH": "sm_80"})
    report = warm_anew(daemon, path, env, "--arch", "sm_90")
    assert counts(report) == {"built": 2}
    assert all(entry["name"].endswith(" for sm_90") for entry in report["entries"])
    assert_runs_without_a_build(daemon, job, env={**env, "KERNCACHE_ARCH": "sm_90"})


def test_nodes_divide_commands_that_read_each_others_outputs(start_daemon, work):
    manifest = work / "job.json"
    count = len(record(start_daemon(), manifest, shell(PACKAGE))["commands"])
    nodes = [start_daemon(Folder(work).settings) for _ in range(3)]
    for warm in [node.spawn("warm", "--jobs", 1, manifest) for node in nodes]:
        assert finish(warm).stdout.startswith(f"{count} of {count} warm")
    assert sum(node.stats()["builds"] for node in nodes) == count
