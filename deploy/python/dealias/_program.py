"""Turns a program into JSON and back, with as little of PyTorch's serializer as will do.

`torch.export.save` and `load` spend most of their time on what a compiler does not need: weights,
a validation and a canonical form that are thrown away, a listing for a debug log, node metadata,
and type hints that are resolved again for every object.
"""

import contextlib
import copy
import dataclasses
import functools
import gc
import threading
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._export.serde import schema, serialize
from torch._export.serde.union import _Union
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves

from ._daemon import Json
from ._errors import Error
from ._ties import Placement, shared_names

# Node metadata stays here. A node travels with its stack trace and its number, and the nodes that
# come of it get the rest back.
HELD_BACK = ("custom", "from_node", "nn_module_stack", "source_fn_stack", "torch_fn")
NUMBER = "dealias_node"

# PyTorch's serializer keeps its state in globals.
SERIALIZER_LOCK = threading.RLock()


@contextlib.contextmanager
def _serializer(failure: str) -> Iterator[None]:
    """Making this many objects sets off collections that walk all of PyTorch and free nothing."""
    with SERIALIZER_LOCK:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        except Exception as error:
            raise Error(f"{failure}: {_root_cause(error)}") from error
        finally:
            if was_enabled:
                gc.enable()


def _root_cause(error: BaseException) -> str:
    """PyTorch wraps the reason in an error that names the node and then quotes a traceback."""
    outer = str(error).partition("\n")[0].partition(" Original exception")[0]
    inner = error
    while inner.__cause__:
        inner = inner.__cause__
    reason = f"{type(inner).__name__}: {inner}".partition("\n")[0]
    return reason if inner is error else f"{reason} ({outer})"


class Request:
    @_serializer("PyTorch cannot serialize this program, so torch.export.save would fail too")
    def __init__(self, program: ExportedProgram) -> None:
        self.original = program
        self.nodes: list[torch.fx.Node] = []
        writer: Any = serialize.GraphModuleSerializer(
            program.graph_signature, program.module_call_graph
        )
        write_graph = writer.serialize_graph
        writer.serialize_graph = lambda module: write_graph(_unprintable(module))
        writer.serialize_metadata = self._number_node
        self.text: bytes = serialize._to_json_bytes(self._document(writer))
        self.constants = {**writer.custom_objs, **program.constants}
        self.op_schemas = _custom_schemas(program)
        self.shared_state = _shared_state(program)

    def _number_node(self, node: torch.fx.Node) -> dict[str, str]:
        metadata = {"custom": f'{{"{NUMBER}": {len(self.nodes)}}}'}
        self.nodes.append(node)
        if trace := node.meta.get("stack_trace"):
            metadata["stack_trace"] = trace
        return metadata

    def _document(self, writer: Any) -> schema.ExportedProgram:
        return schema.ExportedProgram(
            graph_module=writer.serialize(self.original.graph_module),
            opset_version={"aten": torch._C._get_max_operator_version()},
            range_constraints=serialize.serialize_range_constraints(
                self.original.range_constraints
            ),
            schema_version=schema.SchemaVersion(*schema.SCHEMA_VERSION),
            verifiers=[verifier.dialect for verifier in self.original.verifiers],
            torch_version=torch.__version__,
        )

    @_serializer("PyTorch cannot load the compiled program")
    def load(self, answer: Json) -> ExportedProgram:
        """The program that `answer` describes, with the original's weights."""
        program = serialize.ExportedProgramDeserializer().deserialize(
            _reader(schema.ExportedProgram)(answer),
            dict(self.original.state_dict),
            self.constants,
            self.original.example_inputs,
        )
        program._guards_code = list(getattr(self.original, "_guards_code", ()))
        for node in _nodes(program):
            number = node.meta.pop("custom", {}).get(NUMBER)
            if number is not None:
                known = self.nodes[number].meta
                node.meta.update({key: copy.copy(known[key]) for key in HELD_BACK if key in known})
        return program


def _unprintable(module: torch.fx.GraphModule) -> torch.fx.GraphModule:
    silent = object.__new__(type(module))
    vars(silent).update(vars(module), print_readable=lambda **_: "")
    return silent


def _nodes(program: ExportedProgram) -> Iterator[torch.fx.Node]:
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            yield from module.graph.nodes


def _custom_schemas(program: ExportedProgram) -> list[str]:
    """An operator may also be an argument, as of `auto_functionalized` and `with_effects`."""
    views: dict[torch._ops.OpOverload, set[int]] = {}
    for node in _nodes(program):
        for item in (node.target, *node.args):
            if isinstance(item, torch._ops.OpOverload) and item.namespace not in ("aten", "export"):
                views.setdefault(item, set()).update(_aliases(node) if item is node.target else ())
    return sorted(_schema_with_views(operator._schema, views[operator]) for operator in views)


def _storages(value: object) -> set[int]:
    tensors = (leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor))
    return {tensor.untyped_storage()._cdata for tensor in tensors if torch._C._has_storage(tensor)}


def _aliases(node: torch.fx.Node) -> list[int]:
    """The positions of the results that were traced in the storage of an operand."""
    operands = _storages([operand.meta.get("val") for operand in node.all_input_nodes])
    value = node.meta.get("val")
    single = len(typing.cast(Any, node.target)._schema.returns) == 1
    return [
        i for i, part in enumerate([value] if single else value or ()) if _storages(part) & operands
    ]


def _schema_with_views(schema: torch.FunctionSchema, views: set[int]) -> str:
    """A CompositeImplicitAutograd operator may return a view that its schema does not declare."""
    if not views or any(result.alias_info for result in schema.returns):
        return str(schema)
    head, _, tail = str(schema).rpartition(" -> ")
    results = tail.removeprefix("(").removesuffix(")").split(", ")
    for i in views:
        results[i] = results[i].replace("Tensor", "Tensor(*)", 1)
    return f"{head} -> ({', '.join(results)})"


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
