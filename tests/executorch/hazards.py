"""Programs that a consumer takes untouched, and that a careless rewrite would make it refuse."""

import torch
from catalog import N, program
from torch import nn

POSITION = torch.tensor([1])


@program((2,))
def every_element(x):
    return x[0] * x[1]


@program((3, 2))
def static_columns(x):
    return x[:, 0] * x[:, 1]


@program((N, 2))
def dynamic_columns(x):
    return x[:, 0] * x[:, 1]


@program((N, 4))
def dynamic_halves(x):
    return torch.cat([-x[:, 2:], x[:, :2]], 1)


@program((N, 2, 6))
def packed_attention(x):
    query, key, value = x.view(x.size(0), 2, 3, 1, 2).permute(2, 0, 3, 1, 4)
    return (query @ key.mT).softmax(-1) @ value


@program((2, 3))
def equal_outputs(x):
    return x.sin(), x.sin(), x.sin().view(6)


@program((9, 2), POSITION)
def position_read_by_each_layer(table, position):
    total = 0
    for scale in (2, 3, 4):
        at = position[0].item()
        torch._check(at >= 0)
        torch._check(at < 8)
        total = total + table.narrow(0, at, 1) * scale
    return total


@program((3,), torch.tensor([0.5]))
def float_read_twice(x, scale):
    return x * scale[0].item() + (scale[0].item() * 2)


@program((4, 2), (4,))
def mask_made_twice(x, scores):
    return x[scores > 0].sum(0) + x.sin()[scores > 0].sum(0) + x.cos()[scores > 0].sum(0)


@program((6, 2), torch.tensor([1, 3, 2]))
def routed_to_experts(x, counts):
    return torch.cat([part.sin() for part in x.split(counts.tolist())])


@program((6, 2), torch.tensor([1, 3, 2]))
def routed_to_some_experts(x, counts):
    first, _, last = x.split(counts.tolist())
    return first.sum(0) + last.sum(0)


@program((4,))
class WrittenInputNamedInput(nn.Sequential):
    def __init__(self):
        super().__init__(nn.ReLU(inplace=True), nn.Tanh())


@program((1, 2, 4), POSITION)
class CacheAtPosition(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(1, 8, 4))
        self.register_buffer("angles", torch.randn(8, 4))

    def forward(self, x, position):
        at = position[-1].item()
        torch._check(at >= 0)
        torch._check(at <= 6)
        self.keys.narrow(1, at, 2).copy_(x * self.angles.narrow(0, at, 2))
        return x @ self.keys.mT
