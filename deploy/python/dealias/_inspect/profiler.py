"""`dealias.profile`: gives each event of an ETDump to the layer that it came from."""

import collections
import dataclasses
import functools
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from .._errors import Error, Unavailable
from .._job import Json
from .._reports import Profile, Step
from .calls import example_call, given_calls
from .formats import read_etdump
from .origins import Rebuilt, choose_method, common_module, rebuilding
from .runtime import App, Failure

# How XNNPACK's name for an operator begins, where that is not as in the blob's schema.
EVENT_NAMES = {
    "XNNConv2d": "convolution",
    "XNNDepthwiseConv2d": "convolution",
    "XNNConvTranspose2d": "deconvolution",
    "XNNAvgPooling2d": "averagepooling",
    "XNNMaxPooling2d": "maxpooling",
    "XNNGlobalAvgPooling2d": "mean",
    "XNNStaticResizeBilinear2D": "resizebilinear",
    "XNNStaticReshape": "copy",
    **{f"XNNConcatenate{count}": "copy" for count in range(2, 6)},
}


@dataclasses.dataclass(frozen=True)
class Settings:
    """Of a run on this machine."""

    inputs: Any
    repeat: int
    threads: int


def profile(
    source: Any,
    path: Path,
    etdump: Path | None,
    method: str | None,
    settings: Settings,
    options: dict[str, Any],
) -> Profile:
    runs = read_etdump(etdump) if etdump else None
    with rebuilding(source, path, options) as rebuilt:
        method = choose_method(rebuilt.programs, method)
        origins = rebuilt.origins(method)
        runs = _run_here(rebuilt, method, settings) if runs is None else runs
        calls = [(whole, run) for run in runs for whole in run if _name(whole) == "Method::execute"]
        if not calls:
            raise Error(f"the ETDump {etdump} holds no call; write it after the method has run")
        reader, timed = _StepReader(rebuilt, method), []
        for whole, run in calls[1:] or calls:  # the first call also fills caches and touches pages
            events = [e for e in run if whole["start_time"] <= e["start_time"] <= whole["end_time"]]
            if not all(_fits(event, origins) for event in events):
                raise Error(f"the ETDump {etdump} is not from the method {method} of {path}")
            timed.append((_seconds(whole), [*reader.steps(events)]))
    return Profile(path, method, *_typical(timed))


def _typical(calls: list[tuple[float, list[Step]]]) -> tuple[float, int, list[Step]]:
    """Each step's median, so that no layer is charged with an interruption. If calls take other
    branches, only those on the commonest path count."""
    groups = collections.defaultdict(list)
    for seconds, steps in calls:
        groups[tuple((step.instruction, step.kind) for step in steps)].append((seconds, steps))
    alike = max(groups.values(), key=len)
    between = median(whole - sum(step.seconds for step in steps) for whole, steps in alike)
    steps = [
        dataclasses.replace(same[0], seconds=median(step.seconds for step in same))
        for same in zip(*(steps for _, steps in alike))
    ]
    return sum(step.seconds for step in steps) + max(between, 0.0), len(alike), steps


def _run_here(rebuilt: Rebuilt, method: str, settings: Settings) -> list[list[Json]]:
    file, programs, inputs = rebuilt.file, rebuilt.programs, settings.inputs
    calls = given_calls(file, programs, None if inputs is None else {method: [inputs]})
    calls = calls or example_call(file, method, programs[method])
    if not calls:
        raise Error(f"{method} was saved without its example; give `inputs`")
    app = dataclasses.replace(App.of(file, rebuilt.options), threads=settings.threads)
    with tempfile.TemporaryDirectory() as folder:
        etdump = Path(folder, "run.etdp")
        if isinstance(last := app.run(calls * (settings.repeat + 1), etdump)[-1], Failure):
            raise Error(f"{file.path} fails on {calls[0].label}: {last.message}")
        if not etdump.exists():
            raise Unavailable("the runtime here was built without its event tracer")
        return read_etdump(etdump)


def _name(event: Json) -> str:
    return str(event.get("name", ""))


def _seconds(event: Json) -> float:
    return float(event["end_time"] - event["start_time"]) / 1e9


def _fits(event: Json, origins: list[Json]) -> bool:
    number, name = event["instruction_id"], _name(event)
    origin = origins[number] if 0 <= number < len(origins) else {}
    if name.startswith("native_call_"):
        kernel = origin.get("kernel", "").partition("::")[2].partition(".")[0]
        return bool(kernel) and kernel in name
    field = {"OPERATOR_CALL": "kernel", "DELEGATE_CALL": "backend"}.get(name)
    return _seconds(event) >= 0 and (field is None or field in origin)


def _step(event: Json, kind: str, origin: Json) -> Step:
    place = origin.get("module", ""), origin.get("source", "")
    return Step(event["instruction_id"], kind, *place, _seconds(event), origin.get("outside"))


class _StepReader:
    def __init__(self, rebuilt: Rebuilt, method: str) -> None:
        self.file, self.origins = rebuilt.file, rebuilt.origins(method)
        self.instructions = self.file.instructions(method)
        self.alignments: dict[tuple[object, ...], list[int]] = {}

    def steps(self, events: list[Json]) -> Iterator[Step]:
        """The events of a partition's operators come before that of the partition."""
        inner: list[Json] = []
        for event in events:
            if "delegate_debug_id_str" in event:
                inner.append(event)
            elif _name(event) == "OPERATOR_CALL":
                origin = self.origins[event["instruction_id"]]
                yield _step(event, origin["kernel"], origin)
            elif _name(event) == "DELEGATE_CALL":
                yield from self.partition(event, inner)
                inner = []

    def partition(self, event: Json, inner: list[Json]) -> Iterator[Step]:
        """What the operators leave of its time is spent before them, on sizes and pointers."""
        number = event["instruction_id"]
        backend, operators = self.origins[number]["backend"], self.origins[number]["operators"]
        inner = inner if backend == "XnnpackBackend" else []
        rest = max(_seconds(event) - sum(map(_seconds, inner)), 0.0)
        kind = f"{backend} setup" if inner else backend
        yield Step(number, kind, common_module(operators), "", rest, is_partition=True)
        if inner:
            kinds = [re.sub(r" #\d+$", "", each["delegate_debug_id_str"]) for each in inner]
            if (key := (number, *kinds)) not in self.alignments:
                nodes = self.file.xnnpack_graph(self.instructions[number]["blob"])["xnodes"]
                self.alignments[key] = align(kinds, nodes)
            yield from map(_step, inner, kinds, (operators[i] for i in self.alignments[key]))


@functools.cache
def _is_event_of(event: str, node: str) -> bool:
    stem = EVENT_NAMES.get(node) or node.removeprefix("XNN").removeprefix("Static").lower()
    return event.lower().replace(" ", "").startswith(stem)


def align(events: list[str], nodes: list[Json]) -> list[int]:
    """For each event, the index of its node. Events carry only their kind, and XNNPACK fuses and
    adds operators. So this is a longest common subsequence, in which an added operator goes to the
    node after it, whose operand it prepares."""
    kinds = [node["xnode_union_type"] for node in nodes]
    fits = {event: np.array([_is_event_of(event, kind) for kind in kinds]) for event in {*events}}
    lengths = np.zeros((len(events) + 1, len(nodes) + 1), np.uint16)
    for i, event in enumerate(events):
        best = np.maximum(lengths[i, 1:], lengths[i, :-1] + fits[event])
        lengths[i + 1, 1:] = np.maximum.accumulate(best)
    indexes, j, following = [], len(nodes), len(nodes) - 1
    for i in reversed(range(len(events))):
        if lengths[i + 1, j] > lengths[i, j]:
            while not (fits[events[i]][j - 1] and lengths[i + 1, j] == lengths[i, j - 1] + 1):
                j -= 1
            following = j = j - 1
        indexes.append(following)
    return indexes[::-1]
