"""Values and sizes on which a kernel of the runtime differs from PyTorch's, or aborts."""

import pytest
import torch
import torch.nn.functional as F
from device import Module, check, export, isolated, lower, wave
from executorch.runtime import Runtime
from torch.export import Dim
from torch.utils._pytree import tree_leaves

NAN, INF = float("nan"), float("inf")


def each(*functions):
    return lambda *inputs: [function(*inputs) for function in functions]


def outcomes(model, example, calls, shapes=None):
    """For each call on one loaded method, its results, or None for an error. An abort fails."""
    file = lower(export(model, example, shapes)).file

    def work():
        program = Runtime.get().load_program(file)
        method = program.load_method("forward")
        found = []
        for call in calls:
            try:
                found.append([result.clone() for result in method.execute(list(call))])
            except RuntimeError:
                found.append(None)
        return found

    return isolated(work)


# ---- Sums ----


def ramp(x, dim):
    return torch.linspace(-1, 2, x.shape[dim], dtype=x.dtype)


NORMS = each(
    lambda x: F.layer_norm(x, x.shape[-1:], ramp(x, -1), ramp(x, -1)),
    lambda x: torch.native_layer_norm(x, x.shape[1:], None, None, 1e-5),
    lambda x: F.group_norm(x, 2, ramp(x, 1), ramp(x, 1)),
    F.instance_norm,
    lambda x: F.batch_norm(x, None, None, ramp(x, 1), None, training=True),
)


@pytest.mark.parametrize("x", [torch.full((2, 4, 96, 96), 0.9), wave(2, 4, 5, 14) + 1000])
def test_norms_of_flat_and_bright_images(x):
    [actual] = outcomes(NORMS, (x,), [(x,)])
    exact = tree_leaves(NORMS(x.double()))
    torch.testing.assert_close(actual, exact, rtol=1e-4, atol=1e-4, check_dtype=False)


def test_doubles_keep_their_digits():
    model = each(
        NORMS,
        lambda x: x.sum(1),
        lambda x: x.sum(-1, True),
        lambda x: x % -0.7,
        lambda x: x > x.float(),
        lambda x: F.interpolate(x, (7, 9), mode="bilinear"),
        lambda x: F.adaptive_avg_pool2d(x, (3, 4)),
    )
    check(model, (wave(2, 4, 5, 14).double() / 7,), rtol=1e-12, atol=1e-12)


def test_sums_of_integers_are_exact():
    model = each(lambda x: x.sum(0), lambda x: x.sum(-1), lambda x: x.int().sum(1, dtype=torch.int))
    check(model, (torch.arange(12).view(3, 4) * 32003**2 + 1,))


def test_a_million_terms():
    model = each(
        torch.sum,
        torch.mean,
        torch.linalg.vector_norm,
        lambda x: x.sum(1),
        lambda x: x.T.mean(0),
        lambda x: x.std(1),
        lambda x: x.cumsum(1),
        lambda x: x.softmax(1) * 1e6,
        lambda x: x.log_softmax(1),
        lambda x: x.logsumexp(1),
    )
    x = torch.full((2, 1 << 20), 0.7)
    x[1, 0] = 17
    [actual] = outcomes(model, (x,), [(x,)])
    torch.testing.assert_close(actual, model(x.double()), rtol=1e-5, atol=1e-5, check_dtype=False)


def test_halves_are_added_as_floats():
    def model(x, segments):
        return x.new_zeros(1, 2).scatter_add(1, segments, x), x.T.expand(-1, 2).log_softmax(0)

    check(model, (torch.ones(1, 4096).half(), torch.zeros(1, 4096, dtype=torch.int64)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_products_of_halves_are_taken_in_float32(dtype):
    """The optimized kernels would be right anyway, so this also looks at the plan."""
    weight = (wave(2048, 2049) > 0).to(dtype)
    model = Module(lambda self, x: x @ self.weight, weight=weight)
    lowered = check(model, (torch.ones(2, 2048, dtype=dtype),))
    assert lowered.kernels.count("_to_copy") > 2
    assert lowered.plan["constant_bytes"] < 1.1 * weight.nbytes
    assert lowered.plan["arena_bytes"] < weight.nbytes


def test_windows_of_a_long_signal():
    check(lambda x: F.adaptive_avg_pool1d(x, 9973), (wave(1, 1, 40009),), rtol=1e-5, atol=1e-5)


def test_variance_with_no_degree_of_freedom():
    check(each(lambda x: x.var(0, correction=3), lambda x: x.var(1, correction=3)), (wave(2, 5),))


# ---- Single elements ----


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_alpha_beside_one_element(dtype):
    model = each(
        lambda x, y: torch.add(x, y, alpha=0.5),
        lambda x, y: torch.sub(x, y, alpha=3),
        lambda x, y: torch.lerp(x.mean(), y, 0.25),
        lambda x, y: torch.addcmul(x, y, y, value=2),
    )
    y, shapes = wave(8, dtype=dtype), ({0: Dim("n", min=1, max=4)}, None)
    others = [(wave(1, 1, dtype=dtype), y)]
    check(model, (wave(3, 1, dtype=dtype), y), shapes=shapes, others=others, rtol=2e-3, atol=2e-3)


def test_division_by_one_number_is_exact():
    model = each(
        lambda x, y: x / 41,
        lambda x, y: x / y,
        lambda x, y: torch.div(x, 41, rounding_mode="trunc"),
    )
    check(model, (torch.arange(64.0) * 41, torch.tensor(41.0)), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_extreme_floats(dtype):
    model = each(
        torch.sign,
        lambda x: 1 / x.abs(),
        *(lambda x, f=f: f(x, 0.1) for f in (torch.eq, torch.le, torch.gt)),
        lambda x: x == torch.tensor(0.1, dtype=torch.float64),
        lambda x: x < 1e9,
        lambda x: x.float() ** 0.5,
        lambda x: x.float() ** -0.5,
    )
    check(model, (torch.tensor([NAN, INF, -INF, -0.0, 0.1, -2], dtype=dtype),))


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.int8, torch.uint8])
def test_shifts_beyond_the_width(dtype):
    counts = torch.tensor([-1, 0, 7, 8, 31, 32, 63, 64, 100]).to(dtype)
    model = each(torch.bitwise_left_shift, torch.bitwise_right_shift)
    check(model, (torch.tensor([[-77], [77]]).to(dtype), counts))


def test_integers_are_whole_already():
    check(each(torch.floor, torch.ceil, torch.trunc), (torch.tensor([2**24 + 1, -(2**53) - 1]),))


def test_a_tensor_with_no_dimension_is_narrowed():
    model = each(torch.maximum, torch.lt, torch.floor_divide)
    check(model, (torch.tensor([1, 100, 255], dtype=torch.uint8), torch.tensor(300)))


def test_the_least_integer_over_minus_one():
    x, y = torch.tensor([-(2**63), 7, 7]), torch.tensor([-1, -1, -2])
    [[quotient, remainder]] = outcomes(lambda x, y: (x // y, x % y), (x, y), [(x, y)])
    assert quotient.tolist() == [-(2**63), -7, -4]
    assert remainder.tolist() == [0, 0, -1]


def test_floats_become_bytes_through_int64():
    """Only arm64 shows the difference, so this also looks at the kernels."""
    lowered = check(lambda x: x.to(torch.uint8), (torch.tensor([-3.0, 2.5, 300.0]),))
    assert lowered.kernels.count("_to_copy") == 2


def test_cat_of_equally_wide_dtypes():
    check(lambda x: torch.cat([x, x.int(), x.half()]), (wave(5),))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_nan_through_pools(dtype):
    x = wave(1, 2, 8, 9, dtype=dtype)
    x.view(-1)[5::7] = NAN
    model = each(
        lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
        lambda x: F.max_pool1d(x[0], 2),
        lambda x: F.max_pool2d(x[..., :1], 2, 1, 1, dilation=2),
        lambda x: F.adaptive_max_pool2d(x, (4, 3)),
        lambda x: F.avg_pool2d(x, 2),
    )
    check(model, (x,))


def test_repairs_at_sizes_that_are_multiples():
    model = each(lambda x: F.max_pool2d(x, 2), lambda x: F.group_norm(x, 1))
    shapes = ({2: 2 * Dim("h", min=2, max=9) + 1, 3: 3 * Dim("w", min=2, max=9)},)
    check(model, (wave(1, 2, 7, 9),), shapes=shapes, others=[(wave(1, 2, 11, 6),)])


# ---- No rows, and one ----

ON_ROWS = {
    "products": lambda x: (x.T @ x, x @ x.T, x.T[None] @ x[None], torch.addmm(wave(6), x.T, x)),
    "extremes": lambda x: (x.amax(1), x.amin(1, True), *x.max(1), x.argmin(1), x.logsumexp(1)),
    "sums": lambda x: (x.sum(0), x.mean(0), x.mean(1), x.prod(0), x.cumsum(0), x.var(0), x.any(0)),
    "joins": lambda x: (torch.cat([x, x[:, :1]], 1), torch.stack([x, x], 2), torch.cat([x, x])),
    "joins of dynamic sizes": lambda x: torch.cat([x @ x.T, x], 1),
    "sorts": lambda x: (*x.sort(0), *x.sort(1), *x.topk(2), x.flatten().argsort()),
    "softmax": lambda x: (x.softmax(0), x.softmax(1), x.log_softmax(0), x.log_softmax(1)),
    "norms": lambda x: (F.layer_norm(x, [6]), F.group_norm(x, 2), F.rms_norm(x, [6])),
    "batch norm": lambda x: F.batch_norm(x, wave(6), torch.ones(6)),
    "convolution": lambda x: F.conv1d(x[:, None], wave(2, 1, 3)),
    "transposed convolution": lambda x: F.conv_transpose1d(x[:, None], wave(1, 2, 3), wave(2), 2),
    "pools": lambda x: (F.max_pool1d(x[:, None], 2), F.avg_pool1d(x[:, None], 2)),
    "adaptive pool": lambda x: F.adaptive_avg_pool1d(x[:, None], 4),
    "nearest": lambda x: F.interpolate(x[:, None, None], scale_factor=2),
    "bilinear": lambda x: F.interpolate(x[:, None, None], (2, 9), mode="bilinear"),
    "padding": lambda x: (F.pad(x, (1, 1, 1, 1)), F.pad(x.T, (1, 1)), F.pad(x.T, (0, 0, 1, 1))),
    "reflection": lambda x: [F.pad(x[:, None], (1, 2), mode) for mode in ("reflect", "replicate")],
    "moves": lambda x: (x.flip(0), x.roll(1, 0), x.tril(), x[:, 2], x[:, ::2], x.T.contiguous()),
    "repeats": lambda x: (x.repeat(2, 2), x[:, :1].expand(-1, 3) + 1, x.unfold(1, 2, 2) + 1),
    "broadcasts": lambda x: (x + wave(6), x * x[:, :1], x / x[:, :1], x.where(x > 0, 1), x <= 1),
    "activations": lambda x: (F.gelu(x), F.elu(x), x.exp(), x.sigmoid(), x.half()),
    "lookups": lambda x: (x[:, torch.arange(2)], F.embedding((x > 0).long(), wave(2, 3))),
    "gathers": lambda x: (x.gather(1, (x > 0).long()), x.index_select(1, torch.arange(2))),
    "scatters": lambda x: (
        x.scatter(1, (x[:, :1] > 0).long(), 2),
        wave(2, 6).scatter_add(0, (x > 0).long(), x),
        wave(2, 6).index_add(0, (x[:, 0] > 0).long(), x),
    ),
    "distances": lambda x: (torch.cdist(x, wave(3, 6)), torch.cdist(wave(3, 6), x, 1)),
    "attention": lambda x: F.scaled_dot_product_attention(x[None], wave(1, 3, 6), wave(1, 3, 6)),
}


@pytest.mark.parametrize("name", ON_ROWS)
def test_no_rows_and_one(name):
    x, shapes = wave(5, 6), ({0: Dim("n", min=0, max=5)},)
    calls = [(x[:count],) for count in (3, 0, 1, 5)]
    found = outcomes(ON_ROWS[name], calls[0], calls, shapes)
    expected = [tree_leaves(ON_ROWS[name](*call)) for call in calls]
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4, equal_nan=True)


def test_a_mask_that_selects_nothing():
    def model(x, chosen):
        rows = x[chosen]
        return rows.T @ rows, rows.amax(1), torch.cat([rows, rows], 1), rows.flatten().sort()[0]

    x = wave(5, 6)
    check(model, (x, x[:, 0] > 0), others=[(x, x[:, 0] > 9)])


# ---- What PyTorch rejects ----


@pytest.mark.parametrize(
    "function",
    [torch.max, torch.min, torch.argmax, torch.amax, lambda x: x.amin(0), lambda x: x.max(0)[0]],
)
def test_no_extreme_of_nothing(function):
    x, shapes = wave(3, 2), ({0: Dim("n", min=0, max=4)},)
    failed, [result] = outcomes(function, (x,), [(x[:0],), (x,)], shapes)
    assert failed is None
    torch.testing.assert_close(result, function(x))


ON_IMAGES = {
    "replication": lambda x: F.pad(x, (1, 1, 1, 1), "replicate"),
    "convolution": lambda x: F.conv2d(x, wave(1, 1, 1, 1), padding=1),
    "transposed convolution": lambda x: F.conv_transpose2d(x, wave(1, 1, 3, 3), wave(1)),
    "max pool": lambda x: F.max_pool2d(x, 2, 1, 1),
    "average pool": lambda x: F.avg_pool2d(x, 2, 1, 1),
    "adaptive pool": lambda x: F.adaptive_avg_pool2d(x, 2),
    "bilinear": lambda x: F.interpolate(x, (4, 4), mode="bilinear"),
    "grid": lambda x: F.grid_sample(x, wave(1, 2, 2, 2), "bilinear", "border", False),
    "spectrum": lambda x: torch.fft.rfft(x, dim=2).real,
}


@pytest.mark.parametrize("name", ON_IMAGES)
def test_an_image_with_no_rows_fails(name):
    x, shapes = wave(1, 1, 5, 3), ({2: Dim("n", min=0, max=8)},)
    failed, [result] = outcomes(ON_IMAGES[name], (x,), [(x[:, :, :0].clone(),), (x,)], shapes)
    assert failed is None
    torch.testing.assert_close(result, ON_IMAGES[name](x))


REJECTING = {
    "index": (lambda x, at: x[at], 4, -5),
    "two indexes": (lambda x, at: x[at, at], 4, -5),
    "index_select": (lambda x, at: x.index_select(0, at), 4, -1),
    "embedding": (lambda x, at: F.embedding(at, x), 4, -1),
    "gather": (lambda x, at: x.gather(0, at[None]), 4, -1),
    "scatter": (lambda x, at: x.scatter(0, at[None], 1), 4, -1),
    "scatter_add": (lambda x, at: x.scatter_add(0, at[None], x), 4, -1),
    "index_put": (lambda x, at: x.index_put((at,), x[0]), 4, -5),
    "index_copy": (lambda x, at: (x * 2).index_copy(0, at, x[:1]), 4, -1),
    "index_copy of a live tensor": (lambda x, at: x.index_copy(0, at, x[:1]) + x, 4, -1),
    "floor division": (lambda x, at: x.long() // at, 0),
    "truncating division": (lambda x, at: x.long().div(at, rounding_mode="trunc"), 0),
    "remainder": (lambda x, at: x.long() % at, 0),
    "fmod": (lambda x, at: x.long().fmod(at), 0),
}


@pytest.mark.parametrize("name", REJECTING)
def test_a_rejected_value_fails_and_the_next_call_works(name):
    model, *rejected = REJECTING[name]
    calls = [(wave(4, 4), torch.tensor([value])) for value in (*rejected, 2)]
    *failed, [result] = outcomes(model, calls[-1], calls)
    assert failed == [None] * len(rejected)
    torch.testing.assert_close(result, model(*calls[-1]))


# ---- Caches ----


def by_index(cache, rows, at):
    cache[:, at] = rows


def by_slice(cache, rows, at):
    first = at[1].item()
    torch._check(first >= 0)
    torch._check(first <= 62)
    cache[:, first : first + 2] = rows


def by_fixed_places(cache, rows, _):
    cache[:, 3:7:2] = rows
    cache[:, -1] = rows[:, 0]


@pytest.mark.parametrize("write", [by_index, by_slice, by_fixed_places])
def test_a_cache_is_not_copied_onto_itself(write):
    def step(self, rows, at):
        write(self.cache, rows, at)
        return self.cache * 2

    rows = wave(2, 2, 64)
    model, others = Module(step, cache=wave(2, 64, 64)), [(rows + 1, torch.tensor([-2, 9]))]
    kernels = check(model, (rows, torch.tensor([4, 5])), others=others).kernels
    assert "index_put_" in kernels
    assert not {"index_put", "slice_scatter", "select_scatter"} & set(kernels)
