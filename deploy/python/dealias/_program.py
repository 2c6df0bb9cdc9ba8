"""A program on its way to the compiler and back, for `dealias.compile`.

`torch.export.load` spends most of its time on weights, on node metadata, and on type hints that it
resolves again for every object. None of that is needed here.
"""

import copy
import dataclasses
import functools
import json
import types
import typing
from collections.abc import Callable
from typing import Any

import torch
from torch._export.serde import schema, serialize
from torch._export.serde.union import _Union
from torch.export import ExportedProgram

from ._job import Json
from ._operators import custom_schemas, nodes_of
from ._serializer import Writer, check_program, origin, serializing
from ._tied_weights import Placement, shared_names

# Node metadata stays here. A node travels with its origin and its number, and the nodes that
# come of it get the rest back.
HELD_BACK = ("custom", "from_node", "nn_module_stack", "source_fn_stack", "torch_fn")
NUMBER = "dealias_node"


class Request:
    def __init__(self, program: ExportedProgram) -> None:
        check_program(program)
        self.original = program
        self.nodes: list[torch.fx.Node] = []
        writer = Writer(program, program.graph_signature, self._number_node)
        self.text = writer.write(program.graph)
        self.constants = {**writer.base.custom_objs, **program.constants}
        self.op_schemas = custom_schemas(program)
        self.shared_state = _shared_state(program)

    def _number_node(self, node: torch.fx.Node) -> dict[str, str]:
        self.nodes.append(node)
        return {"custom": f'{{"{NUMBER}": {len(self.nodes) - 1}}}'} | origin(node)

    def envelope(self) -> bytes:
        head = json.dumps({"op_schemas": self.op_schemas, "shared_state": self.shared_state})
        return b'%s, "program": %s}' % (head.removesuffix("}").encode(), self.text)

    @serializing("PyTorch cannot load the compiled program")
    def load(self, output: Json) -> ExportedProgram:
        """The program that `output` describes, with the original's weights."""
        program = serialize.ExportedProgramDeserializer().deserialize(
            _reader(schema.ExportedProgram)(output),
            dict(self.original.state_dict),
            self.constants,
            self.original.example_inputs,
        )
        program._guards_code = list(getattr(self.original, "_guards_code", ()))
        for node in nodes_of(program):
            number = node.meta.pop("custom", {}).get(NUMBER)
            if number is not None:
                known = self.nodes[number].meta
                node.meta.update({key: copy.copy(known[key]) for key in HELD_BACK if key in known})
        return program


def _shared_state(program: ExportedProgram) -> list[str]:
    return shared_names(
        Placement(
            name,
            tensor.untyped_storage()._cdata,
            int(tensor.storage_offset()),
            tensor.shape,
            tensor.stride(),
            tensor.element_size(),
        )
        for name, tensor in {**program.state_dict, **program.constants}.items()
        if isinstance(tensor, torch.Tensor) and torch._C._has_storage(tensor)
    )


@functools.cache
def _reader(kind: Any) -> Callable[[Any], Any]:
    """A function that makes a value of a type of PyTorch's export schema from parsed JSON."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        present = _reader(parts[0])
        return lambda data: None if data is None else present(data)
    if origin is list:
        item = _reader(parts[0])
        return lambda data: [item(value) for value in data]
    if origin is dict:
        entry = _reader(parts[1])
        return lambda data: {key: entry(value) for key, value in data.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind, vars(schema))
        create: Any = kind.create if issubclass(kind, _Union) else kind
        return lambda data: create(
            **{key: _reader(hints[key])(value) for key, value in data.items() if key in hints}
        )
    # `float` also reads "NaN" and "Infinity".
    return float if kind is float else lambda data: data
