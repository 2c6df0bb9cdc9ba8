"""Drives the C++ runner, whose commands are described in runner.cpp."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from device import BINARY

RUNNERS = Path(BINARY).parent / "app"
DTYPES = {
    **dict(enumerate([torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64])),
    5: torch.float16,
    6: torch.float32,
    7: torch.float64,
    9: torch.complex64,
    11: torch.bool,
    15: torch.bfloat16,
    27: torch.uint16,
}
CODES = {dtype: code for code, dtype in DTYPES.items()}

# XNNPACK chooses its kernels by processor: plain NEON, then float16 and dot products, then all.
PROCESSORS = ["native", "cortex-a53", "cortex-a76", "max"]


class CallError(Exception):
    """The runtime returned an error code. The method can be called again."""


class AbortError(Exception):
    """The process died."""


@dataclass
class Output:
    """As an input, the output with this index of the last call, where it lies."""

    index: int


def command_for(processor):
    if processor == "native":
        return [RUNNERS / "runner-native"]
    emulator = [os.environ["QEMU"], "-L", "/usr/aarch64-linux-gnu", "-cpu", processor]
    return [*emulator, RUNNERS / "runner-arm64"]


def encoded(value):
    if isinstance(value, Output):
        return f"output {value.index}\n".encode()
    if isinstance(value, torch.Tensor):
        order = value.dim_order() if not value.is_contiguous() else range(value.dim())
        header = ["tensor", CODES[value.dtype], value.dim(), *value.shape, *order]
        elements = value.permute(*order or [()]).flatten().clone()
        body = elements.view(torch.uint8).numpy().tobytes() if value.numel() else b""
        return " ".join(map(str, header)).encode() + b"\n" + body
    return f"{type(value).__name__} {value + 0}\n".encode()


class App:
    """One process, whose calls go to the file that it loaded last."""

    def __init__(self, processor="native", *flags):
        self.command = [*command_for(processor), *flags]
        self.folder = tempfile.TemporaryDirectory()
        self.log = Path(self.folder.name, "log")
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.folder.cleanup()

    def load(self, file):
        if not self.process or self.process.poll() is not None:
            with self.log.open("wb") as log:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
                self.process = subprocess.Popen(self.command, **pipes)
        path = Path(self.folder.name, "model.pte")
        path.write_bytes(file)
        self.ask(f"load {path}\n".encode())

    def call(self, *inputs, method="forward"):
        request = f"call {method} {len(inputs)}\n".encode() + b"".join(map(encoded, inputs))
        status, number = self.ask(request)
        if status == "error":
            raise CallError(f"{int(number):#x}: {self.last_words()}")
        return [self.read_value() for _ in range(int(number))]

    def keep(self):
        self.ask(b"keep\n")

    def heap_bytes(self):
        return int(self.ask(b"heap\n")[1])

    def ask(self, request):
        self.process.stdin.write(request)
        self.process.stdin.flush()
        return self.read_words()

    def read_words(self):
        if not (line := self.process.stdout.readline()):
            raise AbortError(f"status {self.process.wait()}: {self.last_words()}")
        return line.decode().split()

    def last_words(self):
        lines = self.log.read_text(errors="replace").splitlines()
        return " | ".join([line for line in lines if " with type id " not in line][-3:])

    def read_value(self):
        kind, *words = self.read_words()
        if kind != "tensor":
            parsers = {"int": int, "float": float.fromhex, "bool": "1".__eq__}
            return parsers[kind](*words) if words else None
        code, rank, *numbers = map(int, words)
        tensor = torch.empty_permuted(numbers[:rank], numbers[rank:], dtype=DTYPES[code])
        if elements := self.process.stdout.read(tensor.nbytes):
            flat = torch.frombuffer(bytearray(elements), dtype=tensor.dtype)
            return flat.as_strided(tensor.shape, tensor.stride())
        return tensor
