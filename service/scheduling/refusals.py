"""Refusing takes time too. Clients that retry at once would have a front process do nothing else."""

# The share of the time that the event loop may take before refusals are paced, and how far back that is measured.
_BUSY, _MEASURED_SECONDS = 0.3, 0.05
_PER_SECOND, _LONGEST_DELAY = 150, 3.0


class RefusalPace:
    """While the event loop is the limit, a refusal waits. Its connection can send nothing more meanwhile."""

    def __init__(self) -> None:
        self._next = self._since = self._used = 0.0
        self._is_busy = False

    def delay(self, now: float, used: float) -> float:
        """`used` is the CPU time of the event loop's thread."""
        if now - self._since >= _MEASURED_SECONDS:
            self._is_busy = used - self._used > _BUSY * (now - self._since)
            self._since, self._used = now, used
        if not self._is_busy:
            return 0
        self._next = min(max(self._next, now) + 1 / _PER_SECOND, now + _LONGEST_DELAY)
        return self._next - now
