"""What a file must get right beside its kernels: state, sizes, control flow, methods."""

import json

import device
import pytest
import torch
from device import Module, check, wave
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim

N = Dim("n", min=1, max=8)

# ---- State ----


def test_a_buffer_starts_from_its_exported_contents():
    check(Module(lambda m, x: m.total.add_(x) * 2, total=wave(3) + 10), (wave(3),))


def test_write_backs_are_one_parallel_assignment():
    def rotate(m, x):
        a, b, c = m.a.clone(), m.b.clone(), m.c.clone()
        m.a.copy_(b), m.b.copy_(c), m.c.copy_(a)
        return x + m.a - 2 * m.b + 3 * m.c

    check(Module(rotate, a=wave(2), b=wave(2) + 5, c=-wave(2)), (wave(2),), others=[(wave(2),)])


def test_two_buffers_get_one_value():
    def step(m, x):
        new = m.a * m.b + x
        m.a.copy_(new), m.b.copy_(new)
        return m.a.sum()

    check(Module(step, a=wave(4), b=wave(4) + 1), (wave(4),))


def test_the_old_and_the_new_contents_of_a_buffer_are_returned():
    check(Module(lambda m, x: (m.total.clone(), m.total.add_(x)), total=wave(3)), (wave(3),))


def test_written_inputs_come_before_the_outputs():
    lowered = check(lambda x, y: y.mul_(x) + 1, (wave(3), wave(3)))
    assert len(lowered.diagnostics["mutated_inputs"]) == 1


def test_outputs_that_are_inputs_constants_repeats_and_literals():
    def model(m, x):
        y = x * 2
        return x, m.table, y, y, 3, 0.5, True, None

    check(Module(model, table=wave(2)), (wave(3),))


# ---- Dynamic sizes ----


def test_every_size_in_range():
    def model(x):
        rows = x.size(0)
        flat = x.reshape(rows * 2, 3)[1:].sin()
        return flat, x.sum(1) * rows, torch.arange(rows + 1), x.t()[:, : rows // 2 + 1] + 1

    check(model, (wave(4, 6),), shapes=({0: Dim.AUTO},), others=[(wave(n, 6),) for n in (3, 2)])


def test_scalar_arithmetic_is_pythons():
    def model(x, numbers):
        a, b = numbers[0].item(), numbers[1].item()
        return [x + n for n in (a % b, a // b, -a, a**2, max(a, b), min(a, b), a / b)]

    others = [(wave(2), torch.tensor(pair)) for pair in ([7, -2], [-6, 3], [-7, -2])]
    check(model, (wave(2), torch.tensor([-7, 2])), others=others)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64, torch.float16])
def test_numbers_promote_a_tensor_as_in_pytorch(dtype):
    def arithmetic(x):
        numbers = (3, 300, 2.5, x.size(0), x.size(0) / 2)
        return [result for k in numbers for result in (x + k, x * k, x / k)]

    x = torch.arange(5).to(dtype)
    check(arithmetic, (x,), shapes=({0: N},), others=[(x[:3],)])


def test_a_clamp_that_would_stop_the_runtime_is_refused():
    program = device.export(lambda x: x.clamp(min=-2), (torch.ones(2, dtype=torch.uint8),))
    with pytest.raises(device.RefusedError, match="no negative limit"):
        device.lower(program)


def test_a_size_with_no_maximum_is_bounded_by_its_example_or_the_option():
    shapes = ({0: Dim("n")},)
    [warning] = check(torch.sin, (wave(4),), shapes=shapes).remarks("bind-weights")
    assert warning["code"] == "bounded_by_example" and "bounds=inputs_0.0:N" in warning["message"]
    flags = ("--bounds", "inputs_0.0:100")
    lowered = check(torch.sin, (wave(4),), *flags, shapes=shapes, others=[(wave(100),)])
    assert not lowered.remarks("bind-weights") and lowered.plan["arena_bytes"] == 2 * 400


def test_rows_chosen_by_a_mask_of_dynamic_size():
    others = [(wave(8, 2).abs(),), (-wave(2, 2).abs(),)]
    check(lambda x: x[x[:, 0] > 0] * 2, (wave(4, 2),), shapes=({0: N},), others=others)


def test_a_squeeze_that_may_change_the_rank_is_refused_unless_the_range_excludes_that():
    def model(x):
        return x.squeeze().transpose(0, 1).sum(-1)

    shapes = ({0: Dim("n", min=2, max=8)},)
    check(model, (wave(4, 1, 3),), shapes=shapes, others=[(wave(2, 1, 3),)])
    with pytest.raises(device.RefusedError, match=r"Dim\(min=2\)"):
        device.lower(device.export(model, (wave(4, 1, 3),), ({0: N},)))


def test_a_bitcast_of_dynamic_size():
    def model(x):
        return (x * 2).view(torch.int16) + 1

    check(model, (wave(2, 4),), shapes=({0: N, 1: Dim("m", max=6)},), others=[(wave(5, 3),)])


# ---- Control flow ----


def test_nested_conds_keep_each_others_results():
    def model(x):
        first = torch.cond(x.sum() > 0, lambda t: t + 10, lambda t: t - 10, (x,))

        def inner(t):
            return torch.cond(t[0] > 12, lambda u: u * 3, lambda u: u * 5, (t,)) + 1

        return first, torch.cond(x[1] > 0, inner, lambda t: t.abs(), (first,))

    signs = ([3.0, 1.0], [1.0, 1.0], [-5.0, 1.0], [4.0, -1.0], [-1.0, -1.0])
    check(model, (wave(2),), others=[(torch.tensor(pair),) for pair in signs])


def test_a_loop_swaps_what_it_carries_and_rereads_what_came_before_it():
    def model(x):
        step = x.cos()
        body = lambda i, a, b: (i + 1, b.clone(), (a + b) * step)  # noqa: E731
        return torch.while_loop(lambda i, a, b: i < 4, body, (torch.tensor(0), x, x * 2))

    check(model, (wave(5),))


@pytest.mark.parametrize("shapes", [None, ({0: Dim("n", max=8), 1: Dim("m", max=5)},)])
def test_map_and_scan(shapes):
    def model(x):
        scale = x.sum(0)
        mapped = map_rows(lambda row, by: (row.sin() * by).exp(), x, scale)
        return mapped, scan(lambda total, row: (total + row, total * row), scale, x)

    check(model, (wave(3, 4),), shapes=shapes, others=[(wave(6, 2),)] if shapes else ())


# ---- Layouts ----


def test_channels_last_inputs_and_outputs():
    def model(m, x):
        return m.conv(x), (x + 1).contiguous().to(memory_format=torch.channels_last, copy=True)

    conv = torch.nn.Conv2d(3, 2, 2).to(memory_format=torch.channels_last)
    check(Module(model, conv=conv), (wave(2, 3, 4, 5).to(memory_format=torch.channels_last),))


# ---- Several methods ----


def test_methods_share_state_and_constants():
    parts = {"total": wave(64), "scale": wave(64) + 4}
    add = device.export(Module(lambda m, x: m.total.add_(x * m.scale).sum(), **parts), (wave(64),))
    read = device.export(Module(lambda m, x: m.total + x * m.scale, **parts), (wave(64),))
    constants = {"get_max_seq_len": 128, "get_eos_ids": [2, 7], "use_kv_cache": True, "rate": 0.5}
    extra_files = {"constant_methods.json": json.dumps(constants)}
    lowered = device.lower({"add": add, "read": read}, "--shared-arenas", extra_files=extra_files)
    ones, zeros = torch.ones(64), torch.zeros(64)
    calls = [("read", [zeros]), ("add", [ones]), ("read", [zeros]), *((n, []) for n in constants)]
    before, _, after, *returned = device.run(lowered, calls)
    torch.testing.assert_close(before[0], wave(64))
    torch.testing.assert_close(after[0], 2 * wave(64) + 4)
    assert returned == [[128], [2, 7], [True], [0.5]]
    assert lowered.file.count((wave(64) + 4).numpy().tobytes()) == 1


# ---- Custom operators ----


def test_a_custom_operator_is_called_through_its_out_variant():
    library = torch.library.Library("sample", "FRAGMENT")
    schema = "sample::blend(Tensor a, Tensor[] rest, float by=0.5, int[] dims=[1]) -> Tensor"
    out = "sample::blend.out(Tensor a, Tensor[] rest, float by=0.5, int[] dims=[1], *, "
    library.define(schema.removeprefix("sample::"))
    library.impl("blend", lambda a, *_, **__: a.clone(), "CompositeExplicitAutograd")
    program = device.export(lambda x: torch.ops.sample.blend(x, [x + 1], 2), (wave(3),))
    with pytest.raises(device.RefusedError, match="no out variant"):
        device.lower(program, extra_files={"op_schemas.json": json.dumps([schema])})
    schemas = json.dumps([schema, out + "Tensor(a!) out) -> Tensor(a!)"])
    lowered = device.lower(program, extra_files={"op_schemas.json": schemas})
    assert lowered.plan["kernels"] == ["aten::add.Scalar_out", "sample::blend.out"]
    plan = device.deserialize_pte_binary(lowered.file).program.execution_plan[0]
    arguments = plan.chains[0].instructions[-1].instr_args.args
    kinds = [type(plan.values[slot].val).__name__ for slot in arguments]
    assert kinds == ["Tensor", "TensorList", "Double", "IntList", "Tensor", "Tensor"]


def test_a_kernel_that_writes_its_operand_updates_the_cache_itself():
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401

    def step(m, row, position):
        torch.ops.llama.update_cache(row, m.cache, position.item())
        return m.cache.sum(1)

    calls = [(wave(1, 1, 2, 4) * at, torch.tensor(at)) for at in (1, 5)]
    lowered = check(Module(step, cache=wave(1, 8, 2, 4)), calls[0], others=calls[1:])
    assert "clone" not in lowered.kernels


# ---- Refusals ----


def test_one_refusal_names_every_operator_and_its_line():
    def model(x):
        values = torch.linalg.eigvalsh(x)
        return values, torch.linalg.svdvals(x)

    with pytest.raises(device.RefusedError) as refusal:
        device.lower(device.export(model, (wave(3, 3),)))
    assert refusal.value.code == "no_kernel"
    assert "eig" in str(refusal.value) and "svd" in str(refusal.value)
    assert str(refusal.value).count(".py:") == 2


@pytest.mark.parametrize(
    ("model", "inputs", "shapes", "message"),
    [
        (lambda x: x + 1, (wave(2, 3).t(),), None, "contiguous example"),
        (lambda x, n: x + n, (wave(2), 3), (None, Dim.DYNAMIC), "Pass a tensor"),
        (lambda n: torch.zeros(n.item()), (torch.tensor(3),), None, "no maximum"),
        (lambda x: x.expand(2**31 + 1, 1) + 1, (wave(1, 1),), None, "32 bits"),
    ],
)
def test_what_the_runtime_cannot_hold(model, inputs, shapes, message):
    with pytest.raises(device.RefusedError, match=message):
        device.lower(device.export(model, inputs, shapes))
