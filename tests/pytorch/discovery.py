"""Runs ATen's operators to find what they do to storage without their schemas saying so.

Calls come from PyTorch's OpInfo samples and, so that no overload is left out, from the schema
alone. Each is varied towards doing nothing, which is when operators hand back their operand.
It prints a row for each finding: the overload, `writes`, `aliases` or `shares`, the argument, and
a call that shows it. A row `runs` says that the overload accepted some call.
"""

import collections
import contextlib
import gc
import itertools
import os
import random
import resource
import signal
import sys
import warnings

import torch
from torch import nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

SAMPLES_PER_OPINFO = 12
CALLS_PER_OVERLOAD = 4
INVENTED_CALLS = 51
OVERLOADS_PER_PROCESS = 25
# These reach outside their operands: files, the terminal, autograd's state.
NOT_RUN = {"from_file", "_print", "_backward", "retain_grad", "requires_grad_"}


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    is_plain = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return [value] if is_plain and not value.is_nested and value.device.type == "cpu" else []


def fresh(value):
    return pytree.tree_map_only(torch.Tensor, torch.clone, value)


def all_overloads():
    for name in sorted(torch._C._dispatch_get_all_op_names()):
        namespace, _, name = name.partition("::")
        packet, _, overload = name.partition(".")
        if namespace == "aten" and packet not in NOT_RUN:
            yield getattr(getattr(torch.ops.aten, packet), overload or "default")


class Recorder(TorchDispatchMode):
    """Keeps calls by overload. Under inference mode it sees composites whole, as export does."""

    def __init__(self):
        super().__init__()
        self.calls = collections.defaultdict(list)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        call = dict(zip((a.name for a in operator._schema.arguments), args, strict=False))
        call |= kwargs or {}
        leaves = [v for v in pytree.tree_leaves(call) if isinstance(v, torch.Tensor)]
        small = all(tensors_in(t) and 0 < t.numel() <= 2000 for t in leaves)
        if small and len(self.calls[operator]) < 10 * CALLS_PER_OVERLOAD:
            self.calls[operator].append(fresh(call))
        with self:
            result = operator.decompose(*args, **kwargs or {})
        return operator(*args, **kwargs or {}) if result is NotImplemented else result


def opinfo_calls():
    from torch.testing._internal.common_methods_invocations import op_db

    recorder = Recorder()
    for info in op_db:
        supported = info.supported_dtypes("cpu")
        dtypes = [d for d in (torch.float32, torch.int64, torch.complex64) if d in supported]
        samples = list(info.sample_inputs("cpu", dtypes[0])) if dtypes else []
        for sample in spread(samples, SAMPLES_PER_OPINFO):
            with contextlib.suppress(Exception), torch.inference_mode():
                first, args, kwargs = fresh((sample.input, sample.args, sample.kwargs))
                with recorder:
                    info.op(first, *args, **kwargs)
    for layer, arguments in layers_without_opinfo():
        with torch.inference_mode(), recorder:
            layer.eval()(*arguments)
    return recorder.calls


def layers_without_opinfo():
    steps = torch.rand(2, 2, 4)
    packed = nn.utils.rnn.pack_padded_sequence(steps, [2, 1])
    for layer in (nn.RNN, nn.GRU, nn.LSTM):
        yield from ((layer(4, 4), [x]) for x in (steps, steps[:1], packed))
    for cell in (nn.RNNCell, nn.GRUCell, nn.LSTMCell):
        yield cell(4, 4), [steps[0]]
    yield nn.TransformerEncoderLayer(4, 2, 4, batch_first=True), [steps]
    yield nn.MultiheadAttention(4, 2, batch_first=True), [steps] * 3


def spread(items, count):
    return items[:: -(-len(items) // count) or 1]


def kind_of(argument):
    """The argument's type without `Optional`, as in "List[int]"."""
    kind = argument.real_type
    kind = kind.getElementType() if isinstance(kind, torch.OptionalType) else kind
    return str(kind).replace("SymInt", "int")


def idle_values(argument, operand):
    """Values of `argument` with which an operator may have nothing to do to `operand`."""
    rank, shape = operand.dim(), list(operand.shape)
    lists = [[], [0], [1], [0, 0], [1, 1], [0] * rank, [1] * rank, shape, shape[2:], shape[-1:]]
    values = {
        "bool": [False, True],
        "int": [0, 1, -1, *shape[:1], *shape[-1:]],
        "float": [0.0, 1.0, 0.5],
        "number": [0, 1, 2.0],
        "List[int]": [*lists, list(range(rank))],
        "List[float]": [[1.0] * max(rank - 2, 1)],
        "List[bool]": [[True] * (argument.N or 1)],
        "str": ["none", "", "constant", "...->..."],
        "ScalarType": [operand.dtype],
        "Layout": [torch.strided],
        "Device": [operand.device],
        "MemoryFormat": [torch.contiguous_format, torch.preserve_format],
        "Tensor": [operand, torch.ones(()), torch.ones(shape[1:2]), torch.zeros(1).long()],
        "List[Tensor]": [[operand], [operand, operand], []],
        "List[Optional[Tensor]]": [[], [None], [torch.zeros(1).long()]],
    }.get(kind_of(argument), [])
    return [*values, None] if isinstance(argument.real_type, torch.OptionalType) else values


def operands():
    shapes = [(), (1,), (3,), (3, 3), (1, 3), (2, 3, 3), (2, 3, 1, 1), (1, 2, 3, 3, 3)]
    floats = [torch.rand(shape) + 0.25 for shape in shapes]
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
    dtypes += [torch.float16, torch.float64, torch.complex64]
    return floats + [floats[3].to(dtype) for dtype in dtypes]


def invented_calls(operator):
    choose, pool = random.Random(str(operator)), operands()
    for operand in itertools.islice(itertools.cycle(pool), INVENTED_CALLS):
        call, first = {}, True
        for argument in operator._schema.arguments:
            if first and kind_of(argument) == "Tensor":
                call[argument.name], first = operand, False
            elif not argument.has_default_value() or choose.random() < 0.3:
                call[argument.name] = choose.choice(idle_values(argument, operand) or [None])
        yield call


def variations(operator, call):
    """`call` with one argument changed."""
    operand = next(iter(tensors_in(list(call.values()))), torch.ones(3))
    for argument in operator._schema.arguments:
        value = call.get(argument.name)
        others = idle_values(argument, operand)
        if isinstance(value, torch.Tensor):
            others = [None, value.flatten()[:1].reshape([1] * value.dim()), value.flatten()]
        elif isinstance(value, list) and value:
            others = [*others, value[:1], *[[0] * len(value)] * isinstance(value[0], int)]
        for other in others:
            yield {**call, argument.name: other}


def storage(tensor):
    return tensor.untyped_storage()._cdata


def state(tensor):
    raw = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
    return tensor.shape, tensor.stride(), storage(tensor), raw.numpy().tobytes()


def observe(operator, call):
    """The findings of one call, as (what, argument) pairs; None if the operator rejects it."""
    call = {name: fresh(value) for name, value in call.items()}
    watched = [(a, t) for a in operator._schema.arguments for t in tensors_in(call.get(a.name))]
    before = [state(tensor) for _, tensor in watched]
    try:
        results = [t for t in tensors_in(operator(**call)) if t.numel()]
    except Exception:
        return None
    storages = [storage(tensor) for tensor in results]
    announced = any(result.alias_info for result in operator._schema.returns)
    rebinds = torch.Tag.inplace_view in operator.tags
    found = set()
    for (argument, tensor), old in zip(watched, before, strict=True):
        if state(tensor) != old and not argument.is_write:
            found.add(("writes", argument.name))
        may_alias = rebinds or (announced and argument.alias_info)
        if storage(tensor) in storages and not may_alias:
            found.add(("aliases", argument.name))
    own = [s for s in storages if s not in {storage(tensor) for _, tensor in watched}]
    if len(set(own)) < len(own):
        found.add(("shares", "results"))
    return found


def describe(call):
    def show(tensor):
        return f"{str(tensor.dtype)[6:]}{list(tensor.shape)}"

    return ", ".join(f"{k}={pytree.tree_map_only(torch.Tensor, show, v)}" for k, v in call.items())


def examine(operator, recorded, rows):
    """Prints each kind of finding once, with the call that showed it."""
    torch.manual_seed(0)
    seen = set()

    def attempt(call):
        found = observe(operator, call)
        for finding in set() if found is None else {("runs", ""), *found} - seen:
            seen.add(finding)
            name = str(operator).removeprefix("aten.").removesuffix(".default")
            print(name, *finding, describe(call), sep="\t", file=rows)
        return found is not None

    sampled = [call for call in spread(recorded, CALLS_PER_OVERLOAD) if attempt(call)]
    invented = [call for call in invented_calls(operator) if attempt(call)]
    for call in sampled + spread(invented, 2):
        for varied in variations(operator, call):
            attempt(varied)


def examine_apart(operators, recorded):
    """Returns how many were begun. Operators trust their arguments and may crash on ours, so they
    run in a child process."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            rows = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
            for stream in (sys.stdout, sys.stderr):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            for operator in operators:
                os.write(writing, b".")
                signal.alarm(20)
                examine(operator, recorded[operator], rows)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as progress:
        begun = len(progress.read())
    os.waitpid(child, 0)
    return begun


def worth_examining(operator):
    """An `out=` overload does what its plain twin does."""
    arguments = operator._schema.arguments
    return any("Tensor" in kind_of(a) for a in arguments) and not any(a.is_out for a in arguments)


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    recorded = opinfo_calls()
    gc.freeze()
    operators = list(filter(worth_examining, all_overloads()))
    while operators:
        del operators[: examine_apart(operators[:OVERLOADS_PER_PROCESS], recorded)]


if __name__ == "__main__":
    main()
