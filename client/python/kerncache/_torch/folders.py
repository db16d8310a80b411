"""Fixed names for a build's folders, so that the same content in another place is a hit."""

from __future__ import annotations

import re
from collections.abc import Iterator

_ROOT = "/kerncache/"
_FOLDER_OPTIONS = ("-I", "-L", "-isystem", "-iquote", "-idirafter")
_ATTACHED = re.compile(f"({'|'.join(_FOLDER_OPTIONS)})(/.*)")
# Debug and line info must hold real paths; a file of options may say anything.
_NEEDS_REAL_PATHS = re.compile(
    r"(^|[\s,=])(-g(?!0|encode)|-G\b|--?(lineinfo|generate-line-info|(device-)?debug)"
    r"|@|-optf|--options-file|-f(file|macro)-prefix-map)"
)
# These would not survive the way through nvcc, its shell and gcc's OLD=NEW.
_AWKWARD = re.compile(r"[,='\"\\$`\n]")


def _places(command: list[str], source: str | None) -> Iterator[tuple[int, str, str, str]]:
    """The words that name a folder: their index, and their text before, of and after the folder."""
    for index, word in enumerate(command):
        if word == source:
            folder, slash, name = word.rpartition("/")
            yield index, "", folder, slash + name
        elif word.startswith("/") and command[index - 1] in _FOLDER_OPTIONS:
            yield index, "", word.rstrip("/"), ""
        elif match := _ATTACHED.fullmatch(word):
            yield index, match[1], match[2].rstrip("/"), ""


class Folders:
    """Names the folders of some commands, each given with its source, if it has one.

    A folder keeps its real path, in the recipe and in the trace, if the build could learn that path
    otherwise than as a place to search: from another option, the environment or a source's text.
    """

    def __init__(
        self,
        commands: list[tuple[list[str], str | None]],
        working: str | None,
        environment: dict[str, str],
        texts: list[str],
    ) -> None:
        places = [list(_places(*command)) for command in commands]
        words = list(environment.values())
        for (command, _), found in zip(commands, places):
            indexes = {index for index, *_ in found}
            words += [word for index, word in enumerate(command) if index not in indexes]

        sources = [source.rpartition("/")[0] for _, source in commands if source]
        searched = [place[2] for found in places for place in found]
        # System folders come first, so that their names are the same in every project.
        system = [
            folder
            for (command, _), found in zip(commands, places)
            for index, _, folder, _ in found
            if command[index - 1] == "-isystem"
        ]
        paths = list(dict.fromkeys(system + sources + searched + ([working] if working else [])))
        settings = "\n".join(words)
        if _NEEDS_REAL_PATHS.search(settings):
            paths = []
        # The folders above one that keeps its path are mentioned by it, and keep theirs.
        mentions = [settings, *texts, *filter(_AWKWARD.search, paths)]
        paths = [path for path in paths if not any(path in text for text in mentions)]

        self.names = {
            path: "source" if path == sources[0] else f"folder-{number}"
            for number, path in enumerate(paths)
        }
        self.commands = [list(command) for command, _ in commands]
        for command, found in zip(self.commands, places):
            for index, before, folder, after in found:
                command[index] = before + self._fixed(folder) + after
        self.working = self._fixed(working) if working else None

    def _fixed(self, path: str) -> str:
        return _ROOT + self.names[path] if path in self.names else path

    def recipe(self) -> object:
        # A trace files each path under the innermost folder, however the build came to it.
        nesting = [
            (outer_name, inner[len(outer) :], inner_name)
            for outer, outer_name in self.names.items()
            for inner, inner_name in self.names.items()
            if inner.startswith(outer + "/")
        ]
        return {"commands": self.commands, "working": self.working, "nesting": nesting}

    def prefix_maps(self) -> list[str]:
        """The options that make `__FILE__` use the fixed names. The last that matches wins."""
        paths = sorted(self.names, key=len)
        return [f"-ffile-prefix-map={path}/={self._fixed(path)}/" for path in paths]
