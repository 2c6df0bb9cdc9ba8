"""Where a file differs from a fresh one with the same instructions, and in which layer."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._job import Json
from .formats import Executable
from .origins import Rebuilt

LISTS = ("IntList", "TensorList", "OptionalTensorList")


class Part(enum.Enum):
    DATA = "a weight or a constant"
    SCALES = "the scales of a weight"
    ROUNDING = "a quantized weight and its scales"  # as after another calibration
    ARGUMENT = "an argument, a size or an offset"


@dataclass(frozen=True)
class Difference:
    part: Part
    origin: Json


def differences(rebuilt: Rebuilt) -> Iterator[Difference]:
    """In the order in which the instructions run."""
    for method in rebuilt.programs:
        yield from _Comparison(rebuilt.file, rebuilt.fresh, method).run(rebuilt.origins(method))


def _same_data(ours: memoryview | None, theirs: memoryview | None, is_float32: bool) -> bool:
    """A constant that was folded on another machine may differ in its last bits."""
    if ours is None or theirs is None:
        return True
    if np.array_equal(np.asarray(ours), np.asarray(theirs)):
        return True
    if not is_float32 or len(ours) != len(theirs):
        return False
    floats = np.frombuffer(ours, np.float32), np.frombuffer(theirs, np.float32)
    return np.allclose(*floats, rtol=1e-5, atol=1e-7, equal_nan=True)


def _without(table: Json, *keys: str) -> Json:
    return {key: value for key, value in table.items() if key not in keys}


class _Comparison:
    """Each `pair` holds a part of the file, and the same part of the fresh one."""

    def __init__(self, file: Executable, fresh: Executable, method: str) -> None:
        self.files, self.method = (file, fresh), method

    def run(self, origins: list[Json]) -> Iterator[Difference]:
        instructions = (file.instructions(self.method) for file in self.files)
        for origin, *pair in zip(origins, *instructions):
            arguments = [*zip(*(each.get("args", ()) for each in pair))]
            parts = [self.value(*argument) for argument in arguments]
            blobs = [each.get("blob", 0) for each in pair]
            if pair[0].get("name") == "XnnpackBackend":
                yield from self.partition(blobs, parts, origin["operators"])
                continue
            if "blob" in pair[0]:
                data = [file.segment(blob) for file, blob in zip(self.files, blobs)]
                parts.append(None if _same_data(data[0], data[1], False) else Part.ARGUMENT)
            elif pair[0] != pair[1]:
                parts.append(Part.ARGUMENT)
            yield from (Difference(part, origin) for part in parts if part)

    def value(self, *indexes: int) -> Part | None:
        if min(indexes) < 0:  # none, in a list of optional tensors
            return None if max(indexes) < 0 else Part.ARGUMENT
        pair = [f.methods[self.method]["values"][i] for f, i in zip(self.files, indexes)]
        kind, (ours, theirs) = pair[0]["val_type"], (each.get("val", {}) for each in pair)
        if kind != pair[1]["val_type"]:
            return Part.ARGUMENT
        if kind in LISTS and len(ours["items"]) == len(theirs["items"]):
            return next(filter(None, map(self.value, ours["items"], theirs["items"])), None)
        place = "data_buffer_idx", "extra_tensor_info"
        if _without(ours, *place) != _without(theirs, *place):
            return Part.ARGUMENT
        if kind == "Tensor":
            data = self.files[0].contents(ours), self.files[1].contents(theirs)
            return None if _same_data(*data, ours["scalar_type"] == "FLOAT") else Part.DATA
        return None

    def partition(
        self, blobs: list[int], arguments: list[Part | None], origins: list[Json]
    ) -> Iterator[Difference]:
        graphs = [file.xnnpack_graph(blob) for file, blob in zip(self.files, blobs)]
        for origin, *pair in zip(origins, *(graph["xnodes"] for graph in graphs)):
            if pair[0] != pair[1]:
                yield Difference(Part.ARGUMENT, origin)
                continue
            for field, index in pair[0]["xnode_union"].items():
                is_unused = field[:5] == "input" and field[5:6] in "345" and not index
                if field.endswith("_id") and index < len(graphs[1]["xvalues"]) and not is_unused:
                    values = [graph["xvalues"][index]["xvalue_union"] for graph in graphs]
                    if part := self.xnnpack_value(blobs, values, arguments):
                        yield Difference(part, origin)

    def xnnpack_value(
        self, blobs: list[int], pair: list[Json], arguments: list[Part | None]
    ) -> Part | None:
        def same_entry(tables: list[Json], field: str, is_float32: bool) -> bool:
            data: Any = [
                file.xnnpack_data(blob, table[field]) if table.get(field) else None
                for file, blob, table in zip(self.files, blobs, tables)
            ]
            return _same_data(data[0], data[1], is_float32)

        tensors = [each.get("tensor_value", each) for each in pair]
        is_float32 = tensors[1]["datatype"] == "xnn_datatype_fp32"
        same_data = same_entry(tensors, "constant_buffer_idx", is_float32)
        if not same_entry(
            [each.get("quant_params", {}) for each in pair], "scale_buffer_idx", False
        ):
            return Part.SCALES if same_data else Part.ROUNDING
        if not same_data:
            return Part.DATA
        if pair[0] != pair[1]:
            return Part.ARGUMENT
        position = tensors[0]["external_id"]
        return arguments[position] if position < len(arguments) else None
