"""Bulk work takes a *turn* for each tile, while the front processes have a core to spare.

A low priority is not enough: it does not count against a container's quota, and busy cores slow each other.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from skydew.service.board import FIRST_FRONT, Board, Gauge
from skydew.service.problems import client_gone
from skydew.service.scheduling.policy import STARVED_SECONDS

# For this long, a worker is kept free after an online request, and turns are at their rarest after a close call.
_QUIET_SECONDS = 1.0
_POLL_SECONDS = 0.004


class Fronts(NamedTuple):
    busy: float = 0
    last_online: float = -math.inf
    last_close_call: float = -math.inf

    @classmethod
    def on(cls, board: Board) -> "Fronts":
        online, close_call = (max(board.column(g, FIRST_FRONT)) for g in (Gauge.LAST_ONLINE, Gauge.LAST_CLOSE_CALL))
        return cls(board.total(Gauge.BUSY, FIRST_FRONT), online, close_call)


class Turns:
    def __init__(self, workers: int, fronts: Callable[[], Fronts]) -> None:
        self._workers, self._fronts = workers, fronts
        self._taken, self._last_taken, self._lock = 0, -math.inf, threading.Lock()

    def take(self, now: float) -> bool:
        """If so, `give_back` must follow."""
        fronts = self._fronts()
        most = self._workers if now - fronts.last_online >= _QUIET_SECONDS else max(1, self._workers - 1)
        with self._lock:
            spare = fronts.busy + self._taken < self._workers and now - fronts.last_close_call >= _QUIET_SECONDS
            if granted := self._taken < most and (spare or now - self._last_taken >= STARVED_SECONDS):
                self._taken, self._last_taken = self._taken + 1, now
        return granted

    def give_back(self) -> None:
        with self._lock:
            self._taken -= 1

    @contextmanager
    def turn(self, is_gone: Callable[[], bool]) -> Iterator[None]:
        while is_gone() or not self.take(time.perf_counter()):
            if is_gone():
                raise client_gone()
            time.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            self.give_back()
