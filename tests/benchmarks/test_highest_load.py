import pytest

from benchmarks.harness import Capacity
from benchmarks.highest_load import highest_load
from skydew.loadtest import runner
from skydew.loadtest.results import Run, Sample

CAPACITY = Capacity(cores=2, tile_ms=7.5, ranking_ms=2.5)


def search(monkeypatch, limit, to_beat=None):
    """Search a made-up server that is late above a limit, and give the load that was found and those tried."""
    tried = []

    def run(_url, plan, _tiles, give_up):
        tried.append(plan.tile_rate)
        ms = 10 if plan.tile_rate <= limit else 40
        return Run(plan, [Sample(endpoint, at, ms, 200) for at, endpoint in plan.arrivals()])

    monkeypatch.setattr(runner, "run", run)
    best = highest_load("", CAPACITY, 5, None, to_beat)
    return best and best.plan.tile_rate, tried


def test_capacity_is_the_load_that_fills_every_core():
    assert CAPACITY.load == 160


@pytest.mark.parametrize("limit", [10, 13, 47, 150])
@pytest.mark.parametrize("to_beat", [None, 0])
def test_the_load_is_found_to_a_tenth(monkeypatch, limit, to_beat):
    found, tried = search(monkeypatch, limit, to_beat)
    assert limit / 1.1 <= found <= limit
    assert len(tried) <= 8


def test_a_server_that_holds_no_load_has_none(monkeypatch):
    assert search(monkeypatch, 9) == (None, [80, 40, 20, 10])


def test_a_tuning_that_is_no_better_costs_one_run(monkeypatch):
    assert search(monkeypatch, 42, to_beat=40) == (None, [44])
