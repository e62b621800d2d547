"""A task: the work of one request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from skydew.bundle import Size
from skydew.detection.imagery.image import Mapper
from skydew.service.result import Result
from skydew.stages import Stages


@dataclass(frozen=True)
class Task:
    """A request's work, measured but not yet done, so that refusing it is cheap. Call `close` when it is over."""

    compute: Callable[[Size, Mapper, Stages], Result]
    """Does the work, on a worker thread. It gets the model's size, a `map` for parts that can run side by side, and
    a stopwatch for its stages."""
    units: float = 1
    """The amount of work, in reference requests."""
    sizes: Sequence[Size] = ("standard",)
    """The model's sizes that may answer, largest first."""
    memory: int = 0
    """The most bytes that it holds while it runs, beside its body."""
    close: Callable[[], None] = lambda: None
    holds_interpreter: bool = False
    """Whether it is mostly Python, and takes about what its units say. A short one may then run on the event loop."""
