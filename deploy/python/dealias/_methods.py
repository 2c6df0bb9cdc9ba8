"""Live programs as the methods of an ExecuTorch program, for `dealias.lower`."""

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import torch
from torch._export.serde import serialize
from torch._subclasses.fake_tensor import FakeTensor
from torch.export import ExportedProgram, ExportGraphSignature
from torch.export.graph_signature import OutputKind

from ._errors import Error
from ._job import Json, Method, Weight
from ._operators import custom_schemas, out_variants
from ._results import reports_in
from ._serializer import Writer, check_program, collections_paused, origin
from ._subclasses import without_subclasses
from ._tied_weights import Placement, shared_names


class Methods:
    """The compiler shares state between methods by name, and PyTorch by tensor. So each tensor is
    given one name in all methods, which no other tensor has."""

    @collections_paused()
    def __init__(self, programs: ExportedProgram | Mapping[str, ExportedProgram]) -> None:
        self.methods: list[Method] = []
        self.op_schemas: list[str] = []
        self.storages: dict[int, tuple[Any, Any]] = {}
        self.names: dict[Hashable, str] = {}
        self.new_names: dict[str, dict[str, str]] = {}
        self.placements: dict[str, Placement] = {}
        named = programs if isinstance(programs, Mapping) else {"forward": programs}
        if not named:
            raise Error("there is no program to lower")
        for name, program in named.items():
            self.add(name, program)

    def add(self, method: str, program: ExportedProgram) -> None:
        check_program(program)
        if not isinstance(method, str) or not method.isprintable() or "/" in method:
            raise Error(f"{method!r} cannot name a method; use printable text without a slash")
        plain = without_subclasses(program)
        weights: dict[str, Weight] = {}
        new_names = self.new_names[method] = {}
        for target in dict.fromkeys(spec.target for spec in plain.signature.input_specs):
            if target and isinstance(tensor := plain.weights.get(target), torch.Tensor):
                weight = self.describe(target, tensor)
                name = new_names[target] = self.choose_name(weight, tensor, method, weights)
                weights[name] = dataclasses.replace(weight, name=name)
        writer = Writer(plain.program, _renamed(plain.signature, new_names), origin)
        self.methods.append(Method(method, writer.write(plain.graph), list(weights.values())))
        called = custom_schemas(plain.program)
        self.op_schemas += [*called, *out_variants(called)]

    def describe(self, name: str, tensor: torch.Tensor) -> Weight:
        """Only a storage on another device is copied, once for all its tensors."""
        dtypes = serialize._TORCH_TO_SERIALIZE_DTYPE
        if tensor.is_meta or isinstance(tensor, FakeTensor):
            raise Error(
                f"the weight `{name}` has no data: it is on the meta device, or a fake tensor; "
                "export the model with its real weights"
            )
        if tensor.layout != torch.strided or tensor.dtype not in dtypes:
            raise Error(f"the weight `{name}` is {tensor.layout} {tensor.dtype}; make it dense")
        if tensor.is_conj() or tensor.is_neg():
            tensor = tensor.resolve_conj().resolve_neg()
        storage: Any = tensor.untyped_storage()
        if storage._cdata not in self.storages:
            self.storages[storage._cdata] = storage, storage.cpu()
        _, on_cpu = self.storages[storage._cdata]
        layout = tensor.shape, tensor.stride(), int(tensor.storage_offset())
        return Weight(name, dtypes[tensor.dtype], *layout, on_cpu.data_ptr(), len(on_cpu), on_cpu)

    def choose_name(
        self, weight: Weight, tensor: torch.Tensor, method: str, in_method: Mapping[str, Weight]
    ) -> str:
        """Within one method, tied weights keep their several names."""
        place = weight.storage, weight.offset, weight.sizes, weight.strides
        name = self.names.get((*place, weight.dtype))
        if name is None or name in in_method:
            name = weight.name
            while name in self.placements:
                name = f"{method}.{name}"
            self.names.setdefault((*place, weight.dtype), name)
            self.placements[name] = Placement(name, *place, tensor.element_size())
        return name

    def check_state(self, diagnostics: Json) -> None:
        """The compiler sees weights that are tied within a method, and not across methods."""
        inputs = (each for report in reports_in(diagnostics) for each in report["mutated_inputs"])
        written = {each["name"] for each in inputs if each["kind"] in ("buffer", "parameter")}
        if len(self.methods) > 1 and (tied := written & {*shared_names(self.placements.values())}):
            raise Error(
                f"a method writes `{min(tied)}`, of which another holds a different view; give "
                "both the whole buffer, and take the view in `forward`"
            )


def _renamed(signature: ExportGraphSignature, names: dict[str, str]) -> ExportGraphSignature:
    def rename(spec: Any) -> Any:
        name = names.get(spec.target, spec.target)
        stays = name == spec.target or spec.kind == OutputKind.USER_INPUT_MUTATION
        return spec if stays else dataclasses.replace(spec, target=name)

    return ExportGraphSignature(
        [*map(rename, signature.input_specs)], [*map(rename, signature.output_specs)]
    )
