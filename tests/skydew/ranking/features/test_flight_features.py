"""The features of flights."""

import pytest

from skydew.ranking.features.flights import FLIGHT_CONTEXT, FLIGHT_COSTS, flight_features
from skydew.ranking.request import RankRequest, parse
from skydew.ranking.sample import sample_search
from tests.skydew.ranking.flights import flight


def test_every_column_that_a_bundle_may_name_is_made(ranker):
    shortlist = ranker.order(parse(sample_search(50), RankRequest)).scored.shortlist
    blocks = flight_features(shortlist, shortlist.offers, {}, {})
    made = {name for names in blocks for name in ([names] if isinstance(names, str) else names)}
    assert made >= {*FLIGHT_CONTEXT, *FLIGHT_COSTS}


@pytest.mark.parametrize(
    ("out", "back", "first", "changes", "preferred"),
    [
        ("CA", "ca", "CA", 0, False),
        (["CA", "NH", "CA"], ["KE", "NH"], "CA", 2, True),
        (None, ["NH", "KE"], "NH", 1, True),
        ([], None, None, 0, False),
    ],
)
def test_an_offers_carriers_are_those_of_both_directions(ranker, out, back, first, changes, preferred):
    inbound = {"departure": "2027-01-11T10:00", "carrier": back}
    offers = [flight("a", carrier=out, inbound=inbound), flight("b", carrier=["MU", "CZ"])]
    request = parse({"candidates": offers, "user": {"preferred_carriers": ["KE"]}}, RankRequest)
    row = dict(zip(ranker.spec.columns, ranker.order(request).scored.matrix[0], strict=True))
    assert [None, *ranker.spec.categories["carrier"]][int(row["carrier#"])] == first
    assert (row["carrier.known"], row["carrier.changes"]) == (first is not None, changes)
    assert row["user.prefers_carrier"] == preferred
