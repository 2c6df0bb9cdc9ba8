"""Sizes that are known only when the program runs."""

import torch
from catalog import N, program


@program((N, 4))
def last_row_may_be_any_row(x):
    y = x.clone()
    fourth = y[3]
    y[-1].mul_(2)
    return fourth + 0, y


@program((N, 4))
def slices_that_clamp(x):
    y = x.clone()
    y[1:].add_(x[:-1])
    y[::2].neg_()
    return y[1:][1:] + 0, y.view(-1)[4:] * 2


@program((N, 6))
def computed_bounds(x):
    half = x.shape[0] // 2
    x[:half].mul_(2)
    x[half:, :3].zero_()
    return x.view(-1, 3).t().sum(1)


@program((N, 3), (N, 3))
def reshaped_by_sizes(x, other):
    y = x + other
    y.view(-1)[x.shape[0] :].add_(5)
    y.t().reshape(-1).zero_()
    return y.unsqueeze(0).transpose(0, 1).reshape(x.shape[0] * 3)


@program((N, 8))
def windows_of_a_dynamic_tensor(x):
    y = x.clone()
    y.unfold(1, 2, 3).mul_(3)
    y[:, :1].expand(-1, 5)[:, 2].add_(1)
    return y


@program((N, 4))
def dynamic_bitcast(x):
    y = x.clone()
    y.view(torch.int16)[:, ::2].zero_()
    return y


@program((8, 3), torch.tensor([5]), (1, 3))
def position_read_from_a_tensor(cache, positions, row):
    position = positions[0].item()
    torch._check(position >= 0)
    torch._check(position < 8)
    cache.narrow(0, position, 1).copy_(row)
    return cache[5] + cache[4]


@program((8, 3), torch.tensor([2]))
def position_read_before_and_after_a_write(table, counter):
    first = counter[0].item()
    counter.add_(1)
    second = counter[0].item()
    for position in (first, second):
        torch._check(position >= 0)
        torch._check(position < 8)
    return table.narrow(0, first, 1) - table.narrow(0, second, 1)


@program((N, 3))
def data_dependent_size(x):
    chosen = x[x[:, 0] > x[:, 0].min()]
    chosen[:, 1].zero_()
    return chosen


@program((6, 2), torch.tensor([1, 4, -3]), verdicts=("unknown",))
def split_at_indexes_in_a_tensor(x, indexes):
    y = x * 2
    first, second, third, last = torch.tensor_split(y, indexes)
    second.add_(1)
    return y, first.sum(), third.sum(), last * 2


@program((5, 2), verdicts=("unknown",))
def split_into_a_number_in_a_tensor(x):
    first, second = torch.tensor_split(x, torch.tensor(2))
    second.zero_()
    return first * 2


@program(torch.tensor([True, False, True]))
def squeeze_of_a_data_dependent_size(mask):
    return mask.nonzero().squeeze() + 1


@program(torch.arange(3))
def integer_above_int64(x):
    return x.mul_(2**63 + 5) ^ 3
