"""`dealias.check`: runs a file beside PyTorch, and finds the cause if they differ."""

import contextlib
import dataclasses
import functools
import math
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import torch

from .._errors import Error, printable
from .._files import replacing
from .._job import Json
from .._reports import Checked, Comparison
from .._results import Lowered
from .calls import Call, example_call, given_calls, trial_calls
from .differences import Difference, Part, differences
from .formats import Executable
from .layers import Layer, Probe, layer_ends, observable_nodes, origin_of
from .origins import (
    OTHER_PROGRAM,
    Programs,
    Rebuilt,
    describe_instruction,
    place_of,
    reading,
    rebuilding,
)
from .reference import FLOAT_LIMITS, Reference, Tolerance
from .runtime import App, Failure, Outcome

REPORT_IT = "This is a fault of dealias or of the runtime; please report it"


@dataclass(frozen=True)
class Trial:
    """The calls that the program accepts, with what the file and PyTorch made of them."""

    calls: list[Call]
    outcomes: list[Outcome]
    expected: list[list[Any]]
    is_random: bool


def check(source: Any, path: Path, inputs: Any, options: dict[str, Any]) -> Checked:
    with rebuilding(source, path, options) as rebuilt:
        checker = Checker(rebuilt.programs, rebuilt.file, rebuilt.lowered, rebuilt.options)
        trial = checker.run(trial_calls(rebuilt.file, rebuilt.programs, inputs), rebuilt.match)
        report = checker.compare(trial)
        if not rebuilt.match:
            cause = None if report.ok else "file"
            return dataclasses.replace(report, cause=cause, finding=OTHER_PROGRAM.format(path))
        if difference := checker.find_damage(rebuilt, trial):
            finding = (
                f"The file differs from what this program compiles to, first in "
                f"{difference.part.value} of {place_of(difference.origin)}. It is damaged, or was "
                "made from other weights or by another release. Compile it again."
            )
            return _blame(report, "file", finding, difference.origin)
        return checker.diagnose(trial, report, ranks=True)


def check_briefly(
    programs: Programs, lowered: Lowered, inputs: Any, options: dict[str, Any]
) -> Checked:
    """For a file that has just been written: the example and `inputs`, and no second compilation
    unless they differ."""
    file = Executable(lowered.path)
    examples = [call for name in programs for call in example_call(file, name, programs[name])]
    checker = Checker(programs, file, lowered, options)
    trial = checker.run([*examples, *given_calls(file, programs, inputs)])
    return checker.diagnose(trial, checker.compare(trial), ranks=False)


def _blame(report: Checked, cause: str, finding: str, origin: Json | None = None) -> Checked:
    place = {"layer": origin.get("module", ""), "source": origin.get("source")} if origin else {}
    return dataclasses.replace(report, cause=cause, finding=finding, **place)


class Checker:
    def __init__(
        self, programs: Programs, file: Executable, lowered: Lowered, options: dict[str, Any]
    ) -> None:
        self.programs, self.lowered, self.options = programs, lowered, options
        self.app = App.of(file, options)
        self.tolerance = Tolerance.of(programs, options.get("quantize"))
        self.is_calibrated = False  # with inputs that were not given again

    def run(self, calls: list[Call], knows_guards: bool = True) -> Trial:
        """A guess that is rejected may have changed state, so all starts again without it."""
        reference = Reference(self.programs, self.lowered.diagnostics, self.app.shared_arenas)
        expected = []
        for call in calls:
            try:
                expected.append(reference.call(call))
            except Exception as error:
                if call.is_guess:
                    return self.run([each for each in calls if each is not call], knows_guards)
                reason = printable(str(error).partition("\n")[0])
                raise Error(f"PyTorch cannot run {call.label}: {reason}") from error
        outcomes = self.app.run(calls)
        call, failure = calls[len(outcomes) - 1], outcomes[-1]
        if isinstance(failure, Failure):
            plan = self.lowered.plan[call.method]
            at_guard = failure.instruction in {guard["instruction"] for guard in plan["guards"]}
            if call.is_guess and (at_guard if knows_guards else "0x13" in failure.message):
                return self.run([each for each in calls if each is not call], knows_guards)
            if call.is_given and knows_guards and at_guard:
                what = describe_instruction(plan, failure.instruction or 0)
                raise Error(f"the file rejects {call.label} at {what}")
        is_random = reference.drew_random_numbers and self.depends_on_seed(calls, expected)
        return Trial(calls, outcomes, expected, is_random)

    def depends_on_seed(self, calls: list[Call], expected: list[list[Any]]) -> bool:
        """A program may draw a number that it never uses, as for dropping layers in training."""
        reference = Reference(self.programs, self.lowered.diagnostics, self.app.shared_arenas)
        reference.seed += 1
        errors = map(
            functools.partial(_worst, self.tolerance), map(reference.call, calls), expected
        )
        return any(error > 0 for error in errors)

    def compare(self, trial: Trial) -> Checked:
        comparisons = []
        for call, outcome, expected in zip(trial.calls, trial.outcomes, trial.expected):
            label = call.label if len(self.programs) == 1 else f"{call.method} on {call.label}"
            if isinstance(outcome, Failure):
                comparisons.append(Comparison(label, math.inf, outcome.message))
            else:
                error = 0.0 if trial.is_random else _worst(self.tolerance, outcome, expected)
                comparisons.append(Comparison(label, error))
        ok = all(each.error <= self.tolerance.limit for each in comparisons)
        finding = "The program draws random numbers, so no values were compared." * trial.is_random
        cause = None if ok else "compiler"
        return Checked(self.app.path, comparisons, self.tolerance.limit, cause, finding)

    def find_damage(self, rebuilt: Rebuilt, trial: Trial) -> Difference | None:
        """Other weights are damage even if these calls do not show it. Any other difference counts
        if the fresh file gives other results, however wide the tolerance is."""
        with reading(rebuilt.file):
            found = [*differences(rebuilt)]
        weights = self.lowered.diagnostics.get("quantization", {}).values()
        in_4_bits = sum(weight["scheme"] == "int4" for weight in weights)
        rounded = sum(each.part == Part.ROUNDING for each in found)
        is_calibrated = "calibration" not in self.options and 0 < in_4_bits <= 2 * rounded
        self.is_calibrated = is_calibrated
        data = (each for each in found if each.part != Part.ARGUMENT)
        if first := next(
            (d for d in data if not (is_calibrated and d.part == Part.ROUNDING)), None
        ):
            return first
        if not found or trial.is_random:
            return None
        fresh = App.of(rebuilt.fresh, self.options).run(trial.calls)
        if isinstance(fresh[-1], Failure):
            return None
        if is_calibrated:  # on a single call either rounding may be much the better
            errors = functools.partial(_worst, self.tolerance)
            ours, theirs = (
                [*map(errors, outcomes, trial.expected)] for outcomes in (trial.outcomes, fresh)
            )
            is_off = math.inf in ours or median(ours) > 2 * median(theirs) + 0.05
        else:
            exact = Tolerance(FLOAT_LIMITS[torch.float32])
            pairs: Any = zip(trial.outcomes, fresh)
            is_off = any(_worst(exact, *pair) > exact.limit for pair in pairs)
        arguments = (each for each in found if each.part == Part.ARGUMENT)
        return next(arguments, found[0]) if is_off else None

    def diagnose(self, trial: Trial, report: Checked, ranks: bool) -> Checked:
        """For a file that is what the program compiles to."""
        last, call = trial.outcomes[-1], trial.calls[len(trial.outcomes) - 1]
        if isinstance(last, Failure):
            plan = self.lowered.plan[call.method]
            if last.instruction is None or "origins" not in plan:
                return _blame(report, "compiler", f"{REPORT_IT}.")
            finding = f"It fails at {describe_instruction(plan, last.instruction)}. {REPORT_IT}."
            return _blame(report, "compiler", finding, plan["origins"][last.instruction])
        if trial.is_random or (report.ok and not (ranks and self.tolerance.is_quantized)):
            return report
        wrong = [i for i, each in enumerate(report.calls) if each.error > report.tolerance]
        calls = trial.calls[
            : max(sum(not each.is_guess for each in trial.calls), *(i + 1 for i in wrong), 0)
        ]
        ends = [node for program in self.programs.values() for node in layer_ends(program)]
        try:
            probe = Probe(self.programs, ends, calls, self.options)
        except Error as error:
            finding = f"The layers cannot be tried one by one: {error}"
            return dataclasses.replace(report, finding=finding)
        layers = [*probe.layers()]
        report = dataclasses.replace(report, ranking=_ranking(layers))
        if faulty := next((layer for layer in layers if layer.is_wrong), None):
            return self.narrow_down(report, probe, faulty)
        if report.ok:
            return report
        if layers and all(self.is_rounding(trial, probe, number) for number in wrong):
            origin = origin_of(max(layers, key=lambda layer: layer.error).node)
            finding = (
                "The cause is quantization: no layer is further off than its rounding explains. "
                f"The largest error is that of {place_of(origin)}."
            )
            if all(trial.calls[number].is_guess for number in wrong):
                finding = f"Only inputs that were made up exceed the tolerance. {finding}"
                return dataclasses.replace(report, cause=None, finding=finding)
            return _blame(report, "quantization", finding, origin)
        finding = (
            "No layer differs when it is given the runtime's inputs. Either the model amplifies "
            "rounding, as a threshold or a tie does, or dealias is at fault between layers; please "
            "report that with the whole program."
        )
        return _blame(report, "unknown", finding)

    def is_rounding(self, trial: Trial, probe: Probe, number: int) -> bool:
        """Right layers account for a call's error only if their own file is about as far off."""
        expected, outcomes = trial.expected[number], probe.outcomes[number : number + 1]
        error = _worst(self.tolerance, trial.outcomes[number], expected)
        if not (self.tolerance.is_quantized and error < math.inf and outcomes):
            return False
        if isinstance(outcomes[0], Failure):
            return False
        probed = _worst(self.tolerance, outcomes[0][: len(expected)], expected)
        return self.is_calibrated or error <= 2 * probed

    def narrow_down(self, report: Checked, probe: Probe, layer: Layer) -> Checked:
        """To one operator, if that is still wrong when it runs apart from its neighbours."""
        inside = {*observable_nodes(self.programs[layer.call.method])}.intersection(layer.nodes)
        with contextlib.suppress(Error):
            finer = Probe(self.programs, sorted(inside), probe.calls, self.options)
            for part in finer.layers():
                if part.is_wrong and part.node in inside and len(part.nodes) < len(layer.nodes):
                    probe, layer = finer, part
                    break
        origin, path = origin_of(layer.node), self.app.path.with_suffix(".repro.pt2")
        finding = (
            f"The first layer that differs is {place_of(origin)}, at {layer.node.target}, by "
            f"{layer.error:.2g}. Rounding does not explain that. {REPORT_IT}"
        )
        try:
            with replacing(path) as file:
                torch.export.save(probe.extract(layer), file)
        except Exception as error:
            reason = printable(str(error).partition("\n")[0])
            return _blame(
                report, "compiler", f"{finding}. {path} was not written: {reason}", origin
            )
        report = dataclasses.replace(report, reproducer=path)
        return _blame(report, "compiler", f"{finding} with {path}, which holds that layer.", origin)


def _worst(tolerance: Tolerance, actual: Outcome, expected: list[Any]) -> float:
    if isinstance(actual, Failure) or len(actual) != len(expected):
        return math.inf
    return max(map(tolerance.error, actual, expected), default=0.0)


def _ranking(layers: list[Layer]) -> list[tuple[str, float]]:
    errors: dict[str, float] = {}
    for layer in layers:
        for weight in () if layer.call.is_guess else layer.weights:
            errors[weight] = max(errors.get(weight, 0.0), layer.error)
    return sorted(errors.items(), key=lambda entry: -entry[1])
