"""Each program of programs/, and random ones, mean the same after compilation for any target."""

import os

import pytest
import random_programs
import torch
from catalog import is_accepted, programs_in
from comparison import assert_compiles_rightly
from execution import trace
from programs import dynamic, models, regions, small_sizes, views, writing_calls

PROGRAMS = programs_in(views, dynamic, regions, models)
SEEDS = range(*map(int, os.environ.get("SEEDS", "0-120").split("-")))


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(url, name):
    program = PROGRAMS[name]
    assert_compiles_rightly(url, program.export(), program.other_arguments(), program.verdicts)


@pytest.mark.parametrize("name", programs_in(writing_calls))
def test_call_that_writes(url, name):
    program = programs_in(writing_calls)[name]
    with torch.no_grad():  # PyTorch lets a body write only then
        exported = program.export()
    assert_compiles_rightly(url, exported, program.other_arguments(), program.verdicts)


@pytest.mark.parametrize("least", [0, 1, 2])
@pytest.mark.parametrize("name", programs_in(small_sizes))
def test_small_sizes(url, name, least):
    """PyTorch records types for sizes from 2 up, and lets smaller ones through."""
    program = programs_in(small_sizes)[name]
    exported = program.export()
    for symbol, allowed in exported.range_constraints.items():
        exported.range_constraints[symbol] = type(allowed)(least, allowed.upper)
    calls = [program.arguments(size) for size in range(min(least, 1), 5)]
    calls = [arguments for arguments in calls if runs(exported, arguments)]
    assert len(calls) >= 3
    assert_compiles_rightly(url, exported, calls, true_types=False)


@pytest.mark.parametrize("name", programs_in(regions, models))
def test_functionalized_by_pytorch(url, name):
    """PyTorch's own output has `auto_functionalized`, tokens and mutation outputs already."""
    program = PROGRAMS[name]
    assert_compiles_rightly(url, program.export().run_decompositions({}), program.other_arguments())


def runs(exported, arguments):
    try:
        trace(exported, arguments, true_types=False)
    except (IndexError, RuntimeError):
        return False
    return True


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(url, seed):
    program, source = random_programs.generate(seed)
    print(source)
    exported = program.export()
    others = [other for other in program.other_arguments() if is_accepted(exported, other)]
    assert_compiles_rightly(url, exported, others)
