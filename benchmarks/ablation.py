"""Each controller of `service/scheduling` switched off in turn, under the load that it is for.

The service has no such switches. Its processes are started with a `sitecustomize` that patches them on a signal, so
that all variants run in the same warm processes. The flood needs wrk.
"""

import json
import os
import signal
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from benchmarks.fronts import empty_the_graph, flood, small_tile
from benchmarks.harness import Server, copied_models, serving, summary
from skydew.loadtest import runner
from skydew.loadtest.scenarios import LoadPlan
from skydew.machine import describe_machine

app = typer.Typer()

_SITECUSTOMIZE = """
import contextlib, math, pathlib, signal, sys
from unittest import mock

def switch(*_, patches=contextlib.ExitStack()):
    patches.close()
    for line in pathlib.Path(__file__).with_name("switches").read_text(encoding="utf-8").splitlines():
        name, _, value = line.partition("=")
        patches.enter_context(mock.patch(f"skydew.service.scheduling.{name}", eval(value)))

signal.signal(signal.SIGUSR1, switch)
"""
_MIXED = {
    "the second core": "policy.SECOND_CORE_LOAD=-1",
    "rankings on the event loop": "policy.LOOP_SECONDS=0",
    "tiles ahead in the queue": "policy._latest_start=lambda ticket: ticket.arrived",
    "the time spared for waits": "policy.WAITS_SPARED=0",
    "borrowing": "policy.MOST_BORROWED=0",
}
_OVERLOAD = {"the room in overload": "policy.OVERLOAD_ROOM=1", "the pace": "pace.MEMORY_SECONDS=0"}
_FLOOD = {"the throttle": "refusals.BUSY_SHARE=math.inf"}


@contextmanager
def _switchable(models: Path) -> Iterator[tuple[Server, Callable[[str], None]]]:
    """Start the service, and give a function that replaces its patches."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "sitecustomize.py").write_text(_SITECUSTOMIZE, encoding="utf-8")
        path = os.pathsep.join([scratch, os.environ.get("PYTHONPATH", "")])
        with serving(models=models, variables={"PYTHONPATH": path}) as server:

            def switch(patches: str) -> None:
                Path(scratch, "switches").write_text(patches.replace(";", "\n"), encoding="utf-8")
                for child in server.process.children():
                    child.send_signal(signal.SIGUSR1)
                time.sleep(0.6)

            yield server, switch


def _in_turn(
    switch: Callable[[str], None], off: dict[str, str], more: list[str] | None, run: Callable[[], str]
) -> None:
    """Measure with all on, with each off, and with all on again. Patches in `more` take the place of `off`."""
    variants = [(each, each) for each in more] if more else [(f"without {name}", each) for name, each in off.items()]
    for name, patches in [("all on", ""), *variants, ("all on", "")]:
        switch(patches)
        print(f"{name}: {run()}", flush=True)


@app.command()
def mixed(tiles: Path | None = None, rate: float = 20, seconds: float = 15, patch: list[str] | None = None) -> None:
    """Measure where tasks run and at what size, under tiles and twice as many rankings."""
    plan = LoadPlan.of("mixed", rate, 2 * rate, seconds)
    with copied_models() as models, _switchable(models) as (server, switch):
        _in_turn(switch, _MIXED, patch, lambda: summary([runner.run(server.url, plan, tiles)]))


@app.command()
def overload(tiles: Path | None = None, rate: float = 300, seconds: float = 5, patch: list[str] | None = None) -> None:
    """Measure admission, under more tiles than the workers can compute."""

    def run() -> str:
        ran = runner.run(server.url, LoadPlan.of("steady", rate, 0, seconds), tiles)
        route = ran.routes["detect"]
        return f"{ran.goodput:.0f} good a second, {route.good / max(1, len(route.answered)):.0%} of answers in time"

    with copied_models() as models, _switchable(models) as (server, switch):
        _in_turn(switch, _OVERLOAD, patch, run)


@app.command("flood")
def flooded(connections: int = 500, seconds: int = 4, patch: list[str] | None = None) -> None:
    """Measure the throttle, where clients retry at once and the event loops are the limit."""
    with copied_models() as models:
        empty_the_graph(models / "detector")
        (tile := models / "tile.jpg").write_bytes(small_tile())
        with _switchable(models) as (server, switch):
            _in_turn(switch, _FLOOD, patch, lambda: f"{flood(server, tile, connections, seconds):.0f} good a second")


@app.command()
def record(output: Path, tiles: Path | None = None, rate: float = 20, seconds: float = 8) -> None:
    """Write how long tasks take on one core under the mixed load, for `tests/service/test_recorded_load.py`."""
    plan = LoadPlan.of("mixed", rate, 2 * rate, seconds)
    taken = defaultdict[str, list[float]](list)
    with copied_models() as models, _switchable(models) as (server, switch):
        described = json.loads(server.ask("/models")[1])
        for size, room in (("standard", "math.inf"), ("light", "0")):
            switch(f"policy.SECOND_CORE_LOAD=-1;policy.SIZE_ROOM={room}")
            for sample in runner.run(server.url, plan, tiles).samples:
                if sample.answered:
                    computed = sum(sample.stages[stage] for stage in ("decode", "infer", "encode"))
                    taken[size if sample.endpoint == "detect" else "ranking"].append(round(computed, 1))
    warm_up = described["detector"]["warm_up_ms_by_size"] | {"ranking": described["ranker"]["warm_up_ms"]}
    recording = {"machine": describe_machine(), "load": str(plan), "warm_up_ms": warm_up, "taken_ms": taken}
    output.write_text(json.dumps(recording) + "\n", encoding="utf-8")


if __name__ == "__main__":
    app()
