"""The ranker: what the route, the CLI and Python all call."""

import secrets
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skydew.answers import Notice
from skydew.bundle import Bundle, StrPath
from skydew.errors import BundleError, InvalidValueError
from skydew.ranking.constraints import check_query, unmet_names
from skydew.ranking.explanation import Explainer
from skydew.ranking.features import FeatureSpec, Matrix
from skydew.ranking.page import Order, Page
from skydew.ranking.places import known_countries
from skydew.ranking.request import Query, RankRequest, User, parse
from skydew.ranking.response import Ranked, RankResponse
from skydew.ranking.shortlist import Shortlist
from skydew.runtime import Graph
from skydew.stages import Stages
from skydew.validation import validated

REFERENCE_CANDIDATES = 500
# The graph computes in float32, which cannot tell two prices a cent apart.
_TIE_BREAK = 1e-4


class Scored(NamedTuple):
    shortlist: Shortlist
    matrix: Matrix
    scores: NDArray[np.float64]
    warnings: list[Notice]


class Ranking(NamedTuple):
    """An answer, with what the journal and the drift metrics need of its making."""

    answer: RankResponse
    scored: Scored | None = None
    """None for a search with no candidates."""
    order: Order = np.empty(0, np.intp)
    """All rows of the shortlist, even those past `top_k`."""


def _by_id(ids: list[str]) -> list[int]:
    """Computing in this order makes even the rounding independent of the request's order."""
    order = sorted(range(len(ids)), key=ids.__getitem__)
    if len(set(ids)) < len(ids):
        first, second = next((a, b) for a, b in pairwise(order) if ids[a] == ids[b])
        raise InvalidValueError(f"candidates[{second}].id: duplicate of candidates[{first}], {ids[first]!r:.60}")
    return order


def _probabilities(scored: Scored) -> NDArray[np.float64]:
    rows, probabilities = scored.shortlist.contenders, np.zeros(len(scored.scores))
    odds = np.exp(scored.scores[rows] - scored.scores[rows].max())
    probabilities[rows] = odds / odds.sum()
    return probabilities


class Ranker:
    """Orders flights. `load` and `rank` are public; one instance may serve many threads."""

    def __init__(self, bundle: Bundle) -> None:
        self.manifest, self.model = bundle.manifest, bundle.model
        self.spec = validated(FeatureSpec, self.manifest.features, "the manifest's features", BundleError)
        # Always on the CPU: the graph takes less time than a copy to a GPU would.
        self.graph = Graph(bundle.graphs())
        self._explainer = Explainer(self.spec, self.infer)
        known_countries()

    @classmethod
    def load(cls, bundle: StrPath | None = None) -> Self:
        """Load a bundle's folder, or the default ranker."""
        return cls(Bundle.of_task("ranker", bundle))

    def rank(self, request: RankRequest | Mapping[str, Any] | bytes) -> RankResponse:
        """Rank a `/rank` request: a model, a dict or JSON."""
        return self.order(parse(request, RankRequest)).answer

    def order(self, request: RankRequest, stages: Stages | None = None, temperature: float | None = None) -> Ranking:
        """Rank a request that `parse` has checked. With a `temperature`, the order is drawn."""
        query, user = request.query or Query(), request.user or User()
        search_id = request.search_id if request.search_id or request.search_id == 0 else secrets.token_hex(12)
        if not request.candidates:
            check_query(query)
            return Ranking(RankResponse(self.model, [], [], search_id))
        numbers = _by_id([f"{each.id}" for each in request.candidates])
        shortlist = Shortlist([request.candidates[number] for number in numbers], query, user, numbers)
        scored, page = self.score(shortlist, stages), Page(shortlist, request.diversity)
        order = (
            page.drawn(scored.scores, temperature, np.random.default_rng())
            if temperature
            else page.order(scored.scores)
        )
        best, candidates = order[: int(request.top_k or len(order))], shortlist.candidates
        columns: list[Any] = [
            [candidates[row].id for row in best.tolist()],
            scored.scores[best].tolist(),
            _probabilities(scored)[best].tolist(),
            [[*unmet_names(code)] for code in shortlist.unmet[best].tolist()],
        ]
        if request.explain:
            columns.append(self._explanations(scored, best))
        return Ranking(RankResponse(self.model, scored.warnings, list(map(Ranked, *columns)), search_id), scored, order)

    def score(self, shortlist: Shortlist, stages: Stages | None = None) -> Scored:
        matrix, warnings = self.spec.matrix(shortlist)
        if stages:
            stages.lap("decode")
        scores, offers = self.infer(matrix).astype(np.float64), shortlist.offers
        if offers is not None and self.spec.flights:
            scores -= _TIE_BREAK * (np.log(offers.price) - np.log(offers.price[shortlist.contenders].min()))
        if stages:
            stages.lap("infer")
        return Scored(shortlist, matrix, scores, (offers.warnings if offers else []) + warnings)

    def infer(self, matrix: Matrix) -> NDArray[np.float32]:
        return self.graph.run(features=matrix)[0]

    def _explanations(self, scored: Scored, rows: Order) -> list[dict[str, float]]:
        parts = self._explainer.parts(scored.matrix[rows], scored.matrix[scored.shortlist.contenders])
        tie_break = scored.scores[rows] - sum(parts.values())
        parts["price" if self.spec.flights else "base"] += tie_break
        return [dict(zip(parts, row, strict=True)) for row in np.transpose(list(parts.values())).tolist()]
