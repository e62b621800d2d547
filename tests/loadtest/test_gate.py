import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from skydew.loadtest import runner
from skydew.loadtest.results import Run, Sample
from skydew.loadtest.scenarios import LoadPlan
from tests.serving import free_port, skydew

SHORT = ("--scenario=steady", "--tile-rate=70", "--seconds=2")


@contextmanager
def mock_service(status, delay):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            time.sleep(delay)
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(("status", "delay", "cause"), [(200, 0.2, "late"), (503, 0, "HTTP 503")])
def test_it_fails_a_service_that_is_slow_or_sheds(status, delay, cause, tmp_path):
    planned = len(list(LoadPlan.of("steady", 70, 0, 2).arrivals()))
    with mock_service(status, delay) as url:
        finished = skydew("loadtest", url, *SHORT, "--report", tmp_path / "report.html", succeeds=False)
    # Every planned request went out, however slow the answers: the loop is open.
    assert f"FAIL: {planned} {cause}" in finished.stdout
    assert "Load test: failed" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_a_run_may_give_up_once_it_cannot_pass():
    with mock_service(503, 0) as url:
        route = runner.run(url, LoadPlan.of("steady", 20, 0, 30), give_up=True).routes["detect"]
    assert 0.01 * route.planned < len(route.samples) < route.planned


@pytest.mark.slow
def test_it_fails_a_service_that_is_down():
    assert "no answer" in skydew("loadtest", f"http://127.0.0.1:{free_port()}", *SHORT, succeeds=False).stdout


def test_the_real_service_answers_every_planned_request(service):
    routes = runner.run(service.url, LoadPlan.of("spike", 10, 10, 1)).routes
    assert all(len(route.answered) == route.planned > 0 for route in routes.values())
    assert "too few" in routes["rank"].verdict


def made_up_run(plan, late=0.0, sent=1.0):
    arrivals = list(plan.arrivals())
    samples = [Sample(name, at, 31 if i < late * len(arrivals) else 30, 200) for i, (at, name) in enumerate(arrivals)]
    return Run(plan, samples[: round(sent * len(samples))])


def test_the_verdict():
    plan = LoadPlan.of("steady", 100, 0, 20)
    assert [made_up_run(plan, late).passed for late in (0, 0.009, 0.011)] == [True, True, False]
    assert "too few" in made_up_run(plan, sent=0.9).routes["detect"].verdict


def test_the_search_closes_in_on_the_highest_rate(monkeypatch):
    monkeypatch.setattr(runner, "run", lambda _url, plan, _tiles: made_up_run(plan, late=plan.tile_rate > 130))
    runs = runner.find_highest_rate("", LoadPlan.of("steady", 20, 0, 5), None, print)
    assert 130 / 1.15 <= runner.best(runs).plan.tile_rate <= 130


def test_a_spike_triples_the_rate():
    times = [at for at, _ in LoadPlan.of("spike", 100, 0, 100).arrivals()]
    assert sum(40 <= at < 60 for at in times) / sum(at < 20 for at in times) == pytest.approx(3, rel=0.1)
