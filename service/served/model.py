"""What the service needs of a model. Each kind of model is one subclass, which `kinds.py` lists."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from time import perf_counter, thread_time
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from skydew.bundle import Bundle, Histogram, Size
from skydew.errors import BundleError, InvalidValueError
from skydew.runtime import Graph
from skydew.service.request import SMALL_BODY, ModelVersion, Request
from skydew.service.result import Tensors
from skydew.service.scheduling.pace import Pace
from skydew.service.scheduling.priority import Priority
from skydew.service.served.routing import Routing
from skydew.service.settings import Settings
from skydew.service.task import Task
from skydew.stages import Stages

_FEWEST_WARM_UP_ROUNDS, _MOST_WARM_UP_ROUNDS = 3, 8
# Of the thread's own time, so a slow processor ends early and a busy one does not.
_WARM_UP_SECONDS = 0.3


class TensorSpec(NamedTuple):
    """An input or output, as `/v2` describes it."""

    name: str
    datatype: str
    shape: list[int]


class ServedModel(ABC):
    """A loaded bundle that turns requests into tasks. One instance serves many threads.

    A subclass gives `kind`, `endpoint`, `load`, `reference_body` and `prepare`. The rest has defaults.
    """

    kind: ClassVar[str]
    """The `task` in its bundles' manifests, and the folder of its default bundle."""
    endpoint: ClassVar[str]
    """It answers `POST /<endpoint>`, and has that name in metrics and `routing.toml`."""
    body_limit_setting: ClassVar[str] = "max_rank_bytes"
    """The setting that limits a request's body."""
    largest_front_units: ClassVar[float] = 2
    """A task of more reference requests than this goes to the bulk process."""
    largest_front_body: ClassVar[int] = SMALL_BODY
    """A body of more bytes than this goes to the bulk process, without being prepared in the front."""
    gains_by_a_second_core: ClassVar[bool] = False
    """Whether its graphs run for long enough to be shared with a core that is idle."""
    input: ClassVar[TensorSpec] = TensorSpec("request", "BYTES", [1])
    """The tensor of a `/v2` request that holds the body."""
    outputs: ClassVar[Sequence[TensorSpec]] = ()
    """A result's `tensors`."""

    def __init__(self, name: str, bundle: Bundle, settings: Settings) -> None:
        self.name = name
        self.manifest = bundle.manifest
        self.settings = settings
        self.label = ModelVersion(name, bundle.manifest.version)
        self.watched: Mapping[str, Histogram | None] = {}
        """The inputs that are watched for drift, each with its distribution in training if the bundle keeps it."""
        self.graphs = self.load(bundle)
        self.bundle = bundle.running_in(self.graphs["standard"].precision)
        """The verified bundle, for jobs."""
        self.costs = self._warm_up()
        """The seconds that the reference request takes at each size."""
        self.paces = {priority: Pace() for priority in Priority}
        self.pace_on_two_cores: Pace | None = None

    @abstractmethod
    def load(self, bundle: Bundle) -> dict[Size, Graph]:
        """Open the bundle, and return the graph of each of its sizes, largest first. `standard` must be one."""

    @abstractmethod
    def reference_body(self) -> bytes:
        """Make the body of the largest request that should be answered within the budget. It is one unit of work."""

    @abstractmethod
    def prepare(self, request: Request) -> Task:
        """Measure a request's work, without doing it. Here and in the task, raise a `SkydewError` for bad input."""

    def open_second_core(self) -> None:
        """Make its graphs ready to run on two cores, if they gain by that."""
        if self.gains_by_a_second_core and self.graphs["standard"].device == "cpu":
            for size, graph in self.graphs.items():
                graph.open_on_two_cores(self.bundle.graphs(size))
            self.pace_on_two_cores = Pace()

    def drop_graph_files(self) -> None:
        """Free the bundle's files, in a process that will open no more graphs from them."""
        self.bundle = Bundle(self.manifest, {})

    def deployed(self, routing: Routing, place_groups: Mapping[str, Sequence[str]]) -> Self:
        """Give the model to serve under this `routing.toml` and `places.toml`. One that uses them returns a copy."""
        return self

    def check_parameters(self, parameters: Mapping[str, Any]) -> None:
        """Refuse bad query parameters: by default, any. It runs before a large upload; `prepare` must check too."""
        if parameters:
            name = next(iter(parameters))[:60]
            raise InvalidValueError(f"{name}: unknown parameter; /{self.endpoint} takes all in its body", field=name)

    @staticmethod
    def prepares_quickly(request: Request) -> bool:
        """Say whether `prepare` takes less time on a small body than handing it to a thread would."""
        return True

    @staticmethod
    def body_from_text(text: str) -> bytes:
        """Make a body of the string that a `/v2` request in JSON carries."""
        return text.encode()

    @staticmethod
    def route_key(body: bytes) -> str | None:
        """Find who is asking, so that one user stays with one model."""
        return None

    @staticmethod
    def agreement(live: Tensors, shadow: Tensors) -> float:
        """Say how alike two models' answers are, from 0 to 1."""
        return float(all(np.array_equal(tensor, shadow[name]) for name, tensor in live.items()))

    def describe(self) -> dict[str, Any]:
        """Say what is running, where and how fast, for `/models` and the log."""
        graph = self.graphs["standard"]
        milliseconds = {size: round(cost * 1000, 2) for size, cost in self.costs.items()}
        return {
            "task": self.kind,
            "name": self.manifest.name,
            "version": self.manifest.version,
            "device": graph.device,
            "device_reason": graph.device_reason,
            "precision": graph.precision,
            "warm_up_ms": milliseconds["standard"],
            "warm_up_ms_by_size": milliseconds,
        }

    def _time(self, request: Request, size: Size) -> float:
        start = perf_counter()
        task = self.prepare(request)
        task.compute(size, map, Stages())
        task.close()
        return perf_counter() - start

    def _warm_up(self) -> dict[Size, float]:
        """Time each size. They alternate and the best time counts, so that other load cannot distort their ratio."""
        costs = dict.fromkeys(self.graphs, math.inf)
        try:
            request = Request(f"/{self.endpoint}", self.reference_body())
            enough = thread_time() + _WARM_UP_SECONDS
            for done in range(_MOST_WARM_UP_ROUNDS):
                if done >= _FEWEST_WARM_UP_ROUNDS and thread_time() > enough:
                    break
                costs = {size: min(cost, self._time(request, size)) for size, cost in costs.items()}
        except Exception as error:  # ONNX Runtime's exceptions share no other base.
            raise BundleError(f"the {self.kind} fails on the reference request: {error}") from error
        return costs
