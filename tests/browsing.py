"""Using the playground as a person does."""

import json
import os
from pathlib import Path

from playwright.sync_api import expect

from tests.serving import run, tool

MARKUP = "<img src=x onerror=alert(1)><b>bold"
expect.set_options(timeout=60_000)


def settle(page):
    expect(page.locator("[aria-busy=true]:visible, #sharpening:visible")).to_have_count(0)


def choose(page, name, content):
    page.locator("#file").set_input_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return json.loads(Path(download.value.path()).read_text())


def curled(page, folder, **variables):
    """The answer to the command that the page shows."""
    tool("curl")
    command = page.locator(".curl:visible").text_content()
    return json.loads(run("sh", "-c", command, cwd=folder, env=os.environ | {"no_proxy": "*"} | variables).stdout)
