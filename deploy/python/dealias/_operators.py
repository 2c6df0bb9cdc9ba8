"""The schemas of the custom operators that a program calls."""

import typing
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves


def nodes_of(program: ExportedProgram) -> Iterator[torch.fx.Node]:
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            yield from module.graph.nodes


def custom_schemas(program: ExportedProgram) -> list[str]:
    """An operator may also be an argument, as of `auto_functionalized` and `with_effects`."""
    views: dict[torch._ops.OpOverload, set[int]] = {}
    for node in nodes_of(program):
        for item in (node.target, *node.args):
            if isinstance(item, torch._ops.OpOverload) and item.namespace not in ("aten", "export"):
                views.setdefault(item, set()).update(_aliases(node) if item is node.target else ())
    return sorted(_schema_with_views(operator._schema, views[operator]) for operator in views)


def out_variants(schemas: Iterable[str]) -> list[str]:
    """ExecuTorch calls the overload that writes into a tensor that it has planned."""
    names = sorted({schema.partition("(")[0].partition(".")[0] for schema in schemas})
    overloads = (each for name in names for each in torch._C._jit_get_schemas_for_operator(name))
    return [str(each) for each in overloads if each.overload_name.rpartition("_")[2] == "out"]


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
