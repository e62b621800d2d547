"""A request, from its headers to the model that answers it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from skydew.bundle import BUDGET_MS, Size
from skydew.service.scheduling.priority import Priority

SMALL_BODY = 1 << 20
"""Bytes. A body up to this size may be parsed on the event loop."""


class ModelVersion(NamedTuple):
    """A model as logs and metrics name it."""

    folder: str
    version: str


@dataclass(frozen=True)
class TensorOptions:
    """How a client of `/v2` wants its answer."""

    id: str | None
    binary: bool
    outputs: dict[str, bool]
    """The wanted outputs, and whether each is binary. Empty means all of them."""


@dataclass
class Request:
    """What a client asked. Each step on its path fills in what it learns, so a request that fails is still counted."""

    id: str
    route: str
    """Its path. A request to `/v2` takes the route of the model that it names, such as `/detect`."""
    arrived: float
    """When the body's last byte reached this machine, by `perf_counter`, which is one clock for all processes."""
    endpoint: str | None = None
    """The route's name in metrics."""

    parameters: dict[str, Any] = field(default_factory=dict)
    content_type: str = ""
    deadline_ms: float | None = None
    body: bytes = b""

    model_name: str | None = None
    """The model that the client named. Without one, the route's shares choose."""
    route_key: str | None = None
    """Requests with one key go to one model."""
    shares: dict[str, float] | None = None
    """The shares that chose its model, if they did."""
    place_groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Those of `places.toml`, when its model was chosen."""
    served_by: ModelVersion | None = None
    priority: Priority = Priority.ONLINE
    """That of its task. Until there is one, it is a guess from the headers."""

    json_length: int | None = None
    """Set while the body is in `/v2`'s format: the bytes of JSON before its binary data, or 0 if all is JSON."""
    tensor_options: TensorOptions | None = None
    wants_tensors: bool = False
    """Whether the result must have `tensors`, for `/v2` or to compare with a shadow."""
    shadowed_size: Size | None = None
    """Set on the copy that a shadow model gets: the size that answered the client."""

    @property
    def is_wrapped(self) -> bool:
        """Whether the body is still in `/v2`'s format."""
        return self.json_length is not None

    @property
    def is_shadow(self) -> bool:
        return self.shadowed_size is not None

    @property
    def will_wait(self) -> bool:
        """Whether the client has allowed more time than the budget."""
        return self.deadline_ms is not None and self.deadline_ms > BUDGET_MS
