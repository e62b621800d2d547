"""From a request to its answer. Front processes and the bulk process take the same steps."""

from dataclasses import dataclass, replace
from time import perf_counter
from typing import NamedTuple

from skydew.bundle import BUDGET_MS, Size, Task
from skydew.detection.imagery.image import Mapper
from skydew.service.problems import Reply
from skydew.service.scheduling.forecast import Ticket
from skydew.service.served import open_inference
from skydew.service.served.kinds import KINDS
from skydew.service.served.model import Call, Prediction, Remains, ServedModel
from skydew.service.served.open_inference import Envelope
from skydew.service.served.routing import pick
from skydew.stages import Stages

# Of the reference request: even the smallest takes about this long.
_LEAST_SIZE = 0.25


@dataclass(frozen=True)
class Order:
    """A request, with the models that may answer it."""

    request_id: str
    task: Task
    call: Call
    shares: dict[str, float]
    route_key: str | None = None
    json_length: int | None = None
    """Set while its body is that of `/v2`."""
    envelope: Envelope | None = None
    like: Size | None = None
    """For a shadow: the size that answered live."""

    @property
    def model(self) -> str:
        return next(iter(self.shares))

    def settle(self, body: bytes) -> tuple["Order", bytes]:
        """With one model, and the native body."""
        order, kind = self, KINDS[self.task]
        if self.json_length is not None:
            call, body, envelope = open_inference.unwrap(self.call, body, self.json_length, kind)
            order = replace(order, call=call, json_length=None, envelope=envelope)
        if len(self.shares) > 1:
            order = replace(order, shares={pick(self.shares, self.route_key or kind.route_key(body)): 1})
        return order, body


class Outcome(NamedTuple):
    reply: Reply
    size: Size
    seconds: dict[str, float]
    """By stage."""
    remains: Remains


def is_hurried(call: Call) -> bool:
    return (call.deadline_ms is None or call.deadline_ms <= BUDGET_MS) and not call.preview


class Job:
    """A settled order, sized. Close it when it is done."""

    def __init__(self, order: Order, body: bytes, model: ServedModel, arrived: float, lost: float = 0) -> None:
        self._order, self._model, self._work = order, model, model.prepare(order.call, body)
        size, self.close = self._work.size, self._work.close
        self.is_large = size > model.largest_step
        hurried = is_hurried(order.call) and not self.is_large
        self._students = self._work.students if hurried else self._work.students[:1]
        self._students = [order.like] if order.like in model.costs and order.like else self._students
        costs = [model.costs[student] * max(size, _LEAST_SIZE) for student in self._students]
        allowed = (order.call.deadline_ms or model.settings.deadline_ms * max(1, size)) / 1000
        self.ticket = Ticket(model.name, costs, hurried and size <= 1, arrived, allowed, lost, self._work.memory)

    def run(self, mapper: Mapper = map) -> tuple[Outcome, Prediction]:
        student, stages, envelope = self._students[self.ticket.choice], Stages(), self._order.envelope
        stages.seconds["queue"] = perf_counter() - self.ticket.arrived
        stages.start()
        prediction = self._work.predict(student, mapper, stages)
        if envelope:
            reply = open_inference.wrap(prediction, envelope, self._model, student)
        else:
            reply = Reply.of(200, *prediction.encode())
        remains = prediction.remains() if self._order.call.live else Remains()
        stages.lap("encode")
        return Outcome(reply, student, stages.seconds, remains), prediction
