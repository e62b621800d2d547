"""The service under load: mixed, beside large work, in overload, and over a soak."""

import json
import time
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import median

import typer

from benchmarks.harness import Server, large_requests, repeating, serving
from skydew.cores import usable_cores
from skydew.loadtest import payloads, runner
from skydew.loadtest.results import Run, Sample
from skydew.loadtest.scenarios import LoadPlan

app = typer.Typer()


def _three_runs(server: Server, tiles: Path | None, seconds: float) -> None:
    runs = [runner.run(server.url, LoadPlan.of("mixed", 20, 40, seconds), tiles) for _ in range(3)]
    print(*runs, sep="\n")
    for name in runs[0].routes:
        print(f"Median good, /{name}: {median(run.routes[name].good / run.routes[name].planned for run in runs):.2%}")


@app.command()
def mixed(tiles: Path | None = None, seconds: float = 20) -> None:
    """Send 20 tiles and 40 rankings a second, alone and then beside large requests. Then send 2 tiles a second."""
    with serving() as server:
        _three_runs(server, tiles, seconds)
        for path, body in large_requests(tiles).items():
            with repeating(partial(server.ask, path, body)) as answers:
                _three_runs(server, tiles, seconds)
            print(f"Large requests to {path} meanwhile, by status: {Counter(status for status, _ in answers)}")
        print(runner.run(server.url, LoadPlan.of("steady", 2, 0, 3 * seconds), tiles))


def _mean_stages(samples: list[Sample]) -> str:
    spent = Counter[str]()
    for sample in samples:
        spent.update(sample.stages)
    return ", ".join(f"{stage} {ms / len(samples):.1f}" for stage, ms in spent.items())


@app.command()
def stages(tiles: Path | None = None, seconds: float = 20, rates: str = "2,20,45") -> None:
    """Say where the milliseconds of good and of late requests go, at each rate of tiles with twice the rankings."""
    with serving() as server:
        for rate in map(float, rates.split(",")):
            run = runner.run(server.url, LoadPlan.of("mixed", rate, 2 * rate, seconds), tiles)
            print(run.plan)
            for name, route in run.routes.items():
                for verdict, is_good in (("good", True), ("late", False)):
                    samples = [each for each in route.samples if each.answered and each.good == is_good]
                    print(f"  /{name}, {len(samples)} {verdict}: {_mean_stages(samples)}", flush=True)


def _describe(run: Run) -> str:
    route = run.routes["detect"]
    in_time = route.good / max(1, len(route.answered))
    return f"{run.plan.tile_rate:g} tiles/s: goodput {run.goodput:.0f}/s, {in_time:.1%} of answers in time"


def _objective(server: Server) -> dict[str, int]:
    return dict(json.loads(server.ask("/slo")[1])["endpoints"]["detect"])


@app.command()
def overload(tiles: Path | None = None, seconds: float = 8) -> None:
    """Measure goodput as the rate rises, then in three runs at three times its peak."""
    with serving() as server:
        reference = json.loads(server.ask("/models")[1])["detector"]["warm_up_ms_by_size"]["light"]
        rates = [round(share * 2000 / reference) for share in (0.5, 0.7, 1)]
        runs = [runner.run(server.url, LoadPlan.of("steady", rate, 0, seconds), tiles) for rate in rates]
        peak, tile = max(run.goodput for run in runs), payloads.tiles(tiles)[0]
        before = _objective(server)["good"]
        with repeating(lambda: server.ask("/healthz")[0], 0.2) as health:
            runs += [
                runner.run(server.url, LoadPlan.of("steady", round(3 * peak), 0, seconds), tiles) for _ in range(3)
            ]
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
def utilisation(tiles: Path | None = None, seconds: float = 10, rates: str = "20,40,60,80,100") -> None:
    """Measure what an autoscaler would see, at each rate of tiles alone and of the mix."""
    with serving() as server:
        for scenario, rankings in (("steady", 0), ("mixed", 2)):
            for rate in map(float, rates.split(",")):
                before = server.cpu_seconds
                run = runner.run(server.url, LoadPlan.of(scenario, rate, rankings * rate, seconds), tiles)
                print(f"{run}\nCPU: {(server.cpu_seconds - before) / seconds / usable_cores():.0%}", flush=True)
                if not run.passed:
                    break


@app.command()
def soak(tiles: Path | None = None, seconds: float = 600) -> None:
    """Measure memory through the soak scenario."""
    with serving() as server, repeating(lambda: round(server.megabytes), seconds / 10) as memory:
        print(runner.run(server.url, LoadPlan.of("soak", 20, 40, seconds), tiles))
    print(f"MB at each tenth: {memory}")


if __name__ == "__main__":
    app()
