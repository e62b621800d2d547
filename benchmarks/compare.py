"""Skydew beside other servers on its own graphs, and beside YOLO26n-OBB. It needs `make peers`."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Annotated, NamedTuple

import typer

from benchmarks.contenders import Contenders, Tuning, student_graph
from benchmarks.harness import SKYDEW, Capacity, Server, exchange, measure_capacity, run_measured, serving
from benchmarks.highest_load import highest_load, lowest_load
from benchmarks.peers import PEERS_PYTHON
from benchmarks.scene import write_scene
from skydew.bundle import BUDGET_MS
from skydew.loadtest import payloads
from skydew.loadtest.results import Run
from skydew.machine import describe_machine

# By name: the row's title, and the server's tunings.
_SERVERS: dict[str, tuple[str, Callable[[Contenders], list[Tuning]]]] = {
    "skydew": ("Skydew", lambda made: made.skydew("auto")),
    "mosec-light": ("mosec, `light`", lambda made: made.peer("mosec", student_graph("light"))),
    "skydew-light": ("Skydew, `light`", lambda made: made.skydew("light")),
    "mosec-standard": ("mosec, `standard`", lambda made: made.peer("mosec", student_graph("standard"))),
    "fastapi-light": ("FastAPI, `light`", lambda made: made.peer("fastapi", student_graph("light"))),
    "litserve-light": ("LitServe, `light`", lambda made: made.peer("litserve", student_graph("light"))),
    "yolo": ("FastAPI, YOLO26n-OBB", lambda made: made.peer("fastapi", made.yolo_graph(512))),
    "yolo-320": ("FastAPI, YOLO26n-OBB at 320 px", lambda made: made.peer("fastapi", made.yolo_graph(320))),
}
_NAMES = [*_SERVERS, "scene"]
_TIMED_REQUESTS = 20
_PAUSE_SECONDS = 0.025
_IDLE_CORES = 0.2
_SETTLING_SECONDS = 0.25
_MOST_SETTLING_CHECKS = 120


class Outcome(NamedTuple):
    """What a server did with one tuning."""

    tuning: str
    tile_ms: float
    ranking_ms: float
    highest: Run | None

    @property
    def load(self) -> float:
        return self.highest.plan.tile_rate if self.highest else 0

    def cells(self, capacity: Capacity) -> list[str]:
        latencies = [f"{self.tile_ms:.1f}", f"{self.ranking_ms:.1f}"]
        if not self.highest:
            return [*latencies, f"Under {lowest_load(capacity)}", "", "", "", self.tuning]
        tiles = self.highest.routes["detect"]
        standard = f"{tiles.sizes.get('standard', 0):.0%}" if tiles.sizes else ""
        load = [f"{self.load:g} + {2 * self.load:g}", f"{self.load / capacity.load:.0%}"]
        return [*latencies, *load, f"{tiles.good} of {tiles.planned}", standard, self.tuning]


def _print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _print_head(*titles: str) -> None:
    print()
    _print_row(*titles)
    print("|" + "---|" * len(titles), flush=True)


@contextmanager
def _started(tuning: Tuning, tile: bytes) -> Iterator[Server]:
    """Run a server, and wait until it is idle: its first answer may come while other workers are still loading."""
    with serving(tuning.command, tile, tuning.variables) as server:
        for _ in range(_MOST_SETTLING_CHECKS):
            before = server.cpu_seconds
            time.sleep(_SETTLING_SECONDS)
            if server.cpu_seconds - before < _IDLE_CORES * _SETTLING_SECONDS:
                break
        yield server


def _latency(server: Server, path: str, bodies: list[bytes]) -> float:
    """Give the median milliseconds at the client, of requests that each follow a pause."""
    times = []
    with closing(server.connect()) as connection:
        for body in islice(cycle(bodies), _TIMED_REQUESTS):
            time.sleep(_PAUSE_SECONDS)
            start = time.perf_counter()
            if exchange(connection, path, body)[0] == 200:
                times.append(1000 * (time.perf_counter() - start))
    if len(times) < _TIMED_REQUESTS / 2:
        raise RuntimeError(f"{path} answered only {len(times)} of {_TIMED_REQUESTS} requests")
    return median(times)


def _best_outcome(tunings: list[Tuning], capacity: Capacity, seconds: float, tiles: Path) -> Outcome:
    """Try each tuning, and give the one with the highest load, or else with the fastest tile."""
    outcomes: list[Outcome] = []
    images, searches = payloads.tiles(tiles), payloads.searches()
    for tuning in tunings:
        with _started(tuning, images[0]) as server:
            tile_ms, ranking_ms = _latency(server, "/detect", images), _latency(server, "/rank", searches)
            print(f"{tuning.name}: a tile {tile_ms:.1f} ms, a ranking {ranking_ms:.1f} ms", file=sys.stderr)
            to_beat = max((each.load for each in outcomes), default=None)
            highest = highest_load(server.url, capacity, seconds, tiles, to_beat) if tile_ms < BUDGET_MS else None
        outcomes.append(Outcome(tuning.name, tile_ms, ranking_ms, highest))
    return max(outcomes, key=lambda each: (each.load, -each.tile_ms))


def _compare_servers(names: list[str], contenders: Contenders, seconds: float, tiles: Path) -> None:
    capacity = measure_capacity(tiles)
    print(f"Capacity with `light`: {capacity}")
    load_titles = "Highest load", "Of capacity", "Good tiles", "Get `standard`"
    _print_head("Server", "A tile, ms", "A ranking, ms", *load_titles, "Best tuning")
    for name in names:
        title, tunings = _SERVERS[name]
        _print_row(title, *_best_outcome(tunings(contenders), capacity, seconds, tiles).cells(capacity))


def _compare_scenes(contenders: Contenders, side: int, tiles: Path, scratch: Path) -> None:
    scene = scratch / "scene.tif"
    write_scene(scene, side, tiles)
    output = scratch / "found.geojson"
    commands: dict[str, Sequence[object]] = {
        "`skydew detect --scale 1`": [*SKYDEW, "detect", scene, "--scale=1", "-o", output],
        "`skydew detect`, which chooses its scales": [*SKYDEW, "detect", scene, "-o", output],
        "SAHI, YOLO26n-OBB": contenders.sahi(512, scene, output),
        "SAHI, YOLO26n-OBB at 320 px": contenders.sahi(320, scene, output),
    }
    _print_head(f"A scene of {side:,} × {side:,}", "Seconds", "Megapixels a second", "Peak MB", "Objects")
    for title, command in commands.items():
        seconds, megabytes = run_measured(*command)
        objects = len(json.loads(output.read_bytes())["features"])
        output.unlink()
        _print_row(title, f"{seconds:.1f}", f"{side**2 / 1e6 / seconds:.1f}", f"{megabytes:.0f}", f"{objects:,}")


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(_NAMES)}. By default, all.")] = None,
    tiles: Annotated[Path | None, typer.Option(help="A folder of JPEGs. By default, tiles are synthetic.")] = None,
    seconds: Annotated[float, typer.Option(help="The length of a run at one load.")] = 10,
    side: Annotated[int, typer.Option(help="The scene's side, in pixels.")] = 6000,
    peers_python: Path = PEERS_PYTHON,
) -> None:
    """Print the tables in Markdown, row by row. Each run's verdict goes to standard error."""
    names = names or _NAMES
    if unknown := set(names) - set(_NAMES):
        raise typer.BadParameter(f"{', '.join(sorted(unknown))} is not one of {', '.join(_NAMES)}")
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        # They are cut once, since every run reads them again.
        (cut := scratch / "tiles").mkdir()
        for index, tile in enumerate(payloads.tiles(tiles)):
            (cut / f"{index:03}.jpg").write_bytes(tile)
        contenders = Contenders(peers_python, cut, scratch)
        if servers := [name for name in names if name in _SERVERS]:
            _compare_servers(servers, contenders, seconds, cut)
        if "scene" in names:
            _compare_scenes(contenders, side, cut, scratch)


if __name__ == "__main__":
    typer.run(main)
