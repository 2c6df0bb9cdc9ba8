"""Bodies and custom operators that write what they are given."""

import torch
from catalog import N, program
from torch._higher_order_ops import foreach_map, hints_wrapper
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan

UNCHECKED = ("unknown",)


@program((N, 3), (2, 3))
def branches_write_different_operands(x, state):
    def first(x, row):
        row.add_(x.sum(0))
        return x * 2

    def second(x, row):
        x[0].zero_()
        return x - row

    y = torch.cond(x.sum() > 0, first, second, (x, state[1]))
    return y, torch.cond(x.sum() <= 0, first, second, (x, state[0])) + state.sum()


@program((3, 2))
def nested_branch_writes_a_transposed_tensor(x):
    def inner(t):
        t[0].neg_()
        return t.sum()

    def outer(t):
        return torch.cond(t[0, 0] < 9, inner, torch.sum, (t,))

    return torch.cond(x[0, 0] < 9, outer, torch.mean, (x.t(),))


@program((3,))
def branch_returns_its_operand(x):
    return torch.cond(x[0] < 9, lambda t: t, torch.cos, (x * 2,)).relu_()


@program((3,), (3, 2), verdicts=UNCHECKED)
def loop_writes_a_closed_over_tensor(x, state):
    column, other = state[:, 0], x + 1

    def step(i, x):
        column.add_(x * other)
        return i + 1, x * 2

    def goes_on(i, x):
        return (i < 3) & (column[0] < 99)

    return torch.while_loop(goes_on, step, (torch.tensor(0), x))[1] + column


@program((3,), (3,), verdicts=UNCHECKED)
def loop_writes_what_it_carries(x, unused):
    def step(i, x):
        x.add_(1)
        return i + 1, x * 2

    _, y = torch.while_loop(lambda i, x: i < 3, step, (torch.tensor(0), x))
    _, z = torch.while_loop(lambda i, x: i < 0, step, (torch.tensor(0), unused))
    return y + x, z


@program((4, 3), (3,), verdicts=UNCHECKED)
def scan_writes_a_closed_over_tensor(x, total):
    def step(carry, row):
        total.add_(row)
        return carry + row, carry * total

    return scan(step, torch.zeros(3), x)


@program((4, 3), verdicts=UNCHECKED)
def map_writes_its_rows(x):
    def step(row):
        row[1:].mul_(2)
        return row.sum()

    return map_rows(step, x)


@torch.compiler.nested_compile_region
def layer(x, cache):
    cache[0].add_(x)
    return x.sin() + cache.sum(0)


@program((3,), (2, 3), strict=True)
def subgraph_writes_its_operand(x, cache):
    return layer(layer(x, cache), cache)


@program((3,), (3,))
def hinted_body_writes(x, y):
    return hints_wrapper(lambda a, b: a.add_(b) * 2, (x, y), {}, hints={"fuse": True})


@program((3,), (3,), strict=True)
def mapped_over_lists(x, y):
    x.add_(1)
    return foreach_map(torch.add, [x, y], [y, x])


@program((3,))
def prints(x):
    torch.ops.higher_order.print("{x}", x=x)
    return x.add_(1) * 2


@torch.library.custom_op("calls::halve_", mutates_args=("x",), tags=torch.Tag.inplace)
def halve_(x: torch.Tensor) -> torch.Tensor:
    return x.mul_(0.5)


@torch.library.custom_op("calls::negate", mutates_args=("out",), tags=torch.Tag.out)
def negate(x: torch.Tensor, *, out: torch.Tensor) -> torch.Tensor:
    return out.copy_(-x)


@program((2, 3))
def tagged_operators(x):
    y = torch.zeros(3, 2)
    halve_(x[0]).add_(1)
    return negate(x[1], out=y[:, 0]) + y[:, 1], y


@torch.library.custom_op("calls::chase", mutates_args="unknown")
def chase(first: torch.Tensor, other: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    first.add_(1)
    other.add_(second)
    second.mul_(first)
    return other.sum()


@chase.register_fake
def _(first, other, second):
    return other.new_empty(())


@program((2, 3))
def one_tensor_written_twice(x):
    return chase(x[0], x[1], x[0])
