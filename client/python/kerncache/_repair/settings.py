"""What is known of how particular packages build: packages.ini, and then the user's repair.ini."""

from __future__ import annotations

import configparser
import os
import re
import shlex
from typing import NamedTuple

from kerncache._errors import BuildError
from kerncache._repair.packages import Package, normalized

_INDEX = "index"
_PIP_OPTIONS = "pip_options"


class Settings(NamedTuple):
    variables: dict[str, str]
    pip_options: list[str]
    is_on_index: bool | None  # whether the package of this name on an index is this project


def read(package: Package) -> Settings:
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    modules = {os.path.basename(name).partition(".")[0] for name in package.files}
    variables: dict[str, str] = {}
    options: list[str] = []
    index = None
    for path in (f"{os.path.dirname(__file__)}/packages.ini", f"{config}/kerncache/repair.ini"):
        try:
            for title, section in _parse(path).items():
                name, _, module = map(str.strip, title.partition(":"))
                if normalized(name) != package.name or (module and module not in modules):
                    continue
                for key, written in section.items():
                    value = re.sub(r"""^(["'])([^"']*)\1$""", r"\2", written)  # as in a shell
                    if key.lower() == _INDEX:
                        section[key] = value
                        index = section.getboolean(key)
                    elif key.lower() == _PIP_OPTIONS:
                        options = shlex.split(written)
                    elif re.fullmatch(r"[A-Za-z_]\w*", key) and "\0" not in value:
                        variables[key] = value
                    else:
                        raise ValueError(f"{key} is no setting of a variable")
        except FileNotFoundError:
            continue
        except UnicodeDecodeError:
            raise BuildError(f"{path}: it is not UTF-8 text") from None
        except (OSError, ValueError, configparser.Error) as error:
            raise BuildError(f"{path}: {error}") from None
    return Settings(variables, options, index)


def _parse(path: str) -> configparser.ConfigParser:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#",))
    vars(parser)["optionxform"] = str  # variables keep their case
    with open(path, encoding="utf-8-sig") as file:
        parser.read_string(file.read().replace("\N{NO-BREAK SPACE}", " "), path)
    return parser
