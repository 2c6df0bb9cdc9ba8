"""Both compilers, and how we measure them and their files.

As a command, `compilers.py IN.pt2 OUT.pte` is ExecuTorch's compiler in its documented flow.
"""

import resource
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.extension.pybindings import portable_lib
from executorch.runtime import Runtime


def lower_with_executorch(program, path):
    """It is told to store the contents of buffers, as dealias does."""
    config = ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["b_"])])
    edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    with open(path, "wb") as file:
        edge.to_executorch(config).write_to_file(file)


@dataclass
class Cost:
    seconds: float
    peak_bytes: int


def cpu_seconds():
    """Of this process and the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def cost_of(*command):
    """A child of ours would inherit our peak memory, so `time` starts it."""
    start = cpu_seconds()
    done = subprocess.run(["/usr/bin/time", "-f", "%M", *command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(cpu_seconds() - start, 1024 * int(done.stderr.split()[-1]))


def run_dealias(build, archive, path):
    return cost_of(build / "dealias", "compile", archive, "-o", path, "--quiet")


def run_executorch(archive, path):
    return cost_of(sys.executable, __file__, archive, path)


class Device:
    """A file on the runtime, with one thread."""

    def __init__(self, path):
        portable_lib._unsafe_reset_threadpool(1)
        self.program = Runtime.get().load_program(path)
        self.method = self.program.load_method("forward")
        self.times = []

    def __call__(self, *inputs):
        start = time.thread_time()
        result = self.method.execute(inputs)[-1]
        self.times.append(time.thread_time() - start)
        return result

    @property
    def latency(self):
        return statistics.median(self.times)


def print_table(title, head, rows):
    print(f"\n### {title}\n")
    for row in (head, ["---", *["---:"] * (len(head) - 1)], *rows):
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    import torchao.quantization  # noqa: F401  (a saved program may name its operators)

    loaded = torch.export.load(sys.argv[1])
    for placeholder in loaded.graph.find_nodes(op="placeholder"):
        placeholder.meta["val"].requires_grad_(False)
    lower_with_executorch(loaded, Path(sys.argv[2]))
