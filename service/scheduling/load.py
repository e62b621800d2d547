"""How much online work has been asked of a process of late."""

import math
from typing import NamedTuple

# It is short, so that a step in the traffic is seen before many tiles have been given time that is not there.
_MEMORY_SECONDS = 0.4


class Load(NamedTuple):
    """The workers that recent online requests would keep busy at their lightest, refused or not."""

    workers: float = 0.0
    updated: float = 0.0

    def at(self, now: float) -> float:
        return self.workers * math.exp(min(0, self.updated - now) / _MEMORY_SECONDS)

    def plus(self, now: float, seconds: float) -> "Load":
        """Add a request that needs so many seconds of a worker."""
        return Load(self.at(now) + seconds / _MEMORY_SECONDS, now)
