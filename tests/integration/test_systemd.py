"""The files of systemd/. tests/install runs them under systemd itself."""

import re
import shutil
import subprocess

import pytest
from harness import ROOT, write

UNITS = ROOT / "systemd"


def analyze(*arguments):
    analyzer = shutil.which("systemd-analyze")
    if not analyzer or b"--offline" not in subprocess.check_output([analyzer, "--help"]):
        pytest.skip("needs systemd 250 or later")
    done = subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_service_has_an_exposure_of_2_or_less():
    analyze("security", "--offline=true", "--threshold=20", UNITS / "system/kerncached.service")


@pytest.mark.parametrize("manager", ["system", "user"])
def test_systemd_understands_every_line(manager, programs, work, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(work))
    units = sorted(shutil.copytree(UNITS / manager, work / "units").iterdir())
    for unit in units:
        unit.write_text(re.sub(r"(Exec\w+=)kern", rf"\1{programs.bin}/kern", unit.read_text()))
    said = analyze("verify", f"--{manager}", "--man=no", *units).stderr
    assert "kerncache" not in said


def example_settings():
    section = None
    for line in (UNITS / "kerncached.conf").read_text().splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        elif setting := re.fullmatch(r"#(\w+) =\s*(.*)", line):
            yield f"{section}.{setting[1]}", setting[2]


def test_the_example_configuration_shows_every_setting_with_its_default():
    table = (ROOT / "daemon/base/config.c").read_text()
    defaults = dict(re.findall(r'\{"(\w+\.\w+)",\s*\w+,\s*FIELD\(\w+\),\s*"([^"]*)"', table))
    assert defaults["store.max_size"] == "10G"
    assert dict(example_settings()) == defaults


def test_the_example_configuration_loads_with_every_line_uncommented(start_daemon, work):
    text = re.sub(r"(?m)^#(?=\w)", "", (UNITS / "kerncached.conf").read_text())
    config = write(work / "kerncached.conf", text.replace("= 10G", "= 3G"))
    assert start_daemon({}, "--config", config).stats()["max_size"] == 3 << 30


def test_a_check_reads_the_configuration_and_starts_nothing(programs, work):
    config = write(work / "kerncached.conf", "[store]\nmax_size = 3G\n")
    arguments = ["--check", "--config", config, "--dir", work / "store"]
    programs.run(*arguments, program="kerncached")
    assert not (work / "store").exists()
    write(config, "[store]\nmax_sise = 3G\n")
    said = programs.run(*arguments, program="kerncached", status=2).stderr
    assert f"{config}:2: store.max_sise: there is no such setting" in said
