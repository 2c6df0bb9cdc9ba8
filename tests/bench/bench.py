"""Usage: bench.py BUILD [SECTION...]. Prints the figures of docs/performance.md, in Markdown."""

import functools
import gzip
import json
import os
import re
import statistics
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import loopback
import measure
import synthetic
from measure import COMPILE

BUILD = Path(sys.argv[1])
DEALIAS = BUILD / "dealias"
EXAMPLE = Path(__file__).parent.parent / "fixtures/example.json"
VERIFY = "/v1/compile?verify=true"


def print_table(title, head, rows):
    print(f"\n### {title}\n")
    for row in (head, ["---", *["---:"] * (len(head) - 1)], *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def print_models(title, describe):
    """A column for each export. `describe` gives its cells by the names of their rows."""
    columns = [describe(export) for export in real_exports()]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_table(title, ["", *(export.name for export in real_exports())], rows)


def ms(seconds):
    return f"{seconds * 1000:,.{0 if seconds >= 0.1 else 2}f} ms"


def mb(size):
    return f"{size / 1e6:.2f} MB"


def times(ratio):
    return f"{ratio:,.{0 if ratio >= 100 else 1}f}\N{MULTIPLICATION SIGN}"


def share(part, whole):
    return f"{part:,} ÷ {whole:,} = {part / whole:.2f}"


@functools.cache
def real_exports():
    import exports  # Only some sections need PyTorch, which is slow to import.

    return exports.export_all()


def echo_server():
    return loopback.running(BUILD / "tests/bench/echo")


def peak_memory(body):
    return measure.peak_memory(DEALIAS, EXAMPLE.read_bytes(), body)


def requests():
    stages = {}

    def describe(export):
        body = export.body
        turns = [(to_daemon, COMPILE, body), (to_echo, COMPILE, body), (to_daemon, VERIFY, body)]
        timings = measure.take_turns(measure.time_request, turns, rounds=100, seconds=8)
        plain, echoed, verified = map(measure.median, timings)
        stages[export.name] = {**verified.stages, **plain.stages}
        diagnostics = json.loads(loopback.fetch(daemon.address, VERIFY, body))["diagnostics"]
        counted = loopback.fetch(daemon.address, f"{COMPILE}&passes=", export.pytorch_answer)
        ours, theirs = diagnostics["after"], json.loads(counted)["diagnostics"]["before"]
        memory = peak_memory(body)
        return {
            "request": mb(len(body)),
            "nodes": "{before[nodes]:,} → {after[nodes]:,}".format(**diagnostics),
            "nodes ÷ PyTorch's": share(ours["nodes"], theirs["nodes"]),
            "copied bytes ÷ PyTorch's": share(ours["copied_bytes"], theirs["copied_bytes"]),
            "PyTorch's `run_decompositions({})`": ms(export.pytorch_seconds),
            "dealias, round trip": ms(plain.round_trip),
            "echo, round trip": ms(echoed.round_trip),
            "**PyTorch ÷ dealias**": f"**{times(export.pytorch_seconds / plain.round_trip)}**",
            "dealias ÷ echo": times(plain.round_trip / echoed.round_trip),
            "with `verify=true`": f"{ms(verified.round_trip)} "
            f"({times(verified.round_trip / plain.round_trip)}), "
            f"`{diagnostics['verification']['verdict']}`",
            "peak memory (÷ request)": f"{mb(memory)} ({times(memory / len(body))})",
        }

    with (
        loopback.daemon(DEALIAS, "--workers", "1") as daemon,
        echo_server() as echo,
        loopback.connect(daemon.address) as to_daemon,
        loopback.connect(echo.address) as to_echo,
    ):
        print_models("One request", describe)
    print_models(
        "Stages",
        lambda export: {f"`{name}`": ms(seconds) for name, seconds in stages[export.name].items()},
    )


def load():
    def run(*cases):
        return measure.take_turns(measure.load, cases, rounds=7, seconds=20)

    def typical(runs):
        return measure.Load(*map(statistics.median, zip(*runs)))

    def throughput(runs):
        return f"{typical(runs).rate:,.0f}/s, p99 {ms(typical(runs).p99)}"

    def describe(export):
        cells = {}
        kinds = {
            "plain": (COMPILE, export.body),
            "gzip": (COMPILE, gzip.compress(export.body)),
            "`verify=true`": (VERIFY, export.body),
        }
        for kind, request in kinds.items():
            single, double = run((one, *request), (two, *request))
            gain = statistics.median(b.rate / a.rate for a, b in zip(single, double))
            cost = typical(double)
            cells[f"{kind}, 1 worker"] = throughput(single)
            cells[f"{kind}, 2 workers"] = f"{throughput(double)} (**{times(gain)}**)"
            cells[f"{kind}, CPU time: workers + loop + client"] = " + ".join(
                map(ms, (cost.workers, cost.loop, cost.client))
            )
        return {**cells, "echo": throughput(*run((echo, COMPILE, export.body)))}

    with (
        loopback.daemon(DEALIAS, "--workers", "1") as one,
        loopback.daemon(DEALIAS, "--workers", "2") as two,
        echo_server() as echo,
    ):
        print_models("Under load", describe)


def scaling():
    def growth(small, large):
        ratio = statistics.median(each / partner for each, partner in zip(large, small))
        return f"{ms(statistics.median(large))} ({times(ratio)})"

    def describe(shape, count):
        small, large = shape(count), shape(10 * count)
        # Apart, or the small request would pay for freeing what the large one left.
        with loopback.daemon(DEALIAS) as one, loopback.daemon(DEALIAS) as other:
            sizes = (one, small, 10), (other, large, 1)
            turns = [(path, *size) for path in (COMPILE, VERIFY) for size in sizes]
            work = measure.take_turns(measure.processor_time, turns, rounds=15, seconds=8)
        memory = peak_memory(large)
        return [
            f"{count:,} → {10 * count:,} {shape.__doc__}",
            growth(*work[:2]),
            growth(*work[2:]),
            f"{mb(memory)} ({times(memory / peak_memory(small))})",
            times(memory / len(large)),
        ]

    head = ["", "CPU time", "with `verify=true`", "peak memory", "÷ request"]
    print_table("Ten times the size", head, [describe(*each) for each in synthetic.SHAPES.items()])


def process():
    commands = {
        "`dealias compile` of `example.json`": ["compile", EXAMPLE, "--quiet"],
        "`dealias compile` of `example.pt2`": ["compile", EXAMPLE.with_suffix(".pt2"), "--quiet"],
        "`dealias --version`": ["--version"],
    }
    turns = [(DEALIAS, *arguments) for arguments in commands.values()]
    results = measure.take_turns(measure.time_process, turns, rounds=100, seconds=5)
    rows = [[name, ms(statistics.median(each))] for name, each in zip(commands, results)]
    print_table("A whole process", ["", "time"], rows)


def calls():
    report = subprocess.check_output([BUILD / "tests/bench/calls"], text=True)
    rows = [f"{line} ns".split("\t") for line in report.splitlines()]
    print_table("A call through the dispatcher", ["", "time"], rows)


def main():
    sections = {each.__name__: each for each in (requests, load, scaling, process, calls)}
    if unknown := set(sys.argv[2:]) - set(sections):
        sys.exit(f"There is no section {unknown.pop()}. Choose from {', '.join(sections)}.")
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}, "
        f"with a load average of {os.getloadavg()[0]:.1f} at the start; "
        f"PyTorch {version('torch')}, transformers {version('transformers')}."
    )
    for name in sys.argv[2:] or sections:
        sections[name]()


if __name__ == "__main__":
    main()
