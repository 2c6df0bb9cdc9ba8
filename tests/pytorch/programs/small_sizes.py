"""Programs whose recorded shapes are untrue where a dynamic size is 0 or 1."""

import torch
from catalog import N, program


@program((N, 3))
def fills_of_slices(x):
    y = x * 2
    y[2:] = 0
    y[:2].fill_(3)
    y[1:-1].add_(1)
    y[1:].zero_()
    return y


@program((N, 3), (3,))
def broadcast_into_slices(x, row):
    x[2:] = row
    x[-2:] += row
    return x[:2].reshape(-1), x[2:].contiguous().view(-1)


@program((N, 3))
def copy_between_slices(x):
    y = x.clone()
    y[2:] = x[:-2] * 2
    y[:1] = x[-1:]
    return y


@program((N, 3))
def computed_from_a_slice(x):
    head = x[:2].sin()
    tail = x[2:].softmax(1)
    mixed = x[:2].cumsum(1)
    return head.view(-1), tail.zero_(), mixed.t().reshape(-1), mixed.unsqueeze(0) + 1


@program((3, N))
def copies_of_a_slice(x):
    y = x[:, :2].clone()
    y[0] = 1
    return y, x[:, 2:].double().fill_(2)


@program((N, 3))
def squeezed(x):
    return x.squeeze(0).softmax(0).flatten(), x.squeeze()


@program((N, 1, 3))
def views_of_a_squeezed_tensor(x):
    y = x.squeeze()
    z = y.cos()
    return y.unsqueeze(0) * 2, z.t() + 1, z[-1] * 1, z.view(-1, 3) * 2, y.contiguous().double()


@program((3, N))
def write_through_a_squeeze(x):
    y = x.squeeze(1)
    y.add_(1)
    before = y * 2
    y.fill_(4)
    return before, y.sum(-1)


@program((N, 3))
def squeezed_in_place(x):
    y = x + 1
    y.squeeze_(0)
    return y.relu_().softmax(0)


@program((N, 3))
def squeezed_source(x):
    y = torch.zeros(2, *x.shape)
    y[1] = x.squeeze(0).softmax(0)
    return y
