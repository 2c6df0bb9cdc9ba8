"""A small model with named layers, and ways to damage its file."""

import functools
import struct

import torch
from torch import nn
from torch.export import Dim, export

WIDTH = 32


class Block(nn.Module):
    def __init__(self, number):
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.gain = nn.Parameter(torch.rand(WIDTH) + 0.5)
        self.slope, self.step = 0.171875 + number / 16, 1.2345 + number

    def forward(self, x):
        hidden = nn.functional.leaky_relu(self.up(x), self.slope)
        return torch.fmod(x + self.down(hidden) * self.gain, self.step + 100)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, WIDTH)
        self.layers = nn.ModuleList(map(Block, range(3)))
        self.head = nn.Linear(WIDTH, 16)

    def forward(self, tokens):
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


@functools.cache
def network():
    torch.manual_seed(0)
    model, tokens = Network().eval(), torch.arange(5)[None]
    return model, export(model, (tokens,), dynamic_shapes=({1: Dim("n", min=1, max=24)},))


def bytes_of(tensor):
    return tensor.detach().contiguous().view(torch.uint8).numpy().tobytes()


def single(number):
    return struct.pack("<f", number)


def replace(path, old, new):
    data = path.read_bytes()
    assert data.count(old) == 1
    assert len(old) == len(new)
    path.write_bytes(data.replace(old, new))
