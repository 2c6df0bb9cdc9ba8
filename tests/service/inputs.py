"""The fixtures, and larger or stranger inputs made from them."""

import functools
import gzip
import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
EXAMPLE = (FIXTURES / "example.json").read_bytes()
ARCHIVE = (FIXTURES / "example.pt2").read_bytes()
REFUSED = (FIXTURES / "refused.json").read_bytes()
TIED = (FIXTURES / "tied_buffers.pt2").read_bytes()

_ENVELOPE = json.loads((FIXTURES / "custom_operator.json").read_bytes())
CUSTOM_PROGRAM = json.dumps(_ENVELOPE["program"]).encode()
CUSTOM_SCHEMA: str = _ENVELOPE["op_schemas"][0]

# Inflating this keeps a worker busy for many seconds and takes no memory, however fast the passes
# become. The daemon needs NO_BODY_LIMIT, and tests end the work by leaving.
SLOW = gzip.compress(bytes(4 << 20)) * 4096
NO_BODY_LIMIT = "--max-body=1T"


@functools.cache
def chain(length: int) -> bytes:
    """A program of `length` in-place negations of its input, with 2 KB of metadata each."""
    program = json.loads(CUSTOM_PROGRAM)
    graph, signature = program["graph_module"]["graph"], program["graph_module"]["signature"]
    names = ["x", *(f"neg_{i}" for i in range(length))]
    values = [{"as_tensor": {"name": name}} for name in names]
    graph["nodes"] = [
        {
            "target": "torch.ops.aten.neg_.default",
            "inputs": [{"name": "self", "arg": values[i], "kind": 1}],
            "outputs": [values[i + 1]],
            "metadata": {"stack_trace": f'File "model.py", line {i}, in forward\n{"#" * 2000}'},
            "name": names[i + 1],
        }
        for i in range(length)
    ]
    graph["tensor_values"] |= dict.fromkeys(names, graph["tensor_values"]["x"])
    for name in ("select", "sum_1"):
        del graph["tensor_values"][name]
    graph["outputs"] = [values[-1]]
    signature["output_specs"] = [{"user_output": {"arg": values[-1]}}]
    return json.dumps(program).encode()


def unpack(archive: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(archive)) as source:
        return {name: source.read(name) for name in source.namelist()}


def pack(entries: Mapping[str, bytes], method: int = zipfile.ZIP_STORED) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def example_with(changes: Mapping[str, bytes], method: int = zipfile.ZIP_STORED) -> bytes:
    """The example archive with entries added or replaced, named from its root folder."""
    added = {f"example/{name}": content for name, content in changes.items()}
    return pack(unpack(ARCHIVE) | added, method)
