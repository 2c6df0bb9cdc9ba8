"""Derives kernels.def, the out-variant kernels of ExecuTorch's runtime and their signatures.

Run `make kernel-table` to rewrite it. It needs ExecuTorch.
"""

import importlib
import importlib.metadata
import json
import sys

import torch

# Importing these registers kernels with the runtime, and schemas with PyTorch.
MODULES = (
    "executorch.kernels.quantized",
    "executorch.exir.passes._quant_patterns_and_replacements",
    "executorch.extension.llm.custom_ops.custom_ops",
)
# An out variant of a factory leaves these to its `out` tensor.
TENSOR_OPTIONS = {"dtype", "layout", "device", "pin_memory"}


def full_name(schema: torch.FunctionSchema) -> str:
    return f"{schema.name}.{schema.overload_name}".rstrip(".")


def parameters(schema: torch.FunctionSchema) -> list[tuple[str, str]]:
    return [
        (argument.name, str(argument.type))
        for argument in schema.arguments
        if not argument.is_out and argument.name not in TENSOR_OPTIONS
    ]


def has_dtype(schema: torch.FunctionSchema) -> bool:
    return any(argument.name == "dtype" for argument in schema.arguments)


def name_in_tables(schema: torch.FunctionSchema) -> str:
    space, _, name = schema.name.partition("::")
    if space == "aten":
        return f"{name}.{schema.overload_name}".rstrip(".")
    return f"torch.ops.{space}.{name}.{schema.overload_name or 'default'}"


def main() -> None:
    runtime = importlib.import_module("executorch.runtime").Runtime.get()
    for module in MODULES:
        importlib.import_module(module)
    registered = set(runtime.operator_registry.operator_names)
    rows: dict[str, torch.FunctionSchema] = {}
    for name in sorted({kernel.partition(".")[0] for kernel in registered}):
        overloads = torch._C._jit_get_schemas_for_operator(name)
        outs = [s for s in overloads if any(argument.is_out for argument in s.arguments)]
        for call in (s for s in overloads if s not in outs):
            fits = [
                s for s in outs if full_name(s) in registered and parameters(s) == parameters(call)
            ]
            if fits:
                rows[name_in_tables(call)] = max(
                    fits, key=lambda s: has_dtype(s) == has_dtype(call)
                )
    version = importlib.metadata.version("executorch").partition("+")[0]
    print(f"/* Derived from ExecuTorch {version} by derive_kernels.py. Do not edit.")
    print(" * SIGNATURE(operator, kernel, the kernel's schema), sorted by operator. */")
    for operator, schema in sorted(rows.items()):
        cells = ", ".join(map(json.dumps, (operator, full_name(schema), str(schema))))
        sys.stdout.write(f"SIGNATURE({cells})\n")


if __name__ == "__main__":
    main()
