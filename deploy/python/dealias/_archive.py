"""Takes the graph out of a .pt2 archive, and writes a copy with another graph in it."""

from __future__ import annotations

import json
import os
import re
import shutil
import struct
import uuid
import zipfile
import zlib
from pathlib import Path
from typing import IO

from ._daemon import Json
from ._errors import Error
from ._ties import Placement, shared_names

# PyTorch aligns each entry's data, so that weights can be mapped in place.
ALIGNMENT = 64
PADDING_FIELD = b"FB"
LOCAL_HEADER_SIZE = 30
ZIP64_FIELD_SIZE = 20

DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, json.JSONDecodeError, KeyError)


class Archive:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        try:
            self.zip = zipfile.ZipFile(path)
        except zipfile.BadZipFile:
            raise Error(f"{self.path} is not a .pt2 archive from torch.export.save") from None
        names = self.zip.namelist()
        graphs = [n for n in names if re.fullmatch(r"[^/]+/models/[^/]+\.json", n)]
        if len(graphs) != 1:
            self.zip.close()
            advice = "use `dealias compile`" if graphs else "write it with torch.export.save"
            if any(name.endswith(".pt2") for name in names):
                advice = "unzip it, and use the .pt2 inside"
            raise Error(f"{self.path} holds {len(graphs)} programs, and not one: {advice}")
        self.graph_name = graphs[0]
        self.root = self.graph_name.partition("/")[0]

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.zip.close()
        if isinstance(error, DAMAGE):
            raise Error(f"{self.path} is damaged: {error}") from None

    def graph(self) -> bytes:
        return self.zip.read(self.graph_name)

    def op_schemas(self) -> list[str]:
        name = f"{self.root}/extra/op_schemas.json"
        return list(json.loads(self.zip.read(name))) if name in self.zip.namelist() else []

    def shared_state(self) -> list[str] | None:
        """None if the archive does not say: PyTorch 2.8 saves all weights as one pickle."""
        pattern = r"[^/]+/data/(weights|constants)/.*_\1_config\.json"
        configs = [name for name in self.zip.namelist() if re.fullmatch(pattern, name)]
        if not any(name.endswith("_weights_config.json") for name in configs):
            return None
        # Weights on the meta device are all saved as one empty file.
        empty = {entry.filename for entry in self.zip.infolist() if entry.file_size == 0}
        return shared_names(
            _placement(tensor, storage, entry.get("tensor_meta"))
            for name in configs
            for tensor, entry in json.loads(self.zip.read(name))["config"].items()
            if (storage := f"{name.rpartition('/')[0]}/{entry['path_name']}") not in empty
        )

    def write_copy(self, path: str | os.PathLike[str], program: Json, diagnostics: Json) -> None:
        documents = {self.graph_name: program, f"{self.root}/extra/dealias.json": diagnostics}
        path = Path(path)
        partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
        try:
            with partial.open("xb") as file, zipfile.ZipFile(file, "w") as copy:
                for entry in self.zip.infolist():
                    if entry.filename not in documents and not entry.is_dir():
                        with (
                            self.zip.open(entry) as source,
                            _add_entry(copy, file, entry.filename, entry.file_size) as destination,
                        ):
                            shutil.copyfileobj(source, destination, 1 << 20)
                for name, document in documents.items():
                    text = json.dumps(document).encode()
                    with _add_entry(copy, file, name, len(text)) as destination:
                        destination.write(text)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _placement(name: str, storage: str, meta: Json | None) -> Placement:
    """Tensors in one file have one dtype, so their width does not matter."""
    if meta is None:
        return Placement(name, storage, 0, (), ())
    sizes, strides = ([size["as_int"] for size in meta[key]] for key in ("sizes", "strides"))
    return Placement(name, storage, meta["storage_offset"]["as_int"], sizes, strides)


def _add_entry(archive: zipfile.ZipFile, file: IO[bytes], name: str, size: int) -> IO[bytes]:
    """Opens a stored, aligned entry. It has no date, so that equal inputs give equal archives."""
    entry = zipfile.ZipInfo(name)
    is_large = size >= 1 << 30
    start = file.tell() + LOCAL_HEADER_SIZE + len(name.encode()) + 4 + ZIP64_FIELD_SIZE * is_large
    padding = -start % ALIGNMENT
    entry.extra = PADDING_FIELD + struct.pack("<H", padding) + bytes(padding)
    return archive.open(entry, "w", force_zip64=is_large)
