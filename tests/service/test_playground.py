import json

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.pictures import decoded, raster
from tests.serving import Service, tool

MARKUP = "<img src=x onerror=alert(1)><b>bold"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"))


@pytest.fixture
def page(browser, service):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: service.url in request.url or faults.append(request.url))
    page.goto(service.url)
    yield page
    assert page.locator("img").count() == 0
    assert not faults
    page.close()


def choose(page, name, content):
    page.locator("#file").set_input_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})


def test_boxes_follow_the_threshold(page, detector, tile):
    expect(page.locator("#threshold-value")).to_have_text(f"{detector.score_threshold:.2f}")
    choose(page, MARKUP + ".jpg", tile)
    expect(page.locator("#image-name")).to_have_text(MARKUP + ".jpg")
    expect(page.locator("#picture rect")).to_have_count(len(detector.detect(tile).detections))
    expect(page.locator("#detect .timing")).to_contain_text("of the 30 ms budget")
    page.locator("#threshold").fill("0.99")
    expect(page.locator("#classes")).to_have_text("Nothing found at this threshold.")


def test_a_geotiff_is_shown_and_a_bad_file_explained(page, tile):
    with page.expect_response("**/playground/preview") as preview:
        choose(page, "deep.tif", raster(decoded(tile).astype(np.uint16) * 8))
    assert preview.value.headers["content-type"] == "image/jpeg"
    expect(page.locator("#detect .warning")).to_contain_text("value_range")
    choose(page, "notes.txt", b"hello")
    expect(page.locator("#detect .error")).to_contain_text("not a JPEG")


def test_editing_a_search(page):
    page.get_by_role("tab", name="Rank flights").click()
    expect(page.locator("#flights tr")).to_have_count(24)
    expect(page.locator("#rank")).to_contain_text("6 of 24 offers meet the search")
    page.get_by_label("Highest price").fill("5")
    expect(page.locator(".tag", has_text="too dear")).to_have_count(24)
    page.locator("summary").click()
    offer = {"id": MARKUP, "origin": "PEK", "destination": "<i>", "price": 9, "outbound": {"departure": "2027-01-07"}}
    page.locator("#request").fill(json.dumps({"candidates": [offer]}))
    expect(page.locator("#flights .id")).to_have_text([MARKUP])
    expect(page.locator("#rank .warning")).to_contain_text("<I>")
    page.locator("#request").fill(json.dumps({"candidates": [offer | {"price": -1}]}))
    expect(page.locator("#rank .error")).to_contain_text("candidates[0].price")


def test_it_asks_for_the_api_key(browser):
    with Service(api_key="s3cret") as service, browser.new_page() as page:
        page.goto(service.url)
        page.get_by_label("API key").fill("s3cret")
        page.get_by_role("button", name="Use a drawn sample tile").click()
        expect(page.locator("#picture rect").first).to_be_visible()
