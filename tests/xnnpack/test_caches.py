"""Attention over a cache reads only the keys that its mask shows, with the same result."""

import pytest
import torch
from delegated import Module, cases, check, outside
from torch.export import Dim
from torch.nn import functional

CAPACITY = 64
LEAST = torch.finfo(torch.float32).min
TRIANGLE = torch.ones(CAPACITY, CAPACITY).tril()


def columns():
    return torch.arange(CAPACITY)


def window(p, width):
    return (columns() <= p[:, None]) & (columns() > p[:, None] - width)


BANDS = {
    "causal": lambda m, p: columns() <= p[:, None],
    "negated": lambda m, p: ~(columns()[None, None, None] > p[None, None, :, None]),
    "narrow window": lambda m, p: window(p, 4),
    "wide window": lambda m, p: window(p, 40),
    "distance": lambda m, p: (p[:, None] - columns() >= 0) & (p[:, None] - columns() < 5),
    "looks ahead": lambda m, p: columns() < p[:, None] + 3,
    "first query sees nothing": lambda m, p: columns() < p[:, None],
    "window that may be empty": lambda m, p: window(p - 2, 3),
    "rows of a triangle": lambda m, p: m.triangle[p],
    "rows of a band": lambda m, p: m.band.index_select(0, p),
}
LOOK_ALIKES = {
    "padding": lambda m, p: (columns() <= p[:, None]) & m.padding,
    "sink": lambda m, p: window(p, 4) | (columns() < 2),
    "sees the future": lambda m, p: columns() >= p[:, None],
    "reversed": lambda m, p: columns().flip(0) <= p[:, None],
    "every other": lambda m, p: columns() % 16 <= p[:, None],
    "triangle with a hole": lambda m, p: m.holed[p],
    "columns of a triangle": lambda m, p: m.triangle[:, p].T,
}


def repeated(x):
    return x.repeat_interleave(3, 1)


def scores(q, k):
    return q @ repeated(k).mT / 4


SPELLINGS = {
    "operator": lambda q, k, v, mask: functional.scaled_dot_product_attention(
        q, k, v, mask, enable_gqa=True
    ),
    "bias": lambda q, k, v, mask: (
        (scores(q, k) + torch.where(mask, 0.0, LEAST)).softmax(-1) @ repeated(v)
    ),
    "masked_fill": lambda q, k, v, mask: (
        scores(q, k).masked_fill(~mask, LEAST).softmax(-1) @ repeated(v)
    ),
}


def check_steps(mask, attend, batch=1, is_dynamic=True, heads_first=True, dtype=torch.float32):
    """The cache starts full, so a wrong row shows. Positions jump, step back and reach the end."""

    def step(m, q, new, p):
        if heads_first:
            k, v = m.keys.index_copy_(2, p, new), m.values.index_copy_(2, p, new.sin())
        else:
            m.keys[:, p], m.values[:, p] = new.transpose(1, 2), new.sin().transpose(1, 2)
            k, v = m.keys.transpose(1, 2), m.values.transpose(1, 2)
        return attend(q, k, v, mask(m, p))

    def inputs(*positions):
        q, new = (torch.randn(batch, heads, len(positions), 16).to(dtype) for heads in (6, 2))
        return q, new, torch.tensor(positions)

    sizes = (batch, 2, CAPACITY, 16) if heads_first else (batch, CAPACITY, 2, 16)
    holed = TRIANGLE.bool()
    holed[20, 3] = False
    model = Module(
        step,
        keys=torch.randn(sizes).to(dtype),
        values=torch.randn(sizes).to(dtype),
        triangle=TRIANGLE.bool(),
        band=TRIANGLE.triu(-5).bool(),
        holed=holed,
        padding=columns() != 1,
    )
    calls = [(0, 1, 2), (3,), (20, 21), (5,), (0,), (62, 7, 12), (63,)]
    calls = calls if is_dynamic else [call[:1] for call in calls]
    length = Dim("length", max=8)
    tolerance = 1e-4 if dtype == torch.float32 else 2e-2
    return check(
        model,
        *inputs(*calls[0]),
        shapes=({2: length}, {2: length}, {0: length}) if is_dynamic else None,
        others=[inputs(*call) for call in calls[1:]],
        rtol=tolerance,
        atol=tolerance,
    )


def fusions(lowered):
    report = next(p for p in lowered.diagnostics["passes"] if p["name"] == "fuse")
    return [remark["code"] for remark in report["remarks"]]


def follows_position(lowered):
    return "cached_attention" in fusions(lowered)


@pytest.mark.parametrize("attend", **cases(SPELLINGS))
@pytest.mark.parametrize("mask", **cases(BANDS))
def test_a_band(mask, attend):
    assert follows_position(check_steps(mask, attend))


@pytest.mark.parametrize("mask", **cases(LOOK_ALIKES))
def test_a_look_alike_reads_the_whole_cache(mask):
    assert not follows_position(check_steps(mask, SPELLINGS["bias"]))


def test_a_mild_bias_hides_nothing():
    def attend(q, k, v, mask):
        return (scores(q, k) + torch.where(mask, 0.0, -5.0)).softmax(-1) @ repeated(v)

    assert not follows_position(check_steps(BANDS["causal"], attend))


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("batch", [1, 2])
def test_the_filled_rows_are_not_copied(batch, is_dynamic):
    lowered = check_steps(BANDS["causal"], SPELLINGS["operator"], batch, is_dynamic)
    assert follows_position(lowered)
    assert not {"slice_copy", "index_select", "bmm", "mm", "_softmax"} & set(outside(lowered))


def test_each_sequence_has_its_own_position():
    def mask(m, p):
        return columns() <= torch.stack([p, p // 2])[:, None, :, None]

    assert follows_position(check_steps(mask, SPELLINGS["operator"], batch=2))


@pytest.mark.parametrize("mask", ["causal", "narrow window"])
@pytest.mark.parametrize("options", [{"heads_first": False}, {"dtype": torch.float16}])
def test_other_caches(mask, options):
    assert follows_position(check_steps(BANDS[mask], SPELLINGS["operator"], **options))


@pytest.mark.parametrize("part", [-1, slice(-1, None), slice(1, None, 2)])
def test_only_the_logits_that_are_used_are_computed(part):
    model = Module(lambda m, x: m.head(x).tanh()[:, part], head=torch.nn.Linear(16, 1024))
    shapes = ({1: Dim("length", min=4, max=64)},)
    others = [(torch.randn(2, 9, 16),)]
    lowered = check(model, torch.randn(2, 6, 16), shapes=shapes, others=others)
    assert lowered.plan["arena_bytes"] < 2 * 64 * 1024 * 4


ENDS = {
    "layer norm": lambda h: functional.layer_norm(h, (16,)),
    "RMS norm": lambda h: functional.rms_norm(h, (16,)),
    "softmax of a row": lambda h: h.softmax(2),
    "softmax over the tokens": lambda h: h.softmax(1),
    "centered over the tokens": lambda h: h - h.mean(1, keepdim=True),
    "scaled by the position": lambda h: h * torch.arange(h.size(1))[:, None],
}


@pytest.mark.parametrize("part", [0, slice(-1, None)])
@pytest.mark.parametrize("norm", **cases(ENDS))
def test_last_block_computes_only_the_tokens_that_are_used(norm, part):
    def forward(m, x):
        h = x + m.mix(x)
        return (h + m.down(m.up(norm(h)).relu()))[:, part]

    widths = {"mix": (16, 16), "up": (16, 512), "down": (512, 16)}
    model = Module(forward, **{name: torch.nn.Linear(*each) for name, each in widths.items()})
    shapes = ({1: Dim("length", min=4, max=64)},)
    others = [(torch.randn(2, 9, 16),)]
    lowered = check(model, torch.randn(2, 6, 16), shapes=shapes, others=others)
    assert "used_rows" in fusions(lowered)
