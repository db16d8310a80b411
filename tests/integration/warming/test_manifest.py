"""The manifest's format: what is read, and what is said about the rest."""

import json
import os
import re

import pytest
from harness import ARCH, write
from harness.manual import read_page, run_examples
from jobs import KERNEL, counts, numbered, write_manifest


def test_the_manuals_commands(programs, daemon, work):
    env = {**os.environ, "PATH": f"{programs.bin}:{os.environ['PATH']}"}
    assert run_examples("warming.md", work, env=env) == 3


def test_the_manuals_manifest(daemon, work):
    text = re.search(r"(?ms)^    {$.*?^    }$", read_page("warming.md"))[0]
    write(
        work / "kernels/scale.cu", '#include "tile.h"\ntemplate <class> __global__ void scale() {}'
    )
    write(work / "include/tile.h", "static_assert(TILE == 32);")
    assert counts(daemon.json("warm", write(work / "job.json", text))) == {"built": 3}


def test_files_as_users_save_them(daemon, work):
    write(work / "mon dossier/é.cu", KERNEL)
    entry = {"file": "é.cu", "arch": "SM_80", "output": "CUBIN", "options": ["-DVALUE=1"]}
    text = json.dumps({"version": 1, "kernels": [entry]}, indent=2, ensure_ascii=False)
    forms = {"job.json": text, "JOB.JSON": "\ufeff" + text.replace("\n", "\r\n"), "job": text}
    for name, form in forms.items():
        daemon.run("warm", write(work / "mon dossier" / name, form))
    assert daemon.stats()["builds"] == 1
    assert daemon.compile(work / "mon dossier/é.cu", "--", "-DVALUE=1")["outcome"] == "hit"


def test_an_entry_that_stands_twice_counts_once(daemon, work):
    manifests = [write_manifest(work / f"{count}.json", *numbered(count)) for count in (1, 2)]
    assert counts(daemon.json("warm", *manifests)) == {"built": 2}


def with_kernel(**members):
    return json.dumps({"version": 1, "kernels": [{"file": "a.cu", "arch": ARCH}, members]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ": the file is empty"),
        ('{"version": 1,\n "kernels": [}', ":2:14: "),
        ('{"version": 1, "version": 1}', ":1:24: duplicate object key"),
        ('{"version": 1}'.encode("utf-16"), ": it is UTF-16"),
        ("[]", ": must be an object"),
        ("{}", ': "version" is missing'),
        ('{"version": 2, "shaders": []}', ": version: kerncache .* reads version 1, not 2"),
        ('{"version": 1, "kernels": {}}', ": kernels: must be a list"),
        ('{"version": 1, "extensions": [{"name": "x"}]}', r': extensions\[0\]: "plan" is missing'),
        (with_kernel(), r': kernels\[1\]: "file" is missing'),
        (with_kernel(file="k.cu", flags=[]), r': kernels\[1\]: the key "flags" is none of file, '),
        (with_kernel(file="k.cu", options="-G"), r": kernels\[1\].options: must be a list"),
        (
            with_kernel(file="k.cu", options=["-G", 3]),
            r": kernels\[1\].options\[1\]: must be a str",
        ),
        (with_kernel(file="k.cu", arch=["sm_90", "hopper"]), r": kernels\[1\].arch\[1\]: .*hopper"),
        (with_kernel(file="k.cu", output="exe"), r": kernels\[1\].output: 'exe' is none of"),
        (with_kernel(file="k.cu", source={"hex": "f"}), r": kernels\[1\].source: must be a string"),
    ],
)
def test_a_fault_is_reported_with_its_place(programs, work, text, message):
    write(work / "job.json", text)
    done = programs.run("warm", "job.json", cwd=work, status=2)
    assert re.match(f"kerncache: job.json{message}", done.stderr), done.stderr


def test_a_file_past_the_limit_is_refused_unread(programs, work):
    with (work / "job.json").open("w") as file:
        file.truncate(2 << 30)
    assert "limit of 1024 MiB" in programs.run("warm", work / "job.json", status=3).stderr
