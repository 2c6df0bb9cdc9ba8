"""Quantizing on the page: the choice, the chart and the file."""

import json
from pathlib import Path

import loopback
import pytest
from gestures import choose_file, click, download, wait_for_report
from playwright.sync_api import expect

PERCEPTRON = Path(__file__).with_name("perceptron.pt2").read_bytes()
ROUTE = "/v1/compile?format=pte&quantize=int4"


def test_bars_show_bytes_and_errors(page, server, screenshot):
    expect(page.locator("#schemes")).to_be_hidden()
    click(page, "ExecuTorch file")
    choose_file(page, "perceptron.pt2", PERCEPTRON)
    wait_for_report(page)
    expect(page.locator("#quantization")).to_be_hidden()
    click(page, "int4")
    expect(page.locator(".weight")).to_have_count(3)

    report = json.loads(loopback.fetch(server.address, f"{ROUTE}&output=diagnostics", PERCEPTRON))
    _, hidden, output = report["quantization"].values()
    wide, narrow = (page.locator(f".weight.{name}").bounding_box() for name in ("int4", "int8"))
    for size, key in ("width", "bytes"), ("height", "relative_error"):
        assert narrow[size] / wide[size] == pytest.approx(output[key] / hidden[key], rel=0.1)
    page.locator(".weight.int8").click()
    expect(page.locator("#weight")).to_contain_text("2.weight: int8")
    expect(page.locator("#weight")).to_contain_text("since it is an output layer")
    assert download(page) == ("perceptron.pte", loopback.fetch(server.address, ROUTE, PERCEPTRON))
    page.locator("#quantization").scroll_into_view_if_needed()
    screenshot(page, "quantization")

    click(page, "Graph")
    expect(page.locator("#quantization")).to_be_hidden()
