"""Skydew's scenarios for Locust, headless or in its own UI.

Each Locust user is one open-loop source at the given rates: it sends on schedule whether or not earlier requests
have been answered, and times each from its planned send. An answer past the budget counts as a failure.
"""

import gc
import os
import random
import re
import time
from argparse import ArgumentParser
from collections import Counter
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from locust import User, events, task  # isort: skip  (it patches the standard library for gevent)

import gevent
from gevent.pool import Group
from geventhttpclient import URL, HTTPClient
from locust.env import Environment
from locust.exception import StopUser
from locust.runners import WorkerRunner

from skydew.bundle import BUDGET_MS
from skydew.loadtest import payloads
from skydew.loadtest.results import Sample, holds, write_samples
from skydew.loadtest.scenarios import SCENARIOS, LoadPlan

_TIMEOUT_SECONDS = 5
_MAX_CONNECTIONS = 500
_SIZE = re.compile(rb'"size":"(\w+)"')
_samples: list[Sample] = []
_seeds = count()


@cache
def _bodies(folder: str) -> dict[str, list[bytes]]:
    bodies = {"detect": payloads.tiles(Path(folder) if folder else None), "rank": payloads.searches()}
    # The generator's own pauses would count against the service.
    gc.collect()
    gc.freeze()
    return bodies


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--scenario", choices=SCENARIOS, default="mixed")
    parser.add_argument("--tile-rate", type=float, default=20, help="Tiles a second, for each user")
    parser.add_argument("--rank-rate", type=float, default=-1, help="Rankings a second; -1 takes the scenario's")
    parser.add_argument("--seconds", type=float, default=0, help="0 takes the scenario's")
    parser.add_argument("--tiles", default="", help="A folder of images; by default, drawn tiles")
    parser.add_argument("--give-up", action="store_true", help="End one user's run once it cannot pass")
    parser.add_argument("--samples", default="", include_in_web_ui=False)


def _judge(environment: Environment, **_: Any) -> None:
    """Set the exit status. Left alone, Locust exits 0 when nothing was sent, and 1 for a single failure."""
    if isinstance(environment.runner, WorkerRunner) or not environment.parsed_options:
        return
    routes = environment.stats.entries.values()
    passed = routes and all(holds(route.num_requests - route.num_failures, route.num_requests) for route in routes)
    environment.process_exit_code = 0 if passed else 1
    if environment.parsed_options.samples:
        write_samples(_samples, Path(environment.parsed_options.samples))


events.init_command_line_parser.add_listener(_add_options)  # type: ignore[no-untyped-call]
events.quitting.add_listener(_judge)  # type: ignore[no-untyped-call]


class OpenLoopUser(User):
    """Sends each request at its planned time, whether or not earlier ones have been answered."""

    host = "http://127.0.0.1:8000"

    @task
    def follow_plan(self) -> None:
        options = self.environment.parsed_options
        rank_rate = None if options.rank_rate < 0 else options.rank_rate
        plan = LoadPlan.of(options.scenario, options.tile_rate, rank_rate, options.seconds)
        bodies = _bodies(options.tiles)
        url, key = URL(self.host), os.environ.get("SKYDEW_API_KEY")
        client = HTTPClient.from_url(
            url,
            concurrency=_MAX_CONNECTIONS,
            block_size=1 << 16,
            headers={"Authorization": f"Bearer {key}"} if key else {},
        )
        seed = next(_seeds)
        planned = Counter(endpoint for _, endpoint in plan.arrivals(seed)) if options.give_up else None
        sending, start = Group(), time.perf_counter()
        try:
            for offset, endpoint in plan.arrivals(seed):
                gevent.sleep(max(0, start + offset - time.perf_counter()))
                path = f"{url.path.rstrip('/')}/{endpoint}"
                if planned and not self._can_pass(path, planned[endpoint]):
                    break
                sending.spawn(self._send, client, path, bodies[endpoint], start, offset)
            sending.join()
        finally:
            sending.kill()
            client.close()
        runner = self.environment.runner
        if options.headless and runner.user_count <= 1:
            gevent.spawn(runner.quit)
        raise StopUser

    def _can_pass(self, path: str, planned: int) -> bool:
        return holds(planned - self.environment.stats.get(path, "POST").num_failures, planned)

    def _send(self, client: HTTPClient, path: str, bodies: list[bytes], start: float, offset: float) -> None:
        endpoint, payload, status, answer = path.rpartition("/")[2], random.randrange(len(bodies)), 0, b""
        timing = ""
        media_type = "application/json" if endpoint == "rank" else "application/octet-stream"
        try:
            with gevent.Timeout(_TIMEOUT_SECONDS, TimeoutError):
                with client.post(path, bodies[payload], {"Content-Type": media_type}) as response:
                    answer = response.read()
                status, timing = response.status_code, str(response.get("server-timing", ""))
            fault = f"HTTP {status}"
        except Exception as error:  # Whatever went wrong, the request was not good.
            fault = type(error).__name__
        milliseconds, size = (time.perf_counter() - start - offset) * 1000, _SIZE.search(answer, 0, 300)
        sample = Sample(endpoint, offset, milliseconds, status, size[1].decode() if size else None, payload, timing)
        if self.environment.parsed_options.samples:
            _samples.append(sample)
        events.request.fire(  # type: ignore[no-untyped-call]
            request_type="POST",
            name=path,
            response_time=sample.ms,
            response_length=len(answer),
            exception=None if sample.good else f"over {BUDGET_MS:g} ms" if sample.answered else fault,
        )
