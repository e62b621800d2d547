"""Starting servers on loopback, and measuring processes."""

import http.client
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import msgspec
import numpy as np
import psutil
import simplejpeg

from skydew.bundle import Size, default_folder
from skydew.cores import usable_cores
from skydew.detection.detector import Detector
from skydew.loadtest import payloads
from skydew.loadtest.results import Route, Run
from skydew.ranking.ranker import Ranker
from skydew.ranking.sample import sample_search

_Seen = TypeVar("_Seen")

SKYDEW = (sys.executable, "-m", "skydew")
_START_SECONDS = 120
_TURN = 20
_TIMED_CALLS = 40


class Server(NamedTuple):
    """A server that is being measured."""

    port: int
    process: psutil.Process

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def megabytes(self) -> float:
        """Measure its resident memory, with its children. Pages that they share count once for each."""
        resident = 0
        for each in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                resident += each.memory_info().rss
        return resident / 1e6

    @property
    def proportional_megabytes(self) -> float:
        """Measure Linux's PSS, in which a page that they share counts once in all."""
        return sum(each.memory_full_info().pss for each in (self.process, *self.process.children())) / 1e6

    @property
    def fronts(self) -> list[psutil.Process]:
        return [child for child in self.process.children() if "front" in child.cmdline()[-1]]

    @property
    def cpu_seconds(self) -> float:
        return sum(sum(each.cpu_times()[:2]) for each in (self.process, *self.process.children()))

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)

    def ask(self, path: str, body: bytes | None = None, patient: bool = False) -> tuple[int, bytes]:
        connection = self.connect()
        try:
            return exchange(connection, path, body, patient)
        finally:
            connection.close()


def exchange(
    connection: http.client.HTTPConnection, path: str, body: bytes | None, patient: bool = False
) -> tuple[int, bytes]:
    headers = {"Content-Type": "application/octet-stream"} | ({"X-Deadline-Ms": "600000"} if patient else {})
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    return response.status, response.read()


@contextmanager
def repeating(action: Callable[[], _Seen], pause: float = 0) -> Iterator[list[_Seen]]:
    """Collect what `action` gives while the block runs."""
    stop, seen = threading.Event(), []

    def repeat() -> None:
        while not stop.wait(pause):
            seen.append(action())

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield seen
        finally:
            stop.set()
        running.result()


@contextmanager
def copied_models(folder: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        yield shutil.copytree(folder or default_folder(), Path(scratch, "models"))


def large_requests(tiles: Path | None) -> dict[str, bytes]:
    """Make a scene of 38 megapixels and a ranking of 5,000, by route."""
    tile = simplejpeg.decode_jpeg(payloads.tiles(tiles)[0], "BGR")
    scene = cv2.imencode(".jpg", np.tile(tile, (12, 12, 1)))[1].tobytes()
    return {"/detect?scale=1": scene, "/rank": msgspec.json.encode(sample_search(5000))}


def summary(runs: Sequence[Run]) -> str:
    """Describe several runs together: each route's share of good requests, its median, and the share of `standard`."""
    parts = []
    for name in runs[0].routes:
        routes = [run.routes[name] for run in runs]
        route = Route(name, sum(each.planned for each in routes), [s for each in routes for s in each.samples])
        part = f"/{name} {route.good / route.planned:.1%} of {route.planned} good, p50 {route.percentile(50):.1f} ms"
        parts.append(part + (f", {route.sizes.get('standard', 0):.0%} standard" if route.sizes else ""))
    return "; ".join(parts)


@contextmanager
def serving(
    command: Sequence[object] = (*SKYDEW, "serve"),
    probe: bytes | None = None,
    variables: Mapping[str, str] | None = None,
    **settings: object,
) -> Iterator[Server]:
    """Run a server that takes `--port`, until it answers `probe` at /detect, or else /readyz."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    silent = subprocess.DEVNULL
    variables = {**os.environ, **(variables or {})}
    variables |= {f"SKYDEW_{name.upper()}": str(value) for name, value in settings.items()}
    process = psutil.Popen([*map(str, command), "--port", str(port)], env=variables, stdout=silent, stderr=silent)
    try:
        server, status, deadline = Server(port, process), 0, time.monotonic() + _START_SECONDS
        while status != 200:
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command} did not start")
            time.sleep(0.2)
            with suppress(OSError):
                status = server.ask("/detect" if probe else "/readyz", probe)[0]
        yield server
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [process, *process.children(recursive=True)]:
                each.kill()
        process.wait()


class Timing(NamedTuple):
    """The times of one call, grouped by the turn in which they were taken."""

    turns: list[list[float]]
    """Each call's milliseconds, by turn."""

    def percentile(self, share: float) -> float:
        return float(np.percentile(self.turns, share))

    def over(self, other: "Timing") -> float:
        """Give the middle ratio of neighbouring turns. Overall medians could come from a fast and a slow spell."""
        return float(np.median(np.median(self.turns, axis=1) / np.median(other.turns, axis=1)))


def side_by_side(rounds: int, pause: float = 0, /, **calls: Callable[[int], object]) -> dict[str, Timing]:
    """Time the calls in turns, so that a drift in the machine's speed hits all alike. Each follows a pause."""
    timings = {name: Timing([]) for name in calls}
    for first in range(0, rounds, _TURN):
        for name, call in calls.items():
            call(first)
            turn = []
            for index in range(first, first + _TURN):
                time.sleep(pause)
                start = time.perf_counter()
                call(index)
                turn.append(1000 * (time.perf_counter() - start))
            timings[name].turns.append(turn)
    return timings


def _cpu_ms(call: Callable[[bytes], object], bodies: Sequence[bytes]) -> float:
    times = []
    for index in range(_TIMED_CALLS):
        start = time.process_time()
        call(bodies[index % len(bodies)])
        times.append(1000 * (time.process_time() - start))
    return float(np.median(times))


class Capacity(NamedTuple):
    """What the machine could do if every core did nothing but compute tiles and rankings, with no HTTP or deadline."""

    cores: int
    tile_ms: float
    ranking_ms: float

    @property
    def load(self) -> float:
        """Give the n at which n tiles and 2n rankings a second fill every core."""
        return 1000 * self.cores / (self.tile_ms + 2 * self.ranking_ms)

    def __str__(self) -> str:
        work = f"{self.tile_ms:.1f} ms of CPU for a tile and {self.ranking_ms:.1f} for a ranking"
        return f"{self.load:.0f} + {2 * self.load:.0f} a second, from {self.cores} cores, {work}"


def measure_capacity(tiles: Path | None, size: Size = "light") -> Capacity:
    """Measure the median CPU time of a tile and of a ranking, in a loop in this process."""
    detector, ranker = Detector.load(), Ranker.load()
    tile_ms = _cpu_ms(lambda tile: detector.detect(tile, size=size, scale=1), payloads.tiles(tiles))
    ranking_ms = _cpu_ms(lambda search: msgspec.json.encode(ranker.rank(search)), payloads.searches())
    return Capacity(usable_cores(), tile_ms, ranking_ms)


def run_measured(*command: object) -> tuple[float, float]:
    """Run a command, and give its seconds and peak megabytes."""
    start = time.perf_counter()
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    peak = 0.0
    while process.poll() is None:
        # The kernel's own high-water mark. The one from wait4 would include this process's, from before the exec.
        with suppress(OSError, StopIteration), open(f"/proc/{process.pid}/status", encoding="utf-8") as status:  # noqa: PTH123
            peak = int(next(line for line in status if line.startswith("VmHWM")).split()[1]) * 1024 / 1e6
        time.sleep(0.02)
    if process.returncode != os.EX_OK:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, peak
