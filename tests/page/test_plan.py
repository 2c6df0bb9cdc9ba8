"""Lowering on the page: the memory plan, the partitions and the file."""

import io
import json
import re
import zipfile
from pathlib import Path

import loopback
import pytest
from gestures import choose_file, choose_pass, click, download, wait_for_report
from playwright.sync_api import expect

ENCODER = Path(__file__).with_name("encoder.pt2").read_bytes()


def lower(page, archive=ENCODER):
    click(page, "ExecuTorch file")
    choose_file(page, "encoder.pt2", archive)
    wait_for_report(page)


def plan_of(server, delegate):
    query = f"format=pte&delegate={delegate}&output=diagnostics&print_after=plan-memory"
    report = json.loads(loopback.fetch(server.address, f"/v1/compile?{query}", ENCODER))
    return report["plan"]["forward"]


def rewritten(change):
    """The archive with `change(name, data)` giving the entries that take each one's place."""
    with (
        zipfile.ZipFile(io.BytesIO(ENCODER)) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            for entry in change(name, old.read(name)).items():
                new.writestr(*entry)
    return out.getvalue()


@pytest.mark.parametrize("delegate", ["xnnpack", "none"])
def test_blocks_lie_where_the_plan_puts_them(page, server, delegate):
    lower(page)
    click(page, delegate)
    wait_for_report(page)
    plan, arena = plan_of(server, delegate), page.locator("#arena").bounding_box()
    step, byte = arena["width"] / (plan["instructions"] + 1), arena["height"] / plan["arena_bytes"]
    assert len(plan["buffers"]) > 3
    for block, buffer in zip(page.locator(".buffer").all(), plan["buffers"], strict=True):
        expected = {
            "x": arena["x"] + buffer["first"] * step,
            "y": arena["y"] + arena["height"] - (buffer["offset"] + buffer["bytes"]) * byte,
            "width": (buffer["last"] - buffer["first"] + 1) * step,
            "height": buffer["bytes"] * byte,
        }
        assert block.bounding_box() == pytest.approx(expected, abs=4)
    expect(page.locator("#figures dd").nth(3)).to_have_text(str(plan["instructions"]))
    expect(page.locator(".mark")).to_have_count(len(plan["partitions"]))
    expect(page.locator("#kernels")).to_have_text(",".join(plan["kernels"]))
    route = f"/v1/compile?format=pte&delegate={delegate}"
    assert download(page) == ("encoder.pte", loopback.fetch(server.address, route, ENCODER))


@pytest.mark.parametrize("ballast", [0, 9 << 20])
def test_block_leads_to_its_source_line(page, ballast):
    with zipfile.ZipFile(archive := io.BytesIO(ENCODER), "a") as entries:
        entries.writestr("encoder/extra/ballast", bytes(ballast))
    lower(page, archive.getvalue())
    page.locator(".buffer", has_text="cumsum").click()
    expect(page.locator("#plan-source")).to_contain_text("32.8 kB at offset")
    expect(page.locator("#plan-source .frames code")).to_have_text("running = features.cumsum(-1)")


def test_each_break_has_its_reason(page, server):
    lower(page)
    partitions = plan_of(server, "xnnpack")["partitions"]
    expect(page.locator(".partition")).to_have_count(len(partitions))
    reasons = [partition["break"]["reason"] for partition in partitions[1:]]
    assert [reason.split()[0] for reason in reasons[:2]] == ["cumsum", "flip"]
    expect(page.locator(".break .message")).to_have_text(reasons)
    page.locator(".break", has_text="flip").click()
    expect(page.locator("#plan-source .frames code")).to_have_text("mirrored = mixed.flip(-1)")
    expect(page.locator(".outside", has_text="argmax")).to_be_attached()


def test_every_pass_of_a_lowering_is_described(page):
    click(page, "Take the example")
    click(page, "ExecuTorch file")
    expect(page.locator("#plan")).to_be_visible()
    for name in page.locator("#chart .name").all_text_contents():
        choose_pass(page, name)
        expect(page.locator("#pass-description")).not_to_be_empty()
    click(page, "Graph")
    expect(page.locator("#plan")).to_be_hidden()
    assert download(page)[0] == "example.opaque.pt2"


def test_archive_of_several_programs(page):
    def twice(name, data):
        """The second has weights and a buffer of its own, since methods may share no state."""
        a, b = (re.sub(r"/model(?=[._])", f"/{method}", name) for method in "ab")
        own = data.replace(b"history", b"memory").replace(b'"weight_', b'"weight_1')
        return {a: data, b.replace("/weight_", "/weight_1"): own if name.endswith("json") else data}

    lower(page, rewritten(twice))
    expect(page.locator("#programs button")).to_have_text(["a", "b"])
    click(page, "b")
    expect(page.locator(".buffer", has_text="cumsum")).to_be_visible()


def test_json_cannot_be_lowered(page, fixtures):
    click(page, "ExecuTorch file")
    page.set_input_files("#file", fixtures / "example.json")
    expect(page.locator("#problem")).to_contain_text("weights_needed")


def test_names_in_the_plan_stay_text(page):
    markup = b"<img src=x onerror=alert(1)>"

    def marked(name, data):
        return {name: data.replace(b'"cumsum"', b'"%s"' % markup).replace(b"encoder.py", markup)}

    lower(page, rewritten(marked))
    page.locator(".break").first.click()
    expect(page.locator("#plan-source > p code")).to_contain_text(markup.decode())
    expect(page.locator(".break .place").first).to_contain_text(markup.decode())
    assert page.locator("img").count() == 0


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 1280), ("light", 420)])
def test_plan_fits_the_window(page, screenshot, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 895})
    lower(page)
    page.locator(".break").first.click()
    expect(page.locator("#plan-source .frames code")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    screenshot(page, f"plan-{scheme}-{width}")
