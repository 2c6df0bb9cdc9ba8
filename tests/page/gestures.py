"""What a user does on the page."""

from playwright.sync_api import expect


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose_file(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "text/plain", "buffer": content})


def choose_pass(page, name):
    page.locator("#chart .name").get_by_text(name, exact=True).click()


def wait_for_report(page):
    expect(page.locator("#report[aria-busy=false]")).to_be_visible()


def download(page):
    wait_for_report(page)
    with page.expect_download() as started:
        click(page, "Download")
    return started.value.suggested_filename, started.value.path().read_bytes()
