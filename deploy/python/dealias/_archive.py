"""Takes the graph out of a .pt2 archive, and writes a copy with another graph in it."""

from __future__ import annotations

import collections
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

# PyTorch aligns each entry's data, so that weights can be mapped in place.
ALIGNMENT = 64
PADDING_FIELD = b"FB"
LOCAL_HEADER_SIZE = 30
ZIP64_FIELD_SIZE = 20


class Archive:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        try:
            self.zip = zipfile.ZipFile(path)
        except zipfile.BadZipFile:
            raise Error(f"{self.path} is not a .pt2 archive from torch.export.save") from None
        graphs = [n for n in self.zip.namelist() if re.fullmatch(r"[^/]+/models/[^/]+\.json", n)]
        if len(graphs) != 1:
            self.zip.close()
            advice = "use `dealias compile`" if graphs else "write it with torch.export.save"
            raise Error(f"{self.path} holds {len(graphs)} programs, and not one: {advice}")
        self.graph_name = graphs[0]
        self.root = self.graph_name.partition("/")[0]

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.zip.close()
        if isinstance(error, zipfile.BadZipFile | zlib.error | EOFError | json.JSONDecodeError):
            raise Error(f"{self.path} is damaged: {error}") from None

    def graph(self) -> bytes:
        return self.zip.read(self.graph_name)

    def op_schemas(self) -> list[str]:
        name = f"{self.root}/extra/op_schemas.json"
        return list(json.loads(self.zip.read(name))) if name in self.zip.namelist() else []

    def shared_state(self) -> list[str]:
        """Tensors that share storage are saved as one file, which their configs name."""
        owners = collections.defaultdict(list)
        for name in self.zip.namelist():
            if re.fullmatch(r"[^/]+/data/(weights|constants)/.*_\1_config\.json", name):
                for tensor, entry in json.loads(self.zip.read(name))["config"].items():
                    owners[name, entry["path_name"]].append(tensor)
        return [tensor for group in owners.values() if len(group) > 1 for tensor in group]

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


def _add_entry(archive: zipfile.ZipFile, file: IO[bytes], name: str, size: int) -> IO[bytes]:
    """Opens a stored, aligned entry. It has no date, so that equal inputs give equal archives."""
    entry = zipfile.ZipInfo(name)
    is_large = size >= 1 << 30
    start = file.tell() + LOCAL_HEADER_SIZE + len(name.encode()) + 4 + ZIP64_FIELD_SIZE * is_large
    padding = -start % ALIGNMENT
    entry.extra = PADDING_FIELD + struct.pack("<H", padding) + bytes(padding)
    return archive.open(entry, "w", force_zip64=is_large)
