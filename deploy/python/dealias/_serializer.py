"""Turns a graph into PyTorch's JSON, with as little of PyTorch's serializer as will do.

That serializer spends its time on a listing for a debug log, on node metadata, and on a dataclass
for every number. Here the common node, an operator with one tensor as its result, is written as
plain dictionaries, and equal tensor metadata is described once. All else is left to PyTorch.
"""

import contextlib
import functools
import gc
import json
import re
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import torch
from torch._export.serde import schema, serialize
from torch.export import ExportedProgram, ExportGraphSignature
from torch.fx import Node

from ._errors import Error
from ._job import Json

# As in pyproject.toml. The serializer is private to PyTorch, and changes between releases.
OLDEST_PYTORCH, NEWEST_PYTORCH = (2, 8), (2, 16)

# PyTorch's serializer keeps its state in globals.
LOCK = threading.RLock()

POSITIONAL, KEYWORD = int(schema.ArgumentKind.POSITIONAL), int(schema.ArgumentKind.KEYWORD)

Metadata = Callable[[Node], dict[str, str]]


@contextlib.contextmanager
def collections_paused() -> Iterator[None]:
    """Making this many objects sets off collections that walk all of PyTorch and free nothing."""
    with LOCK:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()


@contextlib.contextmanager
def serializing(failure: str) -> Iterator[None]:
    with collections_paused():
        try:
            yield
        except Exception as error:
            raise Error(f"{failure}: {_root_cause(error)}") from error


def _root_cause(error: BaseException) -> str:
    """PyTorch wraps the reason in an error that names the node and then quotes a traceback."""
    outer = str(error).partition("\n")[0].partition(" Original exception")[0]
    inner = error
    while inner.__cause__:
        inner = inner.__cause__
    reason = f"{type(inner).__name__}: {inner}".partition("\n")[0]
    return reason if inner is error else f"{reason} ({outer})"


def check_program(program: object) -> None:
    if not isinstance(program, ExportedProgram):
        kind = type(program).__name__
        raise TypeError(f"expected the result of torch.export.export(model, inputs), not a {kind}")
    release = tuple(int(part) for part in torch.__version__.split(".")[:2])
    supported = "dealias supports PyTorch {}.{} to {}.{}".format(*OLDEST_PYTORCH, *NEWEST_PYTORCH)
    if release < OLDEST_PYTORCH:
        raise Error(f"{supported}, and this is {torch.__version__}")
    if release > NEWEST_PYTORCH:
        warnings.warn(f"{supported}, and is untested with {torch.__version__}", stacklevel=4)


def module_path(node: Node) -> str:
    """The innermost module that the node was traced in, such as `model.layers.3.mlp`."""
    modules = (node.meta.get("nn_module_stack") or {}).values()
    return str(next(reversed(modules), ("",))[0])


def origin(node: Node) -> dict[str, str]:
    """What the compiler needs to name a node's source line and module."""
    path = re.sub(r"[,;()\[\]]", "_", module_path(node))  # the format has no escapes
    entries = {
        "stack_trace": node.meta.get("stack_trace"),
        "nn_module_stack": path and f"self,{path},Module",
    }
    return {key: text for key, text in entries.items() if text}


class Writer:
    """Wraps PyTorch's serializer, which forbids subclasses, and replaces some of its methods."""

    def __init__(self, program: ExportedProgram, signature: ExportGraphSignature, meta: Metadata):
        self.program = program
        self.metadata = meta
        self.tensor_metas: dict[Hashable, Json] = {}
        base: Any = serialize.GraphModuleSerializer(signature, program.module_call_graph)
        self.base = base
        write_graph, self.write_any_call = self.base.serialize_graph, self.base.handle_call_function
        self.base.serialize_graph = lambda module: write_graph(_stand_in(module, module.graph))
        self.base.serialize_metadata = meta
        self.base.handle_call_function = self.write_call
        self.base.serialize_tensor_output = self.write_tensor

    @serializing("PyTorch cannot serialize this program, so torch.export.save would fail too")
    def write(self, graph: torch.fx.Graph) -> bytes:
        program = self.program
        document = schema.ExportedProgram(
            graph_module=self.base.serialize(_stand_in(program.graph_module, graph)),
            opset_version={"aten": torch._C._get_max_operator_version()},
            range_constraints=serialize.serialize_range_constraints(program.range_constraints),
            schema_version=schema.SchemaVersion(*schema.SCHEMA_VERSION),
            verifiers=[verifier.dialect for verifier in program.verifiers],
            torch_version=torch.__version__,
        )
        # PyTorch 2.8 has no such field.
        vars(document)["guards_code"] = list(getattr(program, "_guards_code", ()))
        return json.dumps(document, default=_plain, allow_nan=False, check_circular=False).encode()

    def write_call(self, node: Node) -> None:
        operator, value = node.target, node.meta.get("val")
        if type(operator) is not torch._ops.OpOverload or not isinstance(value, torch.Tensor):
            self.write_any_call(node)
            return
        inputs = []
        for position, (name, kind, by_position) in enumerate(_parameters(operator)):
            if name in node.kwargs:
                argument = self.argument(node.kwargs[name], kind)
                inputs.append({"name": name, "arg": argument, "kind": KEYWORD})
            elif by_position and position < len(node.args):
                argument = self.argument(node.args[position], kind)
                inputs.append({"name": name, "arg": argument, "kind": POSITIONAL})
        self.base.graph_state.nodes.append(
            {
                "target": self.base.serialize_operator(operator),
                "inputs": inputs,
                "outputs": [{"as_tensor": vars(self.write_tensor(node.name, value))}],
                "metadata": self.metadata(node),
                "is_hop_single_tensor_return": None,
                "name": node.name,
            }
        )

    def argument(self, value: Any, kind: object) -> object:
        if isinstance(value, Node) and value.name in self.base.graph_state.tensor_values:
            return {"as_tensor": {"name": value.name}}
        if type(value) is int:
            return {"as_int": value}
        if isinstance(value, list | tuple) and value and all(type(i) is int for i in value):
            return {"as_ints": list(value)}
        return self.base.serialize_input(value, kind)

    def write_tensor(self, name: str, tensor: torch.Tensor) -> schema.TensorArgument:
        numbers = (*tensor.shape, *tensor.stride(), tensor.storage_offset())
        layout = tuple(n if type(n) is int else _symbolic(n) for n in numbers)
        key = (layout, tensor.dtype, tensor.requires_grad, tensor.device, tensor.layout)
        if key not in self.tensor_metas:
            self.tensor_metas[key] = _plain(serialize.serialize_tensor_meta(tensor))
        self.base.graph_state.tensor_values[name] = self.tensor_metas[key]
        return schema.TensorArgument(name)


def _symbolic(size: Any) -> Hashable:
    return size.node.expr, size.node.hint


@functools.cache
def _parameters(operator: Any) -> list[tuple[str, object, bool]]:
    return [(each.name, each.type, not each.kwarg_only) for each in operator._schema.arguments]


def _plain(value: Any) -> Any:
    """For json.dumps, which walks what is plain already much faster than PyTorch does."""
    if isinstance(value, schema.ExportedProgram | schema.GraphModule | schema.Graph):
        return vars(value)
    return serialize._dataclass_to_dict(value)  # type: ignore[no-untyped-call]


def _stand_in(module: torch.fx.GraphModule, graph: torch.fx.Graph) -> torch.fx.GraphModule:
    """The module with this graph, without the cost of generating or printing its code."""
    silent = object.__new__(type(module))
    vars(silent).update(vars(module), _graph=graph, print_readable=lambda **_: "")
    return silent
