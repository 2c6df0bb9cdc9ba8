"""Request bodies that are made as they are sent, so that no model is held twice."""

import ctypes
import json
import os
import zipfile
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from ._errors import Error
from ._job import Json, Method, Weight
from ._progress import Progress

CHUNK = 1 << 20
STRIDED_LAYOUT = 7


def file_chunks(file: BinaryIO, progress: Progress) -> Iterator[bytes]:
    before = os.fstat(file.fileno())
    file.seek(0)
    for _ in range(0, before.st_size, CHUNK):
        chunk, now = file.read(CHUNK), os.fstat(file.fileno())
        if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            raise Error("the input changed while it was read; try again once nothing writes to it")
        progress.show("sending", file.tell(), before.st_size)
        yield chunk
    progress.announce("compiling")


def archive_chunks(
    methods: list[Method], extra: dict[str, str], progress: Progress
) -> Iterator[bytes]:
    """Of a .pt2 archive it has just what the daemon reads."""
    entries = _entries(methods) | {f"extra/{name}": text.encode() for name, text in extra.items()}
    total, done = sum(len(data) for data in entries.values()), 0
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, data in entries.items():
            with archive.open(f"model/{name}", "w", force_zip64=True) as entry:
                for start in range(0, len(data), CHUNK):
                    done += entry.write(data[start : start + CHUNK])
                    progress.show("sending", done, total)
                    if len(pipe.pending) >= CHUNK:
                        yield pipe.drain()
    yield pipe.drain()
    progress.announce("compiling")


class _Pipe:
    """A file that cannot seek, for zipfile."""

    def __init__(self) -> None:
        self.pending = bytearray()

    def write(self, data: bytes) -> int:
        self.pending += data
        return len(data)

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass

    def drain(self) -> bytes:
        data, self.pending = bytes(self.pending), bytearray()
        return data


def _entries(methods: list[Method]) -> dict[str, bytes | memoryview]:
    """A storage is one entry, however many tensors and methods use it."""
    entries: dict[str, bytes | memoryview] = {}
    files: dict[int, str] = {}
    for method in methods:
        config = {}
        for weight in method.weights:
            file = files.setdefault(weight.storage, f"weight_{len(files)}")
            if weight.storage_size >= len(entries.get(f"data/weights/{file}", b"")):
                memory = (ctypes.c_char * weight.storage_size).from_address(weight.storage)
                entries[f"data/weights/{file}"] = memoryview(memory)
            config[weight.name] = {"path_name": file, "tensor_meta": _tensor_meta(weight)}
        entries[f"models/{method.name}.json"] = method.graph
        text = json.dumps({"config": config}).encode()
        entries[f"data/weights/{method.name}_weights_config.json"] = text
    return entries


def _tensor_meta(weight: Weight) -> Json:
    def integers(values: Iterable[int]) -> list[Json]:
        return [{"as_int": value} for value in values]

    return {
        "dtype": weight.dtype,
        "layout": STRIDED_LAYOUT,
        "sizes": integers(weight.sizes),
        "strides": integers(weight.strides),
        "storage_offset": {"as_int": weight.offset},
    }
