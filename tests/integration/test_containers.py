"""The recipes of docs/containers.md: no privileges, a read-only root, and another uid."""

import json
import os
import re
import shutil
import subprocess

import pytest
from harness import ALICE, ARCH, BOB, needs_root, write
from harness.kernels import kernel
from harness.manual import read_page
from harness.nvrtc import TOOLKIT
from harness.system import as_user

pytestmark = needs_root

COMPILE = f"kerncache compile --json k.cu --arch {ARCH} --nvrtc {TOOLKIT}"


@pytest.fixture
def contain(programs, work):
    """Runs a script as Alice, in the manual's bubblewrap. Returns the objects that it prints."""
    recipe = re.search(
        r"(?m)^    (bwrap (?:.*\\\n)*.*) \\\n +kerncache", read_page("containers.md")
    )
    options = [word for word in recipe[1].split()[1:] if word != "\\"]
    options[options.index("$IMAGE")] = "/"
    bwrap = shutil.which("bwrap")
    if (
        not bwrap
        or subprocess.run([bwrap, "--bind", "/", "/", "true"], **as_user(ALICE)).returncode
    ):
        pytest.skip("needs bubblewrap, and user namespaces")
    write(work / "k.cu", kernel())

    def run(script, socket_folder, *more):
        command = [
            *["--tmpfs", "/run"],  # where an image would have the mount point
            *[socket_folder if word == "/run/kerncache" else word for word in options[3:-1]],
            *[options[-1], "--ro-bind", programs.bin.parent, programs.bin.parent],
            *["--ro-bind", work, work, *more, "--chdir", work],
        ]
        env = {"KERNCACHE_SOCKET": None, "XDG_CACHE_HOME": None, "HOME": "/nonexistent"}
        env["PATH"] = f"{programs.bin}:{os.environ['PATH']}"
        arguments = *options[:3], *command, "sh", "-ec", script
        done = programs.run(*arguments, program=bwrap, user=ALICE, env=env)
        return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]

    return run


@pytest.fixture
def bundle(contain, daemon, work):
    """Of a kernel that root compiled."""
    daemon.json("compile", work / "k.cu", "--arch", ARCH, "--nvrtc", TOOLKIT)
    daemon.run("export", work / "job.kcb")
    (work / "job.kcb").chmod(0o644)
    return work / "job.kcb"


def test_a_container_shares_the_nodes_daemon(contain, daemon, work):
    built, stats = contain(f"{COMPILE}; kerncache stats --json", daemon.socket.parent)
    assert built["outcome"] == "compiled" and stats["shared"]
    arguments = "compile", work / "k.cu", "--arch", ARCH, "--nvrtc", TOOLKIT
    assert daemon.json(*arguments, user=BOB)["outcome"] == "hit"
    assert daemon.stats()["users"][str(ALICE)]["builds"] == 1


def test_a_bundle_in_a_read_only_image_serves_any_uid(contain, bundle, work):
    (result,) = contain(f"kerncache import {bundle}; {COMPILE}", work, "--uid", 1234)
    assert result["outcome"] == "hit"


@pytest.mark.parametrize("grant", [f"chown -R {ALICE}", f"chgrp -R {ALICE}"])
def test_a_store_that_root_filled_serves_the_images_user(bundle, programs, work, grant):
    env = {"KERNCACHE_SOCKET": None, "KERNCACHE_DIR": work / "store"}
    programs.run("import", bundle, env=env)
    programs.run("stop", env=env)
    subprocess.run(f"{grant} store && chmod -R g=u store", shell=True, cwd=work, check=True)
    try:
        result = programs.run(*COMPILE.split()[1:], env=env, user=ALICE, cwd=work)
        assert json.loads(result.stdout)["outcome"] == "hit"
    finally:
        programs.run("stop", env=env, user=ALICE)


def test_a_shared_daemon_keeps_roots_import_from_others(bundle, start_daemon, work):
    node = start_daemon()
    node.run("import", bundle)
    result = node.json("compile", work / "k.cu", "--arch", ARCH, "--nvrtc", TOOLKIT, user=ALICE)
    assert result["outcome"] == "compiled"
