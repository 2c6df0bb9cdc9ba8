"""Programs that run wholly in the Vulkan delegate, and between them use each of its rules.

A case is many small functions of the same inputs, exported as one program, since an export takes
longer than all else.
"""

import math
from dataclasses import dataclass, field

import torch
from device import Module, export, lower, wave
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401  (registers llama::*)
from torch import nn
from torch.export import Dim
from torch.nn import functional as f

VULKAN = ("--target", "vulkan", "--delegate", "vulkan")


@dataclass
class Case:
    functions: dict  # by name; each takes the inputs and gives one tensor
    inputs: tuple
    shapes: tuple | None = None
    others: list = field(default_factory=list)  # inputs of other sizes

    def export(self):
        functions = list(self.functions.values())
        layers = {f"layer{i}": g for i, g in enumerate(functions) if isinstance(g, nn.Module)}
        model = Module(lambda _, *inputs: [g(*inputs) for g in functions], **layers)
        return export(model, self.inputs, self.shapes)


def lower_to_vulkan(program, *flags):
    return lower(program, *VULKAN, *flags)


def layer(function, *modules, **buffers):
    """`function` takes the modules, then the buffers, and then the inputs."""
    parts = {f"module{i}": module for i, module in enumerate(modules)} | buffers
    return Module(lambda m, *x: function(*(getattr(m, name) for name in parts), *x), **parts)


def randomized(module):
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    return module


ACTIVATIONS = {
    **{name: getattr(torch, name) for name in ("abs", "neg", "sin", "cos", "exp", "tanh", "erf")},
    **{name: getattr(torch, name) for name in ("floor", "ceil", "reciprocal", "sigmoid", "relu")},
    **{name: getattr(f, name) for name in ("gelu", "silu", "hardswish", "hardsigmoid", "relu6")},
    **{name: getattr(f, name) for name in ("selu", "leaky_relu")},
    "gelu of large numbers": lambda x: f.gelu(x * 40),
    "gelu by tanh": lambda x: f.gelu(x * 9, approximate="tanh"),
    "logarithms": lambda x: x.abs().log() + x.abs().log2() + x.abs().log10(),
    "roots": lambda x: x.abs().sqrt() + (x * x + 1).rsqrt() + (x * x + 2) ** -0.5,
    "powers": lambda x: x**2 + x**3 + (x - 4) ** -2 + 1.5**x,
    "clamp": lambda x: x.clamp(max=0.5) + x.clamp(min=-1) + x.clamp(2, 1),
    "numbers": lambda x: (2.5 - x) / 3 + torch.sub(x, 2, alpha=3),
    "broadcast": lambda x: torch.add(x, x[:, :1], alpha=3) * x[..., :1] / (x[0, 0].abs() + 1),
    "extremes": lambda x: torch.minimum(x, x[..., :1]) + 2 * torch.maximum(x[:, :1], x),
}

LOGIC = {
    **{name: getattr(torch, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "nearly equal": lambda x, n: x * 1e-6 == 0,
    "integers compared": lambda x, n: (n >= 1) & (n != 2) | ~(n > -2),
    "integer arithmetic": lambda x, n: (n * 3 - n.abs() + 16777217).clamp(max=16777219),
    "integer division": lambda x, n: n / 4,
    "promotion": lambda x, n: x * n + (x > 0),
    "to integers": lambda x, n: (x * 3).to(torch.int32) + (x > 0).to(torch.int32),
    "to booleans": lambda x, n: torch.logical_not(n) | x.bool(),
    "where": lambda x, n: torch.where(n[0] > 0, x, -math.inf),
    "where on integers": lambda x, n: torch.where(x > 0, n, n * 5),
    "where on booleans": lambda x, n: torch.where(x > 0, n > 0, n < 0),
    "masked_fill": lambda x, n: x.masked_fill(n < 0, 7),
    "any": lambda x, n: (n > 1).any(0),
    "joined booleans": lambda x, n: torch.cat([x > 0, n > 0], 1).t(),
    "bounded int64": lambda x, n: x.argmax(1) * 2 + torch.arange(3),
}

FLOATS = torch.finfo(torch.float32)
EXTREME_FLOATS = [0.0, 1.0, 1 + FLOATS.eps, FLOATS.tiny, FLOATS.tiny * (1 + FLOATS.eps), 1e33]
EXTREME_FLOATS += [FLOATS.max / 2, FLOATS.max, math.inf]
EXTREME_INTEGERS = [0, 1, -1, 2**24, 2**24 + 1, 2**31 - 2, 2**31 - 1, 1 - 2**31, -(2**31)]


def comparisons():
    """Of each extreme value with each other one, and with numbers."""
    functions = {}
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        compare = getattr(torch, name)
        functions[f"{name} of floats"] = lambda x, n, c=compare: c(x[:, None], x)
        functions[f"{name} of integers"] = lambda x, n, c=compare: c(n[:, None], n)
        for number in (0, 1, FLOATS.min, -math.inf):
            functions[f"{name} {number}"] = lambda x, n, c=compare, y=number: c(x, y)
    return functions | {
        "truth": lambda x, n: x.bool()[:, None] & n.bool(),
        "NaN that is not chosen": lambda x, n: torch.where(x > 0, x.sqrt(), -x),
        "infinity that is not chosen": lambda x, n: x.masked_fill(x.abs() == math.inf, 2),
        "mask": lambda x, n: torch.where(n > 0, 0.0, -math.inf),
        "elu": lambda x, n: f.elu(x),
    }


def extreme_values():
    floats = torch.tensor(EXTREME_FLOATS)
    return torch.cat([floats, -floats]), torch.tensor(EXTREME_INTEGERS, dtype=torch.int32)


BOOLEANS = {
    "input": lambda x, mask: x.masked_fill(mask, 3),
    "output": lambda x, mask: ~mask | (x > 1),
    "constant": layer(lambda known, x, mask: (mask & known) * x, known=wave(5) > 0),
    "no dimension": lambda x, mask: mask.any(),
}

MASKED_ROWS = {
    "softmax": lambda x, mask: (x + mask).softmax(-1),
    "softmax of columns": lambda x, mask: (x + mask).t().softmax(0),
    "max pool": lambda x, mask: f.max_pool2d(mask[None], 1),
    "log_softmax": lambda x, mask: (x + mask).log_softmax(-1),
    "attention": lambda x, mask: f.scaled_dot_product_attention(*[x[None]] * 3, mask),
}


def extreme_mask():
    least, none = FLOATS.min, -math.inf
    rows = [[least] * 4, [least, none, least, none], [least, 0, 0, none], [least / 2, least] * 2]
    return torch.tensor(rows)


MOVES = {
    "permute": lambda x: x.permute(2, 0, 3, 1) * 2,
    "high rank": lambda x: (
        (x[:, None, :, None] * wave(2, 1, 3, 1, 1)).permute(5, 0, 2, 1, 4, 3).exp()
    ),
    "slices": lambda x: x[:, 1:, ::2, -2:] + x[-1, 0, 1, 1],
    "cat": lambda x: torch.cat([x, x * 2, x[:, :1], x + 1, x[:, 1:]], 1) + 1,
    "stack": lambda x: torch.stack([x, x * 2, x + 1, -x], 2) + 1,
    "expand": lambda x: (x[:, :1] * 2).expand(3, -1, 4, -1, -1).contiguous() + 1,
    "pad": lambda x: f.pad(x, (1, 2, 0, 1, 2, 0, 1, 1), value=1.5) * 2,
    "crop": lambda x: f.pad(x, (-1, 2, 1, -2)) * 2,
    "repeat": lambda x: x[0].repeat(2, 1, 2, 3) * 2,
    "flip": lambda x: x.flip(1, 3) * 2,
    "tril": lambda x: x.tril(-1) + x.triu(1),
    "scatter": lambda x: (x * 2).select_scatter(x[:, 0], 1, 1) + 1,
    "new tensors": lambda x: torch.full_like(x, 2) * x + torch.arange(1, 2 * x.size(3), 2),
    "index": lambda x: x[:, torch.tensor([[-1], [0]]), torch.tensor([1, -2, 0])] * 2,
    "index_select": lambda x: x.index_select(2, x[0, 0].t().argmin(1)) * 2,
    "gather": lambda x: x.gather(1, x.argmax(1, keepdim=True)) * 2,
    "index_copy": lambda x: x.index_copy(2, torch.tensor([2, 0]), x[:, :, :2] * 5) + 1,
}

STATIC_MOVES = {
    "roll": lambda x: x.roll((1, -2), (1, 3)) * 2,
    "unfold": lambda x: x.unfold(3, 3, 2) * 2,
    "diagonal": lambda x: x.diagonal(1, 2, 3) * 2,
    "as_strided": lambda x: (x * 2).as_strided((3, 4), (7, 2), 5) + 1,
    "slice_scatter": lambda x: (x * 2).slice_scatter(x[..., :2], 3, 1, 3) + 1,
    "variance": lambda x: x.var((1, 3), correction=1),
}

REDUCTIONS = {
    "rows": lambda x: x.sum(-1) + x.mean(-1) + x.amax(-1) * x.amin(-1),
    "inner": lambda x: x.sum((0, 2), keepdim=True) + x.amax(1, keepdim=True),
    "all": lambda x: x.sum() + x.mean() * x.max() - x.min(),
    "large sums": lambda x: (x * x * 1e9).sum(-1) + (x * x * 1e9).mean(-1),
    "large extremes": lambda x: (x * 1e9).amax(-1) - (x * 1e9).amin(-1),
    "infinite sums": lambda x: x.masked_fill(x > 2, math.inf).sum(-1),
    "infinite extremes": lambda x: x.masked_fill(x < 2, -math.inf).amax(2),
    "values of max": lambda x: x.max(2).values,
    "argmax": lambda x: x.argmax(2) + x.argmin(2) * 10,
    "biased variance": lambda x: x.var(-1, correction=0),
    **{f"softmax {d}": lambda x, d=d: x.softmax(d) for d in range(4)},
    "masked log_softmax": lambda x: x.masked_fill(x < -2.9, -math.inf).log_softmax(2),
}


def sequence_layers(width):
    def attend(x, **options):
        heads = x.unflatten(-1, (2, -1)).transpose(1, 2)
        return f.scaled_dot_product_attention(heads, heads.sin(), heads.cos(), **options)

    return {
        "linear": nn.Linear(width, 8),
        "linear without bias": nn.Linear(width, 7, bias=False),
        "linear of rank 4": layer(lambda m, x: m(x[:, :, None]), nn.Linear(width, 5)),
        "linear of rank 1": layer(lambda m, x: m(x[0, 0]), nn.Linear(width, 4)),
        "linear with computed weights": lambda x: f.linear(x, x[0] * 2, x[0, :, 0]),
        "mm": layer(lambda w, x: x[0] @ w, w=wave(width, 5)),
        "constant on the left": layer(lambda w, x: w @ x[0].t(), w=wave(3, width)),
        "addmm": layer(lambda w, x: torch.addmm(w[0], x[0], w, beta=2, alpha=3), w=wave(width, 8)),
        "bmm": lambda x: x @ x.transpose(1, 2),
        "bmm with weights": layer(lambda w, x: torch.bmm(x, w), w=wave(2, width, 4)),
        "layer_norm": randomized(nn.LayerNorm(width)),
        "plain layer_norm": nn.LayerNorm(width, elementwise_affine=False),
        "layer_norm with computed weights": lambda x: f.layer_norm(x, [width], x[0, 0], x[1, 0]),
        "rms_norm": randomized(nn.RMSNorm(width)),
        "rms_norm with computed weights": lambda x: f.rms_norm(x, [width], x[0, 0]),
        "embedding": layer(lambda m, x: m(x.argmax(-1)), nn.Embedding(width, 5)),
        "attention": attend,
        "causal attention": lambda x: attend(x, is_causal=True),
        "attention with an empty row": lambda x: attend(x, attn_mask=x[0, :, :1] > 0),
        "conv1d": layer(lambda m, x: m(x.transpose(1, 2)), nn.Conv1d(width, 5, 3, 2, 1)),
    }


def between_convolutions(function, channels=8):
    first, last = nn.Conv2d(8, 8, 1), nn.Conv2d(channels, 3, 3, padding=1)
    return layer(lambda first, last, x: last(function(first(x))), first, last)


def convolutions():
    return {
        "plain": nn.Conv2d(8, 5, 3, padding=1),
        "strided": nn.Conv2d(8, 4, (3, 2), (2, 1), (1, 0), bias=False),
        "dilated": nn.Conv2d(8, 6, 3, padding=2, dilation=2),
        "wide": nn.Conv2d(8, 130, 3, 2),
        "pointwise": nn.Sequential(nn.Conv2d(8, 7, 1), nn.ReLU(), nn.Conv2d(7, 3, 1, 2)),
        "depthwise": nn.Sequential(nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.ReLU6()),
        "depthwise 5x5": nn.Conv2d(8, 8, 5, 2, 2, groups=8),
        "depthwise 2x4": nn.Conv2d(8, 8, (2, 4), groups=8),
        "depthwise 7x7": nn.Conv2d(8, 8, 7, padding=3, groups=8),
        "grouped": nn.Conv2d(8, 16, 3, groups=2),
        "max_pool": nn.MaxPool2d(3, 2, 1),
        "avg_pool": nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        "batch_norm": randomized(nn.BatchNorm2d(8)),
        "group_norm": randomized(nn.GroupNorm(2, 8)),
    }


def image_layers():
    return {
        "transposed": nn.ConvTranspose2d(8, 5, 3, 2, 1, 1),
        "adaptive pool": nn.AdaptiveAvgPool2d((3, 2)),
        "bilinear": nn.Upsample(scale_factor=2, mode="bilinear"),
        "bilinear by corners": nn.Upsample((5, 13), mode="bilinear", align_corners=True),
        "nearest": nn.Upsample(scale_factor=2),
        "squeeze and excite": between_convolutions(lambda x: x * x.mean((2, 3), True).sigmoid()),
        "cat of channels": between_convolutions(
            lambda x: torch.cat([x[:, 1:4], x, x[:, :1]], 1), 12
        ),
        "cat of rows": between_convolutions(lambda x: torch.cat([x, -x, x, x * 2], 2)),
        "slices": between_convolutions(lambda x: x[:, 3:7, 1:, ::2], 4),
        "pad": between_convolutions(lambda x: f.pad(x, (0, 1, 2, -1, 1, 3), value=2.0), 12),
        "spare lanes": between_convolutions(lambda x: (x[:, :3] ** 2).rsqrt().clamp(max=9), 3),
    }


def on_textures():
    """Pools bring a tensor into a texture and out of it, and change no number."""

    def wrapped(function):
        return lambda x: f.max_pool2d(function(f.max_pool2d(x, 1)), 1)

    return {name: wrapped(function) for name, function in ACTIVATIONS.items()}


def dynamic(functions, sizes, limits, *other_sizes):
    shapes = ({d: Dim(f"size{d}", min=low, max=high) for d, (low, high) in limits.items()},)
    return Case(functions, (wave(*sizes),), shapes, [(wave(*other),) for other in other_sizes])


CASES = {
    "activations": lambda: Case(ACTIVATIONS, (wave(2, 3, 5),)),
    "activations on textures": lambda: Case(on_textures(), (wave(1, 8, 3, 5),)),
    "logic": lambda: Case(LOGIC, (wave(3, 5).round(), wave(5, 3, dtype=torch.int32).view(3, 5))),
    "comparisons": lambda: Case(comparisons(), extreme_values()),
    "booleans": lambda: Case(BOOLEANS, (wave(3, 5), wave(5, 3).t().contiguous() > 0)),
    "masked rows": lambda: Case(MASKED_ROWS, (wave(4, 4), extreme_mask())),
    "moves": lambda: Case(MOVES | STATIC_MOVES, (wave(2, 3, 4, 5),)),
    "reductions": lambda: Case(REDUCTIONS, (wave(2, 3, 4, 70),)),
    "sequences": lambda: Case(sequence_layers(8), (wave(2, 4, 8),)),
    "images": lambda: Case(convolutions() | image_layers(), (wave(1, 8, 9, 10),)),
}

MORE_CASES = {
    "no dimension": lambda: Case(
        {
            "sum": lambda x: x + x,
            "mixed": lambda x: (x * wave(3)).sum().exp(),
            "less": lambda x: x < 1,
        },
        (torch.tensor(0.5),),
    ),
    "flat rows": lambda: Case(
        {
            "group_norm": lambda x: f.group_norm(x, 1),
            "layer_norm": lambda x: f.layer_norm(x * 300, [64, 64]),
            "computed weights": lambda x: f.layer_norm(x * 300, [64, 64], x[0, 0]),
            "variance": lambda x: (x * 1e4).var(),
        },
        (torch.full((1, 3, 64, 64), 0.9),),
    ),
    "odd widths": lambda: Case(sequence_layers(6), (wave(2, 5, 6),)),
    "batches of images": lambda: Case(convolutions(), (wave(3, 8, 9, 10),)),
    "dynamic activations": lambda: dynamic(
        on_textures(), (1, 8, 3, 5), {2: (2, 9), 3: (2, 7)}, (1, 8, 9, 7), (1, 8, 2, 2)
    ),
    "dynamic moves": lambda: dynamic(
        MOVES, (2, 3, 4, 5), {2: (4, 9), 3: (4, 7)}, (2, 3, 9, 7), (2, 3, 5, 4)
    ),
    "dynamic reductions": lambda: dynamic(
        REDUCTIONS, (2, 3, 4, 9), {0: (2, 3), 3: (2, 80)}, (3, 3, 4, 80), (2, 3, 4, 2)
    ),
    "dynamic sequences": lambda: dynamic(
        sequence_layers(8), (2, 5, 8), {1: (3, 12)}, (2, 12, 8), (2, 4, 8), (2, 3, 8)
    ),
    "dynamic images": lambda: dynamic(
        convolutions(), (1, 8, 9, 10), {2: (6, 20), 3: (6, 15)}, (1, 8, 20, 15), (1, 8, 6, 7)
    ),
    "dynamic batches": lambda: dynamic(
        convolutions(), (2, 8, 9, 10), {0: (1, 4), 2: (6, 12)}, (4, 8, 12, 10), (1, 8, 6, 10)
    ),
}


def full_hd():
    """Normalizes a frame, filters it, and gives one back. Three channels leave a spare lane, in
    which the inverse root is infinite."""

    def enhance(first, depthwise, last, mean, x):
        return last(depthwise(first(x.abs().rsqrt().clamp(min=0.5) - mean).relu())) + x

    layers = nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(4, 4, 3, 1, 1, groups=4), nn.Conv2d(4, 3, 1)
    return layer(enhance, *layers, mean=wave(3, 1, 1))


def cache_writer(rows, heads, features, length=70):
    """Gives the whole cache back. `rows` is a number or a Dim."""

    def step(m, new, position):
        start = position[0].item()
        torch._check(start >= 0)
        torch._check(start + new.size(1) <= length)
        torch.ops.llama.update_cache(new, m.cache, start)
        return m.cache * 2

    is_static = isinstance(rows, int)
    inputs = (wave(1, rows if is_static else 3, heads, features), torch.tensor([0]))
    model = Module(step, cache=wave(1, length, heads, features) + 5)
    return export(model, inputs, None if is_static else ({1: rows}, None))


# Rows, heads and features. The backend shapes its work groups by the order of the three.
CACHE_WRITES = [
    (1, 2, 8),
    (1, 8, 8),
    (3, 4, 64),
    (5, 1, 4),
    (64, 2, 8),
    (Dim("n", max=66), 4, 8),
]


def declined_between_partitions():
    """Neither the delegate nor a kernel takes this resize, so it is decomposed."""
    return export(
        lambda x: f.interpolate(x.sin(), size=(3, 4)).cos() * 2,
        (wave(1, 2, 7, 9),),
    )


def decoder(length=16, heads=4, width=8):
    """One step of attention over a cache, with the operators of ExecuTorch's own Llama."""

    def step(m, tokens, position):
        start = position[0].item()
        torch._check(start >= 0)
        torch._check(start + tokens.size(1) <= length)
        x = m.embedding(tokens) + m.table.narrow(0, start, tokens.size(1))
        q = x.view(1, -1, heads, width)
        torch.ops.llama.update_cache(q[:, :, :2].sin(), m.keys, start)
        torch.ops.llama.update_cache(q[:, :, 2:].cos(), m.values, start)
        return torch.ops.llama.custom_sdpa(q, m.keys, m.values, start, None, 0.0, True)

    model = Module(
        step,
        embedding=nn.Embedding(10, heads * width),
        table=wave(length, heads * width),
        keys=wave(1, length, 2, width),
        values=wave(1, length, 2, width) + 1,
    )
    inputs = (torch.tensor([[1, 2, 3]]), torch.tensor([0]))
    return export(model, inputs, ({1: Dim("tokens", max=length - 1)}, None))
