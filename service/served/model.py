"""A served model: it sizes a request, predicts, and encodes the answer. Each task has one subclass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from skydew.bundle import Bundle, Histogram, Size, checksum
from skydew.detection.imagery.image import Mapper
from skydew.errors import BundleError
from skydew.runtime import Graph
from skydew.service.settings import Settings
from skydew.stages import Stages

SMALL_BODY = 1 << 20
Tensors = dict[str, NDArray[Any]]

_WARM_UP_REQUESTS = 8


@dataclass(frozen=True)
class Call:
    """What a request asks, apart from its body."""

    parameters: dict[str, Any] = field(default_factory=dict)
    content_type: str = ""
    deadline_ms: float | None = None
    preview: bool = False
    """The playground wants the image itself, in a form that browsers show."""
    live: bool = True
    """False for a shadow, which nobody is shown."""


class Remains(NamedTuple):
    """What the service keeps of a live answer."""

    journal: bytes = b""
    """Whole lines."""
    bins: Sequence[int] = ()
    """For each input in the model's `watched`."""


class Prediction(ABC):
    @abstractmethod
    def encode(self) -> tuple[str, bytes]:
        """The native answer, after its media type."""

    def tensors(self) -> Tensors:
        """For `/v2`, and to compare a shadow with."""
        return {}

    def notices(self) -> list[dict[str, Any]]:
        return []

    def remains(self) -> Remains:
        return Remains()


class Work(NamedTuple):
    """A request whose size is known. Sizing decodes nothing, so refusing is cheap."""

    size: float
    """In reference requests."""
    predict: Callable[[Size, Mapper, Stages], Prediction]
    students: Sequence[Size] = ("standard",)
    """Those that may answer, largest first."""
    memory: int = 0
    """The most that it holds while it runs, beside its body."""
    close: Callable[[], None] = lambda: None


class TensorSpec(NamedTuple):
    name: str
    datatype: str
    shape: list[int]


class ServedModel(ABC):
    largest_step: ClassVar[float]
    """Larger work goes to the bulk process."""
    largest_step_bytes: ClassVar[int]
    """And so does a larger body."""
    input: ClassVar[TensorSpec]
    outputs: ClassVar[list[TensorSpec]]

    def __init__(self, name: str, bundle: Bundle, settings: Settings) -> None:
        self.name, self.manifest, self.settings = name, bundle.manifest, settings
        self.identity = f"{name} {checksum(bundle.manifest.model_dump_json().encode())}"
        self.watched: Mapping[str, Histogram | None] = {}
        """The inputs that are watched for drift, each with its distribution in training if the bundle keeps it."""
        self.graphs = self._load(bundle)
        self.costs = self._warm_up()
        """The seconds that the reference request takes."""
        self.bundle = bundle.running_in(self.graphs["standard"].precision)
        """For the bulk process."""

    def _warm_up(self) -> dict[Size, float]:
        """The sizes take turns, and the best time counts: other load must not distort their ratio."""
        costs, body = dict.fromkeys(self.graphs, float("inf")), self.reference_body()
        try:
            for size in list(self.graphs) * _WARM_UP_REQUESTS:
                start, work = perf_counter(), self.prepare(Call(), body)
                work.predict(size, map, Stages()).encode()
                work.close()
                costs[size] = min(costs[size], perf_counter() - start)
        except Exception as error:  # ONNX Runtime's exceptions share no other base.
            raise BundleError(f"the {self.manifest.task} fails on the reference request: {error}") from error
        return costs

    def describe(self) -> dict[str, Any]:
        graph, times = self.graphs["standard"], {size: round(cost * 1000, 2) for size, cost in self.costs.items()}
        running = {"device": graph.device, "device_reason": graph.device_reason, "precision": graph.precision}
        timing = {"warm_up_ms": times["standard"], "warm_up_ms_by_size": times}
        return {"task": self.manifest.task} | self.bundle.model.to_dict() | running | timing

    @abstractmethod
    def _load(self, bundle: Bundle) -> dict[Size, Graph]: ...

    @abstractmethod
    def reference_body(self) -> bytes: ...

    @abstractmethod
    def check(self, parameters: Mapping[str, Any]) -> object:
        """Refuse what can be refused before the upload."""

    @abstractmethod
    def prepare(self, call: Call, body: bytes) -> Work: ...

    @staticmethod
    @abstractmethod
    def prepares_quickly(call: Call, body: bytes) -> bool:
        """Whether a small body takes less to size than to hand to a thread."""

    @staticmethod
    @abstractmethod
    def from_text(element: str) -> bytes:
        """Its input, as JSON carries it in `/v2`."""

    @staticmethod
    def route_key(body: bytes) -> str | None:
        """Who is asking, where the body says."""
        return None

    @staticmethod
    @abstractmethod
    def agreement(live: Tensors, shadow: Tensors) -> float:
        """From 0 to 1."""
