"""The objective over a sliding window: good ÷ eligible."""

import math
from collections import defaultdict
from typing import Any, get_args

from skydew.bundle import BUDGET_MS, OBJECTIVE, Size
from skydew.service.board import Board
from skydew.service.served.routing import ENDPOINTS

_PERIODS = 60
_SIZES: tuple[Size, ...] = get_args(Size)
_PERIOD, _ELIGIBLE, _GOOD, _FIRST_SIZE = range(4)


class Objective:
    """The window slides in steps of a sixtieth, so its memory depends on neither the rate nor its length."""

    def __init__(self, board: Board, window_seconds: int) -> None:
        self._board, self._window, self._step = board, window_seconds, math.ceil(window_seconds / _PERIODS)

    def record(self, endpoint: str, good: bool, size: Size | None, now: float) -> None:
        period = int(now // self._step)
        counts = self._board.counts("objective", endpoint, str(period % (_PERIODS + 1)))
        if counts[_PERIOD] != period:
            for index in range(len(counts)):
                counts[index] = period if index == _PERIOD else 0
        counts[_ELIGIBLE] += 1
        counts[_GOOD] += good
        if size:
            counts[_FIRST_SIZE + _SIZES.index(size)] += 1

    def report(self, now: float) -> dict[str, Any]:
        sums: dict[tuple[str, int], int] = defaultdict(int)
        for key, counts in self._board.series():
            if key[0] == "objective" and (counts[_PERIOD] + 1) * self._step > now + 1 - self._window:
                for index in range(_ELIGIBLE, _FIRST_SIZE + len(_SIZES)):
                    sums[key[1], index] += int(counts[index])
        endpoints = {}
        for name in ENDPOINTS.values():
            eligible, good = sums[name, _ELIGIBLE], sums[name, _GOOD]
            endpoints[name] = {"eligible": eligible, "good": good, "met": not eligible or good / eligible >= OBJECTIVE}
        answers = {size: sums["detect", index] for index, size in enumerate(_SIZES, _FIRST_SIZE)}
        sizes = {size: {"answers": n, "share": n / max(1, sum(answers.values()))} for size, n in answers.items()}
        fixed = {"budget_ms": BUDGET_MS, "objective": OBJECTIVE, "window_seconds": self._window}
        return fixed | {"endpoints": endpoints, "sizes": sizes}
