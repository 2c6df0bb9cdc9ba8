"""Programs with quantized weights, as torchao leaves them."""

import torch
from device import Module, export, wave
from torch import nn
from torch.export import Dim
from torch.nn import functional as f
from torchao import quantization as ao
from torchao.utils import unwrap_tensor_subclass
from vulkan_cases import Case, dynamic


def quantized(function, rows, columns, bits, span=None, *, has_zero_points=False, **buffers):
    """`function` takes an input, a matrix in which every level occurs, and the buffers."""
    least, span = -(2 ** (bits - 1)), span or columns
    groups = (rows, columns // span)
    levels = torch.randint(least, -least, (rows, columns), dtype=torch.int8)
    # Words of one level have the borrows that are hardest to unpack.
    levels[:4] = torch.tensor([[least], [-1], [0], [-least - 1]])[:rows]

    def call(m, x):
        matrix = torch.ops.torchao.dequantize_affine(
            m.levels, [1, span], m.scales, m.zeros, torch.int8, least, -least - 1
        )
        return function(x, matrix, *(getattr(m, name) for name in buffers))

    scales = (torch.rand(groups) + 0.5) / -least / columns**0.5
    zeros = torch.randint(-3, 4, groups, dtype=torch.int8) * has_zero_points
    return Module(call, levels=levels, scales=scales, zeros=zeros, **buffers)


def linear(rows, columns, bits, span=None):
    return quantized(f.linear, rows, columns, bits, span, bias=wave(rows))


def linear_layers():
    """The shader for one row of inputs changes its groups past 1024 outputs, and past 4096."""
    return {
        "8 bits": linear(24, 64, 8),
        "8 bits, no bias": quantized(f.linear, 4, 64, 8),
        "8 bits, a last row": linear(13, 64, 8),
        "8 bits, too few rows": linear(3, 64, 8),
        "8 bits in groups": linear(8, 64, 8, 32),
        "4 bits": linear(24, 64, 4, 32),
        "4 bits, no bias": quantized(f.linear, 12, 64, 4, 32),
        "4 bits, a scale for each row": linear(8, 64, 4),
        "4 bits, last rows": linear(23, 64, 4, 4),
        "4 bits in pairs": linear(8, 64, 4, 2),
        "4 bits, wide": linear(1036, 64, 4, 32),
        "4 bits, wider": linear(4100, 64, 4, 32),
        "8 bits, an odd width": quantized(lambda x, w: f.linear(x[..., :7], w), 8, 7, 8),
        "4 bits, half a word": quantized(lambda x, w: f.linear(x[..., :12], w), 8, 12, 4),
    }


def tied(tokens, table):
    return f.linear(f.embedding(tokens, table), table)


def embeddings():
    functions = {
        "8 bits": quantized(f.embedding, 20, 12, 8),
        "8 bits in groups": quantized(f.embedding, 20, 64, 8, 32),
        "4 bits": quantized(f.embedding, 20, 64, 4, 32),
        "4 bits, one word": quantized(f.embedding, 20, 8, 4),
        "zero points": quantized(f.embedding, 20, 64, 4, 32, has_zero_points=True),
        "one token": quantized(lambda x, w: f.embedding(x[0, 1], w), 20, 64, 4, 32),
        "8 bits, tied": quantized(tied, 20, 64, 8),
        "4 bits, tied": quantized(tied, 20, 64, 4, 32),
    }
    tokens = torch.arange(20).view(2, 10)
    shapes = ({1: Dim("tokens", min=2, max=10)},)
    return Case(functions, (tokens[:, 2:7].clone(),), shapes, [(tokens,)])


QUANTIZED_CASES = {
    "quantized vectors": lambda: Case(linear_layers(), (wave(64),)),
    "quantized batches": lambda: Case(linear_layers(), (wave(3, 3, 64),)),
    "quantized sequences": lambda: dynamic(
        linear_layers(), (1, 5, 64), {1: (1, 34)}, (1, 1, 64), (1, 34, 64), (1, 2, 64)
    ),
    "quantized embeddings": embeddings,
}


def llama(length=16, width=64, heads=4):
    """A step of one block in floats, without rotary embedding. Its table is its output layer."""

    def step(m, tokens, position):
        start = position[0].item()
        torch._check(start >= 0)
        torch._check(start + tokens.size(1) <= length)
        x = m.embedding(tokens)
        q, k, v = (each(m.norm(x)).unflatten(-1, (heads, -1)) for each in (m.q, m.k, m.v))
        torch.ops.llama.update_cache(k, m.keys, start)
        torch.ops.llama.update_cache(v, m.values, start)
        seen = torch.ops.llama.custom_sdpa(q, m.keys, m.values, start, None, 0.0, True)
        x = x + m.o(seen.flatten(2))
        x = x + m.down(f.silu(m.gate(m.norm(x))) * m.up(m.norm(x)))
        return m.head(m.norm(x))

    names = ["q", "k", "v", "o", "gate", "up", "down"]
    layers = {name: nn.Linear(width, width, bias=False) for name in names}
    caches = {name: torch.zeros(1, length, heads, width // heads) for name in ["keys", "values"]}
    embedding, head = nn.Embedding(40, width), nn.Linear(width, 40, bias=False)
    head.weight = embedding.weight
    return Module(step, embedding=embedding, head=head, norm=nn.RMSNorm(width), **layers, **caches)


def export_llama(model):
    inputs = (torch.tensor([[1, 2, 3]]), torch.tensor([0]))
    return export(model, inputs, ({1: Dim("tokens", max=15)}, None))


def llama_in_four_bits(*, rounds_inputs):
    model, groups = llama(), ao.PerGroup(32)
    weights_only = ao.IntxWeightOnlyConfig(torch.int4, groups)
    with_inputs = ao.Int8DynamicActivationIntxWeightConfig(torch.int4, groups)
    ao.quantize_(model, weights_only, lambda module, _: isinstance(module, nn.Embedding))
    ao.quantize_(model, with_inputs if rounds_inputs else weights_only)
    return export_llama(unwrap_tensor_subclass(model))
