"""A missing value is never better than a stated one."""

import copy

import numpy as np
import pytest

from skydew.bundle import Histogram
from skydew.ranking.candidates.shortlist import Shortlist
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.features.gaps import GapPenalties
from skydew.ranking.features.spec import FeatureSpec
from skydew.ranking.request import Query, RankRequest, User, parse
from skydew.ranking.sample import sample_search
from tests.skydew.ranking.flights import flight, order


def scores(ranker, offers, **more):
    return {row.id: row.score for row in ranker.rank({"candidates": offers} | more).ranking}


@pytest.mark.parametrize(
    ("leg", "fields"),
    [(leg, each) for leg in ("outbound", "inbound") for each in ("duration_minutes", "stops", "carrier", "hour")]
    + [("outbound", "duration_minutes stops"), ("inbound", "departure")],
)
def test_no_offer_gains_by_leaving_a_value_out(ranker, leg, fields):
    offers = sample_search(12, seed=1)["candidates"]
    for each in offers:
        each["outbound"]["duration_minutes"] = each["inbound"]["duration_minutes"]
        del each["outbound"]["arrival"]
    before = scores(ranker, offers)
    for row, offer in enumerate(copy.deepcopy(offers)):
        for field in fields.split():
            offer[leg] |= {"departure": offer[leg]["departure"][:10]} if field == "hour" else {field: None}
        after = scores(ranker, [*offers[:row], offer, *offers[row + 1 :]])
        assert after[offer["id"]] < before[offer["id"]]


def test_the_only_slow_connection_stays_last_without_its_duration_and_stops(ranker):
    nonstops = [flight(hour, hour, price=300) for hour in range(8, 12)]
    for fields in ({"duration_minutes": 1100, "stops": 2}, {"duration_minutes": None, "stops": None}):
        assert order(ranker, {"candidates": [*nonstops, flight("slow", price=200, **fields)]})[-1] == "slow"


@pytest.mark.parametrize("field", ["duration_minutes", "stops", "carrier"])
def test_a_bargain_that_lacks_one_detail_is_not_buried(ranker, field):
    offers = [flight("bargain", **{field: None}), flight("dear", 9, price=900)]
    assert order(ranker, {"candidates": offers}) == ["bargain", "dear"]


def test_an_offer_that_may_break_the_query_follows_those_that_surely_meet_it(ranker):
    offers = [flight("bargain", stops=None), flight("dear", 9, price=900)]
    rows = ranker.rank({"query": {"max_stops": 0}, "candidates": offers, "explain": True}).ranking
    assert [(row.id, row.unmet, "missing" in row.explanation) for row in rows] == [
        ("dear", [], False),
        ("bargain", [], True),
    ]
    assert sum(rows[1].explanation.values()) == pytest.approx(rows[1].score)


def test_what_no_offer_states_costs_nothing(ranker):
    offers = [flight(hour, hour, stops=None, carrier=None) for hour in (8, 9)]
    assert not any("missing" in row.explanation for row in ranker.rank({"candidates": offers, "explain": True}).ranking)


def linear_scores(spec, weights, offers, trained=None):
    """A user's model, as a weighted sum of its columns."""
    table = CandidateTable.of(parse({"candidates": offers}, RankRequest).candidates)
    shortlist = Shortlist(table, Query(), User(), False)
    matrix = spec.matrix(shortlist)[0]

    def infer(rows):
        return np.nan_to_num(rows) @ np.array(weights)

    penalties = GapPenalties(spec, trained, infer).of(shortlist, matrix, infer(matrix))
    return infer(matrix) + (0 if penalties is None else penalties)


@pytest.mark.parametrize("is_cost", [True, False])
def test_a_missing_fee_is_not_a_fee_of_nothing_unless_that_is_what_the_model_learnt(is_cost):
    known, fee = ["known.candidate.fee"], ["extra.candidate.fee"]
    context, costs = (known, fee) if is_cost else (known + fee, [])
    spec = FeatureSpec(flights=False, context=context, costs=costs, categories={}, extras={"candidate.fee": "number"})
    offers = [{"id": number, "features": {"fee": fee}} for number, fee in enumerate([10, 40, None])]
    assert linear_scores(spec, [0, -1], offers).argmin() == 2
    mostly_absent = {"candidate.features.fee": Histogram(edges=[], shares=[0.9, 0, 0.1])}
    assert linear_scores(spec, [0, -1], offers, mostly_absent).argmin() == (2 if is_cost else 1)


def test_an_imported_model_does_not_take_missing_stops_for_none():
    name = "candidate.outbound.stops"
    spec = FeatureSpec(
        flights=False, imported=True, context=[f"raw.{name}"], costs=[], categories={}, extras={name: "number"}
    )
    offers = [flight(number, stops=stops) for number, stops in enumerate([0, 2, None])]
    assert linear_scores(spec, [-1], offers).argsort().tolist() == [2, 1, 0]
