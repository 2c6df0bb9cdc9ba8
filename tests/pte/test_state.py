"""State and outputs as an app sees them: a default `Module` gives each method its own arenas,
`executorch.runtime` gives all the same ones, and C++ hands out the arena's bytes."""

import itertools

import device
import pytest
import torch
from device import Module, wave
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.extension.pybindings import portable_lib
from executorch.runtime import Runtime

SIZE = 1024
ONES = torch.ones(SIZE)


def adds(total):
    return device.export(Module(lambda m, x: m.total.add_(x) * 1, total=total), (ONES.clone(),))


def reads(total):
    return device.export(Module(lambda m, x: m.total * x, total=total), (ONES.clone(),))


def ignores(total):
    return device.export(Module(lambda m, x: x * 2, total=total), (ONES.clone(),))


def in_a_module(lowered, names):
    module = portable_lib._load_for_executorch_from_buffer(lowered.file)
    return [module.run_method(name, [ONES])[0] for name in names]


def in_shared_arenas(lowered, names):
    """Each method is loaded only when it is first called."""
    program = Runtime.get().load_program(lowered.file)
    return [program.load_method(name).execute([ONES])[0] for name in names]


def arenas(lowered):
    plans = deserialize_pte_binary(lowered.file).program.execution_plan
    return {plan.name: plan.non_const_buffer_sizes[1:] for plan in plans}


@pytest.mark.parametrize("other", [adds, reads])
def test_methods_that_share_a_written_buffer_are_refused(other):
    with pytest.raises(device.RefusedError, match=r"`total`.*shared_arenas=true") as raised:
        device.lower({"a": other(wave(SIZE)), "b": adds(wave(SIZE))})
    assert raised.value.code == "methods_share_state"


@pytest.mark.parametrize("start", [wave(SIZE), torch.zeros(SIZE)], ids=["numbers", "zeros"])
def test_loading_a_method_leaves_shared_state_alone(start):
    methods = {"read": reads(start), "add": adds(start), "again": adds(start)}
    lowered = device.lower(methods, "--shared-arenas")
    for order in itertools.permutations(methods):
        names = [*order, *order]
        counts = itertools.accumulate(name != "read" for name in names)
        results = device.isolated(lambda names=names: in_shared_arenas(lowered, names))
        torch.testing.assert_close(results, [start + count for count in counts])


def test_the_first_call_sets_the_states_that_it_does_not_use_too():
    parts = {"total": wave(SIZE), "other": wave(SIZE) + 1}
    steps = {
        "both": lambda m, x: m.total.add_(x) + m.other.add_(x),
        "other": lambda m, x: m.other.add_(x) * 1,
    }
    methods = {name: device.export(Module(step, **parts), (ONES,)) for name, step in steps.items()}
    lowered = device.lower(methods, "--shared-arenas")
    results = device.isolated(lambda: in_shared_arenas(lowered, ["other", "both"]))
    torch.testing.assert_close(results, [wave(SIZE) + 2, 2 * wave(SIZE) + 4])


@pytest.mark.parametrize("flags", [[], ["--shared-arenas"]])
@pytest.mark.parametrize("runner", [in_a_module, in_shared_arenas])
def test_buffers_of_one_name_with_other_contents_stay_apart(runner, flags):
    starts = {"a": wave(SIZE), "b": torch.zeros(SIZE), "c": torch.zeros(1, SIZE)}
    methods = {name: adds(start) for name, start in starts.items()}
    lowered = device.lower(methods | {"read": reads(ONES * 7)}, *flags)
    results = device.isolated(lambda: runner(lowered, [*starts, *starts, "read"]))
    expected = [start + count for count in (1, 2) for start in starts.values()]
    torch.testing.assert_close(results, [*expected, ONES * 7])


def test_a_method_declares_only_the_arenas_that_it_uses():
    methods = {"a": adds(wave(SIZE)), "b": adds(ONES * 2), "plain": ignores(wave(SIZE))}
    sizes = {name: each[1:] for name, each in arenas(device.lower(methods)).items()}
    assert sizes == {"a": [4 * SIZE], "b": [0, 4 * SIZE], "plain": []}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64, torch.bool])
def test_a_cache_of_zeros_takes_no_room_in_the_file(dtype):
    def step(m, rows, at):
        return m.cache.index_copy_(0, at, rows)[:3].clone()

    model = Module(step, cache=torch.zeros(100_000, 4, dtype=dtype))
    rows = torch.ones(1, 4, dtype=dtype)
    lowered = device.check(model, (rows, torch.tensor([0])), others=[(rows, torch.tensor([2]))])
    assert len(lowered.file) < 8000
    assert "full" in lowered.kernels, "the core runtime does not clear its arenas"


def test_a_cache_of_negative_zeros_is_stored():
    lowered = device.lower(adds(-torch.zeros(SIZE)))
    assert (-torch.zeros(SIZE)).numpy().tobytes() in lowered.file


STEPS = {
    "in place": lambda x, y: (x * 0.1 + y * 0.9, y.sin()),
    "swapped": lambda x, y: (y + 1, x * 2),
    "joined": lambda x, y: (torch.cat([x[:512] * 1.5, y[:512]]), x.flip(0).cumsum(0).cos()),
    "written": lambda x, y: (x.add_(y).neg(),),
}


@pytest.mark.parametrize("name", STEPS)
def test_any_output_may_be_any_input_of_the_next_call(name):
    x, y = wave(SIZE), wave(SIZE) * 0.5
    lowered = device.lower(device.export(STEPS[name], (x.clone(), y.clone())))

    def twice(order, clone):
        module = portable_lib._load_for_executorch_from_buffer(lowered.file)
        first = module.forward([x, y], clone_outputs=clone)
        return module.forward([first[i] for i in order])

    for order in itertools.product(range(2), repeat=2):
        results = device.isolated(lambda order=order: (twice(order, False), twice(order, True)))
        torch.testing.assert_close(*results, rtol=0, atol=0)


def test_with_shared_arenas_an_output_may_be_an_input_of_another_method():
    methods = {
        "one": device.export(lambda x: x.sin(), (ONES,)),
        "two": device.export(lambda x, y, z: x + y * z, (wave(SIZE), wave(SIZE), wave(SIZE))),
    }
    program = deserialize_pte_binary(device.lower(methods, "--shared-arenas").file).program

    def offsets(kind):
        return {
            plan.values[slot].val.allocation_info.memory_offset
            for plan in program.execution_plan
            for slot in getattr(plan, kind)
        }

    assert all(abs(a - b) >= 4 * SIZE for a in offsets("inputs") for b in offsets("outputs"))


def test_the_arena_of_a_chain_does_not_grow_with_its_length():
    def chain(x, first):
        for _ in range(2200):
            x = x.flip(0)
        return x + first

    assert device.check(chain, (wave(SIZE), wave(SIZE))).plan["arena_bytes"] <= 4 * 4 * SIZE
