"""Builds under each of Yama's scopes, in a virtual machine, since that setting is the kernel's.

KERNCACHE_TEST_KERNEL names the image of an x86-64 kernel that has Yama.
"""

import json
import os
import re
import shutil
import subprocess

import pytest
from harness import write

KERNEL = os.environ.get("KERNCACHE_TEST_KERNEL")
pytestmark = pytest.mark.skipif(
    not (KERNEL and shutil.which("qemu-system-x86_64") and shutil.which("busybox")),
    reason="needs KERNCACHE_TEST_KERNEL, qemu and busybox",
)

OUTCOMES = "hits", "builds", "uncached"
INIT = """#!/busybox/sh
export PATH={bin}:/usr/bin:/busybox
mount -t proc proc /proc; mount -t devtmpfs dev /dev; mount -t tmpfs tmp /home
kerncached --socket /home/socket --dir /home/store 2>/home/log &
export KERNCACHE_SOCKET=/home/socket TMPDIR=/home
until kerncache stats >/dev/null 2>&1; do kill -0 $! || {{ cat /home/log; exit; }}; sleep 1; done
for step in 0:user 1:user 2:user 2:root 3:user 3:root; do
    echo ${{step%:*}} >/proc/sys/kernel/yama/ptrace_scope
    su -p -s /busybox/sh ${{step#*:}} -c "PATH=$PATH sh /build $step" </dev/null 2>&1 | cat
done
kerncache log
poweroff -f
"""

# The wrapper's compiler is an orphan, which scope 1 would hide but for the observer adopting it.
BUILD = """mkdir -p /home/$(id -un); cd /home/$(id -un)
echo '#include "value.h"' >a.c
echo '#!/usr/bin/sh
( (sleep 1; exec gcc "$@") & ) | cat' >cc; chmod +x cc
build() {
    echo "char value[] = \\"$2\\";" >value.h; rm -f a.o
    kerncache $1 -c a.c && grep -q "$2" a.o && kerncache stats --json | tr -d ' \\n'
    echo
}
echo "@ $1 way $(kerncache-observe --check)"
echo "@ $1 first $(build gcc "of the first step")"
echo "@ $1 own $(build gcc "of $1")"
echo "@ $1 orphan $(build ./cc "of $1")"
"""


def add_programs(root, programs):
    """Each at its own path, with its libraries."""
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    for path in {*map(str, programs), *re.findall(r"(/\S+) \(0x", listing)}:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])


def make_initramfs(folder, programs):
    root, busybox = folder / "root", shutil.which("busybox")
    cc1 = subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip()
    tools = [f"/usr/bin/{name}" for name in ("gcc", "as", "sh", "sleep", "cat")]
    add_programs(root, [*programs.bin.iterdir(), *tools, cc1, busybox])
    for name in ("busybox", "proc", "dev", "home", "usr/include"):
        (root / name).mkdir()
    subprocess.run([busybox, "--install", "-s", root / "busybox"], check=True)
    write(root / "init", INIT.format(bin=programs.bin)).chmod(0o755)
    write(root / "build", BUILD)
    write(
        root / "etc/passwd", "root:x:0:0::/home:/busybox/sh\nuser:x:1000:1000::/home:/busybox/sh\n"
    )
    subprocess.run(
        "find . | busybox cpio -o -H newc >../initramfs", shell=True, cwd=root, check=True
    )
    return folder / "initramfs"


def test_each_scope(programs, work):
    command = ["qemu-system-x86_64", "-cpu", "max", "-m", "768", "-nic", "none", "-nographic"]
    command += ["-no-reboot", "-kernel", KERNEL, "-initrd", make_initramfs(work, programs)]
    command += ["-append", "console=ttyS0 panic=-1 loglevel=1"]
    console = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=900)
    print(console)

    seen, before = {}, {}
    for step, name, text in re.findall(r"@ (\S+) (\w+) (.*)", console):
        if name != "way":
            uid = "0" if step.endswith("root") else "1000"
            counts, own = json.loads(text)["users"][uid], before.setdefault(uid, {})
            text = "+".join(kind for kind in OUTCOMES if counts[kind] > own.get(kind, 0))
            own.update(counts)
        seen.setdefault(step, []).append(text)
    way, reason = "seccomp's notifications", "kernel.yama.ptrace_scope is above 1"
    assert seen == {
        "0:user": [way, "builds", "builds", "builds"],
        "1:user": [way, "hits", "builds", "builds"],
        "2:user": [reason, "hits", "uncached", "uncached"],
        "2:root": [way, "builds", "builds", "builds"],
        "3:user": [reason, "hits", "uncached", "uncached"],
        "3:root": [reason, "hits", "uncached", "uncached"],
    }
