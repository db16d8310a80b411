"""The lint check of the order of includes, on small trees."""

import subprocess
import sys

import pytest
from harness import ROOT, write

ORDER = "[common]\ncommon/a\n[client]\nclient/low\nclient/high\n[daemon]\ndaemon/a\n"
SOUND = {
    "common/a/x.h": [],
    "client/low/x.h": ["common/a/x.h", "kerncache.h"],
    "client/low/x.c": ["client/low/x.h"],
    "client/high/x.h": ["client/low/x.h"],
    "client/high/y.c": ["x.h"],
    "client/high/y.h": [],
    "daemon/a/x.h": ["common/a/x.h"],
}


def check(folder, files):
    write(folder / "scripts/include_order.ini", ORDER)
    for name, headers in files.items():
        write(folder / name, "".join(f'#include "{header}"\n' for header in headers))
    command = [sys.executable, ROOT / "scripts/check_includes.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return done.returncode, done.stderr


def test_a_tree_in_order_passes(tmp_path):
    assert check(tmp_path, SOUND) == (0, "")


@pytest.mark.parametrize(
    ("file", "header", "message"),
    [
        ("client/low/x.c", "client/high/x.h", "client/high does not come before client/low"),
        ("client/low/x.c", "../high/x.h", "client/high does not come before client/low"),
        ("client/low/x.c", "daemon/a/x.h", "client/ must not include daemon/a/x.h"),
        ("daemon/a/x.c", "client/low/x.h", "daemon/ must not include client/low/x.h"),
        ("common/a/x.c", "client/low/x.h", "common/ must not include client/low/x.h"),
        ("client/new/x.c", "common/a/x.h", "client/new has no place"),
        ("client/high/x.c", "client/high/y.h", "client/high/x -> client/high/y"),
    ],
)
def test_an_include_out_of_order_is_named(tmp_path, file, header, message):
    status, errors = check(tmp_path, {**SOUND, file: [header]})
    assert (status, errors.count("\n")) == (1, 1)
    assert message in errors
