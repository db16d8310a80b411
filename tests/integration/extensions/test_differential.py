"""Generated calls give under the hook what they give plain: results, names, files and exceptions.

KC_SEED chooses the first run, and KC_RUNS how many there are for each release of PyTorch.
The differences that are meant are at the end.
"""

import json
import os
import shutil

import pytest
from projects import HOOK, MODULE, PLAIN

pytestmark = pytest.mark.slow

FIRST_SEED = int(os.environ.get("KC_SEED", "1"))
RUNS = int(os.environ.get("KC_RUNS", "3"))


@pytest.mark.parametrize("number", range(RUNS))
@pytest.mark.parametrize("age", ["new", "old"])
def test_generated_calls(releases, torch_daemon, tmp_path, age, number):
    seed = FIRST_SEED + 2 * number + (age == "old")
    folder, report = tmp_path / "project", tmp_path / "report"

    def run(hook, *, keeps_files):
        if not keeps_files:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        code = f"""{hook}
import json, pathlib, generated_calls
seen = generated_calls.run({seed}, is_plain={not hook})
pathlib.Path({str(report)!r}).write_text(json.dumps(seen))
"""
        report.unlink(missing_ok=True)
        process = releases[age].start(code, folder, {"CCACHE_DISABLE": "1"})
        output = process.wait()
        assert report.exists(), output + process.stderr
        return json.loads(report.read_text())

    def compare(hook, *, keeps_files):
        for seen, wanted in zip(run(hook, keeps_files=keeps_files), plain):
            if keeps_files:  # there are those of later calls too
                seen["files"] = {name: seen["files"].get(name) for name in wanted["files"]}
            assert seen == wanted, f"seed {seed}, {wanted['call']}"

    plain = run("", keeps_files=False)
    compare(HOOK, keeps_files=False)
    entries = torch_daemon.stats()["entries"]
    compare(HOOK, keeps_files=False)  # a warm store, on a new node
    assert torch_daemon.stats()["entries"] == entries
    compare(HOOK, keeps_files=True)
    compare("", keeps_files=True)  # each in the folders that the other has left
    compare(HOOK, keeps_files=True)


def outcomes(project, edits):
    """What a load gives after each edit in one process: plain, and under the hook."""
    code = f"""
from {PLAIN} import load
for name, text in {edits!r}:
    open(name, "w").write(text)
    try:
        print(load({project.name!r}, ["module.cpp"]).value())
    except Exception as error:
        print(type(error).__name__)
"""
    return [project.run(hook + code).wait().split() for hook in ("", HOOK)]


def test_the_hook_is_never_stale(project):
    edits = [("value.h", f"#define VALUE {value}\n") for value in (1, 2)]
    assert outcomes(project, edits) == [["1", "1"], ["1", "2"]]


def test_the_hook_gives_the_error_on_every_call_and_sees_it_mended(project):
    edits = [("value.h", text) for text in ("#error\n", "#error\n", "#define VALUE 1\n")]
    assert outcomes(project, edits) == [
        ["RuntimeError", "ImportError", "ImportError"],
        ["RuntimeError", "RuntimeError", "1"],
    ]


def test_the_hook_loads_a_variant_whose_source_spells_out_its_name(project):
    source = MODULE.replace("INIT(TORCH_EXTENSION_NAME)", f"PyInit_{project.name}")
    edits = [("module.cpp", source.replace("(VALUE)", f"({value})")) for value in (1, 2)]
    assert outcomes(project, edits) == [["1", "ImportError"], ["1", "2"]]
