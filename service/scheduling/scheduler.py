"""Carrying out a process's policy on its worker threads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from skydew.service.gauges import FIRST_FRONT_SLOT, Gauges
from skydew.service.problems import RefusalError, client_gone
from skydew.service.result import Result
from skydew.service.scheduling.load import Load
from skydew.service.scheduling.policy import Elsewhere, Policy, Verdict
from skydew.service.scheduling.priority import Priority, lower_priority
from skydew.service.scheduling.ticket import Ticket
from skydew.service.settings import Settings, variable

Gone = Callable[[], asyncio.Future[None]]
"""Gives the future that ends when a task's client leaves. Only a task that has to wait asks for it."""

_ADVICE = {
    Verdict.TOO_LATE: "the service is too busy to answer by the deadline; try again, or allow longer with the header "
    f"X-Deadline-Ms or the setting {variable('deadline_ms')}",
    Verdict.FULL: f"the queue is full ({variable('max_queued_requests')}, {variable('max_memory_bytes')}), whatever "
    f"X-Deadline-Ms or {variable('deadline_ms')} allows; try again",
}


class Scheduler:
    """Runs tasks in the policy's order, and keeps this process's gauges up to date. Use it from the event loop."""

    def __init__(self, settings: Settings, gauges: Gauges) -> None:
        self._settings = settings
        self._gauges = gauges
        workers = settings.front_workers[gauges.slot - FIRST_FRONT_SLOT] if gauges.is_front else settings.workers
        self._policy = Policy(workers, settings.max_queued_requests)
        # A thread's niceness cannot be raised again, so each priority has its own threads. They start when needed.
        most_running = 2 * workers + 1
        self._threads = {each: ThreadPoolExecutor(most_running, "worker", lower_priority, (each,)) for each in Priority}
        self._may_start: dict[Ticket, asyncio.Future[None]] = {}

    async def run(self, ticket: Ticket, compute: Callable[[], Result], gone: Gone) -> Result:
        """Refuse the task, or call `compute` once it may start. It is dropped if its client is `gone` by then."""
        loop = asyncio.get_running_loop()
        now = perf_counter()
        elsewhere = self._elsewhere(now)
        verdict = self._policy.admit(ticket, now, elsewhere)
        self._gauges.own.load, self._gauges.own.load_updated = self._policy.load
        if verdict is not Verdict.ADMITTED:
            raise RefusalError("overloaded", _ADVICE[verdict])

        may_start = self._may_start[ticket] = loop.create_future()
        result = None
        try:
            self._start_waiting(now, elsewhere)
            if not may_start.done():
                await asyncio.wait((may_start, gone()), return_when=asyncio.FIRST_COMPLETED)
                if gone().done():
                    raise client_gone()
            threads = self._threads[ticket.priority]
            result = compute() if ticket.is_on_loop else await loop.run_in_executor(threads, compute)
            return result
        finally:
            del self._may_start[ticket]
            now = perf_counter()
            self._policy.finish(ticket, now, succeeded=result is not None)
            self._start_waiting(now, self._elsewhere(now))

    def _start_waiting(self, now: float, elsewhere: Elsewhere) -> None:
        policy, own = self._policy, self._gauges.own
        while ticket := policy.start_next(now, elsewhere):
            self._may_start[ticket].set_result(None)
        own.running = sum(ticket.cores for ticket in policy.running)
        own.queued_online = len(policy.queued[Priority.ONLINE])
        own.queued_other = len(policy.queued_other)
        own.reserved_bytes = policy.reserved_memory

    def _elsewhere(self, now: float) -> Elsewhere:
        gauges = self._gauges
        queued_online = sum(row.queued_online for row in gauges.others)
        queued_other = sum(row.queued_other for row in gauges.others)
        if not gauges.is_front:
            return Elsewhere(0, queued_online, queued_other, self._settings.memory_budget - gauges.body_bytes)
        their_workers = self._settings.workers - self._policy.workers
        their_tasks = gauges.running_in_fronts - gauges.own.running
        return Elsewhere(
            their_workers - their_tasks,
            queued_online,
            queued_other,
            workers=their_workers,
            load=sum(Load(row.load, row.load_updated).at(now) for row in gauges.others),
            running_bulk=gauges.bulk.running > 0,
        )
