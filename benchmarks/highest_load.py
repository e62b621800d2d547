"""The highest mixed load at which 99% of tiles and of rankings are good. A load of n is n tiles and 2n rankings."""

import math
import sys
from pathlib import Path

from benchmarks.harness import Capacity, summary
from skydew.loadtest import runner
from skydew.loadtest.results import FEWEST, Run
from skydew.loadtest.scenarios import LoadPlan

_LOWEST_SHARE = 1 / 16
# Arrivals are random, so a run may have fewer than its mean.
_FEWEST_TILES = 1.2 * FEWEST


def lowest_load(capacity: Capacity) -> int:
    return math.ceil(capacity.load * _LOWEST_SHARE)


def _next_above(load: float) -> int:
    return int(load) + max(1, round(load / 10))


def highest_load(
    url: str, capacity: Capacity, seconds: float, tiles: Path | None, to_beat: float | None = None
) -> Run | None:
    """Bisect between the capacity and a sixteenth of it, to within a tenth, and give the highest run that passed.

    A run ends once it cannot pass. With `to_beat`, the search ends unless the next load above that one passes.
    """
    lowest = max(lowest_load(capacity), _next_above(to_beat or 0))
    load = round(capacity.load / 2) if to_beat is None else lowest
    best, holding, failing = None, 0, capacity.load
    while lowest < failing:
        plan = LoadPlan.of("mixed", load, 2 * load, max(seconds, math.ceil(_FEWEST_TILES / load)))
        run = runner.run(url, plan, tiles, give_up=True)
        verdict = summary([run]) if run.passed else f"fails within {len(run.samples)} requests"
        print(f"  {load} + {2 * load}: {verdict}", file=sys.stderr)
        if run.passed:
            best, holding, lowest = run, load, _next_above(load)
        else:
            failing = load
        load = max(lowest, math.floor((holding + failing) / 2))
    return best
