"""Slowing down clients that retry at once. Refusing takes time too, and they would have a front do nothing else."""

# Refusals are delayed while the event loop takes more than this share of a core, measured over this long.
BUSY_SHARE = 0.3
_MEASURED_SECONDS = 0.05
_REFUSALS_PER_SECOND = 150
_LONGEST_DELAY_SECONDS = 3.0


class RefusalThrottle:
    """Delays refusals while the event loop is the limit. A connection can send nothing more until it is answered."""

    def __init__(self) -> None:
        self._measured_at = 0.0
        self._cpu_seconds = 0.0
        self._is_busy = False
        self._next_refusal = 0.0

    def delay(self, now: float, cpu_seconds: float) -> float:
        """Give the seconds for which to hold a refusal. `cpu_seconds` is what the event loop's thread has used."""
        if now - self._measured_at >= _MEASURED_SECONDS:
            self._is_busy = cpu_seconds - self._cpu_seconds > BUSY_SHARE * (now - self._measured_at)
            self._measured_at = now
            self._cpu_seconds = cpu_seconds
        if not self._is_busy:
            return 0
        spaced = max(self._next_refusal, now) + 1 / _REFUSALS_PER_SECOND
        self._next_refusal = min(spaced, now + _LONGEST_DELAY_SECONDS)
        return self._next_refusal - now
