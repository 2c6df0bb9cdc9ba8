"""The picture of a trace that `dealias profile` wrote."""

from pathlib import Path

import pytest
from gestures import choose_file, click, wait_for_report
from playwright.sync_api import expect

from dealias._reports import Profile, Step

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def trace(tmp_path):
    steps = [
        Step(0, "Fully Connected", "layers.0.mlp", "model.py:7", 0.002),
        Step(1, "aten::fmod.out", "layers.1", "model.py:9", 0.004, "it has no such operator"),
        Step(2, "Fully Connected", "layers.1.mlp", "model.py:7", 0.002),
        Step(2, "Softmax", MARKUP, "model.py:20", 0.002),
    ]
    Profile(Path("m.pte"), "forward", 0.01, 9, steps).write_trace(tmp_path / "m.trace.json")
    return (tmp_path / "m.trace.json").read_bytes()


def share_of(page, name):
    block = page.locator("#spans").get_by_role("button", name=name, exact=True)
    return block.bounding_box()["width"] / page.locator("#spans").bounding_box()["width"]


def test_modules_are_as_wide_as_their_time(page, trace, screenshot):
    uploads = []
    page.on("request", lambda request: request.method == "POST" and uploads.append(request))
    choose_file(page, "m.trace.json", trace)
    shares = [share_of(page, name) for name in ("forward", "layers", "1", "0", MARKUP)]
    assert shares == pytest.approx([1, 0.8, 0.6, 0.2, 0.2], abs=0.01)
    screenshot(page, "profile")
    click(page, "1")
    assert share_of(page, "aten::fmod.out") == pytest.approx(2 / 3, abs=0.01)
    page.locator(".span.slow").click()
    expect(page.locator("#profile-note p")).to_have_text(
        [
            "aten::fmod.out in layers.1: 4.00 ms, 40.0% of the call",
            "model.py:9",
            "Outside the delegate: it has no such operator",
        ]
    )
    click(page, "forward")
    assert share_of(page, "1") == pytest.approx(0.6, abs=0.01)
    assert not uploads
    click(page, "Take the example")
    wait_for_report(page)
    expect(page.locator("#profile")).to_be_hidden()


def test_damaged_trace_is_named(page, trace):
    choose_file(page, "m.trace.json", trace[:-50])
    expect(page.locator("#problem")).to_contain_text("The profile is damaged or cut short")
