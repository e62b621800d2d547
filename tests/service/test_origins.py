"""Which pages may have a browser change something, where the service has no key."""

import pytest

from skydew.ranking.sample import sample_search
from skydew.service.http.access import Guard
from skydew.service.problems import RefusalError
from skydew.service.settings import Settings
from tests.serving import problem


def is_allowed(headers, method="POST", **settings):
    sent = {name.encode(): value.encode() for name, value in ({"host": "box:8000"} | headers).items()}
    try:
        Guard(Settings.load(**{"cors_origins": "https://maps.example.org"} | settings)).check(method, "/jobs", sent)
    except RefusalError:
        return False
    return True


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"origin": "http://box:8000"},
        {"origin": "https://maps.example.org", "sec-fetch-site": "cross-site"},
        {"origin": "http://[::1]:8000", "host": "[::1]:8000"},
        {"origin": "https://example.org", "host": "Example.org:443"},
        {"origin": "https://example.org", "sec-fetch-site": "same-origin"},
        {"origin": "http://example.org:81", "x-forwarded-host": "example.org:81, inner"},
        {"origin": "http://example.org:81", "forwarded": 'for=a;host="example.org:81";proto=http'},
        {"origin": "http://example.org:81", "x-page-origin": "http://example.org:81"},
    ],
)
def test_programs_listed_pages_and_its_own_pages_may_post(headers):
    assert is_allowed(headers)


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "null"},
        {"origin": "null", "x-page-origin": "null"},
        {"origin": "http://box:8001"},
        {"origin": "http://box"},
        {"origin": "http://box:8000.example.org"},
        {"origin": "http://maps.example.org"},
        {"origin": "http://box:8000", "sec-fetch-site": "cross-site"},
        {"origin": "https://a.example.org", "sec-fetch-site": "same-site"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_other_pages_may_only_read_unless_all_are_listed_or_they_have_the_key(headers):
    assert [is_allowed(headers, method) for method in ("POST", "DELETE", "GET")] == [False, False, True]
    assert is_allowed(headers, cors_origins="*")
    assert is_allowed(headers | {"authorization": "Bearer k"}, api_key="k")


def test_every_route_refuses_a_foreign_page(service):
    foreign = {"Origin": "https://other.example.org", "Content-Type": "text/plain"}
    for path in ("/detect", "/rank", "/feedback", "/jobs", "/playground/preview"):
        assert "SKYDEW_CORS_ORIGINS" in problem(service.post(path, content=b"{}", headers=foreign), 403, "forbidden")
    problem(service.delete("/jobs/1", headers=foreign), 403, "forbidden")
    assert service.post("/v2/models/ranker/infer", content=b"{}", headers=foreign).status_code == 403
    assert service.post("/rank", json=sample_search(3), headers={"Origin": service.url}).status_code == 200


REBOUND = {"host": "stranger.example:8000"}
BROWSER = {"accept-language": "en"}


@pytest.mark.parametrize(
    ("method", "headers"),
    [
        ("POST", {"origin": "http://stranger.example:8000"}),
        ("POST", {"origin": "http://stranger.example:8000", "x-forwarded-host": "box", "x-forwarded-proto": "https"}),
        ("DELETE", {"origin": "http://stranger.example:8000", "x-page-origin": "http://stranger.example:8000"}),
        ("GET", BROWSER),
        ("GET", {"accept-language": "", "user-agent": "curl/8"}),
        ("GET", BROWSER | {"host": "localhost.stranger.example."}),
        ("GET", BROWSER | {"host": "127.0.0.1.stranger.example"}),
    ],
)
def test_a_page_whose_name_was_pointed_here_can_neither_read_nor_post(method, headers):
    assert not is_allowed(REBOUND | headers, method)
    assert is_allowed(REBOUND | headers | {"authorization": "Bearer k"}, method, api_key="k")
    assert is_allowed(REBOUND | headers, method, cors_origins="*")


@pytest.mark.parametrize(
    "host",
    ["localhost:8000", "10.0.0.7", "[::1]:81", "skydew:8000", "skydew.maps.svc.cluster.local", "Maps.example.org:81"],
)
def test_a_browser_may_use_a_private_or_listed_name(host):
    assert is_allowed(BROWSER | {"host": host}, "GET")
    assert is_allowed(BROWSER | {"host": host, "origin": f"http://{host}"})


@pytest.mark.parametrize(
    ("method", "headers"),
    [
        ("GET", {"user-agent": "kube-probe/1.33"}),
        ("GET", {"accept-language": "*", "sec-fetch-mode": "cors"}),
        ("POST", {"accept-language": "en", "user-agent": "Mozilla/5.0 QGIS"}),
        ("GET", BROWSER | {"sec-fetch-mode": "navigate", "sec-fetch-site": "none"}),
        ("POST", BROWSER | {"origin": "https://stranger.example:8000", "sec-fetch-site": "same-origin"}),
    ],
    ids=["a probe", "Node", "QGIS", "reading over TLS", "posting over TLS"],
)
def test_programs_and_pages_behind_tls_may_use_any_name(method, headers):
    assert is_allowed(REBOUND | headers, method)
