"""The page as a user meets it, held against what the daemon answers."""

import gzip
import json

import loopback
import pytest
from gestures import choose_file, choose_pass, click, download, wait_for_report
from playwright.sync_api import expect


def lines(page, rows=".row"):
    return page.locator(f"{rows} code").all_text_contents()


def code_of(listing):
    return [line.partition("  # ")[0] for line in listing.splitlines()]


def diagnose(server, body, target="opaque"):
    query = f"target={target}&output=diagnostics&print_after=input,all"
    return json.loads(loopback.fetch(server.address, f"/v1/compile?{query}", body))


@pytest.fixture
def example(fixtures):
    return (fixtures / "example.json").read_bytes()


def test_chart_and_verdict_follow_the_target(page, server, example):
    click(page, "Take the example")
    for target in ("functional", "executorch"):
        click(page, target)
        wait_for_report(page)
        diagnostics = diagnose(server, example, target)
        passes = diagnostics["passes"]
        names = ["input", *(each["name"] for each in passes)]
        nodes = [diagnostics["before"]["nodes"], *(each["nodes_after"] for each in passes)]
        expect(page.locator("#chart .name")).to_have_text(names)
        expect(page.locator("#chart button .nodes")).to_have_text([str(count) for count in nodes])
        copied = f"{diagnostics['after']['copied_bytes'] / 1000:.3g} kB"
        expect(page.locator("#chart .copied_bytes").last).to_have_text(copied)
        expect(page.locator(".verdict")).to_have_text("proved")


@pytest.mark.parametrize("name", ["example.json", "control_flow.json", "dynamic.json"])
def test_before_and_after_are_the_listings_of_the_daemon(page, server, fixtures, name):
    page.set_input_files("#file", fixtures / name)
    diagnostics = diagnose(server, (fixtures / name).read_bytes())
    before = diagnostics["before"]
    for after in diagnostics["passes"]:
        choose_pass(page, after["name"])
        for view, stage in (("Before", before), ("After", after)):
            click(page, view)
            assert lines(page) == code_of(stage["listing"])
        before = after


def test_only_changes_are_marked(page):
    click(page, "Take the example")
    choose_pass(page, "cse")
    removed, added = lines(page, ".removed"), lines(page, ".added")
    assert [line.split(":")[0].strip() for line in removed] == ["exp_1", "sum_1"]
    assert len(added) == 1
    expect(page.locator(".added mark")).to_have_text("exp")
    shown = len(lines(page))
    page.locator(".fold").first.click()
    assert len(lines(page)) > shown


@pytest.mark.parametrize("name", ["example.json", "example.pt2"])
def test_remark_leads_to_node_and_source(page, fixtures, name):
    page.set_input_files("#file", fixtures / name)
    click(page, "executorch")
    choose_pass(page, "elide-view-copies")
    page.locator("#remarks .remark", has_text="missed").click()
    expect(page.locator(".selected")).to_contain_text("view_4: f32[1, 8]")
    expect(page.locator(".selected")).to_be_in_viewport()
    expect(page.locator("#source")).to_contain_text("model.py:27, in forward")
    expect(page.locator("#source code")).to_contain_text("return (weights @ self.cache[1])")


def test_remark_on_a_node_without_a_name(page):
    click(page, "Take the example")
    choose_pass(page, "forward-writes")
    page.locator("#remarks .remark", has_text="model.py:20").click()
    expect(page.locator(".selected")).to_contain_text("slice_scatter")


def test_dropped_file(page, example):
    transfer = page.evaluate_handle("new DataTransfer()")
    add = "(transfer, text) => transfer.items.add(new File([text], 'dropped.json'))"
    transfer.evaluate(add, example.decode())
    page.dispatch_event("header", "drop", {"dataTransfer": transfer})
    assert download(page)[0] == "dropped.opaque.json"


def test_download_is_the_bytes_of_the_daemon(page, server, fixtures, example):
    # Neither number would survive JSON.parse and JSON.stringify.
    for number in (b'"as_int": 9007199254740993', b'"as_float": 2.0'):
        body = example.replace(b'"as_float": 0.5', number)
        choose_file(page, "step.json.gz", gzip.compress(body))
        expected = loopback.fetch(server.address, "/v1/compile?output=program", body)
        assert number in expected
        assert download(page) == ("step.opaque.json", expected)

    archive = fixtures / "example.pt2"
    page.set_input_files("#file", archive)
    click(page, "vulkan")
    expected = loopback.fetch(server.address, "/v1/compile?target=vulkan", archive.read_bytes())
    assert download(page) == ("example.vulkan.pt2", expected)


def test_refusal_replaces_the_report(page, fixtures, screenshot):
    click(page, "Take the example")
    wait_for_report(page)
    page.set_input_files("#file", fixtures / "refused.json")
    for text in ("constant_written", "register_buffer()", "model.py:82", "self.total.add_(x)"):
        expect(page.locator("#problem")).to_contain_text(text)
    expect(page.locator("#report")).to_be_hidden()
    screenshot(page, "refusal")

    choose_file(page, "cut.json", b'{"graph_module": ')
    expect(page.locator("#problem")).to_contain_text("offset")
    click(page, "Take the example")
    wait_for_report(page)
    expect(page.locator("#problem")).to_be_hidden()


def test_schema_of_a_custom_operator(page, fixtures):
    envelope = json.loads((fixtures / "custom_operator.json").read_text())
    choose_file(page, "custom.json", json.dumps(envelope["program"]).encode())
    expect(page.locator("#problem")).to_contain_text("unknown_operator")
    page.fill("#schemas", envelope["op_schemas"][0])
    click(page, "Compile again")
    assert b"auto_functionalized" in download(page)[1]


def test_token(visit, binary, tmp_path, screenshot):
    (tmp_path / "token").write_text("sésame\n", encoding="utf-8")
    with loopback.daemon(binary, "--token-file", tmp_path / "token") as server:
        page = visit(server)
        expect(page.locator("#token")).to_be_focused()
        expect(page.locator("#problem")).to_be_hidden()
        click(page, "Take the example")
        page.fill("#token", "barley")
        click(page, "Use the token")
        expect(page.locator("#problem")).to_contain_text("unauthorized")
        screenshot(page, "token")
        page.fill("#token", "sésame")
        click(page, "Use the token")
        assert download(page)[0] == "example.opaque.pt2"
        expect(page.locator("#token")).to_be_hidden()


def test_daemon_that_is_full_or_gone(visit, binary):
    with loopback.daemon(binary, "--max-body", "1K", "--max-archive", "1K") as server:
        page = visit(server)
        click(page, "Take the example")
        expect(page.locator("#problem")).to_contain_text("body_too_large")
    click(page, "Take the example")
    expect(page.locator("#problem")).to_contain_text("cannot be reached")


def test_names_and_stack_traces_stay_text(page, fixtures, example):
    markup = "<img src=x onerror=alert(1)>"

    def with_markup(body):
        for word in (b"exp_1", b"model.py", b"scores.exp()", b"total"):
            body = body.replace(word, markup.encode() + word)
        return body

    choose_file(page, markup, with_markup(example))
    choose_pass(page, "cse")
    page.locator("#remarks .remark").click()
    for place in ("#file-name", ".remark code", ".selected code", "#source span", "#source code"):
        expect(page.locator(place)).to_contain_text(markup)
    assert page.locator("img").count() == 0

    choose_file(page, markup, with_markup((fixtures / "refused.json").read_bytes()))
    expect(page.locator("#problem .frames code")).to_contain_text(markup)
    assert page.locator("img").count() == 0


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 1280), ("light", 420)])
def test_fits_the_window(page, screenshot, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})
    expect(page.locator("#targets")).to_be_visible()
    screenshot(page, f"empty-{scheme}-{width}")
    click(page, "Take the example")
    choose_pass(page, "forward-writes")
    page.locator("#remarks .remark", has_text="select_4").click()
    expect(page.locator("#source code")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    screenshot(page, f"example-{scheme}-{width}")
