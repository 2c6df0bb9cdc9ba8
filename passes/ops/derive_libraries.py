"""Derives libraries.txt, the schemas of the operators that quantized models and LLMs call.

Run `make library-table` to rewrite it. It needs ExecuTorch, which brings torchao.
"""

import importlib
import importlib.metadata
import sys

import torch

NAMESPACES = ("export", "llama", "quantized_decomposed", "torchao")
# Importing these registers the operators.
MODULES = (
    "torch.export.custom_ops",
    "torch.ao.quantization.fx._decomposed",
    "torchao.quantization.quant_primitives",
    "executorch.exir.passes._quant_patterns_and_replacements",
    "executorch.extension.llm.custom_ops.custom_ops",
)
# transformers declares this one, which its mixtures of experts call.
OTHERS = {"transformers::grouped_mm_fallback(Tensor input, Tensor weight, Tensor offs) -> Tensor\n"}


def main() -> None:
    for module in MODULES:
        importlib.import_module(module)
    versions = ", ".join(
        f"{package} {importlib.metadata.version(package).partition('+')[0]}"
        for package in ("torch", "torchao", "executorch")
    )
    schemas = torch._C._jit_get_all_schemas()
    lines = {f"{schema}\n" for schema in schemas if schema.name.partition("::")[0] in NAMESPACES}
    sys.stdout.write(f"# Derived from {versions} by derive_libraries.py. Do not edit.\n")
    sys.stdout.writelines(sorted(lines | OTHERS))


if __name__ == "__main__":
    main()
