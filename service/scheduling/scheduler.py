"""Carrying out a process's policy on its threads, and telling the other processes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import TypeVar

from skydew.service.board import BULK, FIRST_FRONT, Board, Gauge
from skydew.service.problems import RefusalError, client_gone
from skydew.service.scheduling.forecast import Ticket
from skydew.service.scheduling.policy import Elsewhere, Policy, Verdict
from skydew.service.scheduling.priority import ONLINE_WORK, PATIENT_WORK, lower_priority
from skydew.service.settings import Settings, variable

_Result = TypeVar("_Result")
_SHED = {
    Verdict.TOO_LATE: "the service is too busy to answer by the deadline; try again, or allow longer with the header "
    f"X-Deadline-Ms or the setting {variable('deadline_ms')}",
    Verdict.FULL: f"the queue is full ({variable('max_queued_requests')}, {variable('max_memory_bytes')}), whatever "
    f"X-Deadline-Ms or {variable('deadline_ms')} allows; try again",
}


class Scheduler:
    """Used from the event loop only."""

    def __init__(self, settings: Settings, board: Board) -> None:
        self._settings, self._board, self._is_front = settings, board, board.row != BULK
        workers = settings.shares[board.row - FIRST_FRONT] if self._is_front else settings.workers
        self._policy = Policy(workers, settings.max_queued_requests)
        self._threads = {
            online: ThreadPoolExecutor(2 * workers + 1, "worker", lower_priority, (niceness * self._is_front,))
            for online, niceness in ((True, ONLINE_WORK), (False, PATIENT_WORK))
        }
        self._waiting: dict[Ticket, asyncio.Future[None]] = {}

    def _elsewhere(self) -> Elsewhere:
        board = self._board
        busy, online, patient = (
            board.total(gauge, first) - board.own[gauge]
            for gauge, first in ((Gauge.BUSY, FIRST_FRONT), (Gauge.QUEUED_ONLINE, BULK), (Gauge.QUEUED_PATIENT, BULK))
        )
        if self._is_front:
            return Elsewhere(self._settings.workers - self._policy.workers - busy, online, patient)
        return Elsewhere(0, online, patient, self._settings.memory_budget - board.total(Gauge.BODY_BYTES))

    def _start_waiting(self, now: float, elsewhere: Elsewhere) -> None:
        policy, own = self._policy, self._board.own
        while ticket := policy.start_next(now, elsewhere):
            self._waiting[ticket].set_result(None)
        own[Gauge.BUSY], own[Gauge.RESERVED_BYTES] = policy.busy, policy.reserved_memory
        own[Gauge.QUEUED_ONLINE], own[Gauge.QUEUED_PATIENT] = len(policy.queued[True]), len(policy.queued[False])
        own[Gauge.LAST_CLOSE_CALL] = policy.forecast.last_close_call

    async def run(self, ticket: Ticket, job: Callable[[], _Result], gone: asyncio.Future[None]) -> _Result:
        """Refuse it, or wait for its turn and run it. It is dropped if its client is `gone` by then."""
        loop, now, elsewhere, succeeded = asyncio.get_running_loop(), perf_counter(), self._elsewhere(), False
        if (verdict := self._policy.admit(ticket, now, elsewhere)) is not Verdict.ADMITTED:
            raise RefusalError("overloaded", _SHED[verdict])
        if ticket.online:
            self._board.own[Gauge.LAST_ONLINE] = now
        turn = self._waiting[ticket] = loop.create_future()
        try:
            self._start_waiting(now, elsewhere)
            if not turn.done():
                await asyncio.wait((turn, gone), return_when=asyncio.FIRST_COMPLETED)
            if gone.done():
                raise client_gone()
            result = await loop.run_in_executor(self._threads[ticket.online], job)
            succeeded = True
            return result
        finally:
            del self._waiting[ticket]
            self._policy.finish(ticket, now := perf_counter(), succeeded)
            self._start_waiting(now, self._elsewhere())
