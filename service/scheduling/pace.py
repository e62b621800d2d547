"""How much slower than at warm-up a model has been of late."""

from collections import deque

MEMORY_SECONDS = 3.0
_MOST_SAMPLES = 100


class Pace:
    """Recent ratios of a task's time to its cost at warm-up.

    A model's sizes share one pace, so the forecast for a size that is not being chosen recovers too.
    """

    def __init__(self) -> None:
        self._samples: deque[tuple[float, float]] = deque(maxlen=_MOST_SAMPLES)
        self._sorted: list[float] = []

    def record(self, now: float, ratio: float) -> None:
        self._samples.append((now, ratio))
        self._sorted = []

    def quantile(self, now: float, share: float) -> float:
        """Give the ratio that this share of recent tasks stayed within, or 1 if there were none."""
        while self._samples and now - self._samples[0][0] > MEMORY_SECONDS:
            self._samples.popleft()
            self._sorted = []
        if not self._samples:
            return 1.0
        self._sorted = self._sorted or sorted(ratio for _, ratio in self._samples)
        return self._sorted[int(share * (len(self._sorted) - 1))]
