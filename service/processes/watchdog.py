"""Noticing that a child has ended, stopped or hung."""

import logging
import threading
from collections import Counter

from skydew.service.board import BULK, Board, Gauge
from skydew.service.processes.child import Child

_log = logging.getLogger(__name__)
ROUND_SECONDS = 0.05
# Rounds without a heartbeat; rounds, because the whole machine may have been paused. A long call into a library can
# hold the interpreter, and the bulk process also waits for every busier one.
_HUNG_ROUNDS, _HUNG_BULK_ROUNDS = 200, 1200


class Watchdog:
    def __init__(self, board: Board) -> None:
        self._board, self._lock = board, threading.Lock()
        self._children: dict[int, Child] = {}
        self._beats: dict[int, float] = {}
        self._silent: Counter[int] = Counter()
        self.losses: list[str] = []
        """The roles of those that had to be replaced."""

    def add(self, child: Child) -> Child:
        with self._lock:
            self._children[child.row] = child
        return child

    def children(self) -> dict[int, Child]:
        with self._lock:
            return dict(self._children)

    def _has_hung(self, row: int) -> bool:
        beat, before = self._board.gauges(row)[Gauge.HEARTBEAT], self._beats.get(row)
        self._beats[row], self._silent[row] = beat, self._silent[row] + 1 if beat and beat == before else 0
        return self._silent[row] > (_HUNG_BULK_ROUNDS if row == BULK else _HUNG_ROUNDS)

    def _remove(self, child: Child) -> None:
        child.kill()
        self._board.clear(child.row)
        with self._lock:
            del self._children[child.row]

    def make_round(self) -> None:
        for row, child in self.children().items():
            if fate := child.fate() or (self._has_hung(row) and "hung"):
                self._remove(child)
                if fate != "finished":
                    self.losses.append(child.role)
                    _log.error("process lost", extra={"fields": {"role": child.role, "pid": child.pid, "reason": fate}})

    def kill_all(self) -> None:
        for child in self.children().values():
            self._remove(child)
