"""Checks a program on the runtime, and says what ran outside the delegate."""

import device
from device import Module, wave  # noqa: F401

DELEGATE = ("--delegate", "xnnpack")
FREE = {"et_view", "sym_size", "view_copy", "copy", "empty"}  # the last only sets sizes


def outside(lowered):
    """The kernels that do more than rename bytes, hand them to the caller, or compute on sizes."""
    return [name for name in lowered.kernels if name not in FREE and name not in scalar(lowered)]


def scalar(lowered):
    """The names that the file calls only as operators on scalars, as its guards do."""
    called = [kernel.partition(".")[0].split("::") for kernel in lowered.plan["kernels"]]
    on_tensors = {name for space, name in called if space != "executorch_prim"}
    return {name for _, name in called} - on_tensors


def partitions(lowered):
    return len(lowered.plan["partitions"])


def check(model, *inputs, rtol=1e-4, atol=1e-4, **options):
    return device.check(model, inputs, *DELEGATE, rtol=rtol, atol=atol, **options)


def check_inside(model, *inputs, **options):
    lowered = check(model, *inputs, **options)
    assert (outside(lowered), partitions(lowered)) == ([], 1), lowered.remarks("partition")
    return lowered


def layers(module):
    return Module(lambda m, *inputs: m.inner(*inputs), inner=module)


def cases(table):
    """For `pytest.mark.parametrize`, from a dictionary of named cases."""
    return {"argvalues": table.values(), "ids": list(table)}
