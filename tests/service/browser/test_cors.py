"""A web map on another origin, with the lines that the manual gives."""

import re

import pytest
from playwright.sync_api import Error

from tests.file_server import FileServer
from tests.pictures import ON_THE_TILE, tally
from tests.serving import ROOT, Service

SNIPPET = re.search(r"```js\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)[1]


def test_a_listed_origin_gets_detections_and_another_is_refused(browser, tmp_path, tile):
    (tmp_path / "map.html").write_text("<!doctype html><title>Map</title>")
    (tmp_path / "18/77198").mkdir(parents=True)
    (tmp_path / "18/77198/98572.jpg").write_bytes(tile)

    def features(site):
        lines = SNIPPET.replace("https://skydew.example.org", service.url).replace(
            "https://tiles.example.org", site.url
        )
        with browser.new_page() as page:
            page.goto(f"{site.url}/map.html")
            return page.evaluate(
                f"async key => {{ const [z, x, y] = [18, 77198, 98572]; {lines} return found.features }}", "k"
            )

    with FileServer(tmp_path) as listed, FileServer(tmp_path) as other:  # noqa: SIM117
        with Service(cors_origins=f"https://maps.example.org, {listed.url}/", api_key="k", workers=1) as service:
            assert tally(each["properties"] for each in features(listed)) == ON_THE_TILE
            with pytest.raises(Error, match=r"Failed to fetch|NetworkError"):
                features(other)
            refused = service.post("/detect", content=tile, headers={"Origin": listed.url})
    assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (401, listed.url)
