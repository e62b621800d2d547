"""The kernel's order of the service's threads: event loops, then online work, then patient work, then bulk."""

import os
import sys
from contextlib import suppress

# Just below the event loop, or answers and refusals would wait for a worker's time slice to end.
ONLINE_WORK = 4
PATIENT_WORK = 9
BULK_WORK = 14


def lower_priority(niceness: int) -> None:
    """Of the calling thread, and those that it starts. Only Linux keeps a niceness for each."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.nice(niceness)
