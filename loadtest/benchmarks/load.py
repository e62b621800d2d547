"""The service under load: mixed, beside a scene, in overload, over a soak, and under large uploads."""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import TypeVar

import cv2
import numpy as np
import simplejpeg
import typer

from skydew.loadtest import payloads, runner
from skydew.loadtest.benchmarks.harness import Server, serving
from skydew.loadtest.results import Run
from skydew.loadtest.scenarios import Plan

_Seen = TypeVar("_Seen")

app = typer.Typer()


@contextmanager
def _repeating(action: Callable[[], _Seen], pause: float) -> Iterator[list[_Seen]]:
    """Collects what `action` gives while the block runs."""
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


def _scene(tiles: Path | None, across: int, suffix: str) -> bytes:
    tile = simplejpeg.decode_jpeg(payloads.tiles(tiles)[0], "BGR")
    return cv2.imencode(suffix, np.tile(tile, (across, across, 1)))[1].tobytes()


def _three_runs(server: Server, tiles: Path | None, seconds: float) -> None:
    runs = [runner.run(server.url, Plan.of("mixed", 20, 40, seconds), tiles) for _ in range(3)]
    print(*runs, sep="\n")
    for name in runs[0].routes:
        print(f"Median good, /{name}: {median(run.routes[name].good / run.routes[name].planned for run in runs):.2%}")


@app.command()
def mixed(tiles: Path | None = None, seconds: float = 20) -> None:
    """20 tiles and 40 rankings a second, alone and while 38-megapixel scenes are sent one after another."""
    scene = _scene(tiles, 12, ".jpg")
    with serving() as server:
        _three_runs(server, tiles, seconds)
        with _repeating(lambda: server.ask("/detect", scene)[0], 0) as statuses:
            _three_runs(server, tiles, seconds)
        print(f"Scenes meanwhile, by status: {dict(Counter(statuses))}")


def _describe(run: Run) -> str:
    route = run.routes["detect"]
    in_time = route.good / max(1, len(route.answered))
    return f"{run.plan.tile_rate:g} tiles/s: goodput {run.goodput:.0f}/s, {in_time:.1%} of answers in time"


def _objective(server: Server) -> dict[str, int]:
    return dict(json.loads(server.ask("/slo")[1])["endpoints"]["detect"])


@app.command()
def overload(tiles: Path | None = None, seconds: float = 8) -> None:
    """Goodput as the rate rises, then in three runs at three times its peak."""
    with serving() as server:
        reference = json.loads(server.ask("/models")[1])["detector"]["warm_up_ms"]
        rates = [round(share * 2000 / reference) for share in (0.7, 1, 1.4)]
        runs = [runner.run(server.url, Plan.of("steady", rate, 0, seconds), tiles) for rate in rates]
        peak, tile = max(run.goodput for run in runs), payloads.tiles(tiles)[0]
        before = _objective(server)["good"]
        with _repeating(lambda: server.ask("/healthz")[0], 0.2) as health:
            runs += [runner.run(server.url, Plan.of("steady", round(3 * peak), 0, seconds), tiles) for _ in range(3)]
        own = (_objective(server)["good"] - before) / sum(len(run.routes["detect"].answered) for run in runs[-3:])
        start = time.perf_counter()
        status = server.ask("/detect", tile)[0]
        after = f"{status} in {1000 * (time.perf_counter() - start):.1f} ms"
        print(*map(_describe, runs), sep="\n")
        kept = median(run.goodput for run in runs[-3:]) / peak
        print(f"At three times the peak: {kept:.0%} of it; /healthz {dict(Counter(health))}")
        print(f"By the service's own clock, {own:.1%} of those answers were in time")
        print(f"The first tile afterwards: {after}; /slo: {_objective(server)}")


@app.command()
def soak(tiles: Path | None = None, seconds: float = 600) -> None:
    """Memory through the soak scenario."""
    with serving() as server, _repeating(lambda: round(server.megabytes), seconds / 10) as memory:
        print(runner.run(server.url, Plan.of("soak", 20, 40, seconds), tiles))
    print(f"MB at each tenth: {memory}")


@app.command()
def uploads(clients: int = 24) -> None:
    """Memory while many patient clients each send a large uncompressed image."""
    scene = _scene(None, 10, ".bmp")
    with serving() as server, _repeating(lambda: server.megabytes, 0.02) as memory:
        with ThreadPoolExecutor(clients) as pool:
            statuses = Counter(pool.map(lambda _: server.ask("/detect", scene, patient=True)[0], range(clients)))
        time.sleep(1)
    peak = max(memory)
    print(f"{clients} × {len(scene) / 1e6:.0f} MB: {dict(statuses)}; peak {peak:.0f} MB, then {memory[-1]:.0f} MB")


if __name__ == "__main__":
    app()
