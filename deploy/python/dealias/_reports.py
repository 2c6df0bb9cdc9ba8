"""What `check` and `profile` return, and how it prints. Nothing here needs PyTorch."""

import collections
import json
import os
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ._errors import printable
from ._files import replacing
from ._job import Json

ROWS = 10  # of a printed table


@dataclass(frozen=True)
class Comparison:
    """One call, its largest relative error, and the runtime's words if it failed."""

    label: str
    error: float
    failure: str | None = None


@dataclass(frozen=True, repr=False)
class Checked:
    """`cause` is None, "file", "quantization", "compiler" or "unknown". `layer` is a module's path.

    `ranking` has each weight that `quantize` rounded with the error of its layer, largest first.
    """

    path: Path
    calls: list[Comparison]
    tolerance: float
    cause: str | None
    finding: str = ""
    layer: str | None = None
    source: str | None = None
    ranking: list[tuple[str, float]] = field(default_factory=list)
    reproducer: Path | None = None

    @property
    def ok(self) -> bool:
        return self.cause is None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdict = "agrees with PyTorch" if self.ok else "is WRONG"
        lines = [f"{self.path} {verdict} (tolerance {self.tolerance:g})"]
        for call in self.calls:
            mark = "  differs" if call.error > self.tolerance else ""
            outcome = f"fails: {call.failure}" if call.failure else f"{call.error:.1e}{mark}"
            lines.append(f"  {call.label:24} {outcome}")
        lines += textwrap.wrap(self.finding, 100, break_long_words=False, break_on_hyphens=False)
        if self.ranking:
            lines.append("The layers with the largest error, as keep_float takes them:")
            lines += [f"  {error:6.1%}  {name}" for name, error in self.ranking[:ROWS]]
        return "\n".join(map(printable, lines))


@dataclass(frozen=True)
class Step:
    """A kernel, an operator of a partition, or the rest of a partition. Times are seconds."""

    instruction: int
    kind: str
    module: str
    source: str
    seconds: float
    outside: str | None = None  # why the delegate does not run it
    is_partition: bool = False


@dataclass(frozen=True, repr=False)
class Profile:
    """The median of each step over `calls` calls. Each table maps to seconds, slowest first."""

    path: Path
    method: str
    seconds: float
    calls: int
    steps: list[Step]

    @property
    def by_module(self) -> dict[str, float]:
        """A module's time includes that of the modules in it. The model's own path is empty."""
        return self._total(lambda step: _enclosing(step.module) or [""])

    @property
    def by_source(self) -> dict[str, float]:
        return self._total(lambda step: [step.source] if step.source else [])

    @property
    def by_operator(self) -> dict[str, float]:
        return self._total(lambda step: [step.kind])

    @property
    def outside(self) -> dict[str, float]:
        """The kernels that run outside the delegate, each with the reason."""
        return self._total(lambda step: [f"{step.kind}: {step.outside}"] if step.outside else [])

    @property
    def assigned(self) -> float:
        """The share of the call that has a module. The rest is the runtime's time between
        instructions, and the setup of partitions that span several of the outermost modules."""
        known = (step.seconds for step in self.steps if step.module or not step.is_partition)
        return sum(known) / self.seconds if self.seconds else 1.0

    def _total(self, keys: Callable[[Step], Iterable[str]]) -> dict[str, float]:
        totals: dict[str, float] = collections.defaultdict(float)
        for step in self.steps:
            for key in keys(step):
                totals[key] += step.seconds
        return dict(sorted(totals.items(), key=lambda entry: -entry[1]))

    def __repr__(self) -> str:
        lines = [
            f"{self.path}: {self.method} takes {self.seconds * 1e3:.3f} ms by the medians of "
            f"{self.calls} calls; {self.assigned:.1%} of it is assigned to modules"
        ]
        tables = {
            "module, without those inside it": self._total(lambda step: [step.module or "(model)"]),
            "module, all layers together": self._total(_numbered_modules),
            "source line": self.by_source,
            "operator": self.by_operator,
            "kernel outside the delegate": self.outside,
        }
        for title, table in tables.items():
            lines += ["", f"{'ms':>10} {'share':>6}  {title}"] if table else []
            for name, seconds in [*table.items()][:ROWS]:
                lines.append(f"{seconds * 1e3:10.3f} {seconds / (self.seconds or 1):6.1%}  {name}")
        return "\n".join(map(printable, lines))

    def write_trace(self, destination: str | os.PathLike[str]) -> None:
        """In Chrome's trace format, which Perfetto and the daemon's page open."""
        about = {"dealias_profile": 1, "method": self.method, "microseconds": self.seconds * 1e6}
        with replacing(destination) as file:
            file.write(json.dumps({"otherData": about, "traceEvents": [*self._events()]}).encode())

    def _events(self) -> Iterator[Json]:
        """Each step lies under the slices of its modules."""
        entered: list[str] = []
        now = 0.0

        def event(phase: str, name: str, **more: object) -> Json:
            return {
                "ph": phase,
                "name": name,
                "ts": round(now * 1e6, 3),
                "pid": 1,
                "tid": 1,
                **more,
            }

        for step in self.steps:
            modules = _enclosing(step.module)
            while entered != modules[: len(entered)]:
                yield event("E", entered.pop())
            for module in modules[len(entered) :]:
                entered.append(module)
                yield event("B", module, cat="module")
            fields = ("instruction", "module", "source", "outside")
            details = {key: getattr(step, key) for key in fields} | {"us": step.seconds * 1e6}
            yield event("B", step.kind, cat="operator", args=details)
            now += step.seconds
            yield event("E", step.kind)
        while entered:
            yield event("E", entered.pop())


def _enclosing(module: str) -> list[str]:
    parts = module.split(".") if module else []
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def _numbered_modules(step: Step) -> list[str]:
    """Such as `layers.*.mlp`, for a step in `layers.3.mlp`."""
    parts = step.module.split(".")
    general = ["*" if part.isdigit() else part for part in parts[:-1]] + parts[-1:]
    return [".".join(general)] if general != parts else []
