"""What compilers take from their surroundings: the environment, the PATH and the CPU."""

from __future__ import annotations

import glob
import os
import re
import shlex
import shutil
import subprocess

# A build gets no variable but these, so none can change it unnoticed.
_VARIABLES = (
    "C_INCLUDE_PATH",
    "CCC_OVERRIDE_OPTIONS",
    "COMPILER_PATH",
    "CONDA_BUILD_SYSROOT",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "CUDAFE_FLAGS",
    "GCC_EXEC_PREFIX",
    "GNUTARGET",
    "LD_LIBRARY_PATH",
    "LD_RUN_PATH",
    "LDEMULATION",
    "LIBRARY_PATH",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "NVCC_PREPEND_FLAGS",
    "PTXAS_FLAGS",
    "SOURCE_DATE_EPOCH",
)
_FIXED = {"CCACHE_DISABLE": "1", "TZ": "UTC0"}
_TOOLS = ("as", "ld", "sh", "gcc", "g++", "ld.gold", "ld.lld", "ld.mold")
_CCBIN = ("-ccbin", "--compiler-bindir")
_NATIVE = re.compile(r"-m(arch|tune|cpu)=native")
_CPU_FACTS = re.compile(
    r"^(vendor_id|cpu family|model|flags|Features|CPU implementer|CPU part)\s*:.*", re.MULTILINE
)


def host_compiler(command: list[str], cuda: bool, environment: dict[str, str]) -> str:
    if not cuda:
        return command[0]
    compiler = environment.get("NVCC_CCBIN", "gcc")
    for word, following in zip(command, command[1:]):
        option, _, value = word.partition("=")
        if option in _CCBIN:
            compiler = value or following
    return compiler


def _file_name(compiler: str, environment: dict[str, str]) -> str:
    path = shutil.which(compiler, path=environment.get("PATH"))
    return os.path.basename(os.path.realpath(path)) if path else ""


def family(compiler: str, environment: dict[str, str]) -> str:
    """ "gcc", "clang" or "", going by the name of the file."""
    name = _file_name(compiler, environment)
    if "clang" in name:
        return "clang"
    return "gcc" if re.search(r"(^|-)(gcc|g\+\+|gnu-c\+\+|gnu-cc)(-[\d.]+)?$", name) else ""


def script_text(program: str) -> str:
    """The text of a compiler that is a wrapper script, and else nothing."""
    try:
        with open(shutil.which(program) or "", "rb") as file:
            return os.fsdecode(b"#!" + file.read()) if file.read(2) == b"#!" else ""
    except OSError:
        return ""


def environment_for(programs: set[str], scripts: str) -> dict[str, str]:
    """`scripts` is the text of those programs that are scripts."""
    names = [
        *_VARIABLES,
        *(re.findall(r"\$\{?(\w+)", scripts) if scripts else []),
        *os.environ.get("KERNCACHE_BUILD_ENV", "").replace(",", " ").split(),
    ]
    environment = {name: os.environ[name] for name in names if name in os.environ}

    # Folders without a tool are left out, so that another shell hits. A script may run anything.
    folders = list(dict.fromkeys(filter(os.path.isabs, os.get_exec_path())))
    if not scripts and "PATH" not in environment:
        tools = [*_TOOLS, *(program for program in programs if "/" not in program)]
        folders = [f for f in folders if any(os.access(f"{f}/{tool}", os.X_OK) for tool in tools)]
    return {**environment, **_FIXED, "PATH": os.pathsep.join(folders)}


def installations(compiler: str, environment: dict[str, str]) -> list[str]:
    """Clang lists these folders to choose a C++ library, and a trace does not hold listings."""
    is_clang = "clang" in _file_name(compiler, environment)
    return sorted(glob.glob("/usr/lib*/gcc/*/*")) if is_clang else []


def says_native(text: str) -> bool:
    return _NATIVE.search(text) is not None


def spell_out_native(command: list[str], environment: dict[str, str]) -> list[str]:
    """Replace `-march=native` with what gcc makes of it, so that another CPU can build the same."""
    if not any(map(_NATIVE.fullmatch, command)) or family(command[0], environment) != "gcc":
        return command
    targets = [word for word in command if re.match("-m(arch|tune|cpu)=", word)]
    probe = [command[0], *targets, "-###", "-E", "-x", "c++", os.devnull]
    answer = subprocess.run(probe, env=environment, capture_output=True, text=True, check=False)
    line = re.search(r"^ \S*cc1plus\"? (.*)", answer.stderr, re.MULTILINE)
    words = shlex.split(line[1].replace("--param ", "--param=")) if line else []
    spelled = [word for word in words if word.startswith(("-m", "--param="))]
    if not spelled or any(map(says_native, spelled)):
        return command
    # As with gcc, they come first: the user's own -m options win.
    return [command[0], *spelled, *(word for word in command[1:] if word not in targets)]


def this_cpu() -> str:
    with open("/proc/cpuinfo") as file:
        first_core = file.read(16384).partition("\n\n")[0]
    return "; ".join(" ".join(fact[0].split()) for fact in _CPU_FACTS.finditer(first_core))
