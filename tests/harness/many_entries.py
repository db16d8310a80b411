"""A job of many entries that cost nothing to build."""

import json
import os
import random
from unittest import mock

from .library import Library
from .system import write


def recipes(count):
    return [f"entry {number}" for number in range(count)]


def publish(node, path, count, size):
    """Builds them on the node, waits until its tier has them, and gives their manifest."""
    library = Library(node.programs)
    with mock.patch.dict(os.environ, node.env):
        for recipe in recipes(count):
            library.build(recipe, random.Random(recipe).randbytes(size))
    entries = [{"name": "module", "recipe": recipe} for recipe in recipes(count)]
    manifest = write(path, json.dumps({"version": 1, "recipes": entries}))
    node.run("warm", manifest)
    return manifest
