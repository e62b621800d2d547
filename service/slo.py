"""The objective over a sliding window: good ÷ eligible."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from skydew.bundle import BUDGET_MS, OBJECTIVE


class Objective:
    """Counts by the second, so its memory does not depend on the rate."""

    def __init__(self, endpoints: Iterable[str], window_seconds: int) -> None:
        self._window = window_seconds
        self._seconds: dict[str, deque[list[int]]] = {name: deque(maxlen=window_seconds) for name in endpoints}

    def record(self, endpoint: str, good: bool, now: float) -> None:
        seconds = self._seconds[endpoint]
        if not seconds or seconds[-1][0] != int(now):
            seconds.append([int(now), 0, 0])
        seconds[-1][1] += 1
        seconds[-1][2] += good

    def report(self, now: float) -> dict[str, Any]:
        endpoints = {}
        for name, seconds in self._seconds.items():
            recent = [counts for counts in seconds if counts[0] > now - self._window]
            eligible, good = (sum(counts[column] for counts in recent) for column in (1, 2))
            endpoints[name] = {"eligible": eligible, "good": good, "met": not eligible or good / eligible >= OBJECTIVE}
        return {"budget_ms": BUDGET_MS, "objective": OBJECTIVE, "window_seconds": self._window, "endpoints": endpoints}
