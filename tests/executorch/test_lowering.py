"""Our output goes through ExecuTorch's lowering and runs on its runtime. Prints what each costs."""

import pytest
from lowered import Lowered, export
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
