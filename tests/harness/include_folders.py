"""Random projects whose headers lie in many folders, and are included in every way."""

import os
import random

from .system import write

FOLDERS, HEADERS = 9, 70

FORMS = [
    "#include <{}>\n",
    '#include "{}"\n',
    '  #  include\t"{}"\r\n',
    "#undef NAME\n#define NAME <{}>\n#include NAME\n",
    '#if __has_include("{0}") && !__has_include(<no/{0}>)\n#include <{0}>\n#endif\n',
    "#if 0\n#include <{}>\n#endif\n",
    '// #include "{}"\n',
]


def write_project(root, seed):
    """Gives the source and its options. Each header that is read leaves a variable in the code."""
    chance = random.Random(seed)
    folders = [root / f"folder {number}" for number in range(FOLDERS)]
    names = [chance.choice(["", "", "sub/"]) + f"h{number}.h" for number in range(HEADERS)]

    def includes(candidates, count):
        chosen = chance.sample(candidates, min(count, len(candidates)))
        return "".join(chance.choice(FORMS).format(name) for name in chosen)

    for number, name in enumerate(names):
        places = chance.sample(range(1, FOLDERS), chance.choice([1, 1, 2]))  # the first is absent
        for place in places:
            text = f"#pragma once\n__device__ int h{number}_in_{place} = 1;\n"
            text += includes(names[number + 1 :], 2)
            text += f"#if __has_include_next(<{name}>)\n#include_next <{name}>\n#endif\n" * (
                chance.random() < 0.2 and place < max(places)
            )
            write(folders[place] / name, text + "// large\n" * 20_000 * (chance.random() < 0.05))

    # Two paths to one file, of which only one can be foreseen.
    once = write(folders[3] / "once.h", "#pragma once\n__device__ int once = 1;\n")
    (folders[3] / "link.h").symlink_to(once)
    os.mkfifo(folders[3] / "fifo.h")
    write(folders[3] / "skipped.h", "#error the preprocessor skips this\n")
    source = includes(names, 40) + f'#include <once.h>\n#define LINK "{folders[3].name}/link.h"\n'
    source += "#include LINK\n#if 0\n#include <fifo.h>\n#include <skipped.h>\n#endif\n"
    source += 'extern "C" __global__ void k(int *out) { *out = once; }\n'
    return write(root / "k.cu", source), [f"-I{folder}" for folder in [*folders, folders[2]]]
