"""The policies of two fronts on a fake clock, where each task takes as long as a real one did.

`python -m benchmarks.ablation record` wrote the timings, of tasks on one core. A `standard` tile took 13 ms.
"""

import heapq
import json
import random
from itertools import count
from pathlib import Path

import pytest

from skydew.service.scheduling import policy as policy_module
from skydew.service.scheduling.pace import Pace
from skydew.service.scheduling.policy import Elsewhere, Policy, Verdict
from skydew.service.scheduling.priority import Priority
from skydew.service.scheduling.ticket import Ticket

RECORDED = json.loads(Path(__file__).with_name("recorded_timings.json").read_bytes())
BUDGET = 0.030
# HTTP and the way to the client and back.
OUTSIDE = 0.002


class Replay:
    """Tiles and twice as many rankings, each sent to either of two fronts of one worker."""

    def __init__(self, slowness=1):
        self.seconds_per_ms = slowness / 1000
        self.random = random.Random(0)
        self.fronts = [Policy(1, 100), Policy(1, 100)]
        self.paces = {(front, kind): Pace() for front in self.fronts for kind in ("tile", "ranking")}
        self.endings, self.order = [], count()
        self.tiles, self.rankings = [], []
        self.latencies = {}

    def elsewhere(self, front, now):
        [other] = (each for each in self.fronts if each is not front)
        queued = len(other.queued[Priority.ONLINE])
        return Elsewhere(1 - len(other.running), queued, workers=1, load=other.load.at(now))

    def start_waiting(self, front, now):
        while ticket := front.start_next(now, self.elsewhere(front, now)):
            recorded = RECORDED["taken_ms"]["ranking" if ticket.holds_interpreter else ticket.size]
            ends = now + self.random.choice(recorded) * self.seconds_per_ms
            heapq.heappush(self.endings, (ends, next(self.order), front, ticket))

    def finish_until(self, now):
        while self.endings and self.endings[0][0] <= now:
            ended, _, front, ticket = heapq.heappop(self.endings)
            front.finish(ticket, ended)
            self.latencies[ticket] = ended - ticket.arrived + OUTSIDE
            self.start_waiting(front, ended)

    def send(self, kind, now):
        front = self.random.choice(self.fronts)
        names = {"standard": "standard", "light": "light"} if kind == "tile" else {"standard": "ranking"}
        costs = {size: RECORDED["warm_up_ms"][name] * self.seconds_per_ms for size, name in names.items()}
        ticket = Ticket(Priority.ONLINE, costs, self.paces[front, kind], now, BUDGET, holds_interpreter=kind != "tile")
        (self.tiles if kind == "tile" else self.rankings).append(ticket)
        if front.admit(ticket, now, self.elsewhere(front, now)) is Verdict.ADMITTED:
            self.start_waiting(front, now)

    def run(self, tile_rate, tiles=2000):
        now = 0.0
        while len(self.tiles) < tiles:
            now += self.random.expovariate(3 * tile_rate)
            self.finish_until(now)
            self.send(self.random.choice(["tile", "ranking", "ranking"]), now)
        self.finish_until(now + 1)
        return self

    def good(self, tickets):
        return sum(self.latencies.get(ticket, 1) <= BUDGET for ticket in tickets) / len(tickets)

    @property
    def standard(self):
        return sum(ticket in self.latencies and ticket.size == "standard" for ticket in self.tiles) / len(self.tiles)


@pytest.mark.parametrize(("tile_rate", "least"), [(2, 0.99), (10, 0.9), (20, 0.6)])
def test_standard_is_given_where_there_is_room(tile_rate, least):
    replay = Replay().run(tile_rate)
    assert replay.standard >= least
    assert min(replay.good(replay.tiles), replay.good(replay.rankings)) >= 0.99


@pytest.mark.parametrize(("slowness", "tile_rate"), [(1, 45), (1.8, 5)])
def test_light_is_given_where_standard_would_be_late(slowness, tile_rate, monkeypatch):
    chosen = Replay(slowness).run(tile_rate)
    monkeypatch.setattr(policy_module, "SIZE_ROOM", float("inf"))
    always_standard = Replay(slowness).run(tile_rate)
    late_with_standard = 1 - always_standard.good(always_standard.tiles)
    assert late_with_standard > 0.01
    assert 1 - chosen.good(chosen.tiles) < late_with_standard / 4
