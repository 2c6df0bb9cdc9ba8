"""Operators for which the runtime has no kernel, beside PyTorch on ordinary and on edge values."""

import pytest
import torch
import torch.nn.functional as F
from device import Module, check, export, lower, run, wave
from test_values import INF, NAN, each, outcomes
from torch.export import Dim

DELEGATES = pytest.mark.parametrize(
    "flags", [(), ("--delegate", "xnnpack")], ids=["none", "xnnpack"]
)


def targets(top, *sizes):
    return (wave(*sizes).abs() * 1000).long() % top


# ---- Scatters ----


def reductions(modes, reduce):
    cases = [(mode, own) for mode in modes for own in (True, False)]
    return lambda *inputs: [reduce(*inputs, mode, own) for mode, own in cases]


SCATTERS = reductions(
    ("sum", "mean", "prod", "amax", "amin"),
    lambda x, index, source, mode, own: x.scatter_reduce(0, index, source, mode, include_self=own),
)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64, torch.uint8])
def test_scatter_reduce(dtype):
    x, source = wave(7, 4).to(dtype), wave(12, 5).flip(0).to(dtype)
    odd = source.clone()
    if dtype.is_floating_point:
        odd[0], odd[3], odd[4, :2] = NAN, INF, -INF
    inputs = (x, targets(6, 11, 3), source)
    loose = {"rtol": 1e-2, "atol": 1e-2} if dtype == torch.float16 else {}
    check(SCATTERS, inputs, others=[(x, inputs[1], odd)], **loose)


def test_scatter_reduce_of_few_elements():
    rows = Dim("rows", max=20)
    calls = [(wave(5, 2), targets(5, n, 2), wave(n, 2)) for n in (9, 0, 1, 20)]
    check(SCATTERS, calls[0], shapes=(None, {0: rows}, {0: rows}), others=calls[1:])
    check(SCATTERS, (wave(), torch.tensor(0), wave() + 1))


def test_index_reduce():
    model = reductions(
        ("mean", "prod", "amax", "amin"),
        lambda x, index, source, mode, own: x.index_reduce(
            1, index, source, mode, include_self=own
        ),
    )
    check(model, (wave(2, 5, 3), targets(4, 9).int(), wave(2, 9, 3)))


def test_fold():
    model = each(
        lambda x: F.fold(x, (9, 7), (3, 2), stride=2),
        lambda x: F.fold(x[0], (5, 6), (2, 3), dilation=(3, 1), padding=(1, 2), stride=(1, 3)),
        lambda x: F.fold(x.half(), (5, 4), 2).float().round(decimals=1),
    )
    odd = wave(2, 12, 12)
    odd[0, 3, 4], odd[0, 7, 0] = INF, NAN
    check(model, (wave(2, 12, 12).round(),), others=[(odd.round(),)])


def test_fold_into_a_dynamic_image():
    def model(x):
        return F.fold(F.unfold(x, 3, padding=1), x.shape[2:], 3, padding=1)

    shapes = ({2: Dim.DYNAMIC(max=12), 3: Dim.DYNAMIC(max=12)},)
    check(model, (wave(2, 2, 6, 5),), shapes=shapes, others=[(wave(2, 2, 3, 11),)])


# ---- Masks ----


def assigned(x, mask, values):
    y = x.clone()
    y[mask] = values
    return y


@DELEGATES
def test_long_masks_are_read_once(flags):
    model = each(
        lambda x: x[x > 1].sort()[0],
        lambda x: x[x > 1] + x.cos()[x > 1],
        lambda x: x[:, x[0, :, 0] > 1],
        lambda x: x[..., x[0] > 1],
        lambda x: assigned(x, x > 1, x[0, 0, 0]),
        lambda x: assigned(x, (slice(None), x[0, :, 0] > 1), x[0, 0]),
        lambda x: assigned(x, x > 1, x[x > 1] * 2),
    )
    x = wave(2, 100, 3)
    single = torch.zeros_like(x).index_put((torch.tensor(0),) * 3, torch.tensor(2.0))
    lowered = check(model, (x,), *flags, others=[(x - 9,), (x + 9,), (single,)])
    assert "nonzero" in lowered.kernels


# ---- Products ----


@DELEGATES
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 2, "stride": 2},
        {"kernel_size": (3, 2, 1), "stride": (2, 1, 3), "padding": (2, 1, 0), "groups": 2},
        {
            "kernel_size": 3,
            "stride": 3,
            "output_padding": (2, 0, 1),
            "dilation": (2, 1, 2),
            "padding": 1,
        },
    ],
)
def test_transposed_convolution_in_three_dimensions(options, flags):
    model = Module(lambda m, x: m.up(x), up=torch.nn.ConvTranspose3d(4, 6, **options))
    check(model, (wave(2, 4, 3, 4, 5),), *flags)
    shapes, others = ({2: Dim("depth", min=3, max=6)},), [(wave(2, 4, 6, 4, 5),)]
    check(model, (wave(2, 4, 3, 4, 5),), *flags, shapes=shapes, others=others)


def ends(*offsets):
    return torch.tensor(offsets, dtype=torch.int32)


def test_grouped_products_of_each_rank():
    def model(rows, stack, offsets):
        turned = stack.transpose(1, 2)
        return (
            torch._grouped_mm(rows, turned, offsets),
            torch._grouped_mm(stack, rows.T, offsets),
            torch._grouped_mm(rows.T, rows, offsets),
            torch._grouped_mm(stack, turned),
        )

    operands = (wave(32, 16).bfloat16(), wave(3, 8, 16).bfloat16())
    check(model, (*operands, ends(8, 24, 32)), others=[(*operands, ends(0, 32, 32))])


@torch.library.custom_op("transformers::grouped_mm_fallback", mutates_args=())
def grouped(input: torch.Tensor, weight: torch.Tensor, offs: torch.Tensor) -> torch.Tensor:
    experts = torch.searchsorted(offs, torch.arange(len(input)), right=True)
    return (input[:, None] @ F.pad(weight, (0, 0, 0, 0, 0, 1))[experts])[:, 0]


grouped.register_fake(lambda input, weight, offs: input.new_empty(input.shape[0], weight.shape[2]))


@DELEGATES
def test_experts_with_no_tokens(flags):
    def model(m, x, offsets):
        hidden = F.silu(grouped(x, m.up.transpose(1, 2), offsets))
        return grouped(hidden, m.down.transpose(1, 2), offsets) + m.shared(x)

    parts = {
        "up": wave(4, 48, 32) / 9,
        "down": wave(4, 32, 48) / 9,
        "shared": torch.nn.Linear(32, 32),
    }
    calls = [
        (wave(9, 32), ends(2, 5, 6, 9)),
        (wave(2, 32), ends(0, 0, 2, 2)),
        (wave(16, 32), ends(16, 16, 16, 16)),
        (wave(5, 32), ends(0, 1, 1, 3)),
    ]
    shapes = ({0: Dim("tokens", max=16)}, None)
    loose = {"atol": 1e-4, "rtol": 1e-4}
    lowered = check(Module(model, **parts), calls[0], *flags, shapes=shapes, others=calls, **loose)
    assert ("mm" in lowered.kernels) == (not flags)


# ---- Random numbers ----


def test_multinomial_follows_its_weights():
    weights = torch.tensor([0, 1, 0, 3, 4, 0.0])
    model = each(
        lambda w: w.expand(4000, 6).multinomial(1),
        lambda w: w.multinomial(4000, replacement=True),
        lambda w: w.expand(2, 6).multinomial(2000, replacement=True),
        lambda w: (w / torch.empty(4000, 6).exponential_(2)).argmax(1),
        lambda w: w.expand(4000, 6).multinomial(3),
    )
    [[*draws, distinct]] = run(lower(export(model, (weights,))), [("forward", (weights,))])
    for drawn in (*draws, distinct[:, 0]):
        shares = drawn.flatten().bincount(minlength=6) / 4000
        assert (shares[weights == 0] == 0).all()
        torch.testing.assert_close(shares, weights / 8, rtol=0, atol=0.06)
    assert (distinct.sort().values == torch.tensor([1, 3, 4])).all()


def test_multinomial_rejects_what_pytorch_rejects():
    calls = [(torch.tensor(w),) for w in ([0.0, 2], [0.0, 0], [-1.0, 2], [NAN, 1], [INF, 1])]
    found = outcomes(lambda w: w.multinomial(1), calls[0], calls)
    assert found == [[torch.tensor([1])], None, None, None, None]


# ---- Special functions ----

SPECIAL = "erfc erfcx erfinv ndtri log_ndtr gammaln digamma i0 i0e i1 i1e".split()


@pytest.mark.parametrize(("dtype", "rtol"), [(torch.float32, 2e-7), (torch.float64, 1e-10)])
@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions(name, dtype, rtol):
    small = torch.logspace(-37, 0, 150, dtype=torch.float64)
    x = torch.cat([small, 1 - small, 1 / small, torch.arange(480) / 16, wave(200).double() / 3])
    x = torch.cat([x, -x, torch.tensor([INF, -INF, NAN])]).to(dtype)
    if name == "digamma":  # PyTorch loses digits beside this pole.
        x = x[~((x + 1).abs() < 1e-3) | (x == -1)]
    function = getattr(torch.special, name)
    [[actual]] = outcomes(function, (x,), [(x,)])
    atol = 1e-12 if name in ("gammaln", "digamma") else 1e-44
    expected = function(x.double()).to(dtype)
    torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=True)


def test_functions_of_constants_are_folded():
    names = "tan asin acos atan sinh cosh asinh acosh atanh log2 log10".split()
    names += "sign isnan isinf erfinv erfc lgamma i0".split()

    def model(m, x):
        return x * torch.stack(
            [*(getattr(torch, name)(m.points).float() for name in names), m.points.atan2(-m.points)]
        )

    points = torch.tensor([-INF, -1.5, -1, -0.0, 0.3, 1, 7, NAN])
    assert check(Module(model, points=points), (wave(8),)).kernels == ["mul"]


# ---- Complex numbers ----


def on_complex(*functions):
    def model(p, q):
        results = each(*functions)(torch.complex(p, q), torch.polar(q.abs(), p))
        return [torch.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in results]

    return model


@DELEGATES
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_complex_arithmetic(dtype, flags):
    model = on_complex(
        lambda z, w: z * w + (2 - 1j) * z.real - w / 3,
        lambda z, w: torch.sub(1j, z, alpha=2) - z.imag,
        lambda z, w: z / w,
        lambda z, w: z.real / w + 2j / z,
        lambda z, w: z.abs() * torch.exp(1j * z.angle()),
        lambda z, w: z.exp() - w * z.conj(),
        lambda z, w: z.log(),
        lambda z, w: z.sqrt() + z.sgn(),
        lambda z, w: z**2 + z**0.3 + z**0 + 2**z,
        lambda z, w: z @ w.T,
        lambda z, w: (z == w) | (z != 1) & z.bool(),
        lambda z, w: z.to(torch.complex128) + z.float(),
    )
    p, q = wave(3, 4).to(dtype), wave(4, 3).T.to(dtype).contiguous()
    axes = (p.round() % 2 * p, q.round() % 2 * q)
    check(model, (p, q), *flags, others=[axes], rtol=1e-4, atol=1e-5)


def test_complex_moves():
    model = on_complex(
        lambda z, w: torch.cat([z, w, z.real], 1).flip(0).roll(1, 1),
        lambda z, w: F.pad(z, (1, -1), value=2.0).repeat(2, 1),
        lambda z, w: torch.where(z.real > 0, z, 1j).masked_fill(z.imag > 1, 2 - 1j),
        lambda z, w: z.sum(0) + w.mean() + z.cumsum(1) + torch.full((4,), 1 + 2j),
        lambda z, w: z[torch.tensor([2, 0])][:, torch.tensor([1, -1])],
        lambda z, w: assigned(torch.zeros_like(z), (slice(None), slice(1, 3)), w[:, :2]),
        lambda z, w: z[z.real > 0],
    )
    check(model, (wave(3, 4), wave(3, 4).flip(1)))


@pytest.mark.parametrize("sizes", [(4, 6), (3, 5), (2, 1)])
def test_complex_transforms(sizes):
    model = on_complex(
        lambda z, w: torch.fft.fft(z.real),
        lambda z, w: torch.fft.ifft2(z.real),
        lambda z, w: torch.fft.fft(z, 7, 0, "ortho"),
        lambda z, w: torch.fft.ifft2(torch.fft.fftshift(torch.fft.fft2(z)) * w),
    )
    check(model, (wave(*sizes), wave(*sizes).flip(1)), rtol=1e-4, atol=1e-4)


@DELEGATES
def test_a_vocoder_head(flags):
    def model(m, size, phase):
        spectra = (size * (phase.cos() + 1j * phase.sin()), size * torch.exp(phase * 1j))
        return [torch.istft(spectrum, 16, 4, window=m.window) for spectrum in spectra]

    frames = {2: Dim.DYNAMIC(max=40)}
    calls = [(wave(2, 9, n).exp(), wave(2, 9, n)) for n in (10, 4, 40)]
    head = Module(model, window=torch.hann_window(16))
    check(head, calls[0], *flags, others=calls, shapes=(frames, frames), rtol=1e-4, atol=1e-4)


# ---- Quantized weights ----


def test_a_weight_is_quantized_per_channel_ahead():
    import torch.ao.quantization.fx._decomposed

    def model(m, x):
        ops, settings = (
            torch.ops.quantized_decomposed,
            (m.scales, m.zeros, 0, -127, 127, torch.int8),
        )
        return F.linear(
            x, ops.dequantize_per_channel(ops.quantize_per_channel(m.weight, *settings), *settings)
        )

    parts = {"weight": wave(4, 6), "scales": wave(4).abs() / 100, "zeros": torch.arange(4)}
    assert "round" not in check(Module(model, **parts), (wave(2, 6),)).kernels
