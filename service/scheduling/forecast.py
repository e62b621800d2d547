"""How long work will take, and which of a model's sizes it has time for."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

# An online request that takes this share of its deadline was nearly late, by its client's clock.
CLOSE_CALL = 0.75
# The share of its deadline that a larger size may be predicted to take on an idle service.
_ROOM_WHEN_IDLE = 0.85
# Requests get in each other's way long before the workers are full. From this load on, the room shrinks by `caution`.
_LOADED, _LOAD_SECONDS = 0.15, 1.0
_LEAST_CAUTION, _MOST_CAUTION = 0.2, 0.7
_CAUTION_PER_CLOSE_CALL, _CAUTION_FADES_PER_SECOND = 0.1, 0.01
_CAUTION_FADES_PER_ANSWER = 0.001
_SMOOTHING = 0.1
# One stall must not colour the forecast for seconds after it.
_LARGEST_SURPRISE = 3


@dataclass(eq=False)
class Ticket:
    """One request's work, as scheduling sees it."""

    kind: str
    """Its model."""
    costs: Sequence[float]
    """Seconds at the pace of warm-up, for each size that it may get, largest first."""
    online: bool
    """Whether the objective counts it. Other work is *patient*."""
    arrived: float
    allowed: float
    """Seconds from its arrival to its deadline."""
    lost: float = 0.0
    """Seconds since its arrival that passed before it was read."""
    memory: int = 0
    choice: int = -1
    """Its index in `costs`. What waits is planned at the lightest."""
    expected: float = 0.0
    started: float = math.nan


class Forecast:
    """A model's sizes share one pace, so the forecast of a size that is not being chosen recovers too."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._pace: dict[str, float] = defaultdict(lambda: 1.0)
        self._load = self._caution = self._updated = 0.0
        self.last_close_call = 0.0

    def seconds(self, ticket: Ticket, choice: int = -1) -> float:
        return ticket.costs[choice] * self._pace[ticket.kind]

    def choose(self, ticket: Ticket, now: float, backlog: float) -> int:
        """The largest size that leaves time to spare, also for the `backlog` of seconds that waits behind it."""
        loaded = min(1, self._load_at(now) / _LOADED)
        room = (_ROOM_WHEN_IDLE - loaded * (_LEAST_CAUTION + self._caution)) * ticket.allowed
        spare = room - (now - ticket.arrived) - backlog / self._workers
        return next((choice for choice in range(len(ticket.costs) - 1) if self.seconds(ticket, choice) <= spare), -1)

    def _load_at(self, now: float) -> float:
        return self._load * math.exp((self._updated - now) / _LOAD_SECONDS)

    def take_care(self) -> None:
        """After a close call or a refusal."""
        self._caution = min(self._caution + _CAUTION_PER_CLOSE_CALL, _MOST_CAUTION - _LEAST_CAUTION)

    def learn(self, ticket: Ticket, now: float, succeeded: bool) -> None:
        took, gap = now - ticket.started, now - self._updated
        self._load, self._updated = self._load_at(now) + took / self._workers / _LOAD_SECONDS, now
        faded = _CAUTION_FADES_PER_SECOND * gap + _CAUTION_FADES_PER_ANSWER * (len(ticket.costs) > 1)
        self._caution = max(0, self._caution - faded)
        if ticket.online and now - ticket.arrived > CLOSE_CALL * ticket.allowed:
            self.last_close_call = now
            self.take_care()
        if succeeded:
            surprise = min(took / self.seconds(ticket, ticket.choice), _LARGEST_SURPRISE)
            # After a pause, a quick answer shows that whatever slowed the earlier ones is over.
            weight = min(max(gap, _SMOOTHING), 0.5) if surprise < 1 else _SMOOTHING
            self._pace[ticket.kind] *= 1 + weight * (surprise - 1)
