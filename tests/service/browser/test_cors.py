"""A web map on another origin, with the lines that the manual gives; and the service's own pages behind a proxy."""

import re

import pytest
from playwright.sync_api import Error

from tests.file_server import FileServer
from tests.pictures import ON_THE_TILE, tally
from tests.serving import ROOT, Service, free_port, nginx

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


def test_a_page_at_a_strangers_name_is_refused(browser, service):
    """DNS rebinding leaves a page on the same origin as the service, under a name that a stranger owns."""
    statuses = """() => Promise.all([
        fetch("models", { referrerPolicy: "no-referrer", headers: { "Accept-Language": "" } }),
        fetch("rank", { method: "POST", body: '{"candidates": []}', headers: { "X-Forwarded-Host": "localhost" } }),
    ].map(async (answer) => (await answer).status))"""
    with browser.new_page() as page:
        for name, expected in (("box.test", [403, 403]), ("127.0.0.1", [200, 200])):
            assert page.goto(f"http://{name}:{service.port}/healthz").ok
            assert page.evaluate(statuses) == expected


def test_own_pages_work_behind_a_proxy_that_hides_the_host_and_others_cannot_post(browser, service, tmp_path):
    port = free_port()
    plain = f"server {{ listen 127.0.0.1:{port}; location /prefix/ {{ proxy_pass {service.url}/; }} }}"
    base = f"http://box.test:{port}/prefix/"

    def status_of_ranking(action):
        with page.expect_response(f"{base}rank*") as response:
            action()
        return response.value.status

    with nginx(tmp_path, [service.port] * 2, plain) as other_origin, browser.new_page() as page:
        page.goto(base)
        assert status_of_ranking(page.get_by_role("tab", name="Rank").click) == 200

        page.goto(f"{base}docs#/default/rank")
        page.get_by_role("button", name="Try it out").click()
        assert status_of_ranking(page.get_by_role("button", name="Execute").click) == 200

        page.goto(f"{other_origin}/healthz")
        post = f"fetch('{base}rank', {{ method: 'POST', mode: 'no-cors', body: '{{}}' }}).catch(() => 0).then(() => 0)"
        refused = service.metric("skydew_requests_total", status="403")
        page.evaluate(post)
        assert service.metric("skydew_requests_total", status="403") == refused + 1
