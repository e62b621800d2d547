"""A ranker, as it is served."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Self

import msgspec
import numpy as np

from skydew.bundle import Bundle, Size
from skydew.detection.imagery.image import Mapper
from skydew.errors import SkydewError
from skydew.ranking.candidates.aligned import TabledRequest
from skydew.ranking.features.distribution import Watched
from skydew.ranking.journal import search_entry
from skydew.ranking.page.ordering import PAGE_VERSION
from skydew.ranking.ranker import REFERENCE_CANDIDATES, Ranker, read_request
from skydew.ranking.request import RankRequest, parse
from skydew.ranking.search_log import Served
from skydew.runtime import Graph
from skydew.service.request import SMALL_BODY, Request
from skydew.service.result import Result, Tensors
from skydew.service.served.model import ServedModel, TensorSpec
from skydew.service.served.routing import Routing
from skydew.service.task import Task
from skydew.stages import Stages

# The memory that parsed JSON takes, for each of its bytes. A list of zeros is the worst.
_PARSED_BYTES = 40
_COMPARED_ROWS = 10


class _OnlyCandidates(msgspec.Struct):
    candidates: list[msgspec.Raw]


class _UserId(msgspec.Struct):
    id: str | int | None = None


class _OnlyUser(msgspec.Struct):
    user: _UserId | None = None


class ServedRanker(ServedModel):
    """Answers `POST /rank`. The reference request has 500 candidates."""

    kind = "ranker"
    endpoint = "rank"
    body_limit_setting = "max_rank_bytes"
    # Ranking is mostly Python, so a long list would hold the interpreter against every other request of its front.
    largest_front_units = 2
    outputs = (TensorSpec("ids", "BYTES", [-1]), TensorSpec("scores", "FP64", [-1]))
    _shares: dict[str, float] | None = None
    _salt = ""
    _place_groups: Mapping[str, Sequence[str]] = {}

    def load(self, bundle: Bundle) -> dict[Size, Graph]:
        self._ranker = Ranker(bundle)
        self._inputs = Watched(self._ranker.spec, bundle.manifest.distribution)
        self.watched = self._inputs.trained
        return {"standard": self._ranker.graph}

    def deployed(self, routing: Routing, place_groups: Mapping[str, Sequence[str]]) -> Self:
        model = copy(self)
        model._shares = routing.shares(self.kind)
        model._salt = routing.of(self.kind).salt or ""
        model._place_groups = place_groups
        return model

    def reference_body(self) -> bytes:
        return msgspec.json.encode(self._ranker.reference_request())

    def prepare(self, request: Request) -> Task:
        def compute(_size: Size, _mapper: Mapper, stages: Stages) -> Result:
            return self._rank(request, stages)

        self.check_parameters(request.parameters)
        body = request.body
        units = max(self._estimate_candidates(body) / REFERENCE_CANDIDATES, len(body) / SMALL_BODY)
        return Task(compute, units, memory=_PARSED_BYTES * len(body), holds_interpreter=True)

    def _estimate_candidates(self, body: bytes) -> int:
        """Count a key that each candidate has once, which is much quicker than parsing."""
        if self._ranker.spec.flights:
            return body.count(b'"outbound"')
        # The user may have an id too.
        return body.count(b'"id"') - body.count(b'"user"')

    def _rank(self, request: Request, stages: Stages) -> Result:
        settings = self.settings
        share, temperature = settings.explore_share, settings.explore_temperature
        ranking = self._ranker.order(
            self._parse(request.body),
            stages,
            temperature,
            explore_share=0 if request.is_shadow else share,
            place_groups=self._place_groups,
        )
        answer = ranking.answer
        result = Result(msgspec.json.encode(answer), warnings=answer.warnings)
        if request.wants_tensors:
            result.tensors = {
                "ids": np.array([str(row.id) for row in answer.ranking], object),
                "scores": np.array([row.score for row in answer.ranking]),
            }
        if ranking.scored is not None and not request.is_shadow:
            result.bins = self._inputs.bins(ranking.scored.shortlist, ranking.scored.matrix)
            if settings.journal:
                shares = self._shares if request.model_name is None else None
                served = Served(
                    self.name, self.manifest.version, share, temperature, answer.explored, shares, PAGE_VERSION
                )
                secret = settings.journal_secret.get_secret_value() if settings.journal_secret else None
                salt = self._salt if shares else None
                result.journal = search_entry(ranking, request.body, served, secret, request.route_key, salt)
        return result

    def _parse(self, body: bytes) -> RankRequest | TabledRequest:
        """Parse a search. A large one is counted first, which builds none of its candidates."""
        if len(body) > SMALL_BODY:
            self._check_count(len(parse(body, _OnlyCandidates).candidates))
        search = read_request(body)
        self._check_count(len(search.candidates))
        return search

    def _check_count(self, count: int) -> None:
        if count > self.settings.max_candidates:
            raise self.settings.past_limit("max_candidates", f"the request has {count:,} candidates", "send fewer")

    @staticmethod
    def route_key(body: bytes) -> str | None:
        with suppress(SkydewError):  # Ranking reports it.
            if (user := parse(body, _OnlyUser).user) and user.id not in (None, ""):
                return str(user.id)
        return None

    @staticmethod
    def agreement(live: Tensors, shadow: Tensors) -> float:
        """Give the mean overlap of the two top ones, the two top twos, and so on to ten."""
        ours, theirs = live["ids"][:_COMPARED_ROWS], shadow["ids"]
        overlaps = [len({*ours[:depth]} & {*theirs[:depth]}) / depth for depth in range(1, len(ours) + 1)]
        return float(np.mean(overlaps or 1))
