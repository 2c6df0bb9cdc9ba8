"""A program as ExecuTorch's own compiler lowers it."""

import collections
import copy

import torch
from execution import tensors_in
from executorch.exir import to_edge_transform_and_lower
from executorch.exir.schema import DelegateCall, KernelCall
from executorch.runtime import Runtime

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
    def __init__(self, program, *partitioners):
        edge = to_edge_transform_and_lower(copy.deepcopy(program), partitioner=list(partitioners))
        manager = edge.to_executorch()
        self.buffer = manager.buffer
        plan = manager.executorch_program.execution_plan[0]
        calls = [instruction.instr_args for instruction in plan.chains[0].instructions]
        self.kernels = collections.Counter(
            plan.operators[call.op_index].name.partition("::")[2]
            for call in calls
            if isinstance(call, KernelCall)
        )
        self.partitions = sum(isinstance(call, DelegateCall) for call in calls)
        self.instructions, self.memory = len(calls), sum(plan.non_const_buffer_sizes)

    def assert_runs_like(self, original, arguments=None):
        arguments = arguments or original.example_inputs[0]
        module = copy.deepcopy(original).module()
        method = Runtime.get().load_program(self.buffer).load_method("forward")
        for _ in range(CALLS):
            expected = tensors_in(module(*copy.deepcopy(arguments)))
            # The new values of written inputs come first.
            results = method.execute(copy.deepcopy(arguments))[-len(expected) :]
            torch.testing.assert_close(results, expected, rtol=1e-4, atol=1e-4)
