"""Times, and the durations that follow from them."""

import json
import random
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from skydew.errors import InvalidValueError
from skydew.ranking.candidates.offers import Offers
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.places.gazetteer import place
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


def departures(texts, origins):
    offers = [
        offer(id=row, origin=origin, outbound={"departure": text})
        for row, (text, origin) in enumerate(zip(texts, origins, strict=True))
    ]
    table = CandidateTable.of(parse({"candidates": offers}, RankRequest).candidates)
    local = Offers(table, Query()).outbound.departure.local.tolist()
    return [datetime(1970, 1, 1) + timedelta(seconds=round(60 * minutes)) for minutes in local]


def test_plain_times_are_read_as_python_reads_them():
    rng = random.Random(0)
    moments = [datetime(1970, 1, 1) + timedelta(seconds=rng.randrange(230 * 365 * 86_400)) for _ in range(200)]
    moments += [datetime(1970, 1, 1), datetime(2000, 2, 29), datetime(2199, 12, 31, 23, 59, 59)]
    for lengths in ([10], [16], [19], [10, 16, 19]):
        texts = [moment.isoformat()[: rng.choice(lengths)] for moment in moments]
        assert departures(texts, ["PEK"] * len(texts)) == list(map(datetime.fromisoformat, texts))


@pytest.mark.parametrize("days", [2, 60])
@pytest.mark.parametrize("offsets", [[0], [-570, 0, 345, 840]])
@pytest.mark.parametrize("timespec", ["minutes", "milliseconds"])
def test_times_with_offsets_are_put_on_their_airports_clocks(days, offsets, timespec):
    rng, count = random.Random(0), 200
    # European clocks change in the first night.
    start = datetime(2027, 3, 27, 12, tzinfo=UTC)
    zones = [timezone(timedelta(minutes=rng.choice(offsets))) for _ in range(count)]
    moments = [(start + timedelta(minutes=rng.randrange(days * 1440))).astimezone(zone) for zone in zones]
    origins = rng.choices(["LHR", "JFK", "KTM", "SYD", "QQ1"], k=count)
    texts = [moment.isoformat(timespec=timespec) for moment in moments]
    if offsets == [0]:
        texts = [text.replace("+00:00", "Z") for text in texts]
    expected = [
        (moment.astimezone(ZoneInfo(zone)) if (zone := place(origin).zone) else moment).replace(tzinfo=None)
        for moment, origin in zip(moments, origins, strict=True)
    ]
    assert departures(texts, origins) == expected


@pytest.mark.parametrize("suffix", ["", ":00", "+08:00"])
@pytest.mark.parametrize(
    "bad",
    [
        "2027-02-30T10:00",
        "2100-02-29T10:00",
        "2027-13-01T10:00",
        "2027-01-00T10:00",
        "2027-01-07T25:00",
        "2027+01+07T10:00",
    ],
)
def test_a_time_that_does_not_exist_is_refused_in_a_long_list(ranker, bad, suffix):
    """NumPy's cast of over 500 texts crashes the process on such a time."""
    offers = [offer(id=row, outbound={"departure": "2027-01-07T08:20" + suffix}) for row in range(600)]
    offers[7]["outbound"] = {"departure": bad + suffix}
    for request in ({"candidates": offers}, json.dumps({"candidates": offers}).encode()):
        with pytest.raises(InvalidValueError, match=r"candidates\[7\].outbound.departure: .* is not a date or time"):
            ranker.rank(request)


def test_a_time_that_starts_with_a_null_byte_is_refused(ranker):
    with pytest.raises(InvalidValueError, match=r"candidates\[0\].outbound.departure: .* is not a date or time"):
        ranker.rank({"candidates": [offer(outbound={"departure": "\0"})]})
