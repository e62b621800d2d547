"""A ranker, as it is served."""

import codecs
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec
import numpy as np

from skydew.bundle import Bundle, Size
from skydew.detection.imagery.image import Mapper
from skydew.errors import InvalidValueError, SkydewError
from skydew.ranking.distribution import Watched
from skydew.ranking.journal import SearchLine
from skydew.ranking.ranker import REFERENCE_CANDIDATES, Ranker, Ranking
from skydew.ranking.request import RankRequest, parse
from skydew.ranking.sample import sample_search
from skydew.ranking.search_log import Served
from skydew.runtime import Graph
from skydew.service.served.model import SMALL_BODY, Call, Prediction, Remains, ServedModel, Tensors, TensorSpec, Work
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
    ranking: Ranking
    body: bytes
    watched: Watched
    served: Served | None
    """None without a journal."""

    def encode(self) -> tuple[str, bytes]:
        return "application/json", msgspec.json.encode(self.ranking.answer)

    def tensors(self) -> Tensors:
        rows = self.ranking.answer.ranking
        ids = np.array([str(row.id) for row in rows], object)
        return {"ids": ids, "scores": np.array([row.score for row in rows])}

    def remains(self) -> Remains:
        answer, scored, order, *_ = self.ranking
        if scored is None:
            return Remains()
        bins = self.watched.bins(scored.shortlist, scored.matrix)
        if self.served is None:
            return Remains(bins=bins)
        # The request is kept as it came: JSON has line breaks only between its values.
        body = self.body.removeprefix(codecs.BOM_UTF8)
        request = msgspec.Raw(b" ".join(body.splitlines()) if b"\n" in body else body)
        places = np.array(scored.shortlist.numbers)[order].tolist()
        line = SearchLine(answer.search_id, time.time(), self.served, places, scored.scores[order].tolist(), request)
        return Remains(msgspec.json.Encoder().encode_lines([line]), bins)

    def notices(self) -> list[dict[str, Any]]:
        return [notice.to_dict() for notice in self.ranking.answer.warnings]


class ServedRanker(ServedModel):
    # Ranking is mostly Python, so a long list would hold the interpreter against every other request of its process.
    largest_step, largest_step_bytes = 2, SMALL_BODY
    input = TensorSpec("request", "BYTES", [1])
    outputs: ClassVar = [TensorSpec("ids", "BYTES", [-1]), TensorSpec("scores", "FP64", [-1])]

    def _load(self, bundle: Bundle) -> dict[Size, Graph]:
        self._ranker = Ranker(bundle)
        self._watched = Watched(self._ranker.spec, bundle.manifest.distribution)
        self.watched = self._watched.trained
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
            share, temperature = self.settings.explore_share, self.settings.explore_temperature
            drawn = call.live and random.random() < share
            ranking = self._ranker.order(request, stages, temperature if drawn else None)
            served = Served(self.name, self.manifest.version, share, temperature, drawn)
            return _Ranking(ranking, body, self._watched, served if self.settings.journal else None)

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
