"""Replaces weights that are tensor subclasses, as torchao's are, with the tensors inside them.

An export keeps such a weight as one input, and reads its parts with an operator. Where it does
nothing else with it, the parts become the inputs. Any other use has a meaning that only the
subclass's own Python code knows, so PyTorch must trace the program again.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from torch.export import ExportedProgram, ExportGraphSignature
from torch.export.graph_signature import InputKind, InputSpec, TensorArgument
from torch.fx import Graph, Node
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from ._errors import Error
from ._serializer import serializing


@dataclasses.dataclass(frozen=True)
class PlainProgram:
    """`program` with another graph, signature and weights, in which no subclass is left."""

    program: ExportedProgram
    graph: Graph
    signature: ExportGraphSignature
    weights: dict[str, Any]


def without_subclasses(program: ExportedProgram) -> PlainProgram:
    wrapped = [(node, spec) for node, spec in _inputs(program) if _is_subclass(node)]
    for node, spec in wrapped:
        if spec.kind == InputKind.USER_INPUT:
            raise Error(
                f"the input `{node.name}` is a {type(node.meta['val']).__name__}, and ExecuTorch "
                "takes only plain tensors; pass the tensors inside it"
            )
    if wrapped and all(_is_only_taken_apart(node) for node, _ in wrapped):
        return _with_parts_as_inputs(program)
    if wrapped:
        with serializing("PyTorch cannot trace through this program's tensor subclasses"):
            program = program.run_decompositions({})
    return PlainProgram(program, program.graph, program.graph_signature, _weights(program))


def _inputs(program: ExportedProgram) -> Iterator[tuple[Node, InputSpec]]:
    """The placeholders come first, in the order of the signature."""
    return zip(program.graph.nodes, program.graph_signature.input_specs)


def _weights(program: ExportedProgram) -> dict[str, Any]:
    return {**program.state_dict, **program.constants}


def _is_subclass(node: Node) -> bool:
    return is_traceable_wrapper_subclass(node.meta.get("val"))


def _is_only_taken_apart(node: Node) -> bool:
    return not _is_subclass(node) or all(
        user.target is torch.ops.export.access_subclass_inner_tensor.default
        and _is_only_taken_apart(user)
        for user in node.users
    )


def _with_parts_as_inputs(program: ExportedProgram) -> PlainProgram:
    """Nodes are given their old names, which the signature uses and a new graph might change."""
    graph, weights = Graph(owning_module=program.graph_module), _weights(program)
    copies: dict[Node, Any] = {}
    specs: list[InputSpec] = []

    def add_input(readers: list[Node], spec: InputSpec) -> None:
        """All of `readers` give the same tensor."""
        first = readers[0]
        if not _is_subclass(first):
            placeholder = graph.placeholder(first.name)
            placeholder.name, placeholder.meta = first.name, first.meta
            copies.update(dict.fromkeys(readers, placeholder))
            specs.append(spec)
            return
        copies.update(dict.fromkeys(readers))
        parts: dict[str, list[Node]] = {}
        for user in (user for reader in readers for user in reader.users):
            parts.setdefault(str(user.args[1]), []).append(user)
        for part, users in parts.items():
            name = f"{spec.target}.{part}"
            weights[name] = getattr(weights[str(spec.target)], part)
            argument = TensorArgument(users[0].name)
            add_input(users, dataclasses.replace(spec, arg=argument, target=name))

    for node, spec in _inputs(program):
        add_input([node], spec)
    for node in program.graph.nodes:
        if node not in copies:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            copies[node].name = node.name
    signature = ExportGraphSignature(specs, program.graph_signature.output_specs)
    return PlainProgram(program, graph, signature, weights)
