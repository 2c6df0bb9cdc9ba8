"""Seeded programs that look like models: a stack of the blocks that real ones are made of.

Each takes a batch of images or of sequences. It gives a result of the same sizes, which can be its
next input, and a summary of each item. `python models.py 7` prints the blocks of one."""

import random
import sys
from dataclasses import dataclass

import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

MOST_BATCH, MOST_LENGTH = 3, 40
ACTIVATIONS = [nn.ReLU, nn.ReLU6, nn.SiLU, nn.Hardswish, nn.LeakyReLU, nn.ELU, nn.Tanh, nn.PReLU]


class Block(nn.Module):
    """`function(block, x)`, with the layers that it needs."""

    def __init__(self, name, function, **parts):
        super().__init__()
        self.name, self.function = name, function
        for key, part in parts.items():
            setattr(self, key, part if isinstance(part, nn.Module) else nn.Buffer(part))

    def extra_repr(self):
        return self.name

    def forward(self, x):
        return self.function(self, x)


def residual(*layers):
    return Block("residual", lambda m, x: x + m.body(x), body=nn.Sequential(*layers))


def activation(rng):
    return rng.choice(ACTIVATIONS)()


# ---- Blocks for images. Each keeps the sizes of its input. ----


def image_norm(rng, width):
    batch_norm = nn.BatchNorm2d(width)
    batch_norm.running_mean.normal_()
    batch_norm.running_var.uniform_(0.5, 2)
    channels_last = Block(
        "over channels",
        lambda m, x: m.norm(x.movedim(1, 3)).movedim(3, 1),
        norm=nn.LayerNorm(width),
    )
    groups = nn.GroupNorm(rng.choice([1, 2, 4]), width)
    return rng.choice([batch_norm, channels_last, groups, nn.InstanceNorm2d(width)])


def convolution(rng, width):
    """Depthwise filters here have 3, 4, 9 or 25 taps. With others, XNNPACK spreads NaN too far."""
    kernel, dilation = rng.choice([1, 3, 5]), rng.choice([1, 1, 2])
    layer = rng.choice([nn.Conv2d, nn.Conv2d, nn.ConvTranspose2d])
    options = {"dilation": dilation, "groups": rng.choice([1, 2, width if kernel > 1 else 1])}
    return nn.Sequential(
        layer(width, width, kernel, padding=kernel // 2 * dilation, **options), activation(rng)
    )


def inverted_residual(rng, width):
    wide = 3 * width
    depthwise = nn.Conv2d(wide, wide, 3, padding=1, groups=wide)
    expansion = nn.Conv2d(width, wide, 1), image_norm(rng, wide), activation(rng)
    return residual(*expansion, depthwise, nn.Conv2d(wide, width, 1))


def squeeze_and_excite(rng, width):
    layers = (
        nn.AdaptiveAvgPool2d(1),
        nn.Conv2d(width, 4, 1),
        activation(rng),
        nn.Conv2d(4, width, 1),
    )
    return Block("excite", lambda m, x: x * m.gate(x).sigmoid(), gate=nn.Sequential(*layers))


def pyramid(rng, width):
    def function(m, x):
        return m.mix(torch.cat([x, m.greatest(x), m.average(x)], 1))

    kernel = rng.choice([3, 5])
    average = nn.AvgPool2d(3, 1, 1, count_include_pad=rng.random() < 0.5)
    pools = {"greatest": nn.MaxPool2d(kernel, 1, kernel // 2), "average": average}
    return Block("pyramid", function, mix=nn.Conv2d(3 * width, width, 1), **pools)


def hourglass(rng, width):
    window = (1, 2)
    down = rng.choice(
        [nn.MaxPool2d(window), nn.AvgPool2d(window), nn.Conv2d(width, width, window, window)]
    )
    up = rng.choice(
        [nn.Upsample(scale_factor=window), nn.ConvTranspose2d(width, width, window, window)]
    )
    return residual(down, activation(rng), up)


# ---- Blocks for sequences ----


def token_norm(rng, width):
    return rng.choice([nn.LayerNorm(width), nn.LayerNorm(width, 1e-12), nn.RMSNorm(width, 1e-6)])


def attention(rng, width):
    def function(m, x):
        q, k, v = m.qkv(x).unflatten(-1, (3, 2, width // 2)).permute(2, 0, 3, 1, 4)
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=is_causal)
        return y.transpose(1, 2).flatten(2)

    is_causal = rng.random() < 0.5
    heads = Block(f"attention, {is_causal=}", function, qkv=nn.Linear(width, 3 * width))
    return residual(token_norm(rng, width), heads, nn.Linear(width, width))


def feed_forward(rng, width):
    gate = rng.choice([nn.GLU(), nn.Sequential(activation(rng), nn.Linear(2 * width, width))])
    return residual(token_norm(rng, width), nn.Linear(width, 2 * width), gate)


def causal_convolution(rng, width):
    def function(m, x):
        return m.taps(functional.pad(x.mT, (taps - 1, 0))).mT

    taps = rng.choice([3, 4])
    layer = nn.Conv1d(width, width, taps, groups=rng.choice([1, width]))
    return residual(Block("causal", function, taps=layer), activation(rng))


def experts(rng, width):
    def function(m, x):
        outputs = m.experts(x).unflatten(-1, (count, width))
        return (m.router(x).softmax(-1)[..., None] * outputs).sum(-2)

    count = rng.choice([2, 3])
    parts = {"router": nn.Linear(width, count), "experts": nn.Linear(width, count * width)}
    return Block("experts", function, **parts)


def running_mean(_, width):
    def function(m, x):
        return x.cumsum(1) / torch.arange(1, x.shape[1] + 1, dtype=x.dtype)[:, None]

    return residual(Block("running mean", function), nn.Linear(width, width))


# ---- Models ----


def counter(_, __):
    """State, which changes the result of each later call."""
    return Block("counter", lambda m, x: x + m.calls.add_(0.25), calls=torch.zeros(1))


IMAGE_BLOCKS = [image_norm, convolution, inverted_residual, squeeze_and_excite, pyramid, hourglass]
SEQUENCE_BLOCKS = [token_norm, attention, feed_forward, causal_convolution, experts, running_mean]


@dataclass
class Model:
    module: nn.Module
    sizes: list  # of the example
    shapes: dict  # the dynamic ones, by dimension
    dtype: torch.dtype


def generate(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    is_image = seed % 2
    width = rng.choice([4, 8, 12] if is_image else [16, 24, 40])
    sizes = [2, width, 9, 10] if is_image else [2, 19, width]
    makers = rng.choices(
        [*(IMAGE_BLOCKS if is_image else SEQUENCE_BLOCKS), counter], k=rng.randint(2, 4)
    )
    body = nn.Sequential(*(make(rng, width) for make in makers))

    def function(m, x):
        y = m.body(x)
        return y, m.head(y).mean((2, 3)) if is_image else m.head(y).log_softmax(-1)

    head = nn.Conv2d(width, 5, 1) if is_image else nn.Linear(width, 5)
    dtype = torch.float16 if seed % 7 == 6 else torch.float32
    module = Block("model", function, body=body, head=head).to(dtype).eval().requires_grad_(False)
    batch = {0: Dim("batch", max=MOST_BATCH)}
    length = {2 if is_image else 1: Dim("length", min=int(is_image), max=MOST_LENGTH)}
    return Model(module, sizes, rng.choice([{}, batch, length, batch | length]), dtype)


def inputs_for(model):
    """By name, in the order of the calls. An ordinary one comes last, to show any harm done."""
    x = torch.randn(model.sizes)
    large = 100 if model.dtype == torch.float16 else 1e6
    inputs = {"ordinary": x, "flat": x * 0 + 0.9, "white": x * 0 + 255, "zeros": x * 0}
    inputs |= {"huge": x * large, "tiny": x * 1e-20}
    for number in ("nan", "inf", "-inf"):
        inputs[number] = x.clone()
        inputs[number][1, 0, 3, ...] = float(number)
    for dim, size in model.shapes.items():
        for length in sorted({size.min, 1, size.max}):
            sizes = [*model.sizes[:dim], length, *model.sizes[dim + 1 :]]
            inputs[f"{size.__name__} {length}"] = torch.randn(sizes)
    inputs["ordinary again"] = x
    return {name: each.to(model.dtype) for name, each in inputs.items()}


if __name__ == "__main__":
    print(generate(int(sys.argv[1])))
