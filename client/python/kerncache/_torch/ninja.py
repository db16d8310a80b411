"""Reads the commands out of the build.ninja that PyTorch writes, as ninja and the shell would."""

from __future__ import annotations

import os
import re
import shlex
import subprocess

from kerncache._errors import BuildError
from kerncache._torch.plan import OBJECTS, OUTPUT, Compile, Unsupported

_BINDING = re.compile(r"( *)(\w+) *= *(.*)")
_RULE = re.compile(r"rule (\w+)")
_BUILD = re.compile(r"build .+?: (\w+) (.+)")
_REFERENCE = re.compile(r"\$(?:([ $:])|\{([\w.-]+)\}|([\w-]+))")
_DEPFILE = re.compile(
    r"(-MM?D -MF|--generate-dependencies-with-compile --dependency-output) \$out\.d"
)
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|\$\((?:[^()]|\([^()]*\))*\)""")
_SHELL_SYNTAX = re.compile(r"[;&|<>()]|\s#|^\s*\w+=")


def _expand(text: str, variables: dict[str, str]) -> str:
    return _REFERENCE.sub(lambda m: m[1] or variables.get(m[2] or m[3], ""), text)


def _split(command: str, folder: str) -> list[str]:
    if _SHELL_SYNTAX.search(_QUOTED.sub("_", command)):
        raise Unsupported("one of its commands needs a shell")
    if not any(character in command for character in "$`*?~'\"\\"):
        return command.split()
    if not any(character in command for character in "$`*?~"):
        try:
            return shlex.split(command)
        except ValueError:
            pass  # the shell will say what is wrong
    words = ["/bin/sh", "-c", f"printf '%s\\0' {command}"]
    cwd = folder if os.path.isdir(folder) else "/"
    shell = subprocess.run(words, cwd=cwd, capture_output=True, check=False)
    if shell.returncode != 0:
        raise BuildError(f"{command}\n{shell.stderr.decode(errors='replace')}")
    return os.fsdecode(shell.stdout).split("\0")[:-1]


def read_commands(text: str, folder: str) -> tuple[list[Compile], list[str]]:
    """The command for each source, and the one that links, to be run in `folder`."""
    variables: dict[str, str] = {}
    rules: dict[str, str] = {}
    rule = ""
    compiles: list[Compile] = []
    link: list[str] = []

    def command(rule: str, inputs: str) -> list[str]:
        return _split(_expand(rules[rule], {**variables, "in": inputs, "out": OUTPUT}), folder)

    for line in text.split("\n"):
        if match := _BINDING.fullmatch(line):
            if not match[1]:
                variables[match[2]] = _expand(match[3], variables)
            elif match[2] == "command":
                rules[rule] = _DEPFILE.sub("", match[3])
        elif match := _RULE.fullmatch(line):
            rule = match[1]
        elif (match := _BUILD.fullmatch(line)) and match[1] in ("compile", "cuda_compile"):
            source = _expand(match[2], variables)
            words = command(match[1], shlex.quote(source))
            compiles.append(Compile(source, words, cuda=match[1] == "cuda_compile"))
        elif match and match[1] == "link":
            link = command("link", OBJECTS)
        elif line.strip() and not line.startswith("default "):
            raise Unsupported(f"its build.ninja has the line {line!r}")
    if not compiles or not link:
        raise Unsupported("its build.ninja does not compile and link")
    return compiles, link
