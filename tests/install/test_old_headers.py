"""The sources compile with the headers of RHEL 8: those of glibc 2.28 and Linux 4.18."""

import os
import subprocess
import sysconfig
from pathlib import Path

import pytest
from harness import ROOT

ENVIRONMENT = Path(os.environ.get("KERNCACHE_TEST_SYSROOT", "/nowhere"))
SYSROOTS = list(ENVIRONMENT.glob(f"{os.uname().machine}-*/sysroot"))
LIBRARIES = ["curl", "hiredis", "jansson*", "openssl", "seccomp*", "sqlite3.h", "uv*", "zstd*"]


@pytest.mark.slow
@pytest.mark.skipif(not SYSROOTS, reason="needs KERNCACHE_TEST_SYSROOT")
def test_the_product_compiles(tmp_path):
    for library in LIBRARIES:
        for header in [
            *Path("/usr/include").glob(library),
            *Path("/usr/include").glob(f"*-gnu/{library}"),
        ]:
            for file in [header] if header.is_file() else header.iterdir():
                link = tmp_path / file.relative_to(header.parent)
                link.parent.mkdir(exist_ok=True)
                link.symlink_to(file)
    sources = [
        path for part in ("client", "common", "daemon") for path in (ROOT / part).rglob("*.c")
    ]
    flags = ["-fsyntax-only", "-D_GNU_SOURCE", "-Werror=implicit", f"--sysroot={SYSROOTS[0]}"]
    folders = [ROOT, ROOT / "include", tmp_path, sysconfig.get_path("include")]
    subprocess.run(["cc", *flags, *(f"-I{folder}" for folder in folders), *sources], check=True)
