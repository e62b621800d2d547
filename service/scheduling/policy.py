"""Which work one process admits, and which it starts next. It has no threads and no clock: callers pass the time."""

import math
from collections import deque
from enum import Enum, auto
from typing import NamedTuple

from skydew.service.scheduling.forecast import Forecast, Ticket

# Under any load, slower work moves this often, so that all that was admitted finishes.
STARVED_SECONDS = 0.25
# In overload, queued work must fit this share of its deadline. A prediction is a mean, and every answer would otherwise
# lie at the limit, half of them late. In a passing burst, a late answer is no worse than none.
_HEADROOM = 0.5
# And this share, while answers still come close to their deadline.
_TIGHT_HEADROOM = 0.4
_OVERLOAD_REFUSALS, _OVERLOAD_SECONDS = 4, 0.25
# A process is behind once all requests for this long have lost this share of its deadline unread. One stall is less.
_BEHIND_SECONDS, _BEHIND_SHARE = 0.1, 0.2


class Verdict(Enum):
    ADMITTED = auto()
    TOO_LATE = auto()
    FULL = auto()


class Elsewhere(NamedTuple):
    """What the rest of the service is doing."""

    idle_workers: float = 0
    queued_online: float = 0
    queued_patient: float = 0
    free_memory: float = math.inf
    """Of the budget, after the bodies."""


class Policy:
    """Online work goes first, and never waits for patient work that is running: that has a lower priority."""

    def __init__(self, workers: int, max_queued: int) -> None:
        self.workers, self._max_queued = workers, max_queued
        self.forecast = Forecast(workers)
        # By whether they are online.
        self.queued: dict[bool, deque[Ticket]] = {True: deque(), False: deque()}
        self.running: dict[bool, list[Ticket]] = {True: [], False: []}
        self._backlog = {True: 0.0, False: 0.0}
        self._last_shed = deque([-math.inf], _OVERLOAD_REFUSALS)
        self._patient_moved, self._behind_since = -math.inf, math.inf

    @property
    def busy(self) -> int:
        return len(self.running[True]) + len(self.running[False])

    @property
    def reserved_memory(self) -> int:
        """Bodies must leave this much, or work that was admitted could never start."""
        waiting = max((ticket.memory for ticket in self.queued[False]), default=0)
        return max(sum(ticket.memory for ticket in self.running[False]), waiting)

    def _is_overloaded(self, now: float) -> bool:
        return now - self._last_shed[0] < _OVERLOAD_SECONDS

    def _free_workers(self, online: bool, now: float, elsewhere: Elsewhere) -> float:
        """A connection stays with one process, so that may borrow as many idle workers again from the others."""
        # In overload, they are about to be needed there.
        borrowed = 0 if self._is_overloaded(now) else min(self.workers, max(0, elsewhere.idle_workers))
        free = self.workers + borrowed - self.busy
        return max(free, self.workers - len(self.running[True])) if online else free

    def _wait(self, online: bool, now: float) -> float:
        running = self.running[True] + ([] if online else self.running[False])
        # Work that has overrun its estimate is expected to go on for a share of what it has taken.
        left = sum(max(each.expected - (now - each.started), (now - each.started) / 4) for each in running)
        return (left + self._backlog[True] + (0 if online else self._backlog[False])) / max(self.workers, len(running))

    def _is_too_late(self, ticket: Ticket, now: float, elsewhere: Elsewhere) -> bool:
        lagging = ticket.online and ticket.lost > _BEHIND_SHARE * ticket.allowed
        if ticket.online:
            self._behind_since = min(self._behind_since, now) if lagging else math.inf
        overloaded = self._is_overloaded(now)
        counts_lost = overloaded or now - self._behind_since > _BEHIND_SECONDS
        ahead = len(self.queued[True]) + (0 if ticket.online else len(self.queued[False]))
        if ahead < self._free_workers(ticket.online, now, elsewhere) and not (lagging and counts_lost):
            return False
        spent = now - ticket.arrived - (0 if counts_lost else ticket.lost)
        headroom = _TIGHT_HEADROOM if now - self.forecast.last_close_call < _OVERLOAD_SECONDS else _HEADROOM
        room = (headroom if overloaded else 1) * ticket.allowed
        return spent + self._wait(ticket.online, now) + ticket.expected > room

    def admit(self, ticket: Ticket, now: float, elsewhere: Elsewhere) -> Verdict:
        # Patient clients cannot fill the queue against online ones, which have a cap of their own.
        queued = len(self.queued[ticket.online]) + (
            elsewhere.queued_online if ticket.online else elsewhere.queued_patient
        )
        if queued >= self._max_queued or ticket.memory > elsewhere.free_memory:
            return Verdict.FULL
        ticket.expected = self.forecast.seconds(ticket)
        if self._is_too_late(ticket, now, elsewhere):
            self._last_shed.append(now)
            self.forecast.take_care()
            return Verdict.TOO_LATE
        if not ticket.online and not self.queued[False]:
            self._patient_moved = now
        self.queued[ticket.online].append(ticket)
        self._backlog[ticket.online] += ticket.expected
        return Verdict.ADMITTED

    def _patient_may_start(self, now: float, elsewhere: Elsewhere) -> bool:
        if not self.running[False] and now - self._patient_moved >= STARVED_SECONDS:
            return True
        memory = sum(ticket.memory for ticket in (*self.running[False], self.queued[False][0]))
        fits = not self.running[False] or memory <= elsewhere.free_memory
        return fits and not self.queued[True] and self._free_workers(False, now, elsewhere) > 0

    def start_next(self, now: float, elsewhere: Elsewhere) -> Ticket | None:
        if self.queued[True] and self._free_workers(True, now, elsewhere) > 0:
            ticket = self.queued[True][0]
        elif self.queued[False] and self._patient_may_start(now, elsewhere):
            ticket, self._patient_moved = self.queued[False][0], now
        else:
            return None
        self._dequeue(ticket)
        ticket.choice = self.forecast.choose(ticket, now, self._backlog[True])
        ticket.started, ticket.expected = now, self.forecast.seconds(ticket, ticket.choice)
        self.running[ticket.online].append(ticket)
        return ticket

    def _dequeue(self, ticket: Ticket) -> None:
        self.queued[ticket.online].remove(ticket)
        self._backlog[ticket.online] -= ticket.expected

    def finish(self, ticket: Ticket, now: float, succeeded: bool = True) -> None:
        """Also withdraws one that has not started."""
        if math.isnan(ticket.started):
            self._dequeue(ticket)
        else:
            self.running[ticket.online].remove(ticket)
            self.forecast.learn(ticket, now, succeeded)
