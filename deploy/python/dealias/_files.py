"""Input and output files."""

import contextlib
import fnmatch
import os
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], durably: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends well. A device is written as is."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:
            yield device
        return
    final = Path(path).resolve()
    partial = final.with_name(f".dealias-{uuid.uuid4().hex}.partial")
    try:
        file = partial.open("x+b")
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            yield file
            file.flush()
            if durably:
                os.fsync(file.fileno())
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def documents_in(archive: BinaryIO, pattern: str) -> Iterator[bytes]:
    with zipfile.ZipFile(archive) as entries:
        yield from map(entries.read, fnmatch.filter(entries.namelist(), pattern))


def programs_in(archive: BinaryIO) -> Iterator[bytes]:
    return documents_in(archive, "*/models/*.json")
