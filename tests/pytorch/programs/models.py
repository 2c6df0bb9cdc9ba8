"""Small models with the habits of real ones."""

import torch
import torch.nn.functional as F
from catalog import N, program
from torch import nn


class CachedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.merge = nn.Linear(16, 48), nn.Linear(16, 16)
        self.register_buffer("keys", torch.zeros(1, 2, 8, 8))
        self.register_buffer("values", torch.zeros(1, 2, 8, 8))

    def forward(self, x, position):
        query, key, value = (
            part.view(1, -1, 2, 8).transpose(1, 2) for part in self.project(x).chunk(3, -1)
        )
        rotated = torch.empty(key.shape)
        rotated[..., :4] = -key[..., 4:]
        rotated[..., 4:] = key[..., :4]
        self.keys.index_copy_(2, position, rotated)
        self.values[:, :, position] = value
        visible = torch.arange(8)[None] <= position[:, None]
        mixed = F.scaled_dot_product_attention(query, self.keys, self.values, visible)
        return self.merge(mixed.transpose(1, 2).contiguous().view(1, -1, 16))


@program(torch.tensor([[3, 7]]), torch.tensor([2, 3]))
class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(20, 16), nn.Linear(16, 20, bias=False)
        self.head.weight = self.embed.weight
        self.layers = nn.ModuleList(CachedAttention() for _ in range(2))

    def forward(self, tokens, position):
        x = self.embed(tokens)
        for layer in self.layers:
            x += layer(F.layer_norm(x, (16,)).to(x.dtype), position)
        return self.head(x[:, -1])


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolve = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4))
        self.activate, self.classify = nn.ReLU(inplace=True), nn.Linear(4, 3)

    def forward(self, x):
        y = self.convolve(x)
        y += x
        return self.classify(F.adaptive_avg_pool2d(self.activate(y), 1).flatten(1))


@program((N, 4, 5, 5))
class ResidualInTraining(Residual):
    pass


@program((2, 4, 5, 5))
class ResidualInInference(Residual):
    def __init__(self):
        super().__init__()
        self.eval()


@program((2, 5, 8))
class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()

    def forward(self, x):
        return self.layer(x)


@program((1, 3, 2))
class StreamingConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolve = nn.Conv1d(3, 3, 4, groups=3)
        self.register_buffer("history", torch.zeros(1, 3, 6), persistent=False)

    def forward(self, x):
        self.history[..., :4] = self.history[..., 2:].clone()
        self.history[..., 4:] = x
        return F.silu(self.convolve(self.history), inplace=True)


@program((1, 4, 4, 4))
class ShiftedWindows(nn.Module):
    def forward(self, x):
        mask = torch.zeros(1, 4, 4, 1)
        bands = (slice(0, -2), slice(-2, -1), slice(-1, None))
        for i, rows in enumerate(bands):
            for j, columns in enumerate(bands):
                mask[:, rows, columns] = 3 * i + j
        windows = (x + mask).view(1, 2, 2, 2, 2, 4).permute(0, 1, 3, 2, 4, 5).reshape(4, 4, 4)
        return (windows @ windows.transpose(1, 2)).softmax(-1).view(2, 2, 4, 4).permute(0, 2, 1, 3)


@program((1, 2, 3, 6))
class BoxDecoder(nn.Module):
    def forward(self, x):
        y = x.sigmoid()
        y[..., 0:2] = (y[..., 0:2] * 2 - 0.5) * 8
        y[..., 2:4] = (y[..., 2:4] * 2) ** 2
        y[..., 5:] *= y[..., 4:5]
        return y.view(1, -1, 6)


@program((3, 1, 4))
class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(4, 4)
        self.register_buffer("state", torch.zeros(1, 4))

    def forward(self, steps):
        outputs = torch.zeros(3, 1, 4)
        for i, step in enumerate(steps):
            outputs[i] = self.cell(step, self.state)
            self.state.copy_(outputs[i].detach())
        return outputs


@program((3, 2), (2,))
class MomentumStep(nn.Module):
    def __init__(self):
        super().__init__()
        for name, shape in (("weight", (3, 2)), ("bias", (2,))):
            self.register_parameter(name, nn.Parameter(torch.randn(shape), requires_grad=False))
            self.register_buffer(f"{name}_velocity", torch.zeros(shape))

    def forward(self, weight_gradient, bias_gradient):
        velocities = [self.weight_velocity, self.bias_velocity]
        torch._foreach_lerp_(velocities, [weight_gradient, bias_gradient], 0.1)
        torch._foreach_sub_([self.weight, self.bias], velocities, alpha=0.01)
        return self.weight.sum(0) + self.bias
