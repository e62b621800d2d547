"""Offers and searches for the tests of ranking."""

from hypothesis import strategies as st

from skydew.ranking.candidates.shortlist import Shortlist
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.page.ordering import Page
from skydew.ranking.request import Diversity, Query, RankRequest, User, parse
from skydew.ranking.sample import sample_search

searches = st.builds(sample_search, st.integers(2, 40), st.integers(0, 10_000))


def offer(**fields):
    outbound = {"departure": "2027-01-07T08:20", "arrival": "2027-01-07T12:50"}
    return {"id": "a", "origin": "PEK", "destination": "NRT", "price": 100, "outbound": outbound} | fields


def flight(name, hour=8, **fields):
    """A flight that states everything. Fields of a leg go to its outbound, and None takes one out."""
    leg = {"departure": f"2027-01-07T{hour:02}:20", "duration_minutes": 210, "stops": 0, "carrier": "CA"}
    leg |= {key: fields.pop(key) for key in (*leg, "operating_carrier") if key in fields}
    return offer(id=name, outbound=leg, **fields)


def order(ranker, request):
    return [each.id for each in ranker.rank(request).ranking]


def page_of(offers, **caps):
    candidates = parse({"candidates": offers}, RankRequest).candidates
    return Page(Shortlist(CandidateTable.of(candidates), Query(max_price=500), User()), Diversity(**caps))
