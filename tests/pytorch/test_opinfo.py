"""Decomposition and inference against PyTorch, on a seeded sample of its OpInfo inputs.

OPINFO is the seed, OPINFO_SHARE the share of operators taken, and OPINFO_NAME a pattern for them.
"""

import contextlib
import fnmatch
import os
import random

import pytest
import torch
from catalog import Function
from comparison import saved_graph
from core_comparison import assert_inference_agrees, assert_same_results, decompose
from execution import Strided, tensors_in, trace
from torch.utils import _pytree as pytree

SEED = os.environ.get("OPINFO", "0")
SHARE = float(os.environ.get("OPINFO_SHARE", "0.3"))
PATTERN = os.environ.get("OPINFO_NAME", "*")
PARTS = 4
DTYPES = (torch.float32, torch.float32, torch.float16, torch.int64, torch.bool)
# Their results are undefined.
UNDEFINED = ("empty", "new_empty", "resize")
# What a remark says if a decomposition is at fault, and not just missing.
FAULTS = ("other sizes or dtypes", "operator table", "do not fit", "cannot be taken")


def export_sample(info, choose):
    """A call with the tensors of one sample as inputs, half of the time with dynamic sizes."""
    dtype = choose.choice([d for d in DTYPES if d in info.supported_dtypes("cpu")])
    torch.manual_seed(0)
    sample = choose.choice(list(info.sample_inputs("cpu", dtype)))
    leaves, structure = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))

    def call(*tensors):
        given = iter(tensors)
        filled = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        first, args, kwargs = pytree.tree_unflatten(filled, structure)
        return tensors_in(info.op(first, *args, **kwargs))

    inputs = tuple(tensor.detach().clone() for tensor in tensors_in(leaves))
    dynamic = tuple(dict.fromkeys(range(t.dim()), torch.export.Dim.AUTO) for t in inputs)
    shapes = (dynamic,) if inputs and choose.random() < 0.5 else None
    program = torch.export.export(Function(call), inputs, dynamic_shapes=shapes)
    trace(program, inputs)
    return program


def sampled_programs(part):
    from torch.testing._internal.common_methods_invocations import op_db

    for info in op_db[part::PARTS]:
        choose = random.Random(f"{SEED} {info.full_name}")
        is_wanted = choose.random() < SHARE and fnmatch.fnmatch(info.full_name, PATTERN)
        program = None
        if is_wanted and not info.name.startswith(UNDEFINED):
            with contextlib.suppress(Exception):  # PyTorch cannot export, save or run every sample
                candidate = export_sample(info, choose)
                saved_graph(candidate)
                program = candidate
        if program and all(
            getattr(n.target, "namespace", "aten") == "aten" for n in program.graph.nodes
        ):
            yield info.full_name, program


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("part", range(PARTS))
def test_sample(url, binary, tmp_path, part):
    programs = dict(sampled_programs(part))
    failures = {}
    for name, program in programs.items():
        try:
            decomposed = decompose(url, program, "target=functional")
            assert_same_results(program, decomposed, [program.example_inputs[0]], [Strided])
            assert bool(decomposed.outside_core()) == bool(decomposed.remarks), (
                decomposed.outside_core()
            )
            assert not any(fault in r for r in decomposed.remarks for fault in FAULTS), (
                decomposed.remarks
            )
        except Exception as error:
            failures[name] = " ".join(str(error).split())[:300]
    assert not failures, "\n".join(f"{name}: {text}" for name, text in failures.items())
    assert programs or PATTERN != "*"
    assert_inference_agrees(binary, tmp_path, list(programs.values()))
