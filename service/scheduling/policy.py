"""Which tasks one process admits, which it starts next, at what size and where.

It has no threads and no clock: callers pass the time, so tests can use a fake one.
"""

import math
from collections import deque
from enum import Enum, auto
from typing import NamedTuple

from skydew.bundle import Size
from skydew.service.scheduling.load import Load
from skydew.service.scheduling.priority import Priority
from skydew.service.scheduling.ticket import Ticket

# A task gets a larger size if its longer forecast is within this share of its deadline. The rest is for the way back.
SIZE_ROOM = 0.8
# A larger size also delays the requests that queue behind it. It must leave this many of their usual waits to spare.
WAITS_SPARED = 11.0

# Up to this load, a task may take a second core, which the next request then seldom wants.
SECOND_CORE_LOAD = 0.25
# A task may run on the event loop if it is expected to take less than this, and the loop is less than this behind.
LOOP_SECONDS = 0.008

# So many refusals within so many seconds mean overload. Admitted work must then fit a share of its deadline, or every
# answer would lie at the limit, half of them late. In a passing burst, a late answer is no worse than none.
OVERLOAD_REFUSALS = 4
OVERLOAD_SECONDS = 0.25
OVERLOAD_ROOM = 0.5

# A connection stays with one front, so a front may borrow this many idle workers for each of its own.
MOST_BORROWED = 1

# Under any load, work that is not online moves this often, so that all that was admitted finishes.
STARVED_SECONDS = 0.25


class Verdict(Enum):
    """Whether a task is admitted, or why not."""

    ADMITTED = auto()
    TOO_LATE = auto()
    FULL = auto()


class Elsewhere(NamedTuple):
    """What the service's other processes are doing."""

    idle_workers: int = 0
    """Of the other fronts. It is negative while they borrow this one's."""
    queued_online: int = 0
    queued_other: int = 0
    free_memory: float = math.inf
    """Bytes of the budget that bodies do not take."""
    workers: int = 0
    """Of the other fronts."""
    load: float = 0
    """The sum of the other fronts' `Load`."""
    running_bulk: bool = False


class Policy:
    """The queues of one process. Online tasks never wait for others that are running, since the kernel favours them."""

    def __init__(self, workers: int, max_queued: int) -> None:
        self.workers = workers
        self._max_queued = max_queued
        self.queued: dict[Priority, deque[Ticket]] = {priority: deque() for priority in Priority}
        self.running: list[Ticket] = []
        self._refusals = deque([-math.inf], OVERLOAD_REFUSALS)
        self._other_work_moved = -math.inf
        self.load = Load()

    @property
    def queued_other(self) -> list[Ticket]:
        """The waiting tasks that are not online, in order."""
        return [*self.queued[Priority.PATIENT], *self.queued[Priority.BULK]]

    @property
    def reserved_memory(self) -> int:
        """The bytes that bodies must leave free, or a task that was admitted could never start."""
        largest_waiting = max((ticket.memory for ticket in self.queued_other), default=0)
        return max(largest_waiting, sum(ticket.memory for ticket in self.running))

    def admit(self, ticket: Ticket, now: float, elsewhere: Elsewhere) -> Verdict:
        """Queue the task, unless there is no room for it or it would miss its deadline."""
        # Online tasks have a cap of their own, so that patient clients cannot fill the queue against them.
        if ticket.priority is Priority.ONLINE:
            queued = len(self.queued[Priority.ONLINE]) + elsewhere.queued_online
        else:
            queued = len(self.queued_other) + elsewhere.queued_other
        if queued >= self._max_queued or ticket.memory > elsewhere.free_memory:
            return Verdict.FULL

        ticket.expected = ticket.pace.usual(now, ticket.costs[ticket.lightest])
        if ticket.priority is Priority.ONLINE:
            self.load = self.load.plus(now, ticket.expected)
        if self._would_be_late(ticket, now, elsewhere):
            self._refusals.append(now)
            return Verdict.TOO_LATE
        if ticket.priority is not Priority.ONLINE and not self.queued_other:
            self._other_work_moved = now
        self.queued[ticket.priority].append(ticket)
        return Verdict.ADMITTED

    def start_next(self, now: float, elsewhere: Elsewhere) -> Ticket | None:
        """Move the next task that may start from its queue to `running`, and choose its size and its cores."""
        online, other = self.queued[Priority.ONLINE], self.queued_other
        if online and self._free_workers(Priority.ONLINE, now, elsewhere) > 0:
            ticket = min(online, key=_latest_start)
        elif other and self._other_work_may_start(other[0], now, elsewhere):
            ticket = other[0]
            self._other_work_moved = now
        else:
            return None
        self.queued[ticket.priority].remove(ticket)
        load = self._share_loaded(now, elsewhere)
        ticket.has_second_core = load <= SECOND_CORE_LOAD and self._gains_a_second_core(ticket, now, elsewhere)
        ticket.size = self._choose_size(ticket, now, load)
        ticket.expected = ticket.pace.usual(now, ticket.cost)
        ticket.is_on_loop = self._gains_nothing_by_a_thread(ticket, now)
        ticket.started = now
        self.running.append(ticket)
        return ticket

    def finish(self, ticket: Ticket, now: float, succeeded: bool = True) -> None:
        """Forget a task that has ended, or withdraw one that has not started."""
        if ticket.started is None:
            self.queued[ticket.priority].remove(ticket)
            return
        self.running.remove(ticket)
        if succeeded:
            ticket.pace.record(now, ticket.cost, now - ticket.started)

    def _would_be_late(self, ticket: Ticket, now: float, elsewhere: Elsewhere) -> bool:
        ahead = [each for priority in Priority if priority <= ticket.priority for each in self.queued[priority]]
        if len(ahead) < self._free_workers(ticket.priority, now, elsewhere):
            return False

        running = [each for each in self.running if each.priority <= ticket.priority]
        work_ahead = sum(each.expected for each in ahead) + sum(_time_left(each, now) for each in running)
        wait = work_ahead / max(self.workers, len(running))
        finish = now - ticket.arrived + wait + ticket.expected
        if self._is_overloaded(now):
            return finish > OVERLOAD_ROOM * ticket.allowed
        # Time that it lay unread is most likely a passing stall, for which nothing should be refused.
        return finish - ticket.unread > ticket.allowed

    def _share_loaded(self, now: float, elsewhere: Elsewhere) -> float:
        """Give the load as a share of the service's workers, or of those within this process's reach if greater."""
        own = self.load.at(now)
        within_reach = self.workers + min(MOST_BORROWED * self.workers, elsewhere.workers)
        return max(own / within_reach, (own + elsewhere.load) / (self.workers + elsewhere.workers))

    def _is_overloaded(self, now: float) -> bool:
        return now - self._refusals[0] < OVERLOAD_SECONDS

    def _free_workers(self, priority: Priority, now: float, elsewhere: Elsewhere) -> int:
        """Count the tasks of this priority that could start now.

        A front borrows no workers in overload, when the others are about to need them.
        """
        borrowed = 0 if self._is_overloaded(now) else min(MOST_BORROWED * self.workers, max(0, elsewhere.idle_workers))
        free = self.workers + borrowed - sum(ticket.cores for ticket in self.running)
        if priority is Priority.ONLINE:
            return max(free, self.workers - sum(ticket.priority is Priority.ONLINE for ticket in self.running))
        return free

    def _other_work_may_start(self, ticket: Ticket, now: float, elsewhere: Elsewhere) -> bool:
        running = [each for each in self.running if each.priority is not Priority.ONLINE]
        if not running and now - self._other_work_moved >= STARVED_SECONDS:
            return True
        fits = not running or ticket.memory + sum(each.memory for each in running) <= elsewhere.free_memory
        return fits and not self.queued[Priority.ONLINE] and self._free_workers(ticket.priority, now, elsewhere) > 0

    def _gains_a_second_core(self, ticket: Ticket, now: float, elsewhere: Elsewhere) -> bool:
        """Say whether a core is idle beside the task's own, and whether two have been quicker than one of late."""
        if ticket.pace_on_two_cores is None or self.queued[Priority.ONLINE] or elsewhere.running_bulk:
            return False
        idle = self.workers + elsewhere.idle_workers - sum(each.cores for each in self.running)
        return idle >= 2 and ticket.pace_on_two_cores.usual(now, 1) <= ticket.pace_on_one_core.usual(now, 1)

    def _gains_nothing_by_a_thread(self, ticket: Ticket, now: float) -> bool:
        """Say whether a task is short, and would hold the interpreter anyway.

        A loop that has fallen behind must be left to read and refuse, or requests would wait unseen in their sockets.
        """
        is_short = ticket.priority is Priority.ONLINE and ticket.expected <= LOOP_SECONDS
        loop_keeps_up = ticket.unread <= LOOP_SECONDS and not self._is_overloaded(now)
        return ticket.holds_interpreter and is_short and loop_keeps_up

    def _choose_size(self, ticket: Ticket, now: float, load: float) -> Size:
        """Choose the largest size that leaves time to spare, also for the online tasks that wait or are yet to come."""
        behind = sum(each.expected for each in self.queued[Priority.ONLINE]) / self.workers
        spare = SIZE_ROOM * ticket.allowed - (now - ticket.arrived) - behind
        # Erlang's formula: the mean wait for one of two workers, as a share of a task's time.
        usual_wait = load**2 / (1 - load**2) if load < 1 else math.inf
        for size, cost in ticket.costs.items():
            if ticket.pace.longer(now, cost) + WAITS_SPARED * usual_wait * cost <= spare:
                return size
        return ticket.lightest


def _latest_start(ticket: Ticket) -> float:
    """Give the last moment at which a waiting task could start in time. A tile's is before that of a ranking."""
    return ticket.arrived + ticket.allowed - ticket.expected


def _time_left(ticket: Ticket, now: float) -> float:
    """Predict how long a running task goes on. One that has overrun is given a quarter of what it has taken."""
    taken = now - (ticket.started or 0)
    return max(ticket.expected - taken, taken / 4)
