"""kerncache run --recheck, of Triton's kernels."""

import sys
from pathlib import Path

import pytest
from checkouts import answers_in
from harness import BUILD
from harness.programs import finish
from harness.recheck import plant, report_of

VALUES = """
from kerncache._cache import values
values.put("tuning", "name", "key", b"value", 1)
print(values.get("tuning", "name", "key"))
"""


def recheck(checkout, daemon, status=0):
    done = finish(checkout.start_job(daemon, run=["--recheck"]), status)
    return report_of(done), answers_in(done.stdout)[0]


@pytest.mark.slow
def test_a_kernels_code_is_compared_from_any_folder(daemon, newest):
    first = newest.compile(daemon)
    report, answer = recheck(newest, daemon)
    assert (report.counts, answer) == ((1, 0, 0), first)

    other = newest.another("é elsewhere")
    report, _ = recheck(other, daemon)
    assert report.counts == (0, 0, 1) and "its code is the same" in report.excuses

    code = Path(first["folder"], "scale.cubin").read_bytes()[-512:]
    plant(daemon, "scale", code, code[::-1])
    (found,) = recheck(other, daemon, status=1)[0].differences
    assert (found.name, found.what) == ("scale", "part scale.cubin")


def test_a_tuning_result_is_served_and_told(daemon):
    job = [sys.executable, "-c", VALUES]
    done = daemon.run("run", "--recheck", "--", *job, env={"PYTHONPATH": BUILD / "python"})
    report = report_of(done)
    assert done.stdout == "b'value'\n"
    assert report.counts == (0, 0, 1) and "do not repeat" in report.excuses
