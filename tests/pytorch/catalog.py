"""How a test program is declared: a function or a module class, and the inputs that it takes."""

from dataclasses import dataclass

import torch

# In a shape: a dynamic size. It is traced at the first of these and also run at the others.
N = "dynamic"
SIZES = (6, 4, 9)


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


@dataclass
class Program:
    definition: object
    inputs: tuple  # a shape stands for random float32; anything else is passed as it is
    verdicts: tuple = ("proved", "sampled")
    strict: bool = False

    def arguments(self, size):
        def make(spec):
            if not isinstance(spec, tuple):
                return spec.clone() if isinstance(spec, torch.Tensor) else spec
            return torch.randn([size if extent == N else extent for extent in spec])

        return tuple(map(make, self.inputs))

    def dynamic_dimensions(self):
        dimension = torch.export.Dim.AUTO
        shapes = [spec if isinstance(spec, tuple) else () for spec in self.inputs]
        return tuple({i: dimension for i, n in enumerate(s) if n == N} or None for s in shapes)

    def other_arguments(self):
        return [self.arguments(size) for size in SIZES[1:] if any(self.dynamic_dimensions())]

    def export(self):
        torch.manual_seed(0)
        shapes = self.dynamic_dimensions()
        if isinstance(self.definition, type):
            module = self.definition()
        else:
            module, shapes = Function(self.definition), (shapes,)
        shapes = shapes if any(self.dynamic_dimensions()) else None
        return torch.export.export(
            module, self.arguments(SIZES[0]), dynamic_shapes=shapes, strict=self.strict
        )


def is_accepted(exported, arguments):
    """Tracing may have narrowed the sizes for which the graph holds."""
    try:
        exported.module()(*map(torch.clone, arguments))
    except (AssertionError, RuntimeError):
        return False
    return True


def program(*inputs, **options):
    return lambda definition: Program(definition, inputs, **options)


def programs_in(*modules):
    members = (item for module in modules for item in vars(module).items())
    return {name: value for name, value in members if isinstance(value, Program)}
