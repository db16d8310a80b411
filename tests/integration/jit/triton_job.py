"""Compiles kernels for a named target, with any release of Triton. It knows nothing of kerncache.

Its argument is a list of calls in JSON. For each it prints a line, with the code or the error.
"""

import hashlib
import importlib
import json
import os
import sys

import triton
from triton.backends.compiler import GPUTarget

RELEASE = tuple(map(int, triton.__version__.split(".")[:2]))


def source_of(function, constants):
    signature = {name: "*fp32" for name in function.arg_names if name not in constants}
    if RELEASE < (3, 2):
        index = function.arg_names.index
        signature, constants = ({index(k): v for k, v in d.items()} for d in (signature, constants))
    elif RELEASE >= (3, 3):
        signature.update(dict.fromkeys(constants, "constexpr"))
    kind = triton.compiler.ASTSource
    if type(function).__name__ == "GluonJITFunction":
        kind = sys.modules[type(function).__module__].GluonASTSource
    return kind(function, signature, constants)


def answer(module="kernels", kernel="scale", block=64, arch=80, options=None):
    source = source_of(getattr(importlib.import_module(module), kernel), {"BLOCK": block})
    try:
        compiled = triton.compile(source, target=GPUTarget("cuda", arch, 32), options=options)
    except Exception as error:
        return {"error": f"{type(error).__module__}.{type(error).__name__}", "text": str(error)}
    assert compiled.src is source
    group = triton.runtime.cache.get_cache_manager(compiled.hash).get_group(f"{kernel}.json")
    metadata = compiled.metadata._asdict()
    assert metadata.pop("hash") == compiled.hash
    return {
        "ptx": compiled.asm["ptx"],
        "cubin": hashlib.sha256(compiled.kernel).hexdigest(),
        "stages": list(compiled.asm),
        "metadata": json.loads(json.dumps(metadata, default=vars)),
        "folder": os.path.dirname(group[f"{kernel}.cubin"]),
    }


if __name__ == "__main__":
    sys.path.insert(0, os.getcwd())
    for call in json.loads(sys.argv[1]):
        print("answer", json.dumps(answer(**call)), flush=True)
