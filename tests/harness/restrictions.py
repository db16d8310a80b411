"""Seccomp filters like those of containers, which decide how a build can be observed.

restrictions.py NAME COMMAND... runs a command under one.
"""

import ctypes
import errno
import os
import sys
from concurrent.futures import ThreadPoolExecutor

_DEBUGGING = dict.fromkeys(["ptrace", "process_vm_readv", "process_vm_writev"], errno.EPERM)
_NOTIFICATIONS = {"seccomp": errno.EINVAL}  # as Linux 4.18 answers; prctl() still sets a filter
REFUSED_CALLS = {
    "none": {},
    "no-ptrace": _DEBUGGING,
    "no-notifications": _NOTIFICATIONS,
    "neither": _DEBUGGING | _NOTIFICATIONS,
}

_ALLOW, _ERRNO = 0x7FFF0000, 0x50000


def restrict(name):
    """For this thread, and all that it starts."""
    if not REFUSED_CALLS[name]:
        return
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(_ALLOW))
    for call, error in REFUSED_CALLS[name].items():
        number = library.seccomp_syscall_resolve_name(call.encode())
        assert library.seccomp_rule_add(rules, _ERRNO | error, number, 0) == 0
    assert library.seccomp_load(rules) == 0
    library.seccomp_release(rules)


def restricted_thread(name):
    """An executor."""
    return ThreadPoolExecutor(1, initializer=restrict, initargs=[name])


def call_restricted(name, function, /, *arguments, **options):
    with restricted_thread(name) as thread:
        return thread.submit(function, *arguments, **options).result()


if __name__ == "__main__":
    restrict(sys.argv[1])
    os.execvp(sys.argv[2], sys.argv[2:])
