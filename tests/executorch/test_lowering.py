"""Our output goes through ExecuTorch's lowering and runs on its runtime. Prints what each costs."""

import collections
import copy

import pytest
import torch
from execution import tensors_in
from executorch.exir import to_edge
from executorch.runtime import Runtime
from programs import models, views

import dealias

PROGRAMS = {
    "Decoder": models.Decoder,
    "Encoder": models.Encoder,
    "Residual": models.ResidualInInference,
    "StreamingConvolution": models.StreamingConvolution,
    "ShiftedWindows": models.ShiftedWindows,
    "BoxDecoder": models.BoxDecoder,
    "Recurrent": models.Recurrent,
    "tiles": views.tiles,
}
CALLS = 2


def export(program):
    """ExecuTorch cannot write a buffer with a value that requires grad."""
    definition = program.definition
    if isinstance(definition, type):
        torch.manual_seed(0)
        module = definition().requires_grad_(False)
        return torch.export.export(module, program.arguments(None))
    return program.export()


class Lowered:
    def __init__(self, program):
        manager = to_edge(copy.deepcopy(program)).to_executorch()
        self.buffer = manager.buffer
        plan = manager.executorch_program.execution_plan[0]
        calls = [instruction.instr_args for instruction in plan.chains[0].instructions]
        self.kernels = collections.Counter(
            plan.operators[call.op_index].name.partition("::")[2] for call in calls
        )
        self.instructions, self.memory = len(calls), sum(plan.non_const_buffer_sizes)

    def assert_runs_like(self, original):
        arguments, module = original.example_inputs[0], copy.deepcopy(original).module()
        method = Runtime.get().load_program(self.buffer).load_method("forward")
        for _ in range(CALLS):
            expected = tensors_in(module(*copy.deepcopy(arguments)))
            # The new values of written inputs come first.
            results = method.execute(copy.deepcopy(arguments))[-len(expected) :]
            torch.testing.assert_close(results, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", PROGRAMS)
def test_lowered_program(url, name):
    original = export(PROGRAMS[name])
    untouched = Lowered(original)
    untouched.assert_runs_like(original)
    print(f"untouched: {untouched.instructions} instructions, {untouched.memory} bytes planned")
    for target in ("functional", "opaque", "executorch"):
        ours = Lowered(dealias.compile(original, target, url=url, verify=True).program)
        print(f"{target}: {ours.instructions} instructions, {ours.memory} bytes planned")
        ours.assert_runs_like(original)
    print("fewer:", dict(untouched.kernels - ours.kernels))
    print("more:", dict(ours.kernels - untouched.kernels))
    assert ours.instructions <= untouched.instructions


def test_indexed_writes_through_views_lower_only_after_dealias(url):
    original = views.indexed_writes.export()
    with pytest.raises(RuntimeError, match="Missing out variants"):
        Lowered(original)
    Lowered(dealias.compile(original, "executorch", url=url).program).assert_runs_like(original)
