"""cmake --install, into a folder that is then moved."""

import os
import re
import shutil
import subprocess

import pytest
from harness import BUILD
from harness.manual import run_examples


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def env(prefix, private_dir):
    """As docs/c-api.md sets it."""
    return {
        **os.environ,
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": f"{prefix}/lib",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
    }


def test_c_programs_build_by_pkg_config_and_by_find_package(env, work):
    assert run_examples("c-api.md", work, env=env) > 5


def test_every_program_of_the_product_is_installed(prefix):
    built = {path.name for path in (BUILD / "bin").iterdir()} - {"kerncache-bench"}
    assert {path.name for path in (prefix / "bin").iterdir()} == built


def test_the_command_finds_its_python_package(prefix, env):
    script = "import sys; print('_kerncache_hook' in sys.modules)"
    assert output_of("kerncache", "run", "--", "python3", "-c", script, env=env) == "True\n"


def test_the_library_needs_libc_alone_and_exports_what_its_header_declares(prefix):
    library = prefix / "lib/libkerncache.so"
    dynamic = output_of("readelf", "--dynamic", library)
    assert "soname: [libkerncache.so.0]" in dynamic
    needed = re.findall(r"Shared library: \[(.*)\]", dynamic)
    parts_of_glibc = ("ld-linux", "libdl.", "libpthread.")  # the last two before 2.34
    assert [name for name in needed if not name.startswith(parts_of_glibc)] == ["libc.so.6"]

    header = (prefix / "include/kerncache.h").read_text()
    exported = output_of("nm", "--dynamic", "--defined-only", "--portability", library)
    assert set(re.findall(r"(?m)^\S+", exported)) == set(
        re.findall(r"(?m)^KC_API [^(]*\b(kc_\w+)\(", header)
    )


@needs("lowdown", "mandoc")
@pytest.mark.parametrize(
    ("page", "phrase"),
    [
        ("man1/kerncache.1", "kerncache gc [--all | --older-than 30d]"),
        ("man3/libkerncache.3", "#include <kerncache.h>"),
        ("man8/kerncached.8", "--set SECTION.KEY=VALUE"),
    ],
)
def test_a_man_page_is_well_formed(prefix, page, phrase):
    shown = output_of("mandoc", "-Tascii", "-Werror", prefix / "share/man" / page)
    text = re.sub(".\b", "", shown)
    assert re.search(r"NAME\n +\w+ - ", text)
    assert phrase in text
    assert "](" not in text


COMPLETION_LIBRARY = "/usr/share/bash-completion/bash_completion"
BASH_COMPLETION = """
. "$2"
COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDS=($1)
[[ $1 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
. "$0" && _kerncache kerncache
echo "${COMPREPLY[@]}"
"""

# zsh completes only on a terminal.
ZSH_COMPLETION = """
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath+=($0); autoload compinit; compinit -uD"
zpty -w shell 'save() { print -r $BUFFER >line; exit }; zle -N save; bindkey ^M save ^J save'
zpty -w shell "$1"$'\\t'
while zpty -r shell; do :; done
"""


@pytest.mark.skipif(not os.path.exists(COMPLETION_LIBRARY), reason="needs bash-completion")
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("kerncache st", {"stats", "stop"}),
        ("kerncache stats --", {"--json", "--prometheus"}),
        ("kerncache gc --o", {"--older-than"}),
        ("kerncache compile --emit ", {"cubin", "ptx", "ltoir"}),
        ("kerncache compile --arch sm_90 sc", {"scale.cu"}),
        ("kerncache run -- kerncache-w", {"kerncache-worker"}),
    ],
)
def test_bash_completes(prefix, env, work, line, offered):
    (work / "scale.cu").touch()
    script = prefix / "share/bash-completion/completions/kerncache"
    said = output_of(
        "bash", "-c", BASH_COMPLETION, script, line, COMPLETION_LIBRARY, env=env, cwd=work
    )
    assert set(said.split()) == offered


@needs("zsh")
@pytest.mark.parametrize(
    ("line", "completed"),
    [
        ("kerncache veri", "kerncache verify"),
        ("kerncache stats --p", "kerncache stats --prometheus"),
        ("kerncache compile sc", "kerncache compile scale.cu"),
        ("kerncache run -- kerncache-w", "kerncache run -- kerncache-worker"),
    ],
)
def test_zsh_completes(prefix, env, work, line, completed):
    (work / "scale.cu").touch()
    folder = prefix / "share/zsh/vendor-completions"
    output_of("zsh", "-fc", ZSH_COMPLETION, folder, line, env=env, cwd=work, timeout=60)
    assert (work / "line").read_text().strip() == completed
