"""Durations from local times."""

import pytest

from skydew.ranking.candidates.offers import Offers
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.request import Query, RankRequest, parse
from tests.skydew.ranking.flights import offer


@pytest.mark.parametrize(
    ("origin", "destination", "leg", "minutes"),
    [
        ("PEK", "NRT", {"departure": "2027-01-07T08:20", "arrival": "2027-01-07T12:50"}, 210),
        ("AKL", "HNL", {"departure": "2027-01-07T10:00", "arrival": "2027-01-06T19:45"}, 525),
        ("JFK", "LHR", {"departure": "2027-03-27T20:00", "arrival": "2027-03-28T08:00"}, 420),
        ("JFK", "LHR", {"departure": "2027-03-20T20:00", "arrival": "2027-03-21T08:00"}, 480),
        ("QQ1", "QQ2", {"departure": "2027-01-07T08:00+02:00", "arrival": "2027-01-07T08:00Z"}, 120),
        ("PEK", "NRT", {"departure": "2027-01-07T08:20", "arrival": "2027-01-07T12:50", "duration_minutes": 99}, 99),
    ],
)
def test_durations_follow_time_zones(origin, destination, leg, minutes):
    request = parse({"candidates": [offer(origin=origin, destination=destination, outbound=leg)]}, RankRequest)
    assert Offers(CandidateTable.of(request.candidates), Query()).outbound.minutes.tolist() == [minutes]


def test_a_legs_own_airports_give_its_time_zones():
    leg = {
        "inbound": {
            "departure": "2027-01-11T10:00",
            "arrival": "2027-01-11T12:00",
            "origin": "BKK",
            "destination": "SIN",
        }
    }
    table = CandidateTable.of(parse({"candidates": [offer(**leg)]}, RankRequest).candidates)
    assert Offers(table, Query()).inbound.minutes == [60]
