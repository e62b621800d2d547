"""The kernel's order of the service's threads: the event loop, then small work, then large."""

import os
import sys
from contextlib import suppress

# Just below the event loop, or answers and refusals would wait for a worker's time slice to end.
SMALL_WORK = 4
LARGE_WORK = 14


def lower_priority(niceness: int = LARGE_WORK) -> None:
    """Of the calling thread. Only Linux keeps a niceness for each."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(niceness)
