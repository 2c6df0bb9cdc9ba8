"""Derives aten.txt, the table of ATen's operators, from the installed PyTorch.

Run `make op-table` to rewrite it. The table's format is described in registry.c.
"""

import itertools
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch

Schema = torch.FunctionSchema

TAGS = {
    "core": "core",
    "pointwise": "pointwise",
    "nondeterministic_seeded": "random",
    "inplace_view": "rebinds",
}
# A random operator that has one of these parameters draws nothing while it is false or zero.
RANDOM_SWITCHES = ("dropout_p", "train", "training")
# A factory has these and its `out=` form does not.
TENSOR_OPTIONS = ("dtype", "layout", "device", "pin_memory")
# Tensors that select and are not computed with. result_dtype.c knows the same names.
SELECTORS = {
    "condition": torch.bool,
    "mask": torch.bool,
    "index": torch.int64,
    "indices": torch.int64,
}
PROBED_DTYPES = (torch.int16, torch.float32, torch.complex64)
# Kernels for internal use trust their arguments, so made-up ones could crash the process.
UNPROBED_WORDS = ("backward", "batch_norm", "conv", "cudnn", "miopen", "mkldnn", "quantize", "rnn")


def full_name(schema: Schema) -> str:
    name = schema.name.removeprefix("aten::")
    return f"{name}.{schema.overload_name}" if schema.overload_name else name


def overload(schema: Schema) -> Any:
    packet = getattr(torch.ops.aten, schema.name.removeprefix("aten::"))
    return getattr(packet, schema.overload_name or "default")


def aten_schemas() -> list[Schema]:
    dispatched = set(torch._C._dispatch_get_all_op_names())
    schemas = torch._C._jit_get_all_schemas()
    found = [s for s in schemas if s.name[:6] == "aten::" and f"aten::{full_name(s)}" in dispatched]
    return sorted(found, key=full_name)


def is_written(argument: torch.Argument) -> bool:
    return argument.alias_info is not None and argument.alias_info.is_write


def is_out(argument: torch.Argument) -> bool:
    return argument.kwarg_only and is_written(argument)


def inputs(schema: Schema) -> dict[str, str]:
    """The type of each parameter that a variant must have too. Some call `self` `input`."""
    return {
        "self" if a.name == "input" else a.name: str(a.type)
        for a in schema.arguments
        if not is_out(a)
    }


def takes_the_same(writer: Schema, variant: Schema) -> bool:
    ours, theirs = inputs(writer), inputs(variant)
    return ours.items() <= theirs.items() and all(n in TENSOR_OPTIONS for n in theirs.keys() - ours)


def gives_the_same(writer: Schema, variant: Schema) -> bool:
    """A variant returns what the writer does, and then whatever else the writer writes."""
    returned = sum(r.alias_info is not None for r in writer.returns)
    written = sum(map(is_written, writer.arguments))
    return len(variant.returns) == len(writer.returns) + written - returned


def functional_variant(writer: Schema, by_name: dict[str, list[Schema]]) -> Schema | None:
    name = writer.name
    if name.startswith("aten::__i") and name.endswith("__"):
        name = name.replace("__i", "__", 1)
    elif not name.endswith("__"):
        name = name.removesuffix("_")
    candidates = [
        variant
        for variant in by_name[name] + by_name[f"{name}_functional"]
        if not variant.is_mutable
        and takes_the_same(writer, variant)
        and gives_the_same(writer, variant)
    ]
    return min(candidates, key=lambda variant: len(variant.arguments), default=None)


def copy_variant(view: Schema, by_name: dict[str, list[Schema]]) -> Schema | None:
    variants = [t for t in by_name[f"{view.name}_copy"] if not t.is_mutable]
    return next((t for t in variants if inputs(t) == inputs(view)), None)


# ---- The dtypes of results, found by calling operators on small tensors ----


def made_up(argument: torch.Argument, tensors: Iterator[torch.Tensor], number: int) -> Any:
    kind = str(argument.real_type).replace("Optional[", "").replace("]", "")
    if kind.endswith("Tensor"):
        return [next(tensors), next(tensors)] if kind.startswith("List[") else next(tensors)
    if argument.name == "rounding_mode":
        return "floor"
    values = {"int": number, "number": 1, "float": 0.5, "bool": False}
    if kind.startswith("List["):
        return [values[kind[5:]]] * (1 if kind == "List[int" else 2)
    return values[kind]


def small_tensor(rank: int, dtype: torch.dtype) -> torch.Tensor:
    return (torch.eye(2) + 1 if rank == 2 else torch.ones([2] * rank)).to(dtype)


def call(schema: Schema, first: torch.dtype, others: torch.dtype) -> list[torch.dtype] | None:
    """The dtypes of the results of the first made-up call that PyTorch accepts."""
    for first_rank, rank, number in itertools.product((2, 1, 3), (2, 1, 3), (0, 1)):
        rest = itertools.repeat(small_tensor(rank, others))
        data = itertools.chain([small_tensor(first_rank, first)], rest)
        try:
            arguments = {}
            for a in schema.arguments:
                if a.name in SELECTORS:
                    selector = torch.zeros([2] * rank, dtype=SELECTORS[a.name])
                    arguments[a.name] = made_up(a, itertools.repeat(selector), number)
                elif not a.has_default_value() or a.name == "min":
                    arguments[a.name] = made_up(a, data, number)
            results = overload(schema)(**arguments)
        except (IndexError, KeyError, RuntimeError, TypeError, ValueError):
            continue
        results = results if isinstance(results, tuple) else (results,)
        return [(r[0] if isinstance(r, list) else r).dtype for r in results]
    return None


def dtype_letter(operand: torch.dtype, result: torch.dtype) -> str:
    letters = {
        torch.bool: "b",
        torch.int32: "i",
        torch.int64: "l",
        torch.float32: "r",
        torch.float64: "d",
        torch.complex64: "c",
        torch.complex128: "z",
    }
    return "=" if result == operand else letters.get(result, "?")


def dtype_facts(schema: Schema) -> Iterator[str]:
    name = full_name(schema)
    is_internal = name.startswith("_") and not name.startswith(("__", "_foreach"))
    has_data = any("Tensor" in str(a.type) for a in schema.arguments)
    if is_internal or not has_data or any(word in name for word in UNPROBED_WORDS):
        return
    seen = [call(schema, dtype, dtype) for dtype in PROBED_DTYPES]
    if not any(seen):
        return
    rules = [
        "".join(dtype_letter(d, s[i]) if s else "?" for d, s in zip(PROBED_DTYPES, seen))
        for i in range(len(schema.returns))
    ]
    if rules[0][0] == "b" and call(schema, torch.uint8, torch.uint8) == [torch.uint8]:
        rules[0] = "u" + rules[0][1:]
    yield f"dtype={','.join(rules)}"
    for narrow, wide in ((torch.float32, torch.float64), (torch.int16, torch.int32)):
        mixed = call(schema, narrow, wide)
        if mixed and mixed != call(schema, narrow, narrow) and mixed == call(schema, wide, wide):
            yield "promotes"
            return


# ---- The table ----


def table_lines() -> Iterator[str]:
    schemas = aten_schemas()
    by_name: dict[str, list[Schema]] = defaultdict(list)
    for schema in schemas:
        by_name[schema.name].append(schema)
    variants = {full_name(s): functional_variant(s, by_name) for s in schemas if s.is_mutable}
    stand_ins = {full_name(variant) for variant in variants.values() if variant}
    for schema in schemas:
        tags = {tag.name for tag in overload(schema).tags}
        facts = [fact for tag, fact in TAGS.items() if tag in tags]
        if "random" in facts:
            facts += [f"when={a.name}" for a in schema.arguments if a.name in RANDOM_SWITCHES][:1]
        if variant := variants.get(full_name(schema)):
            facts.append(f"functional={full_name(variant)}")
        is_view = not schema.is_mutable and any(r.alias_info for r in schema.returns)
        if is_view and (variant := copy_variant(schema, by_name)):
            facts.append(f"copy={full_name(variant)}")
        if full_name(schema) in stand_ins and not is_view:
            facts += dtype_facts(schema)
        yield " | ".join([str(schema).removeprefix("aten::"), " ".join(facts)]).rstrip(" |")


def main() -> None:
    warnings.simplefilter("ignore")
    version = torch.__version__.partition("+")[0]
    sys.stdout.write(f"# Derived from PyTorch {version} by derive_table.py. Do not edit.\n")
    sys.stdout.writelines(f"{line}\n" for line in table_lines())


if __name__ == "__main__":
    main()
