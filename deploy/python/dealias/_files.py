"""Input and output files."""

import contextlib
import fnmatch
import os
import signal
import threading
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ._errors import Error
from ._job import Options, Outputs

DESCRIPTORS = "/proc/self/fd"


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], durably: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends well. A device is written as is."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:
            yield device
        return
    final = Path(path).resolve()
    partial = final.with_name(f".dealias-{uuid.uuid4().hex}.partial")
    old_mode = final.stat().st_mode & 0o777 if final.exists() else None
    with _removed_afterwards(partial):
        try:
            descriptor = _create(partial, 0o666 if old_mode is None else old_mode)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        with open(descriptor, "wb") as file:
            if old_mode is not None:
                os.fchmod(descriptor, old_mode)  # whatever the umask says
            yield file
            file.flush()
            if durably:
                os.fsync(descriptor)
            if not partial.exists():
                # The path is absolute; `src_dir_fd` only makes Python follow the link.
                os.link(f"{DESCRIPTORS}/{descriptor}", partial, src_dir_fd=descriptor)
        partial.replace(final)


@contextlib.contextmanager
def replacing_with_weights(
    path: str | os.PathLike[str], options: Options, durably: bool = False
) -> Iterator[Outputs]:
    """With `external_weights`, NAME.ptd is replaced along with NAME.pte."""
    paths = [path, external_path(path)] if options.get("external_weights") else [path]
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(replacing(each, durably)) for each in paths]


def external_path(path: str | os.PathLike[str]) -> Path:
    if Path(path).suffix != ".pte":
        raise Error(f"external_weights writes NAME.ptd, and so needs NAME.pte, not {path}")
    return Path(path).with_suffix(".ptd")


def _create(partial: Path, mode: int) -> int:
    """Where Linux can, the file has no name yet, so that no end of the process leaves it behind."""
    if os.path.isdir(DESCRIPTORS):
        with contextlib.suppress(OSError):
            return os.open(partial.parent, os.O_TMPFILE | os.O_WRONLY, mode)
    return os.open(partial, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode)


@contextlib.contextmanager
def _removed_afterwards(partial: Path) -> Iterator[None]:
    """Also at a SIGTERM that the program leaves alone, if this thread may handle signals."""

    def remove_and_die(number: int, _: object) -> None:
        partial.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    handles = is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if handles:
        signal.signal(signal.SIGTERM, remove_and_die)
    try:
        yield
    finally:
        partial.unlink(missing_ok=True)
        if handles:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def programs_in(archive: BinaryIO) -> Iterator[bytes]:
    with zipfile.ZipFile(archive) as entries:
        yield from map(entries.read, fnmatch.filter(entries.namelist(), "*/models/*.json"))
