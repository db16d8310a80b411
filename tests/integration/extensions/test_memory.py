"""An extension's objects wait for memory, and the extension itself takes none."""

import pytest
from harness.cgroups import memory_cgroup
from projects import CACHED

pytestmark = pytest.mark.slow


def test_objects_take_turns_under_a_limit_that_fits_one_guess(newest, torch_daemon):
    gate = newest.root / "gate"
    newest.use_compiler(before=f'case "$*" in *-c*) until [ -e {gate} ]; do sleep .1; done; esac')
    newest.options["sources"] += [newest.write(f"{n}.cpp", f"int {n};").name for n in "ab"]
    newest.environment["MAX_JOBS"] = "64"
    with memory_cgroup(4 << 30) as cgroup:
        join = f"import pathlib; pathlib.Path('{cgroup.folder}/cgroup.procs').write_text('0')\n"
        job = newest.run(join + newest.code(CACHED))
        torch_daemon.await_requests("waiting for memory", 2)
        building = torch_daemon.requests("building under a lease")
        assert [row["memory_bytes"] for row in building] == [0, 3 << 30]
        gate.touch()
        assert job.wait() == "1"
