"""The ranker: what the route, the CLI and Python all call."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skydew.answers import Notice
from skydew.bundle import Bundle, StrPath
from skydew.errors import BundleError
from skydew.ranking.candidates.aligned import TabledRequest, read_aligned
from skydew.ranking.candidates.codes import unknown_codes
from skydew.ranking.candidates.constraints import check_query, needing_flights, unmet_names
from skydew.ranking.candidates.offers import listing
from skydew.ranking.candidates.prices import inverted_rates
from skydew.ranking.candidates.shortlist import Shortlist
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.columns import Column, picked
from skydew.ranking.features.gaps import GapPenalties
from skydew.ranking.features.spec import FeatureSpec, Matrix
from skydew.ranking.kinds import search_kind
from skydew.ranking.page.explanation import Explainer
from skydew.ranking.page.exploration import gumbel_noise, is_explored
from skydew.ranking.page.ordering import Arrangement, Order, Page
from skydew.ranking.page.relaxations import FEW_FLIGHTS, relaxations
from skydew.ranking.places.gazetteer import known_regions
from skydew.ranking.places.groups import PlaceGroups, groups_named, with_members
from skydew.ranking.request import Diversity, Query, RankRequest, SearchKind, User, parse
from skydew.ranking.response import Ranked, RankResponse
from skydew.ranking.sample import sample_search, with_sample_features
from skydew.runtime import Graph
from skydew.stages import Stages
from skydew.validation import validated

REFERENCE_CANDIDATES = 500
# The graph computes in float32, which cannot tell two prices a cent apart.
_TIE_BREAK = 1e-4


class ScoredShortlist(NamedTuple):
    """A search's candidates with their features and scores."""

    shortlist: Shortlist
    matrix: Matrix
    scores: Column
    """The model's scores, without boosts."""
    warnings: list[Notice]
    penalties: Column | None = None
    """The part of the scores that offers lose for missing values, if any does."""


class Ranking(NamedTuple):
    """An answer, with what the journal and the drift metrics need of its making."""

    answer: RankResponse
    scored: ScoredShortlist | None = None
    """This is None for a search with no candidates."""
    order: Order = np.empty(0, np.intp)
    """All rows of the shortlist, even those past `top_k`."""
    place_groups: dict[str, list[str]] | None = None
    """The groups that the query named."""
    may_be_journalled: bool = False
    kind: SearchKind = "fuzzy"


def _probabilities(scores: Column, contenders: Order) -> Column:
    """Give the softmax of the contenders' scores, and 0 for the other offers."""
    odds = scores[contenders]
    odds = np.exp(odds - np.maximum.reduce(odds))
    probabilities = np.zeros(len(scores))
    probabilities[contenders] = odds / np.add.reduce(odds)
    return probabilities


def _not_applied(shortlist: Shortlist, diversity: Diversity | None) -> list[Notice]:
    """Warn of the constraints and caps that cannot be applied, because the candidates are not flights."""
    names = [f"query.{name}" for name in needing_flights(shortlist.query)]
    if shortlist.prices is None and shortlist.query.max_price is not None:
        names.append("query.max_price")
    if diversity and diversity != Diversity():
        names.append("diversity")
    message = f"not every offer has origin, destination, price and outbound, so {listing(names)} cannot be applied"
    return [Notice("not_applied", message)] if names else []


def read_request(request: RankRequest | Mapping[str, Any] | bytes) -> RankRequest | TabledRequest:
    """Check a `/rank` request, in the quickest way that its spelling allows."""
    tabled = read_aligned(request) if isinstance(request, bytes) else None
    return tabled or parse(request, RankRequest)


class Ranker:
    """Orders flights. `load` and `rank` are public; one instance may serve many threads."""

    def __init__(self, bundle: Bundle) -> None:
        self.manifest = bundle.manifest
        self.model = bundle.model
        self.spec = validated(FeatureSpec, self.manifest.features, "the manifest's features", BundleError)
        # Always on the CPU: the graph takes less time than a copy to a GPU would.
        self.graph = Graph(bundle.graphs())
        self._explainer = Explainer(self.spec, self.infer)
        self._gaps = GapPenalties(self.spec, self.manifest.distribution, self.infer)
        known_regions()  # Loads the airports, so that the first request need not.

    @classmethod
    def load(cls, bundle: StrPath | None = None) -> Self:
        """Load a bundle's folder, or the default ranker."""
        return cls(Bundle.of_task("ranker", bundle))

    def rank(
        self, request: RankRequest | Mapping[str, Any] | bytes, place_groups: PlaceGroups | None = None
    ) -> RankResponse:
        """Rank a `/rank` request: a model, a dict or JSON. `place_groups` are names that its query may use."""
        answer = self.order(read_request(request), place_groups=place_groups).answer
        for row in answer.ranking:
            row.unmet = row.unmet.copy()
        return answer

    def reference_request(self) -> dict[str, Any]:
        """Make the request that the latency budget is for, with the features that this bundle reads."""
        return with_sample_features(sample_search(REFERENCE_CANDIDATES), self.spec)

    def order(
        self,
        request: RankRequest | TabledRequest,
        stages: Stages | None = None,
        temperature: float | None = None,
        *,
        explore_share: float = 1.0,
        place_groups: PlaceGroups | None = None,
    ) -> Ranking:
        """Rank a request that `read_request` or `parse` has checked.

        With a `temperature`, `explore_share` of the searches get a randomised order. Rows that break the same
        constraints share one list `unmet`.
        """
        if isinstance(request, TabledRequest):
            request, table = request
        else:
            table = CandidateTable.sorted_by_id(request.candidates)
        query = request.query or Query()
        search_id = request.search_id
        if search_id is None or search_id == "":
            search_id = os.urandom(12).hex()
        groups = groups_named(query, place_groups) if place_groups else {}
        query = with_members(query, groups)
        kind = search_kind(query, request.kind)
        if not table.count:
            check_query(query)
            return Ranking(RankResponse(self.model, [], [], search_id), kind=kind)
        shortlist = Shortlist(table, query, request.user or User(), self.spec.flights)
        scored = self.score(shortlist, stages)

        page = Page(shortlist, request.diversity, request.rules)
        explored = bool(temperature) and is_explored(search_id, explore_share)
        noise = None
        if temperature and explored:
            noise = temperature * gumbel_noise(search_id, map(str, table.ids))
        arranged = page.arrange(scored.scores, noise)

        rows = self._rows(scored, page, arranged, int(request.top_k or table.count), bool(request.explain))
        warnings = self._input_warnings(shortlist, request.diversity) + scored.warnings
        warnings += page.warnings + page.broken_promises(arranged.order)
        answer = RankResponse(self.model, warnings, rows, search_id, explored, places=shortlist.places.meanings)
        if len(shortlist.meeting) < len(shortlist) and page.flights_meeting_query() < FEW_FLIGHTS:
            missing = page.nearest_first(scored.scores)[len(shortlist.meeting) :]
            answer.relaxations, answer.joint_relaxation = relaxations(shortlist, missing)
        return Ranking(answer, scored, arranged.order, groups or None, request.journal is not False, kind)

    def score(self, shortlist: Shortlist, stages: Stages | None = None) -> ScoredShortlist:
        """Compute the candidates' features and scores. Of two flights that score alike, the cheaper is put ahead."""
        matrix, warnings = self.spec.matrix(shortlist)
        if stages:
            stages.lap("decode")
        scores = self.infer(matrix).astype(np.float64)
        penalties = self._gaps.of(shortlist, matrix, scores)
        if penalties is not None:
            scores += penalties
        offers = shortlist.offers
        if offers is not None and self.spec.flights:
            scores -= _TIE_BREAK * (offers.log_price - np.minimum.reduce(offers.log_price[shortlist.contenders]))
        if stages:
            stages.lap("infer")
        return ScoredShortlist(shortlist, matrix, scores, warnings, penalties)

    def infer(self, matrix: Matrix) -> NDArray[np.float32]:
        """Run the graph on a feature matrix, and give one score for each row."""
        return self.graph.run(features=matrix)[0]

    def _input_warnings(self, shortlist: Shortlist, diversity: Diversity | None) -> list[Notice]:
        offers, query, user = shortlist.offers, shortlist.query, shortlist.user
        if offers is None:
            warnings = _not_applied(shortlist, diversity)
        else:
            warnings = shortlist.places.warnings + offers.warnings
            if self.spec.flights:
                warnings += unknown_codes(offers, query, user, self.spec.categories)
        if shortlist.prices is not None:
            warnings += inverted_rates(shortlist.table, query, user)
        return warnings

    def _rows(
        self, scored: ScoredShortlist, page: Page, arranged: Arrangement, count: int, explain: bool
    ) -> list[Ranked]:
        shortlist = scored.shortlist
        best = arranged.order[:count]
        scores = page.boosted(scored.scores)
        listed = best.tolist()
        ids = shortlist.table.ids
        codes = shortlist.unmet[best].tolist()
        names = {code: list(unmet_names(code)) for code in set(codes)}
        unmet = map(names.__getitem__, codes)
        probabilities = _probabilities(scores, shortlist.contenders)[best].tolist()
        rows = list(map(Ranked, picked(ids, listed), scores[best].tolist(), probabilities, unmet))
        if explain:
            for row, explanation in zip(rows, self._explanations(scored, best, page.boosts), strict=True):
                row.explanation = explanation
        if arranged.moves or arranged.same_as:
            for row, number in zip(rows, listed, strict=True):
                row.moved_by = arranged.moves.get(number)
                if number in arranged.same_as:
                    row.same_as = ids[arranged.same_as[number]]
        return rows

    def _explanations(self, scored: ScoredShortlist, rows: Order, boosts: Column | None) -> list[dict[str, float]]:
        parts = self._explainer.parts(scored.matrix[rows], scored.matrix[scored.shortlist.contenders])
        if scored.penalties is not None:
            parts["missing"] = scored.penalties[rows]
        tie_break = scored.scores[rows] - sum(parts.values())
        parts["price" if self.spec.flights else "base"] += tie_break
        if boosts is not None:
            parts["boost"] = boosts[rows]
        explanations = [dict(zip(parts, row, strict=True)) for row in np.transpose(list(parts.values())).tolist()]
        for each in explanations:
            if each.get("missing") == 0:
                del each["missing"]
        return explanations
