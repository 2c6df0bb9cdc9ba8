"""What the functions return, and how it prints."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ._errors import printable
from ._job import Json

if TYPE_CHECKING:
    from torch.export import ExportedProgram


@dataclass(frozen=True, repr=False)
class Result:
    """A compiled program, which shares its weights with the original, and the diagnostics."""

    program: ExportedProgram
    diagnostics: Json

    def __repr__(self) -> str:
        before, after = self.diagnostics["before"], self.diagnostics["after"]
        changes = [f"{key} {before[key]:,} -> {after[key]:,}" for key in ("nodes", "writes")]
        changes.append(f"copied {_size(before['copied_bytes'])} -> {_size(after['copied_bytes'])}")
        lines = [f"{self.diagnostics['target']}: {', '.join(changes)}"]
        if check := self.diagnostics.get("verification"):
            lines.append(f"verification: {check['verdict']}")
        return "\n  ".join([*lines, *warnings_in(self.diagnostics, "program")])


@dataclass(frozen=True, repr=False)
class Lowered:
    """An ExecuTorch program that has been written, its size in bytes, and the diagnostics."""

    path: Path
    size: int
    diagnostics: Json

    @property
    def plan(self) -> dict[str, Json]:
        """For each method: `arena_bytes`, `state_bytes`, `kernels`, `partitions` and more."""
        return plans_in(self.diagnostics)

    @property
    def kernels(self) -> list[str]:
        """What the runtime must be built with, beside the delegate: `aten::add.out`."""
        return kernels_in(self.diagnostics)

    def __repr__(self) -> str:
        lines = [f"{self.path}: {_size(self.size)}"]
        for method, plan in self.plan.items():
            lines += [f"  {method}: {_describe_work(plan)}", f"    {_describe_memory(plan)}"]
        lines += [f"  {line}" for line in warnings_in(self.diagnostics, "program")]
        return "\n".join(map(printable, lines))


@dataclass(frozen=True, repr=False)
class Converted(Lowered):
    """Also the task that the file does, and where its tokenizer is, if it has one."""

    task: str
    tokenizer: Path | None

    def __repr__(self) -> str:
        tokenizer = [printable(f"  tokenizer: {self.tokenizer}")] if self.tokenizer else []
        return "\n".join([super().__repr__(), f"  task: {self.task}", *tokenizer])


def _describe_work(plan: Json) -> str:
    parts = [_count(plan["instructions"], "instruction"), _count(len(plan["kernels"]), "kernel")]
    backends = collections.Counter(partition["backend"] for partition in plan["partitions"])
    parts += [f"{_count(count, 'partition')} on {name}" for name, count in backends.items()]
    return ", ".join(parts)


def _describe_memory(plan: Json) -> str:
    kinds = {"arena": "arena_bytes", "state": "state_bytes", "constants": "constant_bytes"}
    return ", ".join(f"{kind} {_size(plan[key])}" for kind, key in kinds.items())


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _size(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"


def reports_in(diagnostics: Json) -> list[Json]:
    """One for each program."""
    return list(diagnostics["programs"].values()) if "programs" in diagnostics else [diagnostics]


def plans_in(diagnostics: Json) -> dict[str, Json]:
    return {name: plan for each in reports_in(diagnostics) for name, plan in each["plan"].items()}


def kernels_in(diagnostics: Json) -> list[str]:
    return sorted({name for plan in plans_in(diagnostics).values() for name in plan["kernels"]})


def warnings_in(diagnostics: Json, default_place: str) -> Iterator[str]:
    passes = (each for report in reports_in(diagnostics) for each in report["passes"])
    for remark in (remark for each in passes for remark in each["remarks"]):
        if remark["kind"] == "warning":
            place = remark.get("source") or default_place
            yield printable(f"{place}: warning: {remark['message']} [{remark['code']}]")
