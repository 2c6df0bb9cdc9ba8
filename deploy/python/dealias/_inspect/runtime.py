"""Runs a file on ExecuTorch's runtime, in a child process, since a wrong file may abort it.

The child is forked, so it has the kernels and backends that the user has loaded.
"""

import faulthandler
import functools
import importlib
import multiprocessing
import os
import pickle
import re
import resource
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .._errors import Unavailable, printable
from .calls import Call
from .formats import Executable
from .origins import failed_instruction, reading

# Importing one of these registers its kernels.
LIBRARIES = {
    "quantized_decomposed::": "executorch.kernels.quantized",
    "llama::": "executorch.extension.llm.custom_ops.custom_ops",
}


@dataclass(frozen=True)
class Failure:
    message: str
    instruction: int | None


# The results of a call. A failure ends the run.
Outcome = list[Any] | Failure


def shares_arenas(options: dict[str, Any]) -> bool:
    return str(options.get("shared_arenas")).lower() == "true"


@dataclass(frozen=True)
class App:
    """Loads a file as an app does: in a default `Module`, unless its methods share arenas."""

    path: Path
    weights: Path | None  # the .ptd file
    kernels: Sequence[str]
    shared_arenas: bool
    threads: int = 1

    @staticmethod
    def of(file: Executable, options: dict[str, Any]) -> "App":
        with reading(file):
            kernels = [op["name"] for plan in file.methods.values() for op in plan["operators"]]
            return App(file.path, file.weights_path(), kernels, shares_arenas(options))

    def run(self, calls: Sequence[Call], etdump: Path | None = None) -> list[Outcome]:
        try:
            # `portable_lib` has the same functions, but imports ExecuTorch's whole compiler.
            bindings = importlib.import_module("executorch.extension.pybindings._C")
        except (ImportError, OSError) as error:
            raise Unavailable(f"cannot load ExecuTorch's runtime: {error}") from None
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            status = _in_child(folder / "log", lambda: self._serve(bindings, calls, folder, etdump))
            files = (folder / f"{number}.results" for number in range(len(calls)))
            outcomes = [pickle.loads(file.read_bytes()) for file in files if file.exists()]
            if status:
                failure = self._failure(status, (folder / "log").read_text(errors="replace"))
                outcomes = [*outcomes[: len(calls) - 1], failure]
        return outcomes

    def _serve(
        self, bindings: Any, calls: Sequence[Call], folder: Path, etdump: Path | None
    ) -> None:
        for prefix, library in LIBRARIES.items():
            if any(kernel.startswith(prefix) for kernel in self.kernels):
                importlib.import_module(library)
        bindings._unsafe_reset_threadpool(self.threads)
        tracing = {"enable_etdump": True, "debug_buffer_size": 0} if etdump else {}
        data = {"data_path": str(self.weights)} if self.weights else {}
        names = {call.method for call in calls}
        if self.shared_arenas:
            module = bindings._load_program(str(self.path), **tracing, **data)
            methods = {name: module.load_method(name) for name in names}
        else:
            module = bindings._load_for_executorch(str(self.path), **tracing, **data)
            methods = {name: functools.partial(module.run_method, name) for name in names}
        for number, call in enumerate(calls):
            results = methods[call.method](call.copy_inputs())
            (folder / "partial").write_bytes(pickle.dumps([] if etdump else results))
            (folder / "partial").rename(folder / f"{number}.results")
        if etdump and module.has_etdump():
            module.write_etdump_result_to_file(str(etdump))

    def _failure(self, status: int, log: str) -> Failure:
        if lack := re.search(
            r"Missing operator: \[\d+\] (\S+)|Backend (\w+) is not registered", log
        ):
            raise Unavailable(
                f"the runtime here lacks {lack[1] or lack[2]}, so it cannot run {self.path}; load "
                "its library into this process first"
            )
        lines = [line for line in log.splitlines() if line.strip() and "cpuinfo" not in line]
        words = printable(" ".join(lines[-4:]))[-600:]
        ending = f"the runtime died of {signal.Signals(-status).name}: " if status < 0 else ""
        return Failure(ending + words, failed_instruction(log))


def _in_child(log: Path, work: Callable[[], None]) -> int:
    """The exit status, which is negative for a signal."""

    def child() -> None:
        sys.stdout = sys.stderr = log.open("w", buffering=1)
        for descriptor in (1, 2):
            os.dup2(sys.stderr.fileno(), descriptor)
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        warnings.simplefilter("ignore")
        try:
            work()
        except Exception as error:
            sys.exit(str(error))

    process = multiprocessing.get_context("fork").Process(target=child)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside other threads
        process.start()
    try:
        process.join()
    finally:
        process.kill()
        process.join()
    return process.exitcode or 0
