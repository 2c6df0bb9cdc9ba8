"""Calls of seldom-used operators with dynamic sizes, odd arguments and extreme values."""

import itertools

import torch
import torch.nn.functional as F
from catalog import N, program
from torch import fft, linalg, special

aten = torch.ops.aten
INF, NAN = float("inf"), float("nan")
EXTREMES = torch.tensor([-INF, -2.5, -1.0, -0.0, 0.0, 0.25, 1.0, 3.0, INF, NAN])
TIES = torch.tensor([[2, 1, 2, 1, 2, 0], [1, NAN, 3, 3, 0, 1], [-INF, -INF, 0, INF, INF, 0]])
BOTH = (False, True)
REDUCTIONS = ("none", "mean", "sum")


@program(EXTREMES)
def special_functions(x):
    unary = special.sinc, special.ndtr, special.entr, special.logit, special.expit, torch.angle
    return (
        [function(x) for function in unary],
        [torch.logit(x, eps) for eps in (0.1, 0.6)],
        [(f(x[:, None], x), f(0, x), f(x, 2)) for f in (special.xlogy, special.xlog1py)],
    )


@program(torch.tensor([0, 5, 6]))
def bitwise_with_the_number_first(x):
    return [f(3, x) for f in (torch.bitwise_and, torch.bitwise_xor, torch.bitwise_left_shift)]


@program((N, 3), (N, 3), (3,))
def losses(x, y, weight):
    signs = y.sign()
    return [
        (
            F.mse_loss(x, y, reduction=how),
            F.smooth_l1_loss(x, y, reduction=how, beta=0.0),
            F.huber_loss(x, y, reduction=how, delta=0.4),
            F.binary_cross_entropy((x > 0).float(), y.sigmoid(), weight, reduction=how),
            F.binary_cross_entropy_with_logits(x * 99, y, weight, reduction=how, pos_weight=weight),
            F.kl_div(x, y.relu(), reduction=how),
            F.poisson_nll_loss(x.abs(), y.relu() * 3, False, True, reduction=how),
            F.margin_ranking_loss(x, y, signs, 0.3, reduction=how),
            F.cosine_embedding_loss(x, y, signs[:, 0], 0.1, reduction=how),
            F.triplet_margin_loss(x, y, x * y, swap=True, reduction=how),
            F.multi_margin_loss(x, y.argmax(1), 2, 0.7, weight, reduction=how),
        )
        for how in REDUCTIONS
    ]


@program((3, 4), torch.tensor([[3, 3, -1, 1], [-1, 0, 1, 2], [0, 1, 2, 3]]))
def repeated_and_missing_labels(x, labels):
    return [F.multilabel_margin_loss(x, labels, reduction=how) for how in REDUCTIONS]


@program((N, 3), (N, 1))
def distances(x, y):
    return F.cosine_similarity(x, y), F.cosine_similarity(x * 0, x), x.renorm(1, -1, 3.0)


@program((2, 4, 3))
def matrix_norms(x):
    choices = itertools.product((1, -1, INF, -INF, "fro"), ((0, 1), (-1, 0)), BOTH)
    return [linalg.norm(x, *choice) for choice in choices]


@program((2, 3, 3), (4,))
def powers(x, y):
    return [linalg.matrix_power(x, n) for n in (0, 1, 6)], linalg.vander(y), torch.vander(y, 3)


@program((3, N, 5))
def fourier_transforms(x):
    many = fft.fftn, fft.ifftn, fft.rfftn, fft.ihfftn
    spectrum = fft.rfft(x)
    return (
        [f(x, (4, 7), (1, 0), "ortho").flatten() for f in many],
        [f(x, dim=1, norm="forward") for f in (fft.ifft, fft.ihfft, fft.irfft, fft.hfft)],
        [f(spectrum, (2, 5), (0, 2)).flatten() for f in (fft.irfftn, fft.hfftn)],
        fft.fftshift(x),
        fft.ifftshift(x, 1),
    )


@program((1,))
def windows_and_frequencies(x):
    windows = torch.hann_window, torch.hamming_window, torch.blackman_window, torch.bartlett_window
    return (
        [window(*choice) for window in windows for choice in itertools.product((0, 1, 6), BOTH)],
        torch.hamming_window(5, False, 0.6, 0.3, dtype=torch.float64) * x,
        [f(n, 0.5) for f in (fft.fftfreq, fft.rfftfreq) for n in (4, 5)],
    )


@program((2, 40))
def spectrograms(x):
    window = torch.hamming_window(7)
    spectrogram = torch.stft(x, 8, 2, 7, window, return_complex=True)
    return (
        spectrogram,
        torch.stft(x[0], 8, None, 5, None, False, "reflect", True, False, True),
        aten.stft.center(x, 8, 3, 7, window, return_complex=True),
        [torch.istft(spectrogram, 8, 2, 7, window, length=n) for n in (None, 33)],
    )


@program(TIES)
def order_statistics_with_ties(x):
    shares = torch.tensor([0.0, 0.3, 0.5, 1.0])
    ways = "linear", "lower", "higher", "nearest", "midpoint"
    quantiles = torch.quantile, torch.nanquantile
    return (
        (*x.median(1), *x.nanmedian(0, True), x.median(), x.nanmedian(), x.kthvalue(6).values),
        [f(x, shares, 1, True, interpolation=way) for f in quantiles for way in ways],
        (*x.cummax(1), *x.cummin(1), x.logcumsumexp(1), x.histc(4, 0, 2)),
    )


@program((3, N))
def statistics(x):
    return x.quantile(0.4, keepdim=True), *x.median(1)


@program(torch.tensor([1, 4, 1]), (3,))
def counts(x, weights):
    return x.bincount(), x.bincount(weights, 7)


@program((2, 5, 4), (5,))
def calculus(y, steps):
    x = (steps.abs() + 0.5).cumsum(0)
    choices = itertools.product((0.5, (x,)), (1, 2))
    return (
        [torch.gradient(y, spacing=by, dim=1, edge_order=order) for by, order in choices],
        torch.trapezoid(y, x, dim=1),
        torch.cumulative_trapezoid(y, y[0], dim=-2),
    )


@program((5, 3), torch.tensor([1, 4, 4, 0, 2, 4]), torch.tensor([0, 0, 1, 3, 6]))
def empty_and_padded_bags(table, indices, offsets):
    choices = itertools.product(("sum", "mean", "max"), BOTH, (None, -1))
    return [
        F.embedding_bag(
            indices, table, offsets, mode=mode, include_last_offset=last, padding_idx=at
        )
        for mode, last, at in choices
    ]


@program((2, 2, 3, 1, 4), (2, 3, 4))
def sampled_volumes(x, theta):
    choices = itertools.product(("bilinear", "nearest"), ("zeros", "border", "reflection"), BOTH)
    grid = F.affine_grid(theta, (2, 2, 1, 3, 4), align_corners=False)
    flat = F.affine_grid(theta[:, :2, :3], (2, 1, 3, x.shape[-1]), align_corners=True)
    return grid, flat, [F.grid_sample(x, grid, *choice) for choice in choices]


@program((3, 2), (4,))
def sequences(y, z):
    return (
        torch.nn.utils.rnn.pad_sequence([y, y[:1]], padding_value=2.0, padding_side="left"),
        [torch.combinations(z, *choice) for choice in itertools.product((1, 3, 5), BOTH)],
        aten.range.step(1, 3, 0.5),
        aten._dim_arange(y, 0),
    )


@program((2, 9), torch.tensor([0.1, 0.03]), torch.tensor([3, -2], dtype=torch.int32))
def fake_quantization(x, scales, zeros):
    return (
        torch.fake_quantize_per_tensor_affine(x, scales[:1], zeros[:1], 0, 15),
        torch.fake_quantize_per_channel_affine(x, scales, zeros, 0, -8, 7),
    )


@program((N, 3), (N, 3))
def backward_operators(grad, x):
    plain = aten.sigmoid_backward, aten.tanh_backward, aten.silu_backward, aten.mish_backward
    return (
        [backward(grad, x) for backward in plain],
        [aten.gelu_backward(grad, x, approximate=form) for form in ("none", "tanh")],
        [aten.elu_backward(grad, 0.5, 2, 3, is_result, x) for is_result in BOTH],
        aten.threshold_backward(grad, x, 0.2),
        aten.hardtanh_backward(grad, x, -0.5, 1),
        aten.leaky_relu_backward(grad, x, 0.1, False),
        aten.softplus_backward(grad, x, 2, 1),
        aten._log_softmax_backward_data(grad, x, 0, torch.float32),
        aten.select_backward(grad[0], [2, 3], 0, -1),
        aten.slice_backward(grad[0], [7], 0, 1, 99, 2),
        aten.diagonal_backward(grad[0], [3, 4], 1, 0, 1),
    )
