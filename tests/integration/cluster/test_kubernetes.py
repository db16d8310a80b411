"""The example for Kubernetes, as far as it can be checked without a cluster."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ALICE, ARCH, ROOT, needs_root, wait_until, write
from harness.kernels import kernel
from harness.programs import finish
from harness.tiers import write_secret

PYTHON = os.environ.get("KERNCACHE_TEST_CLOUD")
EXAMPLE = ROOT / "examples/kubernetes"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PYTHON, reason="KERNCACHE_TEST_CLOUD names no Python"),
]


def validate(*files):
    command = [Path(PYTHON).with_name("kubernetes-validate"), "--strict", *files]
    return subprocess.run(command, capture_output=True, text=True)


def test_it_fits_the_schema_which_would_catch_a_typo(work):
    done = validate(*EXAMPLE.glob("*.yaml"))
    assert (done.returncode, done.stdout.count("passed")) == (0, 3), done
    typo = (EXAMPLE / "job.yaml").read_text().replace("mountPath", "mountpath")
    assert validate(write(work / "job.yaml", typo)).returncode != 0


def container_of(name):
    script = "import json, sys, yaml; print(json.dumps([*yaml.safe_load_all(sys.stdin)][-1]))"
    text = subprocess.check_output([PYTHON, "-c", script], input=(EXAMPLE / name).read_bytes())
    return json.loads(text)["spec"]["template"]["spec"]["containers"][0]


@needs_root
def test_its_commands_work_without_capabilities(bucket, programs, work):
    def moved(text):
        for mount in daemon["volumeMounts"][:3]:
            text = text.replace(mount["mountPath"], str(work / mount["name"]))
        return text.replace("s3://example-builds/kerncache", bucket.settings["cluster.url"])

    def env_of(container):
        return {each["name"]: moved(each["value"]) for each in container["env"]}

    def probe(kind):
        program, *arguments = daemon[kind]["exec"]["command"]
        return programs.run(*arguments, program=program, env=env_of(daemon), status=None).returncode

    daemon, job = container_of("daemonset.yaml"), container_of("job.yaml")
    write_secret(work / "key/cluster.key").chmod(0o400)
    assert probe("livenessProbe") != 0

    program, *arguments = map(moved, daemon["command"])
    confined = ["--bounding-set=-all", "--no-new-privs", programs.bin / program, *arguments]
    process = programs.spawn(*confined, program=shutil.which("setpriv"), env=env_of(daemon))
    try:
        wait_until(lambda: probe("readinessProbe") == 0)
        source = write(work / "k.cu", kernel())
        own = [programs.bin / "kerncache", "compile", source, "--arch", ARCH]
        programs.run(*job["command"][1:-2], *own, user=ALICE, env=env_of(job))
        wait_until(lambda: len(bucket.objects()) == 2)
    finally:
        process.terminate()
        finish(process)
