"""Runs an exported program the way a runtime does, and keeps what a caller can see of it."""

import copy
import itertools
from dataclasses import dataclass

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

CALLS = 2


def tensors_in(value):
    return [leaf for leaf in pytree.tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def in_own_storage(value):
    def dense(tensor):
        return torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor)

    return pytree.tree_map_only(torch.Tensor, dense, value)


def assert_equal(actual, expected, what):
    torch.testing.assert_close(actual, expected, equal_nan=True, msg=lambda text: f"{what}: {text}")


def share_storage(first, second):
    return first.numel() > 0 and second.numel() > 0 and torch._C._is_alias_of(first, second)


class Strided(torch.fx.Interpreter):
    """Plain PyTorch, which also holds each value against the type that the graph records."""

    def __init__(self, module, true_types):
        super().__init__(module)
        self.true_types = true_types

    def fetch_attr(self, target):
        attribute = super().fetch_attr(target)
        if isinstance(attribute, torch.fx.GraphModule):
            return lambda *operands: type(self)(attribute, self.true_types).run(*operands)
        return attribute

    def run_node(self, node):
        value = super().run_node(node)
        if node.op == "placeholder" and node.prev.op == "root":
            self.sizes = {}
        record = node.meta.get("val")
        if self.true_types and isinstance(record, torch.Tensor) and isinstance(value, torch.Tensor):
            sizes = [self.evaluate(*pair) for pair in zip(record.shape, value.shape, strict=True)]
            actual = value.dtype, list(value.shape)
            assert (record.dtype, sizes) == actual, f"{node.name} is {actual}, recorded as {record}"
        return value

    def evaluate(self, size, actual):
        """A symbol means the size at which it is first met."""
        if isinstance(size, int):
            return size
        expression = size.node._expr.xreplace(self.sizes)
        if getattr(expression, "is_Symbol", False):
            self.sizes[expression] = actual
        return actual if getattr(expression, "free_symbols", None) else int(expression)


class Textures(Strided):
    """A backend on which tensors have no strides, share nothing and never change."""

    def placeholder(self, target, args, kwargs):
        return in_own_storage(super().placeholder(target, args, kwargs))

    def call_function(self, target, args, kwargs):
        operands = tensors_in((args, kwargs))
        before = in_own_storage(operands)
        result = super().call_function(target, args, kwargs)
        assert_equal(operands, before, f"the operands of {target}")
        if hasattr(target, "_schema") and not target.is_view:
            pairs = itertools.product(operands, tensors_in(result))
            assert not any(itertools.starmap(share_storage, pairs)), f"{target} gave its operand"
        return in_own_storage(result)


@dataclass
class Trace:
    values: list  # for each call, all outputs and inputs after it, by name
    sharing: set  # pairs of these names

    def assert_matches(self, expected):
        for call, (ours, theirs) in enumerate(zip(self.values, expected.values, strict=True)):
            assert ours.keys() == theirs.keys()
            for name in theirs:
                if theirs[name] is None or isinstance(theirs[name], str):
                    assert ours[name] == theirs[name]
                else:
                    assert_equal(ours[name], theirs[name], f"{name} after call {call}")
        assert self.sharing <= expected.sharing, "new sharing among outputs and inputs"


def bind_inputs(program, arguments):
    """Copies of what each placeholder stands for, by the name that a mutation output gives."""
    state, user = {**program.state_dict, **program.constants}, iter(pytree.tree_leaves(arguments))
    inputs = {}
    for spec in program.graph_signature.input_specs:
        if spec.kind == InputKind.USER_INPUT:
            inputs["input", spec.arg.name] = next(user)
        elif spec.kind == InputKind.TOKEN:
            inputs["token", spec.arg.name] = torch.empty(0)
        else:
            inputs["state", spec.target] = state[spec.target]
    return copy.deepcopy(inputs)


@torch.no_grad()
def trace(program, arguments, backend=Strided, true_types=True):
    """Calls the program repeatedly on the same inputs, so that written state is read again."""
    inputs, seen = bind_inputs(program, arguments), Trace([], set())
    for call in range(CALLS):
        torch.manual_seed(call)
        before = copy.deepcopy(inputs)
        results = backend(program.graph_module, true_types).run(
            *inputs.values(), enable_io_processing=False
        )
        if program.dialect == "ATEN":
            assert_equal(tensors_in(inputs), tensors_in(before), "the inputs before write-back")
        visible = {key: value for key, value in inputs.items() if key[0] != "token"}
        outputs = itertools.count()
        for spec, result in zip(program.graph_signature.output_specs, results, strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                visible["output", next(outputs)] = result
            elif spec.kind != OutputKind.TOKEN:
                owner = "input" if spec.kind == OutputKind.USER_INPUT_MUTATION else "state"
                inputs[owner, spec.target].copy_(result)
        seen.values.append(in_own_storage(visible))
        tensors = [item for item in visible.items() if isinstance(item[1], torch.Tensor)]
        for (first, one), (second, other) in itertools.combinations(tensors, 2):
            if second[0] == "output" and share_storage(one, other):
                seen.sharing.add((first, second))
    return seen
