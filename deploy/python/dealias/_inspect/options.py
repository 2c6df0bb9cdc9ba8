"""Infers from a file the options that it was compiled with."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram

from .._operators import nodes_of
from .formats import Executable

DELEGATES = {"XnnpackBackend": "xnnpack", "VulkanBackend": "vulkan"}
SAMPLE = 64  # elements of a weight


def is_quantized(program: ExportedProgram) -> bool:
    """Before the export: by PT2E or torchao."""
    return any(
        "quantize" in str(node.target) for node in nodes_of(program) if node.op[:4] == "call"
    )


def likely_options(
    file: Executable, programs: Mapping[str, ExportedProgram]
) -> list[dict[str, Any]]:
    """The likeliest come first. A small program may leave its delegate with no partition."""
    calls = [each for name in programs for each in file.instructions(name) if "name" in each]
    delegates = [DELEGATES[each["name"]] for each in calls if each["name"] in DELEGATES][:1]
    types = {
        _tensor_of(value)["datatype"].removeprefix("xnn_datatype_")
        for call in calls
        if call["name"] == "XnnpackBackend"
        for value in file.xnnpack_graph(call["blob"])["xvalues"]
    }
    words = " ".join({*types, *(call["name"] for call in calls)})
    schemes: list[dict[str, Any]] = [{}]
    if any(word in words for word in ("qcint", "qbint", "quantized_decomposed")):
        scheme = "int4" if "int4" in words or "4bit" in words else "int8"
        if not any(map(is_quantized, programs.values())):
            kept = _weights_in_float(file, programs)
            schemes = [{"quantize": scheme, "keep_float": kept}] if kept else []
        schemes.append({"quantize": scheme})
    if delegates != ["xnnpack"]:  # the other backends' weights are not read
        schemes += [{"quantize": "int8"}, {"quantize": "int4"}]
    return [
        {"delegate": delegate, **scheme}
        for delegate in delegates or ("xnnpack", "none")
        for scheme in schemes
    ]


def _tensor_of(value: dict[str, Any]) -> Any:
    return value["xvalue_union"].get("tensor_value", value["xvalue_union"])


def _weights_in_float(file: Executable, programs: Mapping[str, ExportedProgram]) -> list[str]:
    """The matrices whose first row stands in the file as it is. Tensors are aligned to 16 bytes."""
    rows = {
        name: weight.detach()[0, :SAMPLE].float().cpu().numpy().tobytes()
        for program in programs.values()
        for name, weight in program.state_dict.items()
        if weight.dim() == 2 and weight.is_floating_point() and min(weight.shape) >= 2
        if type(weight) in (torch.Tensor, torch.nn.Parameter) and weight[0, :2].all()
    }
    words = np.frombuffer(file.data, np.uint64, len(file.data) // 8)[::2]
    starts = np.frombuffer(b"".join(row[:8] for row in rows.values()), np.uint64)
    places = [int(index) * 16 for index in np.flatnonzero(np.isin(words, starts))]
    return [
        name
        for name, row in rows.items()
        if any(file.data[place : place + len(row)] == row for place in places)
    ]
