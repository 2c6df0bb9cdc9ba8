"""Each program of programs/, and random ones, mean the same after compilation for any target."""

import os

import pytest
import random_programs
import torch
from catalog import programs_in
from comparison import assert_compiles_rightly
from programs import dynamic, models, regions, views

PROGRAMS = programs_in(views, dynamic, regions, models)
SEEDS = range(*map(int, os.environ.get("SEEDS", "0-120").split("-")))


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(url, name):
    program = PROGRAMS[name]
    assert_compiles_rightly(url, program.export(), program.other_arguments())


@pytest.mark.parametrize("name", programs_in(regions, models))
def test_functionalized_by_pytorch(url, name):
    """PyTorch's own output has `auto_functionalized`, tokens and mutation outputs already."""
    program = PROGRAMS[name]
    assert_compiles_rightly(url, program.export().run_decompositions({}), program.other_arguments())


def is_accepted(exported, arguments):
    try:
        exported.module()(*map(torch.clone, arguments))
    except (AssertionError, RuntimeError):
        return False
    return True


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(url, seed):
    program, source = random_programs.generate(seed)
    print(source)
    exported = program.export()
    # Tracing may have narrowed the sizes for which the graph holds.
    others = [other for other in program.other_arguments() if is_accepted(exported, other)]
    assert_compiles_rightly(url, exported, others)
