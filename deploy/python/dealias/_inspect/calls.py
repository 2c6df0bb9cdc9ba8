"""The calls that a file is tried with."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from .._calibration import split_call
from .._errors import Error
from .formats import Executable
from .origins import Programs, choose_method, user_inputs


@dataclass(frozen=True)
class Call:
    method: str
    label: str
    inputs: list[Any]  # flattened
    is_given: bool = False  # by the user
    is_guess: bool = False  # made up here, so the program may rightly reject it

    def copy_inputs(self) -> list[Any]:
        """A method may write its inputs."""
        return list(pytree.tree_map_only(Tensor, lambda x: x.detach().clone(), self.inputs))


def _flatten(file: Executable, method: str, arguments: Any) -> list[Any]:
    """In the layouts that the file takes."""
    leaves, held = pytree.tree_leaves(arguments), file.inputs(method)
    if len(leaves) != len(held):
        raise Error(f"{method} takes {len(held)} inputs, and a call has {len(leaves)}")

    def laid_out(leaf: Tensor, order: list[int]) -> Tensor:
        if leaf.dim() == 4 and order == [0, 2, 3, 1]:
            return leaf.cpu().contiguous(memory_format=torch.channels_last)
        return leaf.cpu().contiguous()

    return [
        laid_out(leaf.detach(), each.get("dim_order", [])) if isinstance(leaf, Tensor) else leaf
        for leaf, each in zip(leaves, held)
    ]


def example_call(file: Executable, method: str, program: ExportedProgram) -> list[Call]:
    if program.example_inputs is None:
        return []
    return [Call(method, "the example", _flatten(file, method, program.example_inputs))]


def given_calls(file: Executable, programs: Programs, inputs: Any) -> list[Call]:
    """`inputs` is a list of calls, or one for each method, as `calibration` is."""
    if inputs is None:
        return []
    if isinstance(inputs, Tensor):
        raise Error("`inputs` takes a list of calls; write [(x,)] for one")

    def flatten(method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        order = list(programs[method].call_spec.in_spec.child(1).context)
        if kwargs and {*kwargs} != {*order}:
            raise Error(f"{method} was exported with the keywords {order}")
        return _flatten(file, method, (args, [kwargs[key] for key in order if kwargs]))

    lists: Mapping[str, Iterable[Any]]
    lists = inputs if isinstance(inputs, Mapping) else {choose_method(programs, None): inputs}
    calls = [
        Call(method, f"inputs[{number}]", flatten(method, *split_call(call)), is_given=True)
        for method, calls in lists.items()
        if choose_method(programs, method)
        for number, call in enumerate(calls)
    ]
    for call in calls:
        nodes = user_inputs(programs[call.method])
        for value, node, held in zip(call.inputs, nodes, file.inputs(call.method)):
            if "sizes" in held and not _fits(value, node.meta["val"], held["sizes"]):
                raise Error(
                    f"the file rejects {call.label}: `{node.name}` must be a tensor of "
                    f"{node.meta['val'].dtype} with sizes of at most {held['sizes']}"
                )
    return calls


def _fits(value: Any, example: Tensor, largest: list[int]) -> bool:
    if not isinstance(value, Tensor) or (value.dtype, value.dim()) != (example.dtype, len(largest)):
        return False
    pairs = zip(value.shape, example.shape, largest)
    return all(size == most if type(own) is int else size <= most for size, own, most in pairs)


def trial_calls(file: Executable, programs: Programs, inputs: Any) -> list[Call]:
    """One sequence, so that state shows, and so does a size that stays from the call before."""
    examples = [call for name in programs for call in example_call(file, name, programs[name])]
    calls = [*examples, *given_calls(file, programs, inputs)]
    if unknown := {*programs} - {call.method for call in calls}:
        raise Error(f"{min(unknown)} was saved without its example; give `inputs`")
    for example in examples:
        method, program = example.method, programs[example.method]
        generator = torch.Generator().manual_seed(0)
        variants = {"other values": [_varied(each, generator) for each in example.inputs]}
        largest = [each.get("sizes") for each in file.inputs(method)]
        for name, shapes in (("smallest", _smallest_shapes(program)), ("largest", largest)):
            if shapes != [_shape(each) for each in example.inputs]:
                variants[f"the {name} sizes"] = [*map(_resized, variants["other values"], shapes)]
        for label, values in variants.items():
            calls.append(Call(method, label, _flatten(file, method, values), is_guess=True))
    again = [
        Call(each.method, "the example again", each.inputs, is_guess=True) for each in examples
    ]
    return [*calls, *again]


def _shape(value: Any) -> list[int] | None:
    return [*value.shape] if isinstance(value, Tensor) else None


def _varied(value: Any, generator: torch.Generator) -> Any:
    """Integers may be indexes, and stay. Floats keep their range, unless they are all equal."""
    if not (isinstance(value, Tensor) and value.is_floating_point() and value.numel()):
        return value
    if value.min() == value.max():
        return value + torch.rand(value.shape, generator=generator).to(value.dtype)
    return value.flatten()[torch.randperm(value.numel(), generator=generator)].view(value.shape)


def _smallest_shapes(program: ExportedProgram) -> list[list[int] | None]:
    ranges = program.range_constraints.items()
    least = {s: int(max(limits.lower, 1)) for s, limits in ranges if s.is_Symbol and limits.is_int}

    def smallest(size: Any) -> int:
        if type(size) is int:
            return size
        expression = size.node.expr.subs(least)
        return int(expression if expression.is_number else size.node.hint)

    shapes = (_shape(node.meta.get("val")) for node in user_inputs(program))
    return [shape and [*map(smallest, shape)] for shape in shapes]


def _resized(value: Any, shape: list[int] | None) -> Any:
    """Cuts or repeats the example, whose elements are known to be valid."""
    for dim, size in enumerate(shape or ()):
        if value.size(dim):
            value = value.index_select(dim, torch.arange(size) % value.size(dim))
    return value
