"""Bulk work takes a *turn* for each tile, while the fronts have a core to spare.

A low priority is not enough: it does not count against a container's quota, and busy cores slow each other.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from skydew.service.gauges import Gauges
from skydew.service.problems import client_gone
from skydew.service.scheduling.policy import STARVED_SECONDS

# For this long after an online request, one core is kept free for the next.
QUIET_SECONDS = 1.0
_POLL_SECONDS = 0.004


class Turns:
    """Hands out turns to the bulk process's threads."""

    def __init__(self, workers: int, gauges: Gauges) -> None:
        self._workers = workers
        self._gauges = gauges
        self._lock = threading.Lock()
        self._taken = 0
        self._last_taken = -math.inf

    def take(self, now: float) -> bool:
        """Take a turn if there is one. If so, `give_back` must follow."""
        last_online = max(row.last_online for row in self._gauges.fronts)
        most = self._workers if now - last_online >= QUIET_SECONDS else max(1, self._workers - 1)
        with self._lock:
            core_is_spare = self._gauges.running_in_fronts + self._taken < self._workers
            is_starved = now - self._last_taken >= STARVED_SECONDS
            if self._taken >= most or not (core_is_spare or is_starved):
                return False
            self._taken += 1
            self._last_taken = now
            return True

    def give_back(self) -> None:
        with self._lock:
            self._taken -= 1

    @contextmanager
    def turn(self, is_gone: Callable[[], bool]) -> Iterator[None]:
        """Wait for a turn, and hold it during the block. Raise if the client leaves first."""
        while True:
            if is_gone():
                raise client_gone()
            if self.take(time.perf_counter()):
                break
            time.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            self.give_back()
