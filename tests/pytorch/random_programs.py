"""Seeded programs of views, writes and reads. `python random_programs.py SEED` prints one.

A statement is tried on real tensors as it is drawn, and kept if PyTorch defines its result.
"""

import random
import sys

import torch
from catalog import SIZES, N, Program

VIEWS = [
    "{x}.select({dim}, {index})",
    "{x}.select({dim}, -1)",
    "{x}[{colons}{index}:]",
    "{x}[{colons}:-1]",
    "{x}[{colons}{bit}::2]",
    "{x}.narrow({dim}, {bit}, 2)",
    "{x}.transpose({dim}, {other_dim})",
    "{x}.permute({order})",
    "{x}.movedim({dim}, {other_dim})",
    "{x}.unsqueeze({dim})",
    "{x}.squeeze({dim})",
    "{x}.diagonal({bit}, {dim}, {other_dim})",
    "{x}.view(-1)",
    "{x}.reshape(2, -1)",
    "{x}.flatten({dim})",
    "{x}.unflatten({dim}, (-1, 2))",
    "{x}.contiguous()",
    "{x}.to(torch.float32)",
    "{x}.detach()",
    "{x}.chunk(2, {dim})[{bit}]",
    "{x}.unbind({dim})[{index}]",
    "{x}.unsqueeze(0).expand(2, {whole})",
    "{x}.unfold({dim}, 2, {step})",
    "{x}.view(torch.int32).view(torch.float32)",
]
STATIC_VIEWS = ["{x}.as_strided((2, 2), ({step} + 1, 1), {index})"]
COMPUTATIONS = ["{x}.clone()", "{x} * 2", "{x} + 1", "{x}.sum({dim})", "torch.cat([{x}, {x}])"]
WRITES = [
    "{x}.add_({step})",
    "{x}.mul_(-2)",
    "{x}.fill_({index})",
    "{x}.zero_()",
    "{x}.clamp_(min=0)",
    "{x}.cumsum_({dim})",
    "{x}.copy_({source})",
    "{x}.copy_({source}.double())",
    "{x}.sub_({source})",
    "{x}.masked_fill_({source} > 0, {step})",
    "torch.neg({source}, out={x})",
    "{x}.index_fill_({dim}, torch.tensor([{index}]), 7)",
    "{x}.view(torch.int32).bitwise_xor_(-(2**31))",
]


def addresses(tensor):
    storage = torch.arange(tensor.untyped_storage().nbytes() // tensor.element_size())
    return storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).flatten()


def overlaps_itself(tensor):
    return addresses(tensor).unique().numel() < tensor.numel()


def overlap(first, second):
    same_storage = torch._C._is_alias_of(first, second)
    return same_storage and torch.isin(addresses(first), addresses(second)).any()


class Draft:
    """Each tensor exists once for every size at which the program will run."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.is_dynamic = seed % 4 == 3
        self.shapes = [[self.random.randint(2, 5) for _ in range(rank)] for rank in (2, 3)]
        if self.is_dynamic:
            self.shapes[0][0] = self.shapes[1][1] = N
        inputs = Program(None, tuple(map(tuple, self.shapes)))
        sizes = SIZES if self.is_dynamic else SIZES[:1]
        self.worlds = [dict(zip("ab", inputs.arguments(size), strict=True)) for size in sizes]
        self.lines = []

    def pick(self):
        """Mostly a recent tensor, so that chains grow long."""
        names = list(self.worlds[0])
        return self.random.choice(names[-4:] if self.random.random() < 0.5 else names)

    def fill(self, template, name, **more):
        tensor, draw = self.worlds[0][name], self.random.randrange
        rank = tensor.dim()
        dim = draw(rank or 1)
        fields = {
            "dim": dim,
            "other_dim": draw(rank or 1),
            "index": draw(min(tensor.shape[dim], SIZES[1]) if rank else 1),
            "colons": ":, " * dim,
            "whole": ", ".join(["-1"] * rank),
            "order": self.random.sample(range(rank), rank),
        }
        return template.format(x=name, bit=draw(2), step=1 + draw(3), **fields, **more)

    def evaluate(self, code):
        try:
            return [eval(code, {"torch": torch}, world) for world in self.worlds]
        except (IndexError, RuntimeError, ValueError):
            return None

    def define(self, templates):
        operand = self.pick()
        code = self.fill(self.random.choice(templates), operand)
        results = self.evaluate(code)
        if not results or not all(0 < t.numel() < 600 and t.dim() < 6 for t in results):
            return
        pairs = list(zip(self.worlds, results, strict=True))
        if len({(t.dim(), torch._C._is_alias_of(t, world[operand])) for world, t in pairs}) > 1:
            return
        name = f"t{len(self.lines)}"
        for world, tensor in pairs:
            world[name] = tensor
        self.lines.append(f"{name} = {code}")

    def write(self):
        name = self.pick()
        if any(overlaps_itself(world[name]) for world in self.worlds):
            return
        fitting = [n for n in self.worlds[0] if self.evaluate(f"{n}.expand_as({name})")]
        source = self.random.choice(fitting)
        if any(overlap(world[source], world[name]) for world in self.worlds):
            source = f"({source} + 1)"
        code = self.fill(self.random.choice(WRITES), name, source=source)
        resizes = "out=" in code and not all(self.evaluate(f"{source}.shape == {name}.shape"))
        if not resizes and self.evaluate(code):
            self.lines.append(code)

    def source(self):
        length = self.random.randint(6, 24)
        while len(self.lines) < length:
            kind = self.random.random()
            if kind < 0.5:
                self.define(VIEWS if self.is_dynamic else VIEWS + STATIC_VIEWS)
            elif kind < 0.62:
                self.define(COMPUTATIONS)
            else:
                self.write()
        results = [self.pick() + self.random.choice(["", " * 1"]) for _ in range(3)]
        body = "\n    ".join([*self.lines, f"return {', '.join(results)}"])
        return f"def generated(a, b):  # {self.shapes}\n    {body}\n"


def generate(seed):
    """The program of this seed, and its source."""
    draft = Draft(seed)
    source, scope = draft.source(), {"torch": torch}
    exec(source, scope)
    return Program(scope["generated"], tuple(map(tuple, draft.shapes))), source


if __name__ == "__main__":
    print(generate(int(sys.argv[1]))[1])
