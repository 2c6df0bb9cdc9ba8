"""The operator table is true of the PyTorch that runs the tests."""

import collections
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
OPS = HERE.parent.parent / "passes/ops"


def output_of(script):
    run = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


def corrections():
    facts = collections.defaultdict(dict)
    for line in (OPS / "corrections.txt").read_text().splitlines():
        name, _, words = line.partition("#")[0].partition("|")
        for word in words.split():
            fact, _, value = word.partition("=")
            facts[name.strip()][fact] = value.split(",")
    return facts


def is_covered(facts, finding, argument):
    if facts.keys() & {"unsupported", "harmless"}:
        return True
    return argument in facts.get("writes", ()) if finding == "writes" else finding in facts


def test_hidden_writes_and_aliases_are_all_corrected():
    rows = [line.split("\t") for line in output_of(HERE / "discovery.py").splitlines()]
    found = {(name, finding, argument): call for name, finding, argument, call in rows}

    # A search that has gone blind would find nothing missing.
    assert sum(finding == "runs" for _, finding, _ in found) > 1400
    assert {("einsum", "aliases", "tensors"), ("instance_norm", "writes", "running_var")} <= {
        *found
    }

    facts = corrections()
    missing = [
        f"{name} {finding} {argument}, as in {name}({call})"
        for (name, finding, argument), call in found.items()
        if finding != "runs" and not is_covered(facts[name], finding, argument)
    ]
    assert not missing, "\n".join(["passes/ops/corrections.txt lacks:", *missing])


def test_committed_table_covers_the_derived_one():
    """It is from the newest PyTorch, which may have more operators and more optional arguments."""
    heading, *derived = output_of(OPS / "derive_table.py").splitlines()
    committed_heading, *committed = (OPS / "aten.txt").read_text().splitlines()
    if heading == committed_heading:
        assert committed == derived, "run `make op-table`"
    by_name = {line.partition("(")[0]: line for line in committed}
    for line in derived:
        start, _, results = line.partition(") -> ")
        pattern = rf"{re.escape(start)}(, [^,]*=[^,]*)*\) -> {re.escape(results)}"
        assert re.fullmatch(pattern, by_name[line.partition("(")[0]]), line
