"""Where partitions begin and end, and what they share."""

import device
import pytest
import torch
from delegated import DELEGATE, Module, cases, check, check_inside, outside, partitions, wave
from executorch.extension.pybindings import portable_lib
from torch import nn
from torch.export import Dim
from torch.nn import functional


def test_a_detour_outside_makes_two_partitions_and_no_cycle():
    def function(x):
        y = x.sigmoid()
        return y * y.cumsum(0) + x.tanh()

    lowered = check(function, wave(32, 32), rtol=1e-3)
    assert (outside(lowered), partitions(lowered)) == (["cumsum"], 2)


def test_independent_branches_share_partitions():
    lowered = check(
        lambda *xs: [x.tanh().cumsum(0) * 2 for x in xs], *(wave(32, 32) * i for i in range(4))
    )
    assert partitions(lowered) == 2


def test_a_small_partition_is_not_made():
    lowered = check(lambda x: x.tanh() + 1, wave(4, 4))
    assert partitions(lowered) == 0
    assert [remark["code"] for remark in lowered.remarks("partition")] == ["too_small"]


def test_reshapes_at_the_edges_cost_no_copy():
    lowered = check(lambda x: x.view(16, 64).tanh().view(64, 16).cumsum(0), wave(32, 32))
    assert [partition["nodes"] for partition in lowered.plan["partitions"]] == [1]


def test_a_long_chain_is_cut_to_fit_the_limit_on_arguments():
    def function(x):
        for step in range(4200):
            x = x + step / 4096
        return x

    assert partitions(check(function, wave(32, 32))) > 1


def test_outputs_that_are_inputs_repeats_or_used_inside():
    def function(m, x):
        y = m.linear(x)
        return x, y, y, y.relu(), y.mT.mT, y.clone(), x.mT, x.float() * 1, m.linear.weight

    check(Module(function, linear=nn.Linear(32, 32)), wave(32, 32))


def test_state_and_inputs_are_written():
    def function(m, x):
        old = m.total.tanh()
        m.total.add_(m.linear(x))
        return x.mul_(2) + old

    check(Module(function, linear=nn.Linear(32, 32), total=wave(32, 32)), wave(32, 32))


def test_a_file_may_be_freed_once_it_is_loaded(tmp_path):
    """From a path, the runtime reads each blob into memory that it frees after loading."""
    model = Module(
        lambda m, x: (m.linear(x) + m.shift) * 3, linear=nn.Linear(32, 32), shift=wave(32)
    )
    x = wave(32, 32)
    path = tmp_path / "model.pte"
    path.write_bytes(device.lower(device.export(model, (x,)), *DELEGATE).file)

    def work():
        module = portable_lib._load_for_executorch(str(path))
        module.forward([x])
        litter = [bytearray(b"\x7f" * size) for size in range(64, 16384, 16)]
        return module.forward([x])[0].clone(), len(litter)

    torch.testing.assert_close(device.isolated(work)[0], model(x), rtol=1e-4, atol=1e-4)


def test_a_weight_in_two_partitions_is_stored_once():
    def function(m, x):
        return functional.linear(m.linear(x).cumsum(0), m.linear.weight, m.other)

    lowered = check(Module(function, linear=nn.Linear(256, 256), other=wave(256)), wave(4, 256))
    assert partitions(lowered) == 2
    assert len(lowered.file) < 1.1 * 256 * 256 * 4


def test_a_weight_with_two_biases_is_stored_once():
    def function(m, x):
        return functional.linear(m.linear(x), m.linear.weight, m.other)

    model = Module(function, linear=nn.Linear(256, 256), other=wave(256))
    assert len(check_inside(model, wave(4, 256)).file) < 1.1 * 256 * 256 * 4


def test_two_keys_of_a_blob_share_no_bytes():
    """The runtime's weight cache would take them for one key."""

    def function(m, x):
        y = functional.conv2d(x, m.filter)
        return functional.conv2d(y, m.filter, groups=2)

    model = Module(function, filter=wave(64, 32, 3, 3))
    lowered = check(model, wave(1, 32, 5, 5), atol=0.1)
    assert partitions(lowered) == 1
    assert len(lowered.file) > 2 * model.filter.nbytes


def test_methods_share_weights_and_files_do_not():
    inputs = {"one": (wave(1, 256),), "many": (wave(4, 256),)}
    models = [Module(lambda m, x: m.linear(x), linear=nn.Linear(256, 256)) for _ in range(2)]
    files = [
        device.lower({name: device.export(model, x) for name, x in inputs.items()}, *DELEGATE).file
        for model in models
    ]
    assert len(files[0]) < 1.1 * 256 * 256 * 4

    def work():
        loaded = [portable_lib._load_for_executorch_from_buffer(file) for file in files]
        return [[each.run_method(name, x)[0] for name, x in inputs.items()] for each in loaded]

    expected = [[model(*x) for x in inputs.values()] for model in models]
    torch.testing.assert_close(device.isolated(work), expected, rtol=1e-4, atol=1e-4)


def hiding(*sizes):
    """A mask in which the second query sees nothing."""
    mask = wave(*sizes) > -1
    mask[..., 1:2, :] = False
    return mask


MASKS = {
    "boolean": hiding(2, 1, 5, 24),
    "for each head": hiding(1, 6, 5, 24),
    "matrix": hiding(5, 24),
    "additive": wave(2, 1, 5, 24).masked_fill(~hiding(2, 1, 5, 24), -torch.inf),
}
SHARINGS = {
    "none": lambda q, k, v, **options: attend(
        q[:, :2].repeat(1, 3, 1, 1), repeated(k) * 2, repeated(v), **options
    ),
    "enable_gqa": lambda q, k, v, **options: attend(q, k, v, enable_gqa=True, **options),
    "repeated": lambda q, k, v, **options: attend(q, repeated(k), repeated(v), **options),
    "tiled": lambda q, k, v, **options: attend(
        q, k.repeat(1, 3, 1, 1), v.repeat(1, 3, 1, 1), **options
    ),
}
attend = functional.scaled_dot_product_attention


def repeated(x):
    return x.repeat_interleave(3, 1)


def attention_inputs(queries=5):
    return wave(2, 6, queries, 8), wave(2, 2, 24, 8).cos(), wave(2, 2, 24, 8)


@pytest.mark.parametrize("mask", **cases(MASKS))
@pytest.mark.parametrize("sharing", **cases(SHARINGS))
def test_masked_attention(sharing, mask):
    lowered = check(
        lambda q, k, v, mask: sharing(q, k, v, attn_mask=mask), *attention_inputs(), mask
    )
    assert not {"bmm", "_softmax"} & set(outside(lowered))


@pytest.mark.parametrize("queries", [1, 5])
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("name", ["enable_gqa", "repeated"])
def test_unmasked_attention(name, is_causal, queries):
    check_inside(
        lambda *inputs: SHARINGS[name](*inputs, is_causal=is_causal, scale=0.3),
        *attention_inputs(queries),
    )


@pytest.mark.parametrize("queries", [1, 5])
def test_attention_that_is_written_out(queries):
    def function(q, k, v):
        return (q @ repeated(k).transpose(2, 3)).tanh().softmax(-1) @ repeated(v)

    lowered = check_inside(function, *attention_inputs(queries))
    assert lowered.plan["partitions"][0]["nodes"] <= 7  # repeating takes four more


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_decoder_neither_copies_nor_repeats_its_cache(is_dynamic):
    def step(m, x, positions):
        x = m.norm(x)
        q, k, v = m.linear(x).unflatten(-1, (10, 8)).transpose(1, 2).split([6, 2, 2], 1)
        m.keys.index_copy_(2, positions, k)
        m.values.index_copy_(2, positions, v)
        mask = positions[:, None] >= torch.arange(4096)
        return attend(q, repeated(m.keys), repeated(m.values), mask).transpose(1, 2).flatten(2)

    caches = {name: torch.zeros(1, 2, 4096, 8) for name in ("keys", "values")}
    model = Module(step, norm=nn.RMSNorm(48), linear=nn.Linear(48, 80), **caches)
    length = Dim("length", max=3)
    count = 2 if is_dynamic else 1
    lowered = check(
        model,
        wave(1, count, 48),
        torch.arange(count),
        shapes=({1: length}, {0: length}) if is_dynamic else None,
        others=[(wave(1, 1, 48) * i, torch.tensor([i])) for i in (2, 3)],
    )
    assert partitions(lowered) == 2
    assert lowered.plan["arena_bytes"] < caches["keys"].nbytes
    assert lowered.kernels.count("index_put_") == 2
    assert not {"mean", "bmm", "_softmax", "expand_copy", "copy_"} & set(lowered.kernels)
