"""Which work is admitted, and which runs next. It has no threads and no clock: callers pass the time.

Requests travel in three lanes. ONLINE is what the objective counts. PATIENT is other work of about one tile; it
shares the workers and goes after ONLINE. SCENE is larger work, which runs beside the workers and takes a *turn* for
each tile while a core is to spare.
"""

import math
from collections import deque
from dataclasses import dataclass
from enum import Enum, auto

# Beyond this many reference requests, work is a scene.
ONE_STEP = 4.0
# A worker is kept for smaller work until none has come for this long.
QUIET_SECONDS = 1.0
# Under any load, each slower lane moves this often, so that admitted work finishes.
STARVED_SECONDS = 0.25
# In overload, queued work must fit this share of its deadline. A prediction is a mean, and every answer would otherwise
# lie at the limit, half of them late. In a passing burst, a late answer is no worse than none.
HEADROOM = 0.5
OVERLOAD_REFUSALS, OVERLOAD_SECONDS = 4, 0.25
# Even at a low priority, a scene slows its neighbours through the caches and the interpreter lock. So when an online
# request takes this share of its deadline, scenes drop to their least pace for QUIET_SECONDS.
CLOSE_CALL = 0.75
_SMOOTHING = 0.1
_LEAST_SIZE = 0.25


class Lane(Enum):
    ONLINE = auto()
    PATIENT = auto()
    SCENE = auto()


class Verdict(Enum):
    ADMITTED = auto()
    TOO_LATE = auto()
    FULL = auto()


@dataclass(eq=False)
class Ticket:
    kind: str
    size: float
    """In reference requests."""
    online: bool
    arrived: float
    allowed: float
    """Seconds from its arrival to its deadline."""
    started: float | None = None

    @property
    def lane(self) -> Lane:
        return Lane.ONLINE if self.online else Lane.PATIENT if self.size <= ONE_STEP else Lane.SCENE


class Policy:
    """`costs` are the seconds that a reference request of each kind takes; it keeps them up to date."""

    def __init__(self, workers: int, max_queued: int, costs: dict[str, float]) -> None:
        self._workers, self._max_queued, self.costs = workers, max_queued, costs
        self._all_but_one = max(1, workers - 1)
        self._queued: dict[Lane, deque[Ticket]] = {lane: deque() for lane in Lane}
        self._running: dict[Lane, list[Ticket]] = {lane: [] for lane in Lane}
        self._last_arrival = dict.fromkeys(Lane, -math.inf)
        self._last_moved = dict.fromkeys(Lane, -math.inf)
        self._last_shed = deque([-math.inf], OVERLOAD_REFUSALS)
        self._last_close_call = -math.inf
        self._turns = 0

    @property
    def queued(self) -> int:
        return sum(map(len, self._queued.values()))

    def _cost(self, ticket: Ticket) -> float:
        return self.costs[ticket.kind] * max(ticket.size, _LEAST_SIZE)

    def _left(self, ticket: Ticket, now: float) -> float:
        """Work that has overrun its estimate is expected to go on for a share of what it has taken."""
        spent = now - (now if ticket.started is None else ticket.started)
        return max(self._cost(ticket) - spent, spent / 4)

    def _wait(self, ticket: Ticket, now: float) -> float | None:
        """Seconds until it would start, or None if a worker is free."""
        if ticket.lane is Lane.SCENE:
            running, ahead, turns = self._running[Lane.SCENE], list(self._queued[Lane.SCENE]), 0
        else:
            running, turns = self._running[Lane.ONLINE] + self._running[Lane.PATIENT], self._turns
            ahead = [*self._queued[Lane.ONLINE], *(() if ticket.online else self._queued[Lane.PATIENT])]
        if len(running) + len(ahead) + turns < self._workers:
            return None
        free_in = [self._left(each, now) for each in running] + [0.0] * (self._workers - len(running))
        for each in ahead:
            free_in[free_in.index(min(free_in))] += self._cost(each)
        return min(free_in)

    def admit(self, ticket: Ticket, now: float) -> Verdict:
        lane = ticket.lane
        # Patient clients cannot fill the queue against online ones, which have a cap of their own.
        online = len(self._queued[Lane.ONLINE])
        if (online if ticket.online else self.queued - online) >= self._max_queued:
            return Verdict.FULL
        wait = self._wait(ticket, now)
        share = HEADROOM if now - self._last_shed[0] < OVERLOAD_SECONDS else 1
        if wait is not None and now - ticket.arrived + wait + self._cost(ticket) > share * ticket.allowed:
            self._last_shed.append(now)
            return Verdict.TOO_LATE
        if not self._queued[lane] and lane is Lane.PATIENT:
            self._last_moved[lane] = now
        self._queued[lane].append(ticket)
        self._last_arrival[lane] = now
        return Verdict.ADMITTED

    def withdraw(self, ticket: Ticket) -> bool:
        """Drop a ticket that has not started. Returns whether it was still queued."""
        if queued := ticket in self._queued[ticket.lane]:
            self._queued[ticket.lane].remove(ticket)
        return queued

    def _start(self, lane: Lane, now: float) -> Ticket | None:
        if not self._queued[lane]:
            return None
        ticket = self._queued[lane].popleft()
        ticket.started = self._last_moved[lane] = now
        self._running[lane].append(ticket)
        return ticket

    def _starved(self, lane: Lane, now: float) -> bool:
        return now - self._last_moved[lane] >= STARVED_SECONDS

    def _share(self, smaller: list[Lane], now: float) -> int:
        quiet = all(now - self._last_arrival[lane] >= QUIET_SECONDS for lane in smaller)
        return self._workers if quiet else self._all_but_one

    def next_step(self, now: float) -> Ticket | None:
        """What a free worker starts."""
        has_room = len(self._running[Lane.PATIENT]) < self._share([Lane.ONLINE], now)
        goes_first = not self._queued[Lane.ONLINE] or self._starved(Lane.PATIENT, now)
        patient = self._start(Lane.PATIENT, now) if has_room and goes_first else None
        return patient or self._start(Lane.ONLINE, now)

    def next_scene(self, now: float) -> Ticket | None:
        return self._start(Lane.SCENE, now)

    def take_turn(self, now: float) -> bool:
        """Whether a scene may compute a tile now. If so, `end_turn` must follow."""
        smaller = [Lane.ONLINE, Lane.PATIENT]
        busy = sum(len(self._running[lane]) + len(self._queued[lane]) for lane in smaller)
        spare = busy + self._turns < self._workers and now - self._last_close_call >= QUIET_SECONDS
        if not (spare or self._starved(Lane.SCENE, now)) or self._turns >= self._share(smaller, now):
            return False
        self._turns += 1
        self._last_moved[Lane.SCENE] = now
        return True

    def end_turn(self) -> None:
        self._turns -= 1

    def finish(self, ticket: Ticket, now: float, succeeded: bool = True) -> None:
        self._running[ticket.lane].remove(ticket)
        if ticket.online and now - ticket.arrived > CLOSE_CALL * ticket.allowed:
            self._last_close_call = now
        if succeeded and ticket.started is not None and ticket.lane is not Lane.SCENE:
            # One stall must not make the service shed for seconds after it.
            ratio = min((now - ticket.started) / self._cost(ticket), 4)
            self.costs[ticket.kind] *= 1 + _SMOOTHING * (ratio - 1)
