"""How long a model's tasks have taken of late, beside their cost at warm-up."""

from collections import deque
from typing import NamedTuple

MEMORY_SECONDS = 3.0
_MOST_SAMPLES = 100
# The longer forecast is one that this share of recent tasks kept.
_KEPT_SHARE = 0.9


class _Sample(NamedTuple):
    ended: float
    cost: float
    seconds: float


class _Fit(NamedTuple):
    slowness: float = 1.0
    """What a usual task's cost is multiplied by."""
    delay: float = 0.0
    """The seconds that an unlucky task loses on top of that."""


class Pace:
    """Forecasts a task's time from its cost. With no recent task to go by, the two are the same.

    A model's sizes share one pace, so the forecast for a size that is not being chosen recovers too. A wait for a core
    or the interpreter is as long for any size, so it is added. As a ratio, a light task's would count double.
    """

    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque(maxlen=_MOST_SAMPLES)
        self._fit: _Fit | None = None

    def record(self, now: float, cost: float, seconds: float) -> None:
        self._samples.append(_Sample(now, cost, seconds))
        self._fit = None

    def usual(self, now: float, cost: float) -> float:
        """Forecast the seconds that half of such tasks stay within."""
        return self._fit_at(now).slowness * cost

    def longer(self, now: float, cost: float) -> float:
        """Forecast the seconds that nine in ten stay within."""
        slowness, delay = self._fit_at(now)
        return slowness * cost + delay

    def _fit_at(self, now: float) -> _Fit:
        while self._samples and now - self._samples[0].ended > MEMORY_SECONDS:
            self._samples.popleft()
            self._fit = None
        if not self._samples:
            return _Fit()
        if self._fit is None:
            slowness = _quantile([seconds / cost for _, cost, seconds in self._samples], 0.5)
            delay = _quantile([seconds - slowness * cost for _, cost, seconds in self._samples], _KEPT_SHARE)
            self._fit = _Fit(slowness, delay)
        return self._fit


def _quantile(values: list[float], share: float) -> float:
    return sorted(values)[int(share * (len(values) - 1))]
