"""Which work goes first, in the queues and in the kernel."""

import os
import sys
from enum import IntEnum


class Priority(IntEnum):
    """How urgent a task is. A lower number goes first."""

    ONLINE = 0
    """No larger than the reference request, and wanted within the budget. The objective counts these."""
    PATIENT = 1
    """A little larger, or its client will wait. It runs in a front, behind online work."""
    BULK = 2
    """Scenes, long rankings and shadows. They run in the bulk process."""


# Even online work is below a front's event loop, so that finished answers go out first. It is only just below, or the
# rankings that run on a loop would crowd out the tiles.
NICENESS = {Priority.ONLINE: 1, Priority.PATIENT: 9, Priority.BULK: 14}
_NICENESS_AT_START = os.nice(0)


def lower_priority(priority: Priority) -> None:
    """Lower the calling thread, and those that it starts, unless it is lower already."""
    # Only Linux keeps a niceness for each thread.
    if sys.platform == "linux":
        os.nice(max(0, _NICENESS_AT_START + NICENESS[priority] - os.nice(0)))
