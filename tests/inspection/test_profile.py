import json
import re

import pytest
import torch
from executorch.extension.pybindings import portable_lib
from network import network
from torch import nn
from torch.export import export

import dealias
from dealias._inspect.profiler import align
from dealias._subcommands import run_explain, run_profile

LINEAR_LAYERS = [*(f"layers.{i}.{name}" for i in range(3) for name in ("up", "down")), "head"]


def dump_as_a_device_does(path, *inputs):
    module = portable_lib._load_for_executorch(str(path), enable_etdump=True)
    module.forward(inputs)
    module.write_etdump_result_to_file(str(dump := path.with_suffix(".etdp")))
    return dump


def test_plan_and_remarks_name_modules_and_the_file_does_not(tmp_path):
    program = network()[1]
    torch.export.save(program, tmp_path / "m.pt2")
    options = {"print_after": "plan-memory"}
    live = dealias.lower(program, tmp_path / "a.pte", **options).diagnostics
    saved = dealias.compile_file(tmp_path / "m.pt2", tmp_path / "b.pte", **options)
    for diagnostics in (live, saved):
        plan = diagnostics["plan"]["forward"]
        assert len(plan["origins"]) == plan["instructions"]
        operators = [each for origin in plan["origins"] for each in origin.get("operators", ())]
        assert [op["module"] for op in operators if "linear" in op["operator"]] == LINEAR_LAYERS
        remarks = [each for report in diagnostics["passes"] for each in report["remarks"]]
        assert "layers.2" in {each.get("module") for each in remarks if each["code"] == "outside"}
    for name in ("a.pte", "b.pte"):
        assert not re.search(rb"layers|network", (tmp_path / name).read_bytes())


@pytest.mark.parametrize("is_from_device", [False, True])
def test_operators_inside_partitions_lead_to_their_modules(lower, is_from_device):
    program = network()[1]
    path = lower(program)
    dump = dump_as_a_device_does(path, torch.arange(9)[None]) if is_from_device else None
    profile = dealias.profile(program, path, etdump=dump)
    assert [s.module for s in profile.steps if "Fully Connected" in s.kind] == LINEAR_LAYERS
    assert profile.calls == (1 if is_from_device else 9)
    assert 0 < sum(profile.by_operator.values()) <= profile.seconds * 1.01
    assert profile.by_module["layers"] >= profile.by_module["layers.1"] > 0
    assert [*profile.by_source.values()] == sorted(profile.by_source.values(), reverse=True)
    assert "aten::fmod.Scalar_out: XNNPACK has no such operator" in profile.outside


def test_events_are_matched_past_operators_that_are_fused_or_added():
    kinds = "FullyConnected", "Clamp", "FullyConnected", "Add", "Clamp"
    nodes = [{"xnode_union_type": f"XNN{kind}"} for kind in kinds]
    events = ["Fully Connected (NC)", "Pack LH (X32)", "Fully Connected (NC)", "Add (ND)"]
    assert align(events, nodes) == [0, 2, 2, 3]


def test_wrong_dumps_get_a_message(lower):
    other = export(nn.Tanh(), (torch.ones(3),))
    dump = dump_as_a_device_does(lower(other, delegate="none"), torch.ones(3))
    whole, program = dump.read_bytes(), network()[1]
    path = lower(program)
    scrambled = whole[:12] + b"\x7f" * (len(whole) - 12)
    cases = (whole, "is not from the method"), (whole[:-40], "cut short"), (scrambled, "damaged")
    for data, words in (*cases, (b"", "is not an ETDump")):
        dump.write_bytes(data)
        with pytest.raises(dealias.Error, match=words):
            dealias.profile(program, path, etdump=dump)
    with pytest.raises(dealias.Error, match="another program"):
        dealias.profile(export(nn.Sigmoid(), (torch.ones(3),)), lower(other))


def test_command_prints_tables_and_writes_a_trace(lower, tmp_path, capsys):
    program = network()[1]
    torch.export.save(program, tmp_path / "m.pt2")
    assert run_profile([str(tmp_path / "m.pt2"), str(lower(program)), "--repeat", "2"]) == 0
    assert re.search(r"%  layers\.\*\.up\n", capsys.readouterr().out)
    events, entered, stacks = (
        json.loads((tmp_path / "m.trace.json").read_text())["traceEvents"],
        [],
        [],
    )
    assert [each["ts"] for each in events] == sorted(each["ts"] for each in events)
    for event in events:
        if event["ph"] == "B":
            entered.append(event["name"])
            stacks.append(entered[:-1])
        else:
            assert entered.pop() == event["name"]
    assert ["layers", "layers.1", "layers.1.up"] in stacks
    assert not entered


def test_error_from_a_device_leads_to_its_code(lower, tmp_path, capfd):
    program = network()[1]
    path = lower(program)

    def log_of(tokens):
        with pytest.raises(RuntimeError):
            portable_lib._load_for_executorch(str(path)).forward([tokens])
        return "".join(capfd.readouterr())

    said = dealias.explain(program, path, log_of(torch.tensor([[3, 50]])))
    assert re.search(r"is the kernel aten::embedding\.out in embed \(network\.py:\d+\)", said)
    torch.export.save(program, tmp_path / "m.pt2")
    files = [str(tmp_path / "m.pt2"), str(path)]
    assert run_explain([*files, log_of(torch.zeros(2, 3, dtype=torch.int64))]) == 0
    assert "which requires tokens.size(0) == 1" in capfd.readouterr().out
    for error, words in (("9999", "has only"), ("Error 0x12", "give the number")):
        assert run_explain([*files, error]) == 2
        assert words in capfd.readouterr().err
