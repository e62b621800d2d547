"""Refusing takes time too. Clients that retry at once would have a front process do nothing else."""

# About an eighth of a process's time.
_PER_SECOND = 600
_BURST_SECONDS, _LONGEST_DELAY = 0.25, 2.0


class RefusalPace:
    """Beyond that rate, a refusal waits. Its connection can send nothing more meanwhile."""

    def __init__(self) -> None:
        self._next = 0.0

    def delay(self, now: float) -> float:
        self._next = min(max(self._next, now - _BURST_SECONDS) + 1 / _PER_SECOND, now + _LONGEST_DELAY)
        return max(0, self._next - now)
