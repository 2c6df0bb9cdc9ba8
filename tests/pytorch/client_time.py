"""The whole time of `dealias.compile` beside `run_decompositions({})`: `make bench-client`.

Times are CPU time of this process, in which the engine runs too. Each is the least of three runs.
"""

import gc
import io
import time

import torch
from programs import models

import dealias


def decoder(layers):
    model = models.Decoder.definition()
    model.layers = torch.nn.ModuleList(models.CachedAttention() for _ in range(layers))
    return torch.export.export(model, models.Decoder.arguments(None))


def seconds(action):
    def once():
        gc.collect()
        start = time.process_time()
        action()
        return time.process_time() - start

    return min(once() for _ in range(3))


def save_and_load(program):
    torch.export.save(program, buffer := io.BytesIO())
    torch.export.load(io.BytesIO(buffer.getvalue()))


def measure(layers):
    program = decoder(layers)
    ours = seconds(lambda: dealias.compile(program))
    theirs = seconds(lambda: program.run_decompositions({}))
    plain = seconds(lambda: save_and_load(program))
    nodes = sum(node.op == "call_function" for node in program.graph.nodes)
    print(
        f"{nodes} nodes: dealias.compile {ours:.2f} s, "
        f"run_decompositions {theirs:.2f} s ({theirs / ours:.1f}x), "
        f"save and load alone {plain:.2f} s ({plain / ours:.1f}x)"
    )


if __name__ == "__main__":
    for layers in (2, 12, 48):
        measure(layers)
