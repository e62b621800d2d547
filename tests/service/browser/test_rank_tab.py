import json
from collections import Counter

import pytest
from playwright.sync_api import expect

from tests.browsing import MARKUP, curled, downloaded, press

OFFER = {
    "id": MARKUP,
    "origin": "PEK",
    "destination": "SYD",
    "price": "1234.5",
    "outbound": {"departure": "2027-01-07"},
}


@pytest.fixture
def rows(page):
    page.goto("/")
    page.get_by_role("tab", name="Rank flights").click()
    expect(page.locator("#rank-summary")).to_have_text("6 of 24 offers meet the search")
    return page.locator("#flights tr")


def sent_after(page, action):
    with page.expect_request("**/rank") as request:
        action()
    return request.value.post_data_json


def test_a_search_is_edited_explained_taken_away_and_kept(page, rows, tmp_path):
    page.get_by_label("Offers to show").fill("2")
    expect(page.locator("#rank-summary")).to_have_text("6 of 24 offers meet the search; showing the best 2")
    (tmp_path / "request.json").write_text(json.dumps(downloaded(page, "Download the request")))
    ranking = downloaded(page, "Download JSON")["ranking"]
    assert curled(page, tmp_path)["ranking"] == ranking
    parts = {name: value for name, value in ranking[0]["explanation"].items() if name != "base"}
    largest = max(parts, key=lambda name: abs(parts[name]))
    expect(rows.first.locator("summary span").first).to_have_text(f"{largest} {parts[largest]:+.2f}".replace("-", "−"))
    rows.first.locator("summary").click()
    expect(rows.first.locator(".part i")).to_have_count(len(parts))

    page.get_by_label("Highest price").fill("5")
    expect(page.locator(".tag", has_text="too dear")).to_have_count(2)
    page.reload()
    expect(page.locator("#rank-summary")).to_have_text("0 of 24 offers meet the search; showing the best 2")
    expect(page.get_by_label("Highest price")).to_have_value("5")
    for reason in rows.locator(".tag, summary").all():
        box = reason.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= page.viewport_size["width"]
    press(page, "Start again from made-up offers")
    expect(rows).to_have_count(24)


def test_a_varied_page(page, rows):
    def most_for_one_city():
        cities = [text[6:9] for text in rows.all_text_contents()[:8]]
        return max(Counter(cities).values())

    page.get_by_text("The request as JSON").click()
    cities = ["SYD"] * 8 + "NRT KIX ICN BKK SIN HKG".split()  # noqa: SIM905
    offers = [
        OFFER | {"id": n, "destination": city, "price": 100 if city == "SYD" else 900} for n, city in enumerate(cities)
    ]
    page.get_by_label("The request as JSON").fill(json.dumps({"candidates": offers}))
    expect(rows).to_have_count(14)
    assert most_for_one_city() == 8
    page.get_by_label("Most offers for one city").fill("2")
    expect(rows.nth(2)).not_to_contain_text("SYD")
    assert most_for_one_city() == 2


def test_places_by_name(page, rows):
    field = page.get_by_role("combobox", name="To", exact=True)
    places = "Sydney, new york, Japan, sao paulo, Heathrow, bkk SIN, San Francisco, Sydney (Canada), Nowhereville"
    codes = sent_after(page, lambda: field.fill(places))["query"]["destinations"]
    assert set(codes) - {"BWU", "RSE"} == {"SYD", "NYC", "JP", "SAO", "LHR", "BKK", "SIN", "SFO", "YQY", "Nowhereville"}
    codes = sent_after(page, lambda: field.fill(f"{places}, Dublin, Vancouver"))["query"]["destinations"]
    assert {"DUB", "YVR"} <= set(codes)
    expect(page.locator("#understood")).to_contain_text("Sydney (Australia)")
    expect(page.locator("#rank .warning")).to_contain_text("NOWHEREVILLE")
    field.fill("Sydney")
    expect(page.locator("#rank-summary")).to_have_text("1 of 24 offers meet the search")
    expect(page.locator("#destinations-list [value='Sydney (Canada)']")).to_have_count(1)


def test_times_are_on_the_airports_clock_and_prices_have_their_currency(page, rows):
    page.get_by_text("The request as JSON").click()
    legs = {"outbound": {"departure": "2027-01-06T23:30Z"}, "inbound": {"departure": "2027-01-10T09:00-05:00"}}
    request = {"query": {"weekdays": ["thu"]}, "candidates": [OFFER | legs | {"currency": "EUR"}]}
    page.get_by_label("The request as JSON").fill(json.dumps(request))
    expect(page.locator("#rank-summary")).to_have_text("1 of 1 offers meet the search")
    expect(rows.locator("td")).to_contain_text([MARKUP, "Thu 7 Jan 07:30", "Mon 11 Jan 01:00", "EUR 1,234.50"])
    page.get_by_label("The request as JSON").fill(json.dumps({"candidates": [OFFER | {"destination": "<i>"}]}))
    expect(page.locator("#rank .warning")).to_contain_text("<I>")
    expect(rows.locator(".leg")).to_have_text("Thu 7 Jan")
    page.get_by_label("The request as JSON").fill(json.dumps({"candidates": [OFFER | {"price": -1}]}))
    expect(page.locator("#rank .error")).to_contain_text("candidates[0].price")
    expect(rows).to_have_count(0)
