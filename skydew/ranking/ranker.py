"""The ranker: what the route, the CLI and Python all call."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from skydew.answers import Notice
from skydew.bundle import Bundle, StrPath
from skydew.errors import BundleError, InvalidValueError
from skydew.ranking.constraints import UNMET, broken, check_query
from skydew.ranking.features import FeatureSpec, Matrix
from skydew.ranking.offers import Offers
from skydew.ranking.places import known_places
from skydew.ranking.request import Candidate, Query, RankRequest, User, parse
from skydew.ranking.response import Ranked, RankResponse
from skydew.runtime import Graph
from skydew.stages import Stages
from skydew.validation import validated

REFERENCE_CANDIDATES = 500
# The graph computes in float32, which cannot tell two prices a cent apart.
_TIE_BREAK = 1e-4


def _by_id(ids: list[str]) -> list[int]:
    """Computing in this order makes even the rounding independent of the request's order."""
    order = sorted(range(len(ids)), key=ids.__getitem__)
    if len(set(ids)) < len(ids):
        first, second = next((a, b) for a, b in pairwise(order) if ids[a] == ids[b])
        raise InvalidValueError(f"candidates[{second}].id: duplicate of candidates[{first}], {ids[first]!r:.60}")
    return order


class Ranker:
    """Orders flights. `load` and `rank` are public; one instance may serve many threads."""

    def __init__(self, bundle: Bundle) -> None:
        self.manifest, self.model = bundle.manifest, bundle.model
        self.spec = validated(FeatureSpec, self.manifest.features, "the manifest's features", BundleError)
        # Always on the CPU: the graph takes less time than a copy to a GPU would.
        self.graph = Graph(bundle.graphs())
        known_places()

    @classmethod
    def load(cls, bundle: StrPath | None = None) -> Self:
        """Load a bundle's folder, or the default ranker."""
        return cls(Bundle.of_task("ranker", bundle))

    def rank(self, request: RankRequest | Mapping[str, Any] | bytes) -> RankResponse:
        """Rank a `/rank` request: a model, a dict or JSON."""
        return self.order(parse(request, RankRequest))

    def order(self, request: RankRequest, stages: Stages | None = None) -> RankResponse:
        """Rank a request that `parse` has checked."""
        query, user = request.query or Query(), request.user or User()
        check_query(query)
        if not request.candidates:
            return RankResponse(self.model, [], [])
        numbers = _by_id([each.id for each in request.candidates])
        candidates = [request.candidates[number] for number in numbers]
        offers = Offers(candidates, query, numbers)
        scores, warnings = self.score(candidates, query, user, offers, stages)
        unmet = broken(offers, query)
        odds = np.exp(scores - scores.max())
        best = np.lexsort((-scores, unmet > 0))[: request.top_k]
        ranking = map(
            Ranked,
            [candidates[row].id for row in best.tolist()],
            scores[best].tolist(),
            (odds[best] / odds.sum()).tolist(),
            [UNMET[code].copy() for code in unmet[best].tolist()],
        )
        return RankResponse(self.model, offers.warnings + warnings, list(ranking))

    def score(
        self,
        candidates: Sequence[Candidate],
        query: Query,
        user: User,
        offers: Offers | None,
        stages: Stages | None = None,
    ) -> tuple[NDArray[np.float64], list[Notice]]:
        matrix, warnings = self.spec.matrix(candidates, query, user, offers)
        if stages:
            stages.lap("decode")
        scores = self.infer(matrix).astype(np.float64)
        if offers is not None and self.spec.flights:
            scores -= _TIE_BREAK * (np.log(offers.price) - np.log(offers.price.min()))
        if stages:
            stages.lap("infer")
        return scores, warnings

    def infer(self, matrix: Matrix) -> NDArray[np.float32]:
        return self.graph.run(features=matrix)[0]
