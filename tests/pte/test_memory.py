"""The copies that the memory plan spares, each beside one that it must keep."""

import pytest
import torch
from device import Module, check, wave
from torch.export import Dim

# ---- free-views ----


def viewed(x):
    y = x.sin().reshape(4, 6)
    return y[1:3].sum(0) + y[3].view(torch.int32).view(2, 3).sum()


def test_reshapes_contiguous_slices_and_bitcasts_cost_nothing():
    assert check(viewed, (wave(24),)).kernels.count("sum") == 2
    assert not [k for k in check(viewed, (wave(24),)).kernels if k[1:].endswith("e_copy")]
    assert "slice_copy" in check(viewed, (wave(24),), "--skip", "free-views").kernels


def test_a_view_that_is_an_output_keeps_its_copy():
    lowered = check(lambda x: x.sum(0)[1:3], (wave(2, 4),))
    assert lowered.kernels == ["sum", "slice_copy"]
    assert "graph output" in lowered.remarks("free-views")[0]["message"]


def test_a_bitcast_that_would_not_be_aligned_is_copied():
    def model(x):
        return (x + 1)[1:9].clone().view(torch.int32) + 1

    lowered = check(model, (wave(12, dtype=torch.int8),))
    assert "aligned" in lowered.remarks("free-views")[0]["message"]


def test_a_dynamic_reshape_only_sets_sizes():
    shapes = ({0: Dim("n", max=8)},)
    lowered = check(
        lambda x: x.view(-1, 2).sum(1), (wave(3, 4),), shapes=shapes, others=[(wave(7, 4),)]
    )
    assert lowered.kernels[-2:] == ["et_view", "sum"]  # after the guards


# ---- reinplace ----


def chain(x):
    return (x.sin() * 2).relu().exp()


def test_a_chain_of_elementwise_operators_needs_one_buffer():
    def model(x):
        return chain(x).amax()

    assert check(model, (wave(256),)).plan["arena_bytes"] < 2048
    assert check(model, (wave(256),), "--skip", "reinplace").plan["arena_bytes"] >= 2048


def test_an_output_does_not_overwrite_an_input():
    assert check(chain, (wave(256),)).plan["arena_bytes"] == 2048


@pytest.mark.parametrize(
    "model",
    [lambda x: x.sin() + x, lambda x: x + x[0], lambda x: (x[1] * 1, x.neg(), x[1].cos())],
    ids=["read again", "read through a row too", "a view is read again"],
)
def test_an_operand_that_is_still_needed_is_left_alone(model):
    assert check(model, (wave(16, 16),)).plan["arena_bytes"] > 1024


# ---- cat-in-place ----


def joined(x):
    return torch.cat([x.sum(0), x.amax(0), x.amin(0)]).tanh()


def test_the_pieces_of_a_cat_are_written_into_it():
    assert "cat" not in check(joined, (wave(3, 4),)).kernels
    assert "cat" in check(joined, (wave(3, 4),), "--skip", "cat-in-place").kernels


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda x: torch.cat([(y := x.sum(0)), y]).sin(), "twice"),
        (lambda x: torch.cat([(y := x.sum(0)), x.amax(0)]).sin().sum(0) + y.sum(), "overwritten"),
        (lambda x: torch.cat([x.sin()[1], x.sum(0)]), "larger"),
    ],
)
def test_a_cat_that_must_copy(model, reason):
    lowered = check(model, (wave(3, 4),))
    assert "cat" in lowered.kernels and reason in lowered.remarks("cat-in-place")[0]["message"]


# ---- update-state ----


def decoder():
    def step(m, at, row):
        m.cache.index_copy_(1, at, row)
        return m.cache.sum(1)

    return Module(step, cache=wave(2, 64, 8)), (torch.tensor([3]), wave(2, 1, 8))


def test_a_cache_update_writes_only_its_rows():
    lowered = check(*decoder(), others=[(torch.tensor([9]), wave(2, 1, 8))])
    *guard, write, read = lowered.kernels
    assert (write, read) == ("index_put_", "sum") and lowered.plan["arena_bytes"] < 256
    assert "clone" not in guard
    kernels = check(*decoder(), "--skip", "update-state").kernels
    assert kernels == [*guard, "clone", "index_put_", "sum", "clone"]


def test_a_contiguous_part_of_a_buffer_is_written_directly():
    def step(m, row):
        m.rows[2] = row
        return m.rows.sum(0)

    assert check(Module(step, rows=wave(64, 4)), (wave(4),)).kernels == ["clone", "sum"]


def test_state_whose_old_contents_are_read_later_is_written_back():
    def step(m, x):
        new = m.total + x
        result = m.total * new * x
        m.total.copy_(new)
        return result

    lowered = check(Module(step, total=wave(4)), (wave(4),))
    assert lowered.kernels[-1] == "clone"
    assert "old contents" in lowered.remarks("update-state")[0]["message"]
