"""ExecuTorch's files as JSON, decoded by the `flatc` and the schemas of its own package."""

import functools
import importlib.util
import json
import math
import mmap
import re
import struct
import subprocess
import tempfile
from pathlib import Path

from .._errors import Error, Unavailable
from .._job import Json

PROGRAM_SCHEMA = "exir/_serialize/program.fbs"
XNNPACK_SCHEMA = "backends/xnnpack/serialization/schema.fbs"
WEIGHTS_SCHEMA = "extension/flat_tensor/serialize/flat_tensor.fbs"
ETDUMP_SCHEMA = "devtools/etdump/etdump_schema_flatcc.fbs"

ELEMENT_BYTES = {
    **dict.fromkeys(("SHORT", "HALF", "BFLOAT16", "UINT16"), 2),
    **dict.fromkeys(("INT", "FLOAT", "UINT32"), 4),
    **dict.fromkeys(("LONG", "DOUBLE", "UINT64"), 8),
}


def executorch_folder() -> Path:
    package = importlib.util.find_spec("executorch")
    for folder in map(Path, (package and package.submodule_search_locations) or ()):
        if (folder / PROGRAM_SCHEMA).exists():
            return folder
    raise Unavailable("this needs ExecuTorch's runtime: pip install executorch")


def _decode(schema: str, data: bytes | memoryview, damaged: str, *flags: str) -> Json:
    """`flatc` trusts its input, so a damaged file may crash it."""
    package = executorch_folder()
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "data.bin")
        source.write_bytes(data)
        options = ["--json", "--defaults-json", "--strict-json", "--no-warnings", *flags]
        files = ["-o", folder, str(package / schema), "--", str(source)]
        try:
            command = [str(package / "data/bin/flatc"), *options, *files]
            subprocess.run(command, check=True, capture_output=True, timeout=120)
            text = source.with_suffix(".json").read_text("utf-8")
            # JSON has no such numbers.
            return dict(json.loads(re.sub(r"(?m) (-?(?:inf|nan))(,?)$", r' "\1"\2', text)))
        except (subprocess.SubprocessError, ValueError):
            raise Error(damaged) from None


def read_etdump(path: Path) -> list[list[Json]]:
    """The timed events of each run."""
    data = path.read_bytes()
    if data[8:12] != b"ED00":
        raise Error(f"{path} is not an ETDump")
    damaged = f"the ETDump {path} is damaged or cut short"
    if struct.unpack_from("<I", data)[0] > len(data) - 4:
        raise Error(damaged)
    runs = _decode(ETDUMP_SCHEMA, data, damaged, "--size-prefixed").get("run_data", [])
    return [
        [event["profile_event"] for event in run.get("events", []) if "profile_event" in event]
        for run in runs
    ]


class Executable:
    """A .pte file. Its weights stay on disk until they are read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged = f"{path} is damaged or cut short"
        self.data = _mapped(path, b"ET12", "an ExecuTorch program")
        size, self.base = len(self.data), 0
        if bytes(self.data[8:12]) == b"eh00":
            size, self.base = struct.unpack_from("<QQ", self.data, 16)
        self.program = _decode(PROGRAM_SCHEMA, self.data[:size], self.damaged)
        ends = (each["offset"] + each["size"] for each in self.program.get("segments", []))
        if max(size, self.base + max(ends, default=0)) > len(self.data):
            raise Error(self.damaged)
        self.methods: dict[str, Json] = {
            method.get("name"): method for method in self.program.get("execution_plan", [])
        }
        self._graphs: dict[int, Json] = {}

    def segment(self, index: int) -> memoryview:
        segment = self.program["segments"][index]
        return self.data[self.base + segment["offset"] :][: segment["size"]]

    def instructions(self, method: str) -> list[Json]:
        """Each with its `type`, and a call with the `name` of its kernel or backend."""
        plan, instructions = self.methods[method], []
        for each in plan["chains"][0]["instructions"]:
            instruction = {"type": each["instr_args_type"], **each["instr_args"]}
            if "op_index" in instruction:
                instruction["name"] = "{name}.{overload}".format_map(
                    {"overload": "", **plan["operators"][instruction["op_index"]]}
                )
            elif "delegate_index" in instruction:
                delegate = plan["delegates"][instruction["delegate_index"]]
                instruction |= {"name": delegate["id"], "blob": delegate["processed"]["index"]}
            instructions.append(instruction)
        return instructions

    def inputs(self, method: str) -> list[Json]:
        plan = self.methods[method]
        return [plan["values"][index].get("val", {}) for index in plan["inputs"]]

    def number(self, method: str) -> int | None:
        """What a constant method returns, if the file has it."""
        plan = self.methods.get(method)
        return int(plan["values"][plan["outputs"][0]]["val"]["int_val"]) if plan else None

    def contents(self, tensor: Json) -> memoryview | None:
        """Of a constant, or what a state starts as."""
        size = math.prod(tensor["sizes"]) * ELEMENT_BYTES.get(tensor["scalar_type"], 1)
        if key := _external_key(tensor):
            return self.named_data[key][:size]
        if not tensor["data_buffer_idx"]:
            return None
        is_state = "allocation_info" in tensor
        table = (
            self.program["mutable_data_segments"][0]
            if is_state
            else self.program["constant_segment"]
        )
        start = table["offsets"][tensor["data_buffer_idx"]]
        return self.segment(table["segment_index"])[start : start + size]

    def xnnpack_graph(self, blob: int) -> Json:
        if blob not in self._graphs:
            start, size = struct.unpack_from("<II", self.segment(blob), 10)
            graph = self.segment(blob)[start : start + size]
            self._graphs[blob] = _decode(XNNPACK_SCHEMA, graph, self.damaged)
        return self._graphs[blob]

    def xnnpack_data(self, blob: int, index: int) -> memoryview:
        """A filter, a bias or scales."""
        entry = self.xnnpack_graph(blob)["constant_data"][index]
        if key := entry.get("named_key"):
            return self.named_data[key][: entry["size"]]
        (start,) = struct.unpack_from("<I", self.segment(blob), 18)
        return self.segment(blob)[start + entry["offset"] :][: entry["size"]]

    def weights_path(self) -> Path | None:
        """That of NAME.ptd, if the file has external weights."""
        values = (value for plan in self.methods.values() for value in plan["values"])
        keys = {_external_key(value.get("val", {})) for value in values}
        for call in (each for method in self.methods for each in self.instructions(method)):
            if call.get("name") == "XnnpackBackend":
                entries = self.xnnpack_graph(call["blob"]).get("constant_data", ())
                keys.update(entry.get("named_key") for entry in entries)
        if keys <= {None, "", *(each["key"] for each in self.program.get("named_data", ()))}:
            return None
        if not (path := self.path.with_suffix(".ptd")).exists():
            raise Error(f"{self.path} has external weights, and {path} is missing")
        return path

    @functools.cached_property
    def named_data(self) -> dict[str, memoryview]:
        named = self.program.get("named_data", ())
        own = {each["key"]: self.segment(each["segment_index"]) for each in named}
        return own | (_read_weights(path) if (path := self.weights_path()) else {})


def _external_key(tensor: Json) -> str | None:
    extra = tensor.get("extra_tensor_info", {})
    return str(extra["fully_qualified_name"]) if extra.get("location") == "EXTERNAL" else None


def _read_weights(path: Path) -> dict[str, memoryview]:
    data = _mapped(path, b"FT01", "a file of ExecuTorch's weights")
    start, size, base = struct.unpack_from("<QQQ", data, 16)
    table = _decode(WEIGHTS_SCHEMA, data[: start + size], f"{path} is damaged or cut short")
    segments = [data[base + each["offset"] :][: each["size"]] for each in table["segments"]]
    return {each["key"]: segments[each["segment_index"]] for each in table["named_data"]}


def _mapped(path: Path, identifier: bytes, kind: str) -> memoryview:
    with path.open("rb") as file:
        header = file.read(48)
        if header[4:8] != identifier or len(header) < 48:
            raise Error(f"{path} is not {kind}")
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
