"""Programs to decompose that OpInfo lacks: whole layers, other sizes and odd arguments."""

import torch
import torch.nn.functional as F
from catalog import N, program
from torch import nn
from torch.export._patches import (
    register_gru_while_loop_decomposition,
    register_lstm_while_loop_decomposition,
)

HIDDEN_ROW = torch.tensor([[True, False, True], [False, False, False]])


@program((2, 4, N, 8), (2, 2, N, 8), (2, 2, N, 5))
def causal_attention_with_groups(query, key, value):
    return F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)


@program((1, 6, 3, 8), (1, 2, N, 8), (1, 2, N, 8))
def attention_with_repeated_heads(query, key, value):
    def repeated(heads):
        return heads[:, :, None].expand(1, 2, 3, -1, 8).reshape(1, 6, -1, 8)

    return F.scaled_dot_product_attention(query, repeated(key), repeated(value))


@program((1, 6, 3, 8), (1, 2, 4, 8), (1, 2, 4, 8))
def attention_with_tiled_heads(query, key, value):
    def tiled(heads):
        return heads[:, None].expand(1, 3, 2, 4, 8).reshape(1, 6, 4, 8)

    return F.scaled_dot_product_attention(query, tiled(key), tiled(value))


@program((2, 2, 4), (2, 3, 4), HIDDEN_ROW)
def attention_with_a_hidden_row(query, key, mask):
    bias = torch.zeros(2, 3).masked_fill(~mask, -torch.inf)
    return [F.scaled_dot_product_attention(query, key, key, m, scale=0.3) for m in (mask, bias)]


@program((N, 3, 4), (4, 5), (1, 4, 2), (4,))
def products(x, matrix, batch, vector):
    return x @ matrix, x @ batch, x @ vector, vector @ x.mT, F.linear(x, vector), x.mT @ x[:1]


@program((N, 3, 3), (3, 4), (1, 4))
def einsums(x, y, z):
    return (
        torch.einsum("bii,ij,bj->b", x, y, z),
        torch.einsum("...ij,jk", x, y),
        torch.einsum("bij,kl->ilb", x, z),
        torch.einsum("b...,b...->...", x, x),
    )


@program((2, 3, N), (4, 3, 4), (3, 2, 3))
def convolutions(x, even, turned):
    return F.conv1d(x, even, padding="same"), F.conv_transpose1d(x[0], turned, None, 2, 1, 1)


@program((N, 4, 3))
class TrainingNorms(nn.Module):
    def __init__(self):
        super().__init__()
        instance = nn.InstanceNorm1d(4, affine=True, track_running_stats=True)
        self.norms = nn.ModuleList([nn.BatchNorm1d(4), instance, nn.GroupNorm(2, 4), nn.RMSNorm(3)])

    def forward(self, x):
        return [norm(x) for norm in self.norms], F.group_norm(x.mT, 3)


@program((3, 8), (8,))
def half_precision(x, weight):
    x, weight = (x * 60).half(), weight.half()
    return F.rms_norm(x * 4, (8,), weight), F.softplus(x), x.norm(dim=1), x.logsumexp(0), F.silu(x)


@program((3, 4), (5, 4))
def autocast(x, weight):
    with torch.autocast("cpu", torch.bfloat16):
        y = F.linear(x, weight).relu() + torch.mm(x, weight.T)
        with torch.autocast("cpu", enabled=False):
            z = F.linear(x, weight)
        return y, z, F.cross_entropy(y, torch.arange(3)), torch.cat([y, z])


@program((1, 2, N), (1, 2, 3, N))
def interpolation_of_dynamic_sizes(line, image):
    return (
        F.interpolate(line, scale_factor=1.7),
        F.interpolate(line, scale_factor=1.5, mode="linear"),
        F.interpolate(line, size=5, mode="linear", align_corners=True),
        F.interpolate(image, size=(4, 5), mode="bicubic"),
        F.interpolate(image, scale_factor=2, mode="nearest-exact"),
    )


@program((1, 2, 3), (1, 2, 11, 14), (1, 1, 3, 2, 4))
def interpolation_by_fractions(line, image, volume):
    factors = (0.6, 1.2, 2.2)
    smooth = ("bilinear", "bicubic")
    return (
        [
            F.interpolate(line, scale_factor=f, mode=m)
            for f in factors
            for m in ("nearest", "linear")
        ],
        [
            F.interpolate(image, scale_factor=f, mode=m, antialias=True)
            for f in factors
            for m in smooth
        ],
        [F.interpolate(image, (3, 4), mode=m, antialias=True, align_corners=True) for m in smooth],
        [
            F.interpolate(volume, scale_factor=f, mode=m)
            for f in factors
            for m in ("nearest", "trilinear")
        ],
    )


@program((2, 3, N), (2, 5, 7))
def pooling_and_padding(x, image):
    pooled = (
        F.adaptive_max_pool2d(image, (3, 4), return_indices=True),
        F.max_pool1d(image, 3, 2, 1, ceil_mode=True),
    )
    return pooled, [F.pad(x, (2, 1), mode) for mode in ("circular", "reflect", "replicate")]


@program((3, N))
def shapes_of_dynamic_sizes(x):
    rolled = x.roll(2, 1), x.roll(-7, 1), x.roll(1)
    return rolled, x.repeat_interleave(2, 1), x.tril(1), torch.stack([x, -x], 1), x.unfold(1, 3, 2)


@program((4, 4), (N,))
def strided_writes(x, y):
    x.diagonal(1).mul_(2)
    x.as_strided((2, 2), (5, 2), 1).add_(1)
    y.unfold(0, 2, 2).neg_()
    return x + 1


@program((N,), (40,))
def searches(x, edges):
    edges = edges.sort().values
    found = torch.searchsorted(x.sort().values, edges)
    ties = tuple(x.round().sort(stable=True, descending=True))
    return (
        torch.bucketize(x, edges),
        torch.bucketize(edges[::3].clone(), edges, right=True),
        found,
        ties,
    )


@program((5, 2), torch.tensor([2, 0, 1, 3, 0]))
def sizes_from_data(x, counts):
    return (
        x.masked_select(x > 0),
        torch.where(x > 0),
        x.repeat_interleave(counts, 0),
        F.one_hot(counts, 4),
    )


@program((4, 3, 2), torch.tensor([[0, 2], [1, 1], [2, 0], [1, 2]]), (3,))
def cross_entropy(scores, labels, weights):
    options = {"weight": weights.abs(), "label_smoothing": 0.2}
    hard = F.cross_entropy(scores, labels, ignore_index=1, **options)
    return hard, F.cross_entropy(scores, scores.softmax(1), **options)


@program((4, 20))
def draws(x):
    dropped = F.dropout(x, 0.3), F.dropout1d(x, 0.5), F.alpha_dropout(x, 0.2, True)
    filled = x.clone().uniform_(2, 3), x.clone().normal_(1, 2), x.clone().bernoulli_(0.25)
    return dropped, filled, torch.rand_like(x), torch.normal(x, 2.0), torch.bernoulli(x.sigmoid())


@program((3,), (2, 2))
def lists(x, y):
    torch._foreach_lerp_([x, y], [x.sin(), y.cos()], 0.9)
    torch._foreach_addcdiv_([x, y], [x * 2, y * 3], [x.exp(), y.exp()], [0.5, -2.0])
    return (
        torch._foreach_norm([x, y]),
        torch._foreach_clamp_min([x, y], 0.1),
        torch._foreach_pow(2, [x]),
    )


def recurrent(layer, *inputs):
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer().requires_grad_(False)

        def forward(self, x):
            # These let PyTorch export a dynamic length. The export holds the operator whole.
            with register_lstm_while_loop_decomposition(), register_gru_while_loop_decomposition():
                return self.layer(x)

    return program(*inputs)(Network)


lstm_with_projection = recurrent(
    lambda: nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2), (3, 2, 3)
)
lstm_of_dynamic_length = recurrent(
    lambda: nn.LSTM(3, 4, batch_first=True, bidirectional=True), (2, N, 3)
)
gru_of_dynamic_length = recurrent(lambda: nn.GRU(3, 4, 2, bias=False), (N, 2, 3))
rnn = recurrent(lambda: nn.RNN(3, 4, nonlinearity="relu"), (3, 2, 3))
gru_cell = recurrent(lambda: nn.GRUCell(3, 4), (N, 3))
lstm_cell = recurrent(lambda: nn.LSTMCell(3, 4), (2, 3))
