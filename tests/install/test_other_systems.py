"""The packages of scripts/package, and the README's commands, on systems older than this one.

`scripts/soak installs` makes the packages and what the systems consist of.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from harness import ALICE, BUILD, ROOT, write
from harness.nvrtc import TOOLKIT, nvrtc_files
from harness.packages import build_release, commit_checkout
from nodes import NEEDS_NODES, boot_node, start_node

ENVS = Path(os.environ.get("KERNCACHE_TEST_SYSTEMS", "")).resolve()
pytestmark = [
    *NEEDS_NODES,
    pytest.mark.skipif("KERNCACHE_TEST_SYSTEMS" not in os.environ, reason="is a long form"),
]

NVRTC = Path("/opt/nvrtc") / nvrtc_files()[0].relative_to(TOOLKIT)
JOBS = f"cd $(mktemp -d) && python3 /srv/main_jobs.py gcc {NVRTC}"
KERNEL = "kerncache compile /srv/one.cu --arch sm_90"
SETTINGS = "/etc/kerncache/kerncached.conf"
LONG = {"timeout_s": 3000}

# How this machine reaches its package registries.
NETWORK_FILES = ["/etc/hosts", "/etc/resolv.conf", "/etc/ssl/certs/ca-certificates.crt"]
NETWORK_VARIABLES = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "PIP_CERT", "PIP_INDEX_URL", "https_proxy"]


def package(pattern):
    (path,) = BUILD.glob(pattern)
    return path


def as_alice(command):
    kept = " ".join(f"{n}='{os.environ[n]}'" for n in NETWORK_VARIABLES if n in os.environ)
    return f"""install -d -o {ALICE} /home/alice && cd /home/alice &&
chroot --userspec={ALICE}:{ALICE} --skip-chdir / env HOME=/home/alice {kept} bash -e <<'END'
{command}
END"""


@pytest.fixture
def srv(work):
    for pattern in ("kerncache_*.deb", "kerncache-*.rpm", "kerncache-*_x86_64.whl"):
        shutil.copy(package(pattern), work)
    shutil.copy(Path(__file__).with_name("main_jobs.py"), work)
    write(work / "one.cu", "__global__ void one(int *x) { *x = 1; }\n")
    return work


def lay_out_glibc(root, environment):
    """RHEL 8's glibc, from the sysroot of a conda environment, and links to its programs."""
    (sysroot,) = environment.glob("*-conda-linux-gnu/sysroot")
    for name, place in (("lib64", "usr/lib64"), ("sbin", "usr/sbin"), ("usr/bin", "usr/bin")):
        shutil.copytree(sysroot / name, root / place, symlinks=True)
    for name in ("bin", "sbin", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for name in ("libgcc_s.so.1", "libstdc++.so.6"):  # for NVRTC
        (root / "lib64" / name).symlink_to(environment / "lib" / name)
    for program in (environment / "bin").iterdir():
        if not (root / "bin" / program.name).exists():
            (root / "bin" / program.name).symlink_to(program)
    write(root / "etc/passwd", f"root:x:0:0::/root:\nalice:x:{ALICE}:{ALICE}::/home/alice:\n")
    write(root / "etc/group", "root:x:0:\n")
    write(root / "etc/os-release", "ID=linux\n")
    write(root / "etc/ld.so.conf", "")


@pytest.fixture(scope="module")
def rhel_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("rhel")
    root.chmod(0o755)
    lay_out_glibc(root, ENVS / "userland")
    (root / "bin/sh").symlink_to("bash")
    return root


def without_systemd(srv, root, *arguments):
    binds = [f"--bind-ro={ENVS / name}" for name in ("userland", "old-python")]
    command = ["--as-pid2", "/bin/sh", "-c", "touch /run/up && exec sleep infinity"]
    return start_node(srv, root, [*binds, "--kill-signal=KILL", *arguments, *command], "run/up")


@pytest.fixture(params=["2.28", "2.31"])
def system(request, rhel_root):
    return request.param, rhel_root if request.param == "2.28" else ENVS / "debian-11"


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_a_wheel_needs_only_glibc_and_has_its_licences(machine, tmp_path):
    wheel = package(f"kerncache-*-cp39-abi3-manylinux_2_28_{machine}.whl")
    shown = subprocess.check_output([ENVS / "package/bin/auditwheel", "show", wheel], text=True)
    assert f'platform tag: "manylinux_2_28_{machine}"' in " ".join(shown.split())

    zipfile.ZipFile(wheel).extractall(tmp_path)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    dynamic = subprocess.check_output(["readelf", "-d", *binaries], text=True).splitlines()
    needed = {line.split("[")[1][:-1] for line in dynamic if "(NEEDED)" in line}
    outside = {name.split(".")[0] for name in needed - {path.name for path in binaries}}
    glibc = {"libc", "libdl", "libm", "libpthread", "libresolv", "librt"}
    assert outside <= {*glibc, "ld-linux-x86-64", "ld-linux-aarch64"}
    assert [path.name for path in files if os.fsencode(ENVS) in path.read_bytes()] == []

    licences = " ".join(os.listdir(tmp_path / "kerncache/lib/kerncache-libraries/licenses"))
    for name in ("curl", "hiredis", "jansson", "openssl", "seccomp", "libuv", "zstd"):
        assert name in licences


def test_the_wheel_without_root(srv, system):
    glibc, root = system
    with without_systemd(srv, root, "--private-network") as node:
        install = "python3 -m venv 'an env' && . 'an env/bin/activate'\n"
        install += "python -m pip install --quiet --no-index /srv/*.whl\n"
        said = node.run(as_alice(install + JOBS))
        assert said == f"all jobs passed with glibc {glibc} on x86_64"


def test_the_rpm_on_glibc_2_28(srv, rhel_root):
    with without_systemd(srv, rhel_root, "--private-network") as node:
        node.run("rpm --dbpath /var/lib/rpm -D '_tmppath /tmp' --noplugins -i --nodeps *.rpm")
        assert node.run(as_alice(JOBS)) == "all jobs passed with glibc 2.28 on x86_64"
        assert "libkerncache.so.0" in node.run("ldconfig -p")

        old_python = ENVS / "old-python/bin/python3"
        done = node.attempt(f"kerncache run -- {old_python} -c 'import ssl; print(6 * 7)'")
        assert (done.returncode, done.stdout, done.stderr) == (0, "42\n", "")
        done = node.attempt(f"KERNCACHE_PYTHON={old_python} kerncache doctor")
        assert (done.returncode, done.stderr.count("\n")) == (3, 1)
        assert "needs Python 3.9" in done.stderr


@pytest.mark.parametrize(
    ("install", "upgrade", "remove", "kept"),
    [
        ("dpkg -i *.deb", "dpkg -i *.deb", "dpkg --remove kerncache", SETTINGS),
        (
            "rpm --install --nodeps *.rpm",
            "rpm --upgrade --replacepkgs --nodeps *.rpm",
            "rpm --erase kerncache",
            f"{SETTINGS}.rpmsave",
        ),
    ],
    ids=["deb", "rpm"],
)
def test_a_system_package_on_debian_11(srv, install, upgrade, remove, kept):
    with boot_node(srv, ENVS / "debian-11") as node:
        node.run(install)
        assert node.run(as_alice(JOBS)) == "all jobs passed with glibc 2.31 on x86_64"
        assert node.stats()["shared"]
        check_upgrade_and_removal(node, upgrade, remove, kept)


def test_an_upgrade_from_the_first_release(srv):
    release = build_release((ROOT / "tests/releases/0.1.0/commit").read_text().strip())
    cpack = ["cpack", "--config", release / "CPackConfig.cmake", "-B", srv / "old"]
    subprocess.run(cpack, check=True)
    with boot_node(srv) as node:
        node.run("dpkg -i old/*.deb")
        check_upgrade_and_removal(node, "dpkg -i *.deb", "dpkg --remove kerncache", SETTINGS)


def check_upgrade_and_removal(node, upgrade, remove, kept):
    node.run(f"sed -i '0,/^#max_size = 10G/s//max_size = 3G/' {SETTINGS}")
    assert node.run(KERNEL).startswith("compiled")
    before = node.stats()["pid"]
    node.run(f"DPKG_FORCE=confold; export DPKG_FORCE; {upgrade}")
    assert node.run(KERNEL).startswith("hit")
    after = node.stats()
    assert (after["pid"] != before, after["max_size"]) == (True, 3 << 30)

    node.run(remove)
    assert node.run("systemctl list-units --state=active --plain --no-legend 'kerncache*'") == ""
    assert node.run("find /usr/bin /usr/lib -maxdepth 2 -name '*kerncache*'") == ""
    node.run(f"test -f /var/cache/kerncache/store.db && grep -q '^max_size = 3G' {kept}")


def test_the_readmes_commands_without_root(srv, system):
    commit_checkout(srv / "repository")
    subprocess.run(["chown", "-R", str(ALICE), srv / "repository"], check=True)
    write(srv / "tools/micromamba", Path(shutil.which("micromamba")).read_bytes()).chmod(0o755)
    binds = [f"--bind-ro={path}" for path in NETWORK_FILES]
    with without_systemd(srv, system[1], "--resolv-conf=off", *binds) as node:
        refused = node.attempt(as_alice("/srv/repository/scripts/demo"))
        assert refused.returncode == 1 and "micromamba-installation" in refused.stderr

        start = "export PATH=$PATH:/srv/tools CUDA_HOME=/opt/nvrtc\n"
        assert "hit: " in node.run(as_alice(start + "/srv/repository/scripts/demo"), **LONG)

        pip = "python -m pip install git+file://localhost/srv/repository"
        refused = node.attempt(as_alice(f"{start}python3 -m venv env; env/bin/{pip}"), **LONG)
        (advice,) = (line for line in refused.stderr.splitlines() if " create -n " in line)
        shell = 'eval "$(micromamba shell hook --shell bash)"; export MAMBA_ALWAYS_YES=true'
        said = node.run(as_alice(f"{start}{shell}\n{advice}\n{pip}\n{JOBS}"), **LONG)
        assert said.endswith(f"all jobs passed with glibc {system[0]} on x86_64")


def test_the_sdist_has_all_that_git_has():
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    with tarfile.open(package("kerncache-*.tar.gz")) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert names - {"PKG-INFO"} == set(listing.split("\0")[:-1])


ARM_INIT = """#!/busybox sh
/busybox --install -s /usr/sbin
export PATH=/opt/wheel/kerncache/bin:/usr/bin:/usr/sbin HOME=/tmp
mount -t proc proc /proc && mount -t sysfs sys /sys && mount -t devtmpfs dev /dev
cd $(mktemp -d) && python3 /main_jobs.py aarch64-conda-linux-gnu-gcc /opt/nvrtc/libnvrtc.so.13
cat /tmp/.cache/kerncache/*.log
poweroff -f
"""


def test_the_aarch64_wheel_on_an_emulated_machine(tmp_path):
    """Emulating only a process would leave out seccomp and ptrace."""
    root, userland = tmp_path / "root", ENVS / "arm-userland"
    lay_out_glibc(root, userland)
    unused = shutil.ignore_patterns("locale*", "lto*", "share", "lib*san.*", "cc1plus", "f951")
    shutil.copytree(userland, root / userland.relative_to("/"), symlinks=True, ignore=unused)
    unused = shutil.ignore_patterns("*.alt.*", "*.a")
    shutil.copytree(ENVS / "arm-nvrtc/nvidia/cu13/lib", root / "opt/nvrtc", ignore=unused)
    pip = [sys.executable, "-m", "pip", "install", "--platform=manylinux_2_28_aarch64", "--no-deps"]
    subprocess.run([*pip, f"--target={root}/opt/wheel", package("*_aarch64.whl")], check=True)
    shutil.copy(ENVS / "arm-kernel/bin/busybox", root)
    shutil.copy(Path(__file__).with_name("main_jobs.py"), root)
    write(root / "init", ARM_INIT).chmod(0o755)
    (root / "lib").symlink_to("usr/lib64")
    (root / "bin/sh").symlink_to("/busybox")
    for name in ("proc", "sys", "dev", "tmp"):
        (root / name).mkdir()
    subprocess.run("find | cpio -o -H newc >../initrd", shell=True, cwd=root, check=True)

    qemu = ["qemu-system-aarch64", "-M", "virt", "-cpu", "neoverse-n1", "-m", "4G", "-nographic"]
    qemu += ["-nic", "none", "-no-reboot", "-append", "quiet panic=-1"]
    qemu += ["-kernel", max(ENVS.glob("arm-kernel/boot/vmlinuz-*")), "-initrd", tmp_path / "initrd"]
    said = subprocess.check_output(qemu, stdin=subprocess.DEVNULL, text=True, timeout=3000)
    assert "all jobs passed with glibc 2.28 on aarch64" in said
