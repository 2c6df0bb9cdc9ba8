"""Compiles in this process, with the library that the package brings."""

import contextlib
import ctypes
import functools
import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from . import _library
from ._errors import CompileError, Error, Unavailable
from ._job import Json, Method, Options, Outputs, Weight
from ._progress import Progress

# setup.py fills this folder.
NATIVE = Path(__file__).parent / "_native"

# That of `dealias compile`. Weights do not count.
MEMORY_LIMIT = 8 << 30

REMEDY = (
    "Install a wheel from `make wheel`; or install a C compiler and the libraries (Debian: "
    "build-essential pkg-config libcjson-dev libssl-dev libzip-dev zlib1g-dev libmicrohttpd-dev "
    "libuv1-dev) and reinstall this package with `pip install --force-reinstall --no-cache-dir`; "
    "or start `dealias serve` elsewhere and set DEALIAS_URL."
)


def why_missing(part: str) -> str:
    note = NATIVE / "missing.txt"
    reason = note.read_text("utf-8") if note.exists() else "it runs from its sources"
    return f"this installation of dealias has no {part}: {reason}\n{REMEDY}"


def library_path() -> str:
    return os.environ.get("DEALIAS_LIBRARY") or str(NATIVE / "libdealias.so")


@functools.cache
def _open(path: str) -> tuple[ctypes.CDLL, int]:
    """The library, and a compiler that all threads share until the process ends."""
    if not os.environ.get("DEALIAS_LIBRARY") and not os.path.exists(path):
        raise Unavailable(why_missing("engine"))
    try:
        library = _library.load(path)
    except OSError as error:
        raise Unavailable(f"cannot load the engine: {error}\n{REMEDY}") from None
    return library, library.dealias_compiler_create()


class Engine:
    """Has the methods of `Daemon`."""

    def __init__(self) -> None:
        self.library, self.compiler = _open(library_path())

    def compile(self, envelope: bytes, options: Options) -> Json:
        with self.job([], options) as job:
            self.library.dealias_set_input(job, envelope, len(envelope))
            self.run(job, lambda: self.library.dealias_compile(job))
            text = ctypes.create_string_buffer(self.library.dealias_result_size(job))
            self.library.dealias_read(job, text, len(text))
        return dict(json.loads(text.raw))

    def compile_archive(
        self,
        archive: BinaryIO,
        op_schemas: list[str],
        options: Options,
        outputs: Outputs,
        progress: Progress,
    ) -> Json:
        with self.job(op_schemas, options) as job:
            self.library.dealias_set_input_file(job, archive.fileno())
            return self.compile_into(job, outputs, progress)

    def lower(
        self,
        methods: list[Method],
        op_schemas: list[str],
        options: Options,
        outputs: Outputs,
        progress: Progress,
    ) -> Json:
        with self.job(op_schemas, options) as job:
            for method in methods:
                name, graph = _text(method.name), method.graph
                self.library.dealias_add_program(job, name, graph, len(graph))
                for weight in method.weights:
                    self.library.dealias_add_weight(job, _text(weight.name), _tensor(weight))
            return self.compile_into(job, outputs, progress)

    @contextlib.contextmanager
    def job(self, op_schemas: Iterable[str], options: Options) -> Iterator[int]:
        """After a failure all later steps of a job fail too, so only `run` looks for one."""
        job = self.library.dealias_job_create(self.compiler, MEMORY_LIMIT)
        if not job:
            raise MemoryError
        try:
            for name, value in options.items():
                self.library.dealias_set_option(job, _text(name), _text(value))
            for schema in op_schemas:
                self.library.dealias_add_op_schema(job, _text(schema))
            yield job
        finally:
            self.library.dealias_job_destroy(job)

    def compile_into(self, job: int, outputs: Outputs, progress: Progress) -> Json:
        library = self.library
        show = _library.ProgressCallback(lambda _, step, *rest: progress.show(step.decode(), *rest))
        if progress.wanted:
            library.dealias_set_progress(job, show, None)
        self.run(job, lambda: library.dealias_compile(job))
        self.run(job, lambda: library.dealias_write_file(job, outputs[0].fileno()))
        if len(outputs) > 1:
            self.run(job, lambda: library.dealias_write_external_file(job, outputs[1].fileno()))
        return dict(json.loads(library.dealias_diagnostics(job)))

    def run(self, job: int, step: Callable[[], object]) -> None:
        """Takes the step on another thread, since Python handles Ctrl-C only between calls."""
        finished = threading.Event()

        def work() -> None:
            try:
                step()
            finally:
                finished.set()

        worker = threading.Thread(target=work, name="dealias")
        try:
            worker.start()
            finished.wait()
        finally:
            # The job and its inputs must not be freed under the worker.
            while worker.ident and not finished.is_set():
                with contextlib.suppress(KeyboardInterrupt):
                    self.library.dealias_cancel(job)
                    finished.wait()
        if failure := self.library.dealias_error(job):
            raise _error(failure.contents)


def _text(text: str) -> bytes:
    if "\0" in text:
        raise Error(f"a name or an option cannot hold a NUL: {text!r}")
    return text.encode()


def _tensor(weight: Weight) -> _library.Tensor:
    numbers = ctypes.c_int64 * len(weight.sizes)
    layout = numbers(*weight.sizes), numbers(*weight.strides), weight.offset
    return _library.Tensor(
        weight.dtype, len(weight.sizes), *layout, weight.storage, weight.storage_size
    )


def _error(failure: _library.Failure) -> Error:
    """As a daemon would report it."""
    keys = ("code", "title", "detail", "node", "source", "pointer")
    problem: Json = {
        key: text.decode(errors="replace") for key in keys if (text := getattr(failure, key))
    }
    if failure.cause == _library.CAUSE_IO:
        return Error(problem["detail"])
    if failure.offset >= 0:
        problem["offset"] = failure.offset
    status = _library.STATUS_OF_CAUSE[failure.cause]
    return CompileError(status, problem | {"status": status})
