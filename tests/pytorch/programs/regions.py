"""Subgraphs, custom operators and effects."""

import torch
from catalog import N, program
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan


def with_first_doubled(x):
    y = x.clone()
    y[0].mul_(2)
    return y


@program((3, 3))
def nested_branches(x):
    def inner(x):
        return torch.cond(x[0, 0] > 0, with_first_doubled, lambda x: x - 1, (x,))

    y = torch.cond(x.sum() > 0, inner, lambda x: with_first_doubled(x + 1), (x,))
    y[1].zero_()
    x.neg_()
    return y


@program((N, 3))
def branch_with_dynamic_sizes(x):
    x[1].add_(1)
    return torch.cond(x.sum() > 0, with_first_doubled, torch.cos, (x,))


@program((2, 3))
def loop(x):
    def step(i, x):
        return i + 1, with_first_doubled(x)

    x[1].sin_()
    return torch.while_loop(lambda i, x: i < 3, step, (torch.tensor(0), x))[1]


@program((4, 3))
def mapped(x):
    return map_rows(with_first_doubled, x)


@program((4, 3))
def scanned(x):
    def step(carry, row):
        return with_first_doubled(carry + row), carry * row

    return scan(step, torch.zeros(3), x)


@program((3, 3))
def grad_mode_region(x):
    y = x + 1
    with torch.no_grad():
        row = y[0]
        row.mul_(2)
        x[2].zero_()
    row.add_(1)
    return y


@program((3, 3), (3, 3))
def autocast_region(x, weight):
    y = x.clone()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        product = x @ weight
        y.addmm_(x, weight)
        row = y[1]
    row.neg_()
    return product, y


@torch.library.custom_op("dealias_test::accumulate", mutates_args=["total"])
def accumulate(total: torch.Tensor, x: torch.Tensor, scale: float = 1.0) -> torch.Tensor:
    total.add_(x, alpha=scale)
    return total.sum()


accumulate.register_fake(lambda total, x, scale=1.0: total.new_empty(()))


@torch.library.custom_op("dealias_test::decay", mutates_args=["tensors", "steps"])
def decay(tensors: list[torch.Tensor], steps: torch.Tensor | None) -> None:
    for tensor in tensors:
        tensor.mul_(0.5)
    if steps is not None:
        steps.add_(1)


@torch.library.custom_op("dealias_test::halve", mutates_args=[])
def halve(x: torch.Tensor) -> torch.Tensor:
    return x / 2


halve.register_fake(torch.empty_like)


@program((2, 3), (3,))
def custom_write_through_a_view(totals, x):
    first = accumulate(totals[1], halve(x))
    return first + accumulate(totals[0], x, scale=2.0), totals.t() * 1


@program((3,), (2, 2), (1,))
def custom_write_of_a_list(a, b, steps):
    decay([a, b[0]], None)
    decay([b], steps)
    return a.sum() + b.sum()


@program((3,))
def effects(x):
    torch.ops.aten._print("before")
    x[0].abs_()
    torch._assert_async(x[0] >= 0, "the write came first")
    torch.ops.aten._print("after")
    return x + 1
