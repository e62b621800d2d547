"""A ranker, as it is served."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec
import numpy as np

from skydew.bundle import Bundle, Size
from skydew.detection.imagery.image import Mapper
from skydew.errors import InvalidValueError, SkydewError
from skydew.ranking.ranker import REFERENCE_CANDIDATES, Ranker
from skydew.ranking.request import RankRequest, parse
from skydew.ranking.response import RankResponse
from skydew.ranking.sample import sample_search
from skydew.runtime import Graph
from skydew.service.served.model import SMALL_BODY, Call, Prediction, ServedModel, Tensors, TensorSpec, Work
from skydew.stages import Stages

# Of parsed JSON, for each of its bytes. A list of zeros is the worst.
_PARSED_BYTES = 40
_COMPARED_ROWS = 10


class _Counted(msgspec.Struct):
    candidates: list[msgspec.Raw]


class _Who(msgspec.Struct):
    id: str | int | None = None


class _Asker(msgspec.Struct):
    user: _Who | None = None


@dataclass
class _Ranking(Prediction):
    answer: RankResponse

    def encode(self) -> tuple[str, bytes]:
        return "application/json", msgspec.json.encode(self.answer)

    def tensors(self) -> Tensors:
        rows = self.answer.ranking
        return {"ids": np.array([row.id for row in rows], object), "scores": np.array([row.score for row in rows])}

    def notices(self) -> list[dict[str, Any]]:
        return [notice.to_dict() for notice in self.answer.warnings]


class ServedRanker(ServedModel):
    # Ranking is mostly Python, so a long list would hold the interpreter against every other request of its process.
    largest_step, largest_step_bytes = 2, SMALL_BODY
    input = TensorSpec("request", "BYTES", [1])
    outputs: ClassVar = [TensorSpec("ids", "BYTES", [-1]), TensorSpec("scores", "FP64", [-1])]

    def _load(self, bundle: Bundle) -> dict[Size, Graph]:
        self._ranker = Ranker(bundle)
        return {"standard": self._ranker.graph}

    def reference_body(self) -> bytes:
        return msgspec.json.encode(sample_search())

    def check(self, parameters: Mapping[str, Any]) -> None:
        if parameters:
            raise InvalidValueError(f"{next(iter(parameters)):.60}: unknown parameter; /rank takes all in its body")

    @staticmethod
    def prepares_quickly(call: Call, body: bytes) -> bool:
        return True

    @staticmethod
    def from_text(element: str) -> bytes:
        return element.encode()

    @staticmethod
    def route_key(body: bytes) -> str | None:
        with suppress(SkydewError):  # Ranking reports it.
            if (user := parse(body, _Asker).user) and user.id not in (None, ""):
                return str(user.id)
        return None

    def _refuse_above_limit(self, count: int) -> None:
        if count > self.settings.max_candidates:
            raise self.settings.past_limit("max_candidates", f"the request has {count:,} candidates", "send fewer")

    def prepare(self, call: Call, body: bytes) -> Work:
        def predict(_student: Size, _mapper: Mapper, stages: Stages) -> Prediction:
            if len(body) > SMALL_BODY:
                self._refuse_above_limit(len(parse(body, _Counted).candidates))
            request = parse(body, RankRequest)
            self._refuse_above_limit(len(request.candidates))
            return _Ranking(self._ranker.order(request, stages))

        self.check(call.parameters)
        # Each candidate has one `outbound`.
        size = max(body.count(b'"outbound"') / REFERENCE_CANDIDATES, len(body) / SMALL_BODY)
        return Work(size, predict, memory=_PARSED_BYTES * len(body))

    @staticmethod
    def agreement(live: Tensors, shadow: Tensors) -> float:
        """The mean overlap of the two top ones, the two top twos, and so on to ten."""
        ours, theirs = live["ids"][:_COMPARED_ROWS], shadow["ids"]
        overlaps = [len({*ours[:depth]} & {*theirs[:depth]}) / depth for depth in range(1, len(ours) + 1)]
        return float(np.mean(overlaps or 1))
