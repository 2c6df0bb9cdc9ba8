"""What is handed to the engine or to a daemon. Nothing here needs PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

Json = dict[str, Any]
Options = dict[str, str]

# The result, and then the .ptd file if there are external weights.
Outputs = Sequence[BinaryIO]


@dataclass(frozen=True)
class Weight:
    """A tensor where it lies in this process. `owner` keeps that memory alive."""

    name: str
    dtype: int  # as the export format numbers it
    sizes: Sequence[int]
    strides: Sequence[int]
    offset: int
    storage: int  # an address
    storage_size: int
    owner: object


@dataclass(frozen=True)
class Method:
    """One method of an ExecuTorch program: a graph in PyTorch's JSON, and its weights."""

    name: str
    graph: bytes
    weights: list[Weight]
