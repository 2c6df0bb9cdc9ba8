"""A call that the exported program rejects returns an error, and leaves the method usable."""

import copy
import re

import pytest
import torch
from device import Module, RefusedError, export, isolated, lower, wave
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.extension.pybindings import portable_lib
from torch.export import Dim
from torch.nn import functional
from torch.utils import _pytree as pytree

AUTO = Dim.AUTO(max=16)


def outcomes(lowered, calls):
    """The results of each call on one default Module, or None where it returns an error."""

    def work():
        module, seen = portable_lib._load_for_executorch_from_buffer(lowered.file), []
        for call in calls:
            try:
                seen.append(module.forward(pytree.tree_leaves(call)))
            except RuntimeError:
                seen.append(None)
        return seen

    return isolated(work)


def holds_to(program, accepted, rejected, *flags):
    """Each rejected call is followed by the accepted ones, which must be PyTorch's."""
    lowered, module = lower(program, *flags), copy.deepcopy(program).module()
    calls = [call for bad in rejected for call in (bad, *accepted)]
    expected = [
        pytree.tree_leaves(module(*call)) if any(call is good for good in accepted) else None
        for call in calls
    ]
    torch.testing.assert_close(outcomes(lowered, calls), expected, rtol=1e-4, atol=1e-4)
    return lowered


def conditions(lowered):
    return [guard["condition"] for guard in lowered.plan["guards"]]


def waves(*shapes):
    return tuple(wave(*shape) for shape in shapes)


@pytest.mark.parametrize("delegate", ["none", "xnnpack"])
def test_fixed_sizes_and_the_range_of_a_dynamic_input(delegate):
    model = Module(lambda self, x: self.layer(x).mean(1), layer=torch.nn.Linear(64, 64))
    program = export(model, waves((1, 8, 64)), ({1: Dim("n", min=4, max=16)},))
    accepted = [waves((1, n, 64)) for n in (4, 16)]
    rejected = [waves(shape) for shape in ((2, 8, 64), (1, 3, 64), (1, 32, 32), (1, 0, 64))]
    lowered = holds_to(program, accepted, rejected, "--delegate", delegate)
    assert [text.removeprefix("inputs_0.") for text in conditions(lowered)] == [
        "size(0) == 1",
        "size(1) >= 4",
        "size(1) <= 16",
        "size(2) == 64",
    ]
    assert len(lowered.plan["partitions"]) == (delegate == "xnnpack")


def test_each_size_has_its_own_maximum():
    program = export(torch.sin, waves((4, 4)), ({0: Dim("a", max=8), 1: Dim("b", max=8)},))
    holds_to(program, [waves((8, 8)), waves((0, 3))], [waves((2, 9)), waves((16, 2))])


def test_equal_and_derived_sizes():
    n = Dim("n", min=2, max=8)
    shapes = ({0: 2 * n}, {0: n + 1}, {0: 2 * n})
    program = export(lambda x, y, z: x.sum() + y.sum() - z.sum(), waves([6], [4], [6]), shapes)
    rejected = [
        waves([7], [4], [7]),
        waves([6], [5], [6]),
        waves([6], [4], [8]),
        waves([2], [2], [2]),
    ]
    holds_to(program, [waves([4], [3], [4]), waves([16], [9], [16])], rejected)


class Branches(torch.nn.Module):
    def forward(self, input, named, A, a):  # names that PyTorch has to change
        rows, others = input.shape[0], named["Rows"][1].shape[0]
        taken = rows % 2 == 0 and rows != 8 and rows / others > 1.5 and a.shape[0] < A.shape[0]
        return input * (2 if taken else 3), named["Rows"][1] + 1, A + 1, a + 1


@pytest.mark.parametrize("strict", [False, True])
def test_the_branches_that_the_trace_took(strict):
    def call(rows, others, upper=5, lower=3):
        return wave(rows), {"Rows": [wave(1), wave(others)]}, wave(upper), wave(lower)

    shapes = ({0: AUTO}, {"Rows": [None, {0: AUTO}]}, {0: AUTO}, {0: AUTO})
    program = torch.export.export(Branches(), call(12, 7), dynamic_shapes=shapes, strict=strict)
    rejected = [call(11, 3), call(8, 3), call(6, 4), call(6, 3, 4, 4)]
    holds_to(program, [call(6, 3), call(16, 10, 9, 8)], rejected)


def test_a_pool_that_was_traced_at_an_even_size():
    def pool(x):
        return functional.max_pool2d(x, 2, ceil_mode=True)

    program = export(pool, waves((1, 2, 8, 6)), ({2: AUTO},))
    holds_to(program, [waves((1, 2, 12, 6))], [waves((1, 2, 0, 6))])


def test_a_condition_that_cannot_be_checked_is_refused():
    program = export(torch.sin, waves([9]), ({0: AUTO},))
    program._guards_code = ["math.cos(L['inputs'][0].size()[0]) < 0"]
    with pytest.raises(RefusedError, match=r"holds only if math\.cos") as refusal:
        lower(program)
    assert refusal.value.code == "not_lowerable"


def test_a_guard_on_a_size_leads_to_the_first_line_that_uses_the_input():
    model = Module(lambda m, x: x.relu() + torch.arange(x.size(0)))
    lowered = lower(export(model, (wave(4),), ({0: Dim("n", min=2, max=8)},)))
    places = {(g["source"].split(":")[0], g.get("module")) for g in lowered.plan["guards"]}
    assert places == {("device.py", None)}


def write_rows(self, rows, position):
    self.calls.add_(1)
    first = position.item()
    torch._check(first >= 0)
    torch._check(first <= 6)
    self.cache[first : first + 2] = rows
    return self.cache * self.calls


def test_a_failed_check_changes_no_state_and_leads_to_its_line():
    model = Module(write_rows, cache=torch.zeros(8, 4), calls=torch.zeros(()))
    good, negative, beyond = ((wave(2, 4), torch.tensor(first)) for first in (3, -3, 7))
    lowered = holds_to(export(model, good), [good], [negative, beyond])
    guard = next(g for g in lowered.plan["guards"] if re.fullmatch(r"u\d+ >= 0", g["condition"]))
    assert guard["source"].startswith(("test_guards.py:", "device.py:"))
    plan = deserialize_pte_binary(lowered.file).program.execution_plan[0]
    call = plan.chains[0].instructions[guard["instruction"]].instr_args
    assert plan.operators[call.op_index].name == "executorch_prim::ceil"


@pytest.mark.parametrize("dtype", [torch.bool, torch.int32, torch.float16])
def test_assertions_on_tensors(dtype):
    def positive(x):
        torch._assert_async((x > 0).all().to(dtype), "must be positive")
        return x * 2

    ones = torch.ones(4)
    lowered = holds_to(export(positive, (ones,)), [(ones,)], [(-ones,)])
    assert conditions(lowered) == ["must be positive"]


def test_an_assertion_in_a_branch_holds_only_there():
    def checked(x):
        torch._assert_async(x[0] > 0, "the first is positive")
        return x + 1

    def model(x):
        return torch.cond(x.sum() > 0, checked, torch.neg, (x,))

    good, other_branch, bad = ((torch.tensor(x),) for x in ([1.0, 1], [-1.0, -1], [-1.0, 3]))
    holds_to(export(model, good), [good, other_branch], [bad])


def test_a_division_of_numbers_by_zero():
    good, bad = ((wave(3), torch.tensor(n)) for n in (4, 0))
    holds_to(export(lambda x, n: x * (12 // n.item()) + 7 % n.item(), good), [good], [bad])


def test_a_maximum_from_the_bounds_option():
    def first_ones(n):
        torch._check(n.item() >= 0)
        return torch.ones(n.item(), 2)

    good, bad = (torch.tensor(5),), (torch.tensor(6),)
    assert "u0 <= 5" in conditions(
        holds_to(export(first_ones, good), [good], [bad], "--bounds", "u0:5")
    )


def test_sizes_that_functionalization_assumed():
    def write_to_a_copy(x):
        h = x * 2
        return h + h.transpose(1, 2).contiguous().relu_().transpose(1, 2)

    sizes = {0: Dim("batch", min=1, max=8), 1: Dim("n", min=1, max=8)}
    program = export(write_to_a_copy, waves((2, 4, 3)), (sizes,))
    holds_to(program, [waves((1, 2, 3))], [waves((2, 1, 3))])


def test_a_static_program_has_no_guards():
    assert conditions(lower(export(torch.sin, waves((2, 3))))) == []


def test_positions_in_a_cache():
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401

    def step(self, query, position):
        first = position.item()
        torch.ops.llama.update_cache(query, self.cache, first)
        return torch.ops.llama.custom_sdpa(query, self.cache, self.cache, first, None, 0.0, True)

    good, negative, beyond = ((wave(1, 2, 2, 8), torch.tensor(first)) for first in (0, -1, 7))
    holds_to(export(Module(step, cache=torch.zeros(1, 8, 2, 8)), good), [good], [negative, beyond])


@pytest.mark.parametrize(
    "select",
    [
        lambda x, mask: x[mask].sum(0),
        lambda x, mask: x.T[:, mask].sum(1),
        lambda x, mask: x[x > 0].sum() + mask.sum(),
        lambda x, mask: x.masked_select(mask[:, None]).sum(),
        lambda x, mask: x[mask][x[mask][:, 0] > 0].sum(0),
        lambda x, mask: torch.where(mask)[0].sum() + x,
    ],
)
def test_a_mask_bounds_the_rows_that_it_selects(select):
    def call(rows):
        return wave(rows, 6), wave(rows) > 0

    program = export(select, call(4), ({0: AUTO}, {0: AUTO}))
    holds_to(program, [call(2), (wave(16, 6), wave(16) > -9)], [call(17)])


def test_an_operand_that_overlaps_its_destination_for_some_data():
    def add_first_half(x, position):
        first = position.item()
        torch._check(first >= 0)
        torch._check(first <= 4)
        y = x.clone()
        y.narrow(1, first, 4).add_(y[:, :4])
        return y

    same, apart, across = ((wave(2, 8), torch.tensor(first)) for first in (0, 4, 1))
    holds_to(export(add_first_half, same), [same, apart], [across])
