"""Writes through each kind of view, and operators that alias or write without saying so."""

import torch
import torch.nn.functional as F
from catalog import program


@program((4, 5))
def chain_of_views(x):
    y = x.clone()
    corner = y.t()[1:4].unsqueeze(0)[..., ::2]
    stale = y[2]
    corner.mul_(3)
    return y, stale + 1, corner - 1


@program((3, 4), (4,))
def input_written_and_returned(x, row):
    x[1] = row
    row.add_(x[2])
    return x, x[1], row * 2


@program((2, 3), (2, 3))
def inputs_swapped(a, b):
    kept = a.clone()
    a.copy_(b)
    b.copy_(kept)
    return kept


@program((3,), (3,), (3,))
def two_inputs_get_one_value(a, b, c):
    total = c + 1
    a.copy_(total)
    b.copy_(total)
    return total


@program((6, 4))
def pieces(x):
    y = x + 0
    top, middle, bottom = y.split([1, 3, 2])
    for i, column in enumerate(middle.unbind(1)):
        column.add_(i)
    y.chunk(3, 1)[1].neg_()
    y.tensor_split([2, 2, 5])[2].mul_(2)
    return top * 1, bottom * 1, y


@program((3, 4, 5))
def diagonals(x):
    x.diagonal(-1, 2, 0)[1:].zero_()
    x[0].fill_diagonal_(5.0)
    x[1].mT.diagonal(1).exp_()
    return x.sum(0)


@program((11,))
def windows_with_gaps(x):
    y = x.clone()
    y.unfold(0, 2, 4).add_(10)
    overlapping = y.unfold(0, 3, 1)
    overlapping[2].mul_(2)
    return y, overlapping.sum(1)


@program((1, 4))
def one_row_of_an_expansion(x):
    y = x * 2
    wide = y.expand(3, 4)
    wide[1, 1:].sub_(1)
    return wide.clone(), y


@program((4, 6))
def strided_beyond_its_operand(x):
    y = x.clone()
    y[1].as_strided((2, 3), (7, 2), 3).mul_(-2)
    return y, y[2:].as_strided((3,), (4,)) + 0


@program((4, 6))
def strided_over_a_transposed_result(x):
    y = x.t() + 1
    y.as_strided((5,), (2,), 1).zero_()
    return y


@program((6,))
def reshape_alias_with_strides_of_its_own(x):
    y = x.neg()
    columns = torch.ops.aten._reshape_alias(y, [2, 3], [1, 2])
    columns[0].zero_()
    return y, columns + 1, torch.ops.aten._reshape_alias_copy(x, [2, 3], [1, 2])


@program((3, 4))
def bits_of_other_widths(x):
    y = x.clone()
    y.view(torch.uint8)[:, 3::4].bitwise_xor_(128)
    y.view(torch.int64)[1].bitwise_and_(-256)
    y.view(torch.int16).view(torch.int32)[2, 0] = 0x40490FDB
    return y, y.view(torch.int16)[0] + 0


@program((3, 4, 2))
def complex_parts(x):
    y = x.clone()
    z = torch.view_as_complex(y)
    z.imag[0].mul_(2)
    z.conj()[1].add_(1j)
    z.conj().imag[2].add_(3)
    z.mH[0].mul_(1 + 2j)
    return y, z.real + 0


@program((4, 6))
def reshapes_that_alias_or_copy(x):
    y = x.clone()
    y.reshape(2, 12)[0].add_(1)
    y.t().reshape(-1).add_(10)
    y[:, :3].flatten().add_(100)
    y[1:3].flatten().add_(1000)
    y[:, ::2].reshape(-1).mul_(2)
    y.contiguous()[3].neg_()
    y.t().contiguous()[0].zero_()
    return y


@program((2, 3))
def conversions_that_alias_or_copy(x):
    y = x.clone()
    y.to(torch.float32)[0].add_(1)
    y.to("cpu")[1].add_(2)
    y.to(torch.float64).add_(4)
    y.to(torch.float32, copy=True).add_(8)
    y.type_as(x)[:, 0].add_(16)
    y.float().detach()[:, 1].add_(32)
    return y


@program((3, 3))
def unannounced_aliases(x):
    y = x.clone()
    torch.einsum("ij->ji", y)[0].add_(1)
    torch.einsum("ii->i", y).mul_(2)
    torch.einsum("ij->i", y).add_(4)
    F.dropout(y, 0.5, training=False)[1].add_(8)
    torch.atleast_3d(y)[2].add_(16)
    y.sum_to_size(3, 3)[0, 1].add_(32)
    y.conj_physical()[1, 1].add_(64)
    torch.broadcast_tensors(y[0], x[1])[0].add_(128)
    torch.meshgrid(y[1], x[0], indexing="ij")[0][:, 0].add_(256)
    torch.cartesian_prod(y[2]).add_(512)
    y.unsafe_chunk(3)[1].neg_()
    return y


@program((4, 3, 5), (2, 3), (2, 3))
def running_statistics_in_views(x, means, variances):
    variances.abs_()
    y = F.batch_norm(x, means[0], variances[0], training=True)
    return F.instance_norm(y, means[1], variances[1], use_input_stats=True), means * 1


@program((2, 1, 3))
def shapes_changed_in_place(x):
    y = x.clone()
    before = y[1]
    y.squeeze_(1)
    y.t_()
    y[0].add_(1)
    y.unsqueeze_(0)
    return y, before * 1


@program((2, 3), (3,))
def destinations_keep_their_dtype(x, row):
    narrow = x.half()
    narrow.add_(row.double())
    counts = torch.zeros(2, 3, dtype=torch.int32)
    counts.copy_(row * 10)
    x.gt_(row)
    return narrow, counts


@program((3, 4))
def out_arguments(x):
    table = torch.zeros(3, 3)
    where = torch.zeros(2, 3, dtype=torch.int64)
    torch.max(x, 1, out=(table[0], where[1]))
    torch.add(x[:, 0], x[:, 1], out=table[:, 2])
    exact = torch.zeros(3, dtype=torch.int64)
    torch.sum(x * 7, 1, out=exact)
    return table, where, exact


@program((5, 3), torch.tensor([3, 0]), (2, 3))
def indexed_writes(x, rows, update):
    x[rows] = update
    x[:, 1:].index_add_(0, rows, update[:, :2])
    x.t().index_fill_(1, rows[:1], 2.0)
    x[4].masked_fill_(x[1] > 0, -1.0)
    x[1:3].scatter_(0, torch.tensor([[1, 0, 1]]), update)
    return x[rows]


@program((3, 4))
def foreach_over_rows(x):
    rows = list(x.unbind())
    torch._foreach_mul_(rows[:2], 2.0)
    torch._foreach_add_(rows[1:], [rows[0], rows[0]], alpha=0.5)
    return x.sum(1)


@program((4, 4))
def random_draws_keep_their_order(x):
    torch.rand(3)
    y = x.clone()
    y[1].exponential_()
    y[2:].normal_()
    return y, torch.rand(2), torch.rand(2), F.dropout(x, 0.5)


@program((3, 4))
def draws_on_transposed_tensors(x):
    a, b, c = x.clone(), x.clone(), x.clone()
    a.t().bernoulli_(0.5)
    b.t().bernoulli_(x[:, 0].sigmoid())
    c.t()[::2].exponential_()
    t = x.t()
    dropped = F.dropout(t, 0.5), F.alpha_dropout(t, 0.5, training=True)
    return a, b, c, *dropped, torch.rand_like(t), torch.bernoulli(t.sigmoid()), torch.normal(t, 1.0)


@program((2, 3))
def unused_draw_under_autocast(x):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        torch.rand(3)
        x[0].add_(1)
        y = x @ x.t()
    return y + torch.rand(2)


@program((3, 4))
def outputs_stay_apart(x):
    return x.clone(), x.clone(), x + 1, x + 1, x.view(12).clone()


@program((3,))
def equal_looking_constants(x):
    flags = x > 0
    return flags + 1, flags + 1.0, flags + True, 1 / (x * 0 * 0.0), 1 / (x * 0 * -0.0)


@program((4, 6), (2, 3))
def tiles(x, patch):
    y = torch.empty(4, 6)
    y[:2, :3] = patch
    y[:2, 3:] = -patch
    y[2:] = x[:2]
    y[3] = y[0]
    return y, y[1:3] * 2


@program((0, 3), ())
def empty_and_scalar_tensors(empty, scalar):
    empty.t()[1].add_(1)
    scalar.view(1, 1)[0].mul_(2)
    scalar.t().squeeze(0).add_(1)
    return empty.sum() + scalar


@program(torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last))
def channels_last_input(x):
    x.permute(0, 2, 3, 1).view(-1, 3)[::2].neg_()
    x.flatten(1).zero_()
    x.flatten(2)[1].add_(1)
    return x * 2
