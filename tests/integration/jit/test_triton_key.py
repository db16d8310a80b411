"""The digest of Triton's files, which is taken in pieces."""

import subprocess
import sys

from harness import write
from harness.programs import BUILD
from kerncache._cache.digests import of_tree

MIB = 1 << 20


def digest(folder, content, name="libtriton.so"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(content)
    return of_tree(str(folder), [str(folder / name)])


def test_every_piece_and_the_name_count_but_not_the_folder(work):
    size = 17 * MIB
    edits = [0, 8 * MIB - 1, 8 * MIB, size - 1]
    contents = [
        bytes(size),
        bytes(size + 1),
        *(bytes(n) + b"1" + bytes(size - n - 1) for n in edits),
    ]
    digests = [digest(work, content) for content in contents]
    assert len({*digests, digest(work, contents[0], "other.so")}) == len(contents) + 1
    assert digest(work / "elsewhere", contents[0]) == digests[0]


def test_it_is_the_same_while_python_exits(work):
    path = write(work / "libtriton.so", "code")
    program = f"""
import atexit
from kerncache._cache.digests import of_tree
atexit.register(lambda: print(of_tree("{work}", ["{path}"])))
"""
    command, env = [sys.executable, "-c", program], {"PYTHONPATH": BUILD / "python"}
    assert subprocess.check_output(command, env=env, text=True).strip() == digest(work, b"code")
