"""Has PyTorch write the commands for an extension, and makes a plan of them."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from kerncache import _native
from kerncache._torch import ninja, toolchain
from kerncache._torch.plan import GENERATED, Compile, Plan, Unsupported

UNTOUCHED_FOLDER = "/proc"  # for PyTorch, where it wants a folder and is to write nothing in it

# Their point is a file besides the extension, or the place where it lies.
_UNCACHEABLE = re.compile(
    r"(?<![\w-])--?(keep|save-temps|coverage|ftest-coverage|fprofile-(arcs|generate|use)"
    r"|gsplit-dwarf)(?![\w-])|\$\{?ORIGIN"
)
_OPTIONS_FILE = re.compile(r"(^|\s)(@|-optf|--options-file)")
_NATIVE_GPU = re.compile(r"\0(?:-arch|--gpu-architecture)[=\0]native(?=\0)")
_HIDDEN_NATIVE_GPU = re.compile(r"(?<![\w-])(?:-arch|--gpu-architecture)[= ]+native")


def with_globals(function: Any, **replacements: object) -> Callable[..., Any]:
    """A copy of one of PyTorch's functions that sees other globals. PyTorch itself is untouched."""
    namespace = {**function.__globals__, **replacements}
    copy = FunctionType(function.__code__, namespace, function.__name__, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def parameter_names(function: Any) -> tuple[str, ...]:
    names: tuple[str, ...] = function.__code__.co_varnames[: function.__code__.co_argcount]
    return names


def _skip(*_arguments: object, **_options: object) -> None:
    pass


def _ninja_text(pytorch: ModuleType, arguments: dict[str, Any]) -> str:
    """It is written to memory, which is quicker than a scratch folder, and is never full."""
    with open(_native.memory_file(b"build.ninja")) as file:

        def write_to_memory(path: str, **options: object) -> None:
            pytorch._write_ninja_file_to_build_library(
                path=f"/proc/self/fd/{file.fileno()}", **options
            )

        write = with_globals(
            pytorch._write_ninja_file_and_build_library,
            verify_ninja_availability=_skip,
            get_compiler_abi_compatibility_and_version=_skip,
            _write_ninja_file_to_build_library=write_to_memory,
            _run_ninja_build=_skip,
        )
        # Lists are copied, since PyTorch appends to them.
        given = {k: list(v or []) if k.startswith("extra_") else v for k, v in arguments.items()}
        given.update(build_directory=UNTOUCHED_FOLDER, verbose=False)
        write(**{name: given[name] for name in parameter_names(write)})
        return file.read()


def _spell_out_gpus(command: list[str]) -> list[str]:
    text = "\0".join(command)
    if not _NATIVE_GPU.search(text):
        return command
    cuda = sys.modules["torch"].cuda
    gpus = sorted(
        {"{}{}".format(*cuda.get_device_capability(i)) for i in range(cuda.device_count())}
    )
    if not gpus:
        raise Unsupported("it is built for -arch=native, and no GPU is visible")
    options = "".join(f"\0-gencode=arch=compute_{gpu},code=sm_{gpu}" for gpu in gpus)
    return _NATIVE_GPU.sub(options, text).split("\0")


def _detach(
    step: Compile, staging: str | None, folder: str | None, generated: dict[str, str]
) -> Compile:
    """Move a source that `load_inline` wrote into the plan."""
    parent, name = os.path.split(step.source)
    if parent != staging:
        return step
    with open(step.source, "rb") as file:
        generated[name] = os.fsdecode(file.read())
    source = f"{GENERATED}/{name}"
    command = [source if word == step.source else word for word in step.command]
    if folder:  # where PyTorch would have put it, and #include "..." would look first
        command.append("-Xcompiler=-iquote." if step.cuda else "-iquote.")
    return Compile(source, command, step.cuda)


def describe(
    pytorch: ModuleType, arguments: dict[str, Any], staging: str | None, folder: str | None
) -> Plan:
    """`arguments` are those of `_jit_compile`.

    `staging` is where `load_inline` wrote its sources; `folder` is the caller's `build_directory`.
    """
    steps, link = ninja.read_commands(_ninja_text(pytorch, arguments), folder)
    flags = " ".join(word for command in (link, *(s.command for s in steps)) for word in command)
    if option := _UNCACHEABLE.search(flags):
        raise Unsupported(f"with {option[0]} it depends on its build folder")

    programs = {link[0], *(step.command[0] for step in steps)}
    programs |= {toolchain.host_compiler(s.command, s.cuda, {}) for s in steps}
    scripts = "\n".join(filter(None, map(toolchain.script_text, programs)))
    environment = toolchain.environment_for(programs, scripts)

    generated: dict[str, str] = {}
    compiles = []
    for step in steps:
        if step.cuda:
            command = _spell_out_gpus(step.command)
        else:
            command = toolchain.spell_out_native(step.command, environment)
        compiles.append(
            _detach(Compile(step.source, command, step.cuda), staging, folder, generated)
        )
    link = toolchain.spell_out_native(link, environment)

    words = [word for command in (link, *(s.command for s in compiles)) for word in command]
    settings = " ".join([*words, *environment.values(), scripts])
    if any(step.cuda for step in steps) and _HIDDEN_NATIVE_GPU.search(settings):
        raise Unsupported("a variable or a script has it built for -arch=native")
    native = toolchain.says_native(settings) or _OPTIONS_FILE.search(flags)
    version, abi = sys.modules["torch"].version, sysconfig.get_config_var("SOABI")
    return Plan(
        name=arguments["name"],
        compiles=compiles,
        link=link,
        environment=environment,
        runtime=f"torch {version.__version__} {version.git_version}, {abi}",
        standalone=bool(arguments["is_standalone"]),
        folder=folder,
        generated=generated,
        cpu=toolchain.this_cpu() if native else None,
    )
