"""Triton's host stubs, which it builds with the C compiler."""

import shutil

import pytest
from checkouts import READ_ONLY_CACHE, counts
from harness import write
from harness.programs import finish
from harness.recheck import report_of

pytestmark = pytest.mark.slow

PROGRAM = '''
import triton
driver = triton.backends.backends["nvidia"].driver.__init__.__globals__
build = driver.get("compile_module_from_src") or triton.runtime.build.compile_module_from_src
SOURCE = """
#include <Python.h>
#ifndef VALUE
#define VALUE 1
#endif
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "stub", NULL, -1, NULL};
PyMODINIT_FUNC PyInit_stub(void)
{
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "value", VALUE);
    return module;
}
"""
print(build(SOURCE, "stub").value)
'''


def value(checkout, node, env=None, **options):
    env = {**checkout.pretend_driver(), **(env or {})}
    return int(finish(checkout.start(node, "-c", PROGRAM, env=env, **options)).stdout)


def test_a_stub_is_a_command_that_a_fresh_node_finds(daemon, checkout):
    assert value(checkout, daemon) == 1
    checkout.forget()
    assert [value(checkout, daemon) for _ in range(2)] == [1, 1]
    assert counts(daemon, "command") == (1, 1, 0)


def test_a_stub_is_rechecked_although_tritons_folder_has_it(daemon, newest):
    assert value(newest, daemon) == 1
    assert report_of(finish(newest.start(daemon, "-c", PROGRAM, run=["--recheck"]))).counts == (
        1,
        0,
        0,
    )


def test_another_compiler_at_the_same_path_builds_it_again(daemon, checkout, work):
    for number in (2, 3):
        write(work / "cc", f'#!/bin/sh\nexec gcc -DVALUE={number} "$@"\n').chmod(0o755)
        assert value(checkout, daemon, {"CC": work / "cc"}) == number


def test_a_machine_without_a_compiler_uses_what_plain_triton_left(daemon, checkout, work):
    assert value(checkout, None) == 1
    (work / "bin").mkdir()
    if file := shutil.which("file"):  # whose answer is in Triton's key
        (work / "bin/file").symlink_to(file)
    assert value(checkout, daemon, {"PATH": work / "bin", "CC": None}) == 1


def test_a_read_only_folder_serves_what_plain_triton_left(daemon, checkout, work):
    env = {"TRITON_CACHE_DIR": work / "of the image"}
    assert value(checkout, None, env) == 1
    assert value(checkout.with_own_mounts(READ_ONLY_CACHE), daemon, env) == 1


def test_a_stub_is_recorded_although_tritons_folder_has_it(start_daemon, checkout, work):
    first, second = start_daemon(), start_daemon()
    value(checkout, first)
    value(checkout, first, run=["--record", work / "job.json"])
    assert second.json("warm", work / "job.json")["built"] == 1
    checkout.forget()
    assert value(checkout, second) == 1
    assert counts(second, "command") == (1, 1, 0)
