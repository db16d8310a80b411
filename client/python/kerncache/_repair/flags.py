"""Mends the flags that a package's setup.py gives PyTorch. This runs in the build's own process."""

from __future__ import annotations

import functools
import os
import re
from typing import Any

from torch.utils import cpp_extension

from kerncache._binary.fatbin import Image
from kerncache._compat import mending

_GENCODE = re.compile(r"(?:-gencode|--generate-code)[= ]arch=compute_(\d+)([af]?),code=.*")


def install() -> None:
    own = cpp_extension.BuildExtension.build_extensions

    @functools.wraps(own)
    def build_extensions(self: Any) -> None:
        for extension in self.extensions:
            flags = extension.extra_compile_args
            if isinstance(flags, dict):
                extension.extra_compile_args = {tool: _mended(flags[tool]) for tool in flags}
            else:
                extension.extra_compile_args = _mended(flags)
        own(self)

    cpp_extension.BuildExtension.build_extensions = build_extensions


def _mended(flags: list[str]) -> list[str]:
    listed = os.environ.get("TORCH_CUDA_ARCH_LIST", "")
    return _for_targets(mending.without_old_standards(flags), listed)


def _for_targets(flags: list[str], listed: str) -> list[str]:
    """Has a package that lists its own architectures build for those of the repair instead.

    Its list may lack the GPU or have one that nvcc has dropped, and each costs as much again.
    Code for a single GPU or family (sm_90a) is kept where it runs.
    """
    words: list[str] = []
    for flag in flags:
        is_value = words and words[-1] in ("-gencode", "--generate-code")
        words.append(f"{words.pop()}={flag}" if is_value else flag)
    stated = {w: Image(False, int(m[1]), m[2], (0, 0)) for w in words if (m := _GENCODE.match(w))}
    general = [image.arch for image in stated.values() if not image.suffix]
    targets = re.findall(r"(\d+)\.(\d)([af]?)(\+PTX)?", listed)
    if not general or not targets or any(int(a + b) < min(general) for a, b, _, _ in targets):
        return flags  # its code may well need more than such a GPU has

    chosen = []
    for major, minor, suffix, ptx in targets:
        special = [w for w, i in stated.items() if i.suffix and i.suits(int(major + minor))]
        arch = major + minor + suffix
        kinds = ("sm", "compute") if ptx else () if special else ("sm",)
        chosen += [
            *special,
            *(f"-gencode=arch=compute_{arch},code={kind}_{arch}" for kind in kinds),
        ]
    return [word for word in words if word not in stated] + list(dict.fromkeys(chosen))
