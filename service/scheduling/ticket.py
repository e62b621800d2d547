"""A ticket: all that the scheduler knows of a task."""

from collections.abc import Mapping
from dataclasses import dataclass

from skydew.bundle import Size
from skydew.service.scheduling.pace import Pace
from skydew.service.scheduling.priority import Priority


@dataclass(eq=False)
class Ticket:
    """A task's place in the queues. Times are in seconds."""

    priority: Priority
    costs: Mapping[Size, float]
    """What the task would take on one core at the speed of warm-up, for each size that it may get, largest first."""
    pace_on_one_core: Pace
    arrived: float
    allowed: float
    """From its arrival to its deadline."""
    unread: float = 0
    """From its arrival until the event loop got to it."""
    memory: int = 0
    pace_on_two_cores: Pace | None = None
    """None where it cannot use a second core."""
    holds_interpreter: bool = False

    # Only the policy changes these.
    size: Size = "standard"
    expected: float = 0
    """How long it is predicted to run. While it waits, that is for its lightest size."""
    has_second_core: bool = False
    is_on_loop: bool = False
    """Whether it runs on the event loop, and not on a worker thread."""
    started: float | None = None

    @property
    def cores(self) -> int:
        return 1 + self.has_second_core

    @property
    def pace(self) -> Pace:
        """That of tasks on as many cores as it has."""
        return self.pace_on_two_cores if self.pace_on_two_cores and self.has_second_core else self.pace_on_one_core

    @property
    def cost(self) -> float:
        """What it would take at its size, at the speed of warm-up."""
        return self.costs[self.size]

    @property
    def lightest(self) -> Size:
        return list(self.costs)[-1]
