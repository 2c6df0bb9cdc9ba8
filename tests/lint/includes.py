"""Includes point one way, from the server down to proto/base, and no two modules need each other.

Usage: includes.py FILE...
"""

import collections
import graphlib
import re
import sys
from pathlib import Path

# What each folder may include: itself, these, and whatever those may.
MAY_USE = {
    "proto/base": [],
    "proto/ir": ["proto/base"],
    "proto/export": ["proto/ir"],
    "proto/archive": ["proto/ir"],
    "proto/pte": ["proto/ir"],
    "passes/ops": ["proto/ir"],
    "passes/rewrite": ["passes/ops"],
    "passes/constants": ["passes/rewrite", "proto/pte"],
    "passes/verify": ["passes/ops", "proto/pte"],
    "passes/functionalize": ["passes/rewrite"],
    "passes/decompose": ["passes/rewrite"],
    "passes/eliminate": ["passes/rewrite"],
    "passes/export": ["passes/rewrite"],
    "passes/fuse": ["passes/constants"],
    "passes/device": ["passes/constants"],
    "passes/quantize": ["passes/device"],
    "passes/backends/portable": ["passes/device"],
    "passes/backends/xnnpack": ["passes/device", "passes/decompose"],
    "passes/backends/vulkan": ["passes/device", "passes/decompose"],
    "passes/backends": ["passes/backends/portable"],
    "passes/driver/dealias.h": [],
    "server": ["passes/driver/dealias.h", "proto/base"],
    "server/http": ["server"],
    "server/daemon": ["server/http"],
    "server/cli": ["server"],
    "server/main.c": ["server/cli"],
}
MAY_USE["passes/driver"] = [layer for layer in MAY_USE if not layer.startswith("server")]


def layer_of(path):
    """The longest name in the table that `path` starts with."""
    return max((name for name in MAY_USE if Path(path).is_relative_to(name)), key=len, default=None)


def reachable(layer):
    return {layer}.union(*(reachable(below) for below in MAY_USE.get(layer, ())))


def faults(includes):
    """`includes` maps each file to those that it names."""
    modules = collections.defaultdict(set)
    for path, headers in includes.items():
        layer = layer_of(path)
        if layer is None:
            yield f"{path}: its folder has no place in {__file__}"
        for header in headers:
            if layer and layer_of(header) not in reachable(layer):
                yield f"{path}: {layer} may not include {header}"
            # Headers need each other for types, and sources for functions: each has its own order.
            needed = Path(header).with_suffix(Path(path).suffix)
            if needed != Path(path):
                modules[Path(path)].add(needed)
    try:
        graphlib.TopologicalSorter(modules).prepare()
    except graphlib.CycleError as error:
        yield f"these include each other: {' <- '.join(map(str, error.args[1]))}"


if __name__ == "__main__":
    pattern = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
    found = list(faults({path: pattern.findall(Path(path).read_text()) for path in sys.argv[1:]}))
    sys.exit("\n".join(found) or None)
