"""Generated models, each called on flat, huge, extreme and empty inputs without being reloaded."""

import copy
import os

import device
import models
import pytest
import torch
from app import CallError, Output

FIRST, END = map(int, os.environ.get("SEEDS", "0-32").split("-"))


class Reference:
    """PyTorch's result, and how far rounding may move it: the model runs again in float64, on an
    input that is off by a few roundings. A norm of a nearly flat image magnifies those greatly."""

    def __init__(self, model):
        self.plain, self.exact = copy.deepcopy(model.module), copy.deepcopy(model.module).double()
        self.rounding = torch.finfo(model.dtype).eps

    def __call__(self, x):
        copy.deepcopy(self.plain)(x)  # if this raises, no state has changed
        nearby = x.double() * (1 + self.rounding * torch.randn(x.shape))
        return [self.with_margin(*pair) for pair in zip(self.plain(x), self.exact(nearby))]

    def with_margin(self, result, exact):
        def largest(y):
            return y.nan_to_num(0, 0, 0).abs().max().item() if y.numel() else 0

        share = max(2e-4, 8 * self.rounding)
        return result, share * largest(result) + 20 * largest(result - exact) + 1e-6


def faults(actual, expected):
    """NaN and the infinities count alike, since the way a sum is written decides between them."""
    for ours, (theirs, margin) in zip(actual, expected, strict=True):
        try:
            pair = (each.where(each.isfinite(), torch.nan) for each in (ours, theirs))
            torch.testing.assert_close(*pair, rtol=0, atol=margin, equal_nan=True)
        except AssertionError as error:
            yield " ".join(str(error).split())


def call_in_turn(app, model, inputs):
    """Yields each fault. After "ordinary", its result is passed back in where it lies."""
    reference = Reference(model)
    for name, x in inputs.items():
        try:
            expected = reference(x)
        except RuntimeError:
            continue  # PyTorch convolves no empty sequence
        try:
            actual = app.call(x)
        except CallError as error:
            # XNNPACK may fail on an empty input, and state may then be half updated.
            if x.numel() or "CALL_DELEGATE" not in str(error):
                yield f"{name}: {error}"
            if any(key.endswith("calls") for key in model.module.state_dict()):
                return
            continue
        yield from (f"{name}: {fault}" for fault in faults(actual, expected))
        if name == "ordinary":
            again = faults(app.call(Output(0)), reference(actual[0]))
            yield from (f"its own output: {fault}" for fault in again)


@pytest.mark.parametrize("seed", range(FIRST, END))
def test_model(apps, seed):
    model = models.generate(seed)
    inputs = models.inputs_for(model)
    program = torch.export.export(
        copy.deepcopy(model.module), (inputs["ordinary"],), dynamic_shapes=(model.shapes,)
    )
    found = []
    for delegate in ("xnnpack", "none"):
        file = device.lower(program, "--delegate", delegate).file
        for processor in ("native", ("cortex-a53", "cortex-a76")[seed // 2 % 2]):
            apps[processor].load(file)
            where = f"{delegate} on {processor}"
            found += [f"{where}, {each}" for each in call_in_turn(apps[processor], model, inputs)]
    assert not found, "\n".join(found)
