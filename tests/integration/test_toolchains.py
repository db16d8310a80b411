"""Which NVRTC builds, and that it and its headers are part of every entry."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import ALICE, ARCH, BOB, BUILD, needs_root, write
from harness.forked import Forked
from harness.kernels import ENDLESS, kernel, mark_of, marked
from harness.library import Failure
from harness.nvrtc import TOOLKIT, copy_toolkit, nvrtc_files, wheel_environment
from harness.system import children, overwrite

VARIABLES = (
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_ROOT",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "KERNCACHE_NVRTC",
)
SOURCE = "#include <system.h>\n" + marked("MARK")


@pytest.fixture(autouse=True)
def no_nvrtc_of_our_own(monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)


def only(*places):
    return {"toolchains.search": "no", "toolchains.paths": ":".join(map(str, places))}


def make_different(file):
    """The same version and behaviour, but other bytes."""
    copy = shutil.copyfile(file, f"{file.parent}/new")
    with open(copy, "ab") as library:
        library.write(b"\0")
    os.rename(copy, file)


@pytest.mark.parametrize("own", [False, True], ids=["the daemon's", "also the caller's"])
def test_a_toolkits_headers_are_traced(use_daemon, library, work, own):
    def served():
        result = library.compile(work / "k.cu", SOURCE, nvrtc=own and toolkit)
        return mark_of(result.code), result.outcome

    toolkit = copy_toolkit(work / "cuda")
    header = write(toolkit / "include/cccl/system.h", '#define MARK "1"')
    use_daemon(only(toolkit))
    assert [served() for _ in range(3)] == [("1", "compiled"), ("1", "hit"), ("1", "hit")]
    overwrite(header, '#define MARK "2"')
    assert [served() for _ in range(2)] == [("2", "compiled"), ("2", "hit")]
    shadow = write(toolkit / "include/system.h", '#define MARK "3"\n#warning from the toolkit')
    assert served() == ("3", "compiled")
    assert f"{shadow}(2)" in library.compile(work / "k.cu", SOURCE, nvrtc=own and toolkit).log
    shadow.unlink()
    assert served() == ("2", "hit")


@pytest.mark.slow
@pytest.mark.parametrize("own", [False, True], ids=["the daemon's", "also the caller's"])
def test_a_compiler_that_is_replaced_under_the_daemon_is_noticed(use_daemon, library, work, own):
    def served():
        result = library.compile(work / "k.cu", kernel(), nvrtc=own and work / "cuda")
        return result.toolchain, result.outcome

    copy_toolkit(work / "one")
    (work / "cuda").symlink_to("one")
    use_daemon(only(work / "cuda"))
    seen = [served()]
    for file in nvrtc_files(work / "one"):
        make_different(file)
        seen.append(served())
    assert len(set(seen)) == 3 and {outcome for _, outcome in seen} == {"compiled"}

    (work / "cuda").unlink()
    (work / "cuda").symlink_to(copy_toolkit(work / "two"))
    assert served() == (seen[0][0], "hit")


def test_a_swap_of_the_callers_nvrtc_shows_in_its_very_next_request(use_daemon, library, work):
    def served():
        result = library.compile(work / "k.cu", kernel(), nvrtc=work / "cuda")
        return result.toolchain[:8], result.outcome

    def point_at(major):
        (work / "cuda").unlink(missing_ok=True)
        (work / "cuda").symlink_to(wheel_environment(major))

    use_daemon(only(*map(wheel_environment, (12, 13))))
    for outcome in ("compiled", "hit"):
        for major in (12, 13):
            point_at(major)
            assert [served(), served()] == [(f"nvrtc-{major}", o) for o in (outcome, "hit")]


@pytest.mark.parametrize("variable", VARIABLES)
def test_the_callers_environment_names_its_nvrtc(common_daemon, work, variable):
    source = write(work / "k.cu", "#include <cuda_fp16.h>\n" + kernel())
    answer = common_daemon.compile(source, env={variable: wheel_environment(12)})
    assert answer["toolchain"].startswith("nvrtc-12.")


def test_a_named_nvrtc_comes_first_and_must_exist(common_daemon, work):
    source, env = write(work / "k.cu", kernel()), {"CUDA_HOME": wheel_environment(12)}
    named = nvrtc_files(wheel_environment(11))[0]
    assert "nvrtc-11." in common_daemon.compile(source, "--nvrtc", named, env=env)["toolchain"]
    arguments = [source, "--arch", ARCH, "--nvrtc", work / "none"]
    assert f"{work}/none" in common_daemon.run("compile", *arguments, env=env, status=3).stderr


def test_a_caller_without_one_gets_the_newest_that_fits(start_daemon, work):
    def major(arch, driver):
        env = {"LD_LIBRARY_PATH": work, "PRETEND_DRIVER": driver}
        return daemon.compile(source, arch=arch, env=env)["toolchain"][6:8]

    daemon = start_daemon(only(*map(wheel_environment, (12, 13, 11))))
    (work / "libcuda.so.1").symlink_to(BUILD / "tests/integration/libpretend_gpus.so")
    source = write(work / "k.cu", kernel())
    assert major("sm_80", 13000) == "13"
    assert major("sm_70", 13000) == "12"
    assert major("sm_80", 12040) == "12"
    assert major("sm_35", 13000) == "11"
    env = {"LD_LIBRARY_PATH": work, "PRETEND_DRIVER": 11080}
    refused = daemon.run("compile", source, "--arch", "sm_100", env=env, status=3)
    assert (
        "too new for the driver" in refused.stderr and "does not support sm_100" in refused.stderr
    )


def test_without_any_the_error_says_how_to_get_one_and_a_new_one_is_found(
    use_daemon, library, work
):
    use_daemon(only(work / "cuda"))
    with pytest.raises(Failure, match=r"ETOOLCHAIN: no NVRTC was found.*CUDA_HOME"):
        library.compile(work / "k.cu", kernel())
    (work / "cuda").symlink_to(TOOLKIT)
    assert library.compile(work / "k.cu", kernel()).code


def test_a_library_that_is_no_nvrtc_is_named(common_daemon, library, work):
    fake = write(work / "lib/libnvrtc.so.13", "text")
    write(work / "lib/libnvrtc-builtins.so.13.0", "text")
    with pytest.raises(Failure, match=f"ETOOLCHAIN.*{work}/lib"):
        library.compile(work / "k.cu", kernel(), nvrtc=fake)


@needs_root
def test_a_copy_of_the_daemons_nvrtc_is_shared_and_any_other_is_the_callers_affair(
    start_daemon, work
):
    def outcomes():
        users = (ALICE, BOB, ALICE)
        return [daemon.compile(source, "--nvrtc", own, user=user)["outcome"] for user in users]

    daemon, own = start_daemon(only(TOOLKIT)), copy_toolkit(work / "own")
    source = write(work / "k.cu", kernel())
    assert outcomes() == ["compiled", "hit", "hit"]
    make_different(nvrtc_files(own)[1])
    assert outcomes() == ["compiled", "compiled", "hit"]
    for pid in (daemon.pid, *children(daemon.pid)):
        assert str(own) not in Path(f"/proc/{pid}/maps").read_text()
    assert "nvrtc" not in Path(f"/proc/{daemon.pid}/maps").read_text()


def test_a_build_by_the_callers_own_worker_is_the_daemons(start_daemon, work):
    write(work / "a.h", "#pragma once\n#warning once\n")
    (work / "b.h").symlink_to("a.h")
    source = write(work / "k.cu", kernel(1, "a.h", "b.h", "vector_types.h"))
    daemons = [start_daemon(only(TOOLKIT)), start_daemon(only())]
    by_daemon, by_caller = (daemon.compile(source, "--nvrtc", TOOLKIT) for daemon in daemons)
    assert by_caller == by_daemon
    assert daemons[1].compile(source, "--nvrtc", TOOLKIT)["outcome"] == "hit"
    write(work / "a.h", "int edited = undeclared;")
    arguments = [source, "--arch", ARCH, "--nvrtc", TOOLKIT]
    assert f"{work}/a.h(1)" in daemons[1].run("compile", *arguments, status=1).stderr


@needs_root  # a private daemon would load the caller's NVRTC itself
def test_the_callers_own_worker_is_started_again_after_a_kill(use_daemon, library, work):
    def kill_the_first_worker(status):
        if status == "building" and not killed:
            killed.extend(children(os.getpid()))
            os.kill(killed[0], signal.SIGKILL)
            write(work / "a.h", '#define MARK "a"')

    def build(**options):
        return library.compile(work / "k.cu", marked("MARK", "a.h"), nvrtc=TOOLKIT, **options)

    use_daemon(only())
    killed = []
    write(work / "a.h", ENDLESS)
    built, kills = Forked(lambda: (build(on_wait=kill_the_first_worker), len(killed))).result()
    assert (mark_of(built.code), kills, build().outcome) == ("a", 1, "hit")
    write(work / "a.h", '#define MARK "b"')
    assert mark_of(build().code) == "b"
