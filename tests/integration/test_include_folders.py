"""A worker asks ahead for its headers, and the trace is still just what NVRTC asked for."""

import re

import pytest
from harness import write
from harness.include_folders import write_project
from harness.kernels import mark_of, marked
from harness.nvrtc import TOOLKIT, Nvrtc
from harness.system import let_settle


@pytest.fixture(params=["the daemon's worker", "the client's worker"])
def compile_(request, use_daemon, library):
    use_daemon({"toolchains.search": "no"} if "client" in request.param else {})
    return lambda *arguments: library.compile(*arguments, nvrtc=TOOLKIT)


def variables(code):
    return set(re.findall(rb"h\d+_in_\d+", code))


@pytest.mark.parametrize("seed", range(3))
def test_a_build_reads_the_headers_that_nvrtc_does(compile_, work, seed):
    source, options = write_project(work, seed)
    built = compile_(source, None, options)
    assert variables(built.code) == variables(Nvrtc().compile(source, options)) != set()

    write(work / "folder 3/skipped.h", "changed")
    write(work / "folder 1/skipped.h", "appeared")
    again = compile_(source, None, options)
    assert (again.outcome, again.key) == ("hit", built.key)


def test_a_header_is_shadowed_from_any_earlier_folder_and_no_later(compile_, work):
    names = [f"h{number}.h" for number in range(80)]
    for name in names:
        write(work / "3" / name, "")
    write(work / "3/h70.h", '#define PLACE "3"\n')
    arguments = work / "k.cu", marked("PLACE", *names), [f"-I{work}/{n}" for n in range(5)]
    let_settle(work / "3/h70.h")  # so that the build leaves a receipt
    assert mark_of(compile_(*arguments).code) == "3"

    write(work / "4/h70.h", '#define PLACE "4"\n')
    assert compile_(*arguments).outcome == "hit"
    for place in ("2", "1", "0", "."):
        write(work / place / "h70.h", f'#define PLACE "{place}"\n')
        assert mark_of(compile_(*arguments).code) == place
