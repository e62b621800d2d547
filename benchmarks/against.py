"""This checkout in turns with another, such as an earlier release. Each serves its own bundles."""

import signal
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from threading import Timer
from typing import Annotated

import simplejpeg
import typer

from benchmarks.harness import (
    SKYDEW,
    Server,
    exchange,
    large_requests,
    repeating,
    serving,
    side_by_side,
    summary,
)
from skydew.detection.detector import REFERENCE_SIDE, Detector
from skydew.detection.imagery.pixels import pad, resample
from skydew.loadtest import payloads, runner
from skydew.loadtest.results import Run
from skydew.loadtest.scenarios import LoadPlan

# A service gives back the memory of its start-up just after it is ready.
_SETTLING_SECONDS = 2

app = typer.Typer()
Other = Annotated[Path, typer.Argument(help="The other checkout.")]


@contextmanager
def _both(other: Path) -> Iterator[dict[str, Server]]:
    theirs = "env", f"PYTHONPATH={other.absolute()}", sys.executable, "-P", "-m", "skydew"
    with (
        serving((*theirs, "serve"), models=other.absolute() / "models/pretrained") as their_server,
        serving((*SKYDEW, "serve")) as our_server,
    ):
        yield {"other": their_server, "this": our_server}


def _graph_alone(bundle: Path | None, images: list[bytes]) -> Callable[[int], object]:
    """Make a call of the `standard` graph on one core, with one of the images."""
    scanner = Detector.load(bundle).student().scanner
    side = round(REFERENCE_SIDE * scanner.preprocessing.input_scale)
    inputs = [pad(resample(simplejpeg.decode_jpeg(image), side, side), 32) for image in images]
    return lambda index: scanner.network(inputs[index % len(inputs)])


def _posting(server: Server, path: str, bodies: list[bytes]) -> Callable[[int], None]:
    connection = server.connect()

    def post(index: int) -> None:
        if (status := exchange(connection, path, bodies[index % len(bodies)])[0]) != 200:
            raise RuntimeError(f"{path} answered {status}")

    return post


@app.command()
def latency(other: Other, tiles: Path | None = None, rounds: int = 100, pause_ms: float = 25) -> None:
    """Time one request after another at the client, each after a pause, beside the graph alone."""
    images = payloads.tiles(tiles)
    requests = {"/detect?size=standard": images, "/detect?size=light": images, "/rank": payloads.searches()}
    graphs = {"other": _graph_alone(other / "models/pretrained/detector", images), "this": _graph_alone(None, images)}
    with _both(other) as servers:
        time.sleep(_SETTLING_SECONDS)
        for name, server in servers.items():
            print(f"{name}: idle, {server.megabytes:.0f} MB resident and {server.proportional_megabytes:.0f} MB in PSS")
        pairs = {"The standard graph on one core": graphs} | {
            path: {name: _posting(server, path, bodies) for name, server in servers.items()}
            for path, bodies in requests.items()
        }
        for subject, calls in pairs.items():
            times = side_by_side(rounds, pause_ms / 1000, **calls)
            spans = (f"{name} p50 {t.percentile(50):.1f} ms, p99 {t.percentile(99):.1f}" for name, t in times.items())
            print(f"{subject}: {'; '.join(spans)}; this ÷ other {times['this'].over(times['other']):.2f}", flush=True)


@app.command()
def mixed(other: Other, tiles: Path | None = None, seconds: float = 15, rounds: int = 1, rate: float = 20) -> None:
    """Send tiles and twice as many rankings: alone, and beside large requests that are sent one after another."""
    plan = LoadPlan.of("mixed", rate, 2 * rate, seconds)
    with _both(other) as servers:
        for path, body in {"": b"", **large_requests(tiles)}.items():
            runs, statuses = defaultdict[str, list[Run]](list), defaultdict[str, Counter[int]](Counter)
            for name, server in list(servers.items()) * rounds:
                with ExitStack() as stack:
                    answers = stack.enter_context(repeating(partial(server.ask, path, body))) if path else []
                    runs[name].append(runner.run(server.url, plan, tiles))
                statuses[name].update(status for status, _ in answers)
            for name in servers:
                beside = f"beside {path} {dict(statuses[name])}" if path else "alone"
                print(f"{name}, {beside}: {summary(runs[name])}", flush=True)


@app.command()
def rates(
    other: Other, tiles: Path | None = None, seconds: float = 10, steps: str = "10,20,30", rounds: int = 4
) -> None:
    """Send each rate of tiles in `steps`, with twice as many rankings, to both in turns."""
    with _both(other) as servers:
        for rate in map(float, steps.split(",")):
            runs = defaultdict[str, list[Run]](list)
            for name, server in list(servers.items()) * rounds:
                runs[name].append(runner.run(server.url, LoadPlan.of("mixed", rate, 2 * rate, seconds), tiles))
            for name in servers:
                print(f"{name}, {rate:g} + {2 * rate:g}: {summary(runs[name])}", flush=True)


@app.command()
def overload(other: Other, tiles: Path | None = None, rate: float = 300, seconds: float = 5, rounds: int = 2) -> None:
    """Send far more tiles than the machine can compute."""
    with _both(other) as servers:
        for name, server in list(servers.items()) * rounds:
            run = runner.run(server.url, LoadPlan.of("steady", rate, 0, seconds), tiles)
            route = run.routes["detect"]
            in_time = route.good / max(1, len(route.answered))
            print(f"{name}: {run.goodput:.0f} good a second, {in_time:.1%} of answers in time", flush=True)


@app.command()
def faults(other: Other, tiles: Path | None = None, rate: float = 10, seconds: float = 8) -> None:
    """Kill a front under the mixed load, and then stop one."""
    with _both(other) as servers:
        for number in (signal.SIGKILL, signal.SIGSTOP):
            for name, server in servers.items():
                Timer(seconds / 2, server.fronts[0].send_signal, [number]).start()
                run = runner.run(server.url, LoadPlan.of("mixed", rate, 2 * rate, seconds), tiles)
                lost = Counter(sample.status for sample in run.samples if not sample.answered)
                late = sum(sample.answered and not sample.good for sample in run.samples)
                print(f"{name}, {number.name}: of {len(run.samples)}, lost by status {dict(lost)}, late {late}")


if __name__ == "__main__":
    app()
