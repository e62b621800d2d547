"""The objective over a sliding window: good ÷ eligible."""

import math
from collections import Counter, deque
from typing import Any, get_args

from skydew.bundle import BUDGET_MS, OBJECTIVE, Size

_PERIODS = 60


class Objective:
    """The window slides in steps of a sixtieth, so its memory depends on neither the rate nor its length."""

    def __init__(self, window_seconds: int) -> None:
        self.endpoints: list[str] = []
        """Those to report."""
        self._window = window_seconds
        self._step = math.ceil(window_seconds / _PERIODS)
        # Each period's end, and its counts by endpoint and by "eligible", "good" or a size.
        self._periods: deque[tuple[float, Counter[tuple[str, str]]]] = deque(maxlen=_PERIODS + 1)

    def record(self, endpoint: str, good: bool, size: Size | None, now: float) -> None:
        """Count an eligible request."""
        end = (now // self._step + 1) * self._step
        if not self._periods or self._periods[-1][0] != end:
            self._periods.append((end, Counter()))
        counts = self._periods[-1][1]
        counts[endpoint, "eligible"] += 1
        counts[endpoint, "good"] += good
        if size:
            counts[endpoint, size] += 1

    def report(self, now: float) -> dict[str, Any]:
        """Make the answer of `/slo`."""
        totals = Counter[tuple[str, str]]()
        for end, counts in self._periods:
            if end > now + 1 - self._window:
                totals.update(counts)
        endpoints = {}
        for name in self.endpoints:
            eligible, good = totals[name, "eligible"], totals[name, "good"]
            endpoints[name] = {"eligible": eligible, "good": good, "met": not eligible or good / eligible >= OBJECTIVE}
        answers = {size: totals["detect", size] for size in get_args(Size)}
        all_answers = max(1, sum(answers.values()))
        return {
            "budget_ms": BUDGET_MS,
            "objective": OBJECTIVE,
            "window_seconds": self._window,
            "endpoints": endpoints,
            "sizes": {size: {"answers": count, "share": count / all_answers} for size, count in answers.items()},
        }
