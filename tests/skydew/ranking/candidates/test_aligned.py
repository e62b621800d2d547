"""Offers that are read straight into columns get the answers and the errors of those that are parsed as objects."""

import json
import random

import pytest

from skydew import SkydewError
from skydew.ranking.candidates import aligned
from skydew.ranking.candidates.aligned import read_aligned
from skydew.ranking.request import RankRequest, parse
from skydew.ranking.sample import sample_search

STYLES = [{"separators": (",", ":")}, {}, {"indent": 2}]
DAMAGE = [
    *(bytes([each]) for each in b'",{}[]:\\ \n\0\xff09-+.aZ'),
    *(b"", b"null", b"1,2", b'"id":1,', b'"inbound":{},', b"\\u0041", b'"candidates":[],'),
]


@pytest.fixture(autouse=True)
def short_lists_too(monkeypatch):
    monkeypatch.setattr(aligned, "_FEWEST_BYTES", 1)


def search(change=lambda offer, row: None, count=12):
    request = sample_search(count) | {"search_id": "s"}
    for row, offer in enumerate(request["candidates"]):
        change(offer, row)
    return request


def outcome(rank):
    try:
        return rank().to_dict()
    except SkydewError as error:
        return type(error), str(error)


def assert_both_ways_agree(ranker, body):
    as_objects = outcome(lambda: ranker.order(parse(body, RankRequest)).answer)
    assert outcome(lambda: ranker.rank(body)) == as_objects, body


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    "change",
    [
        lambda offer, row: None,
        lambda offer, row: offer.update(id=row * 37 if row % 2 else f"x{row}"),
        lambda offer, row: offer.update(price=f"{offer['price'] / 7:.2f}", currency="CNY"),
        lambda offer, row: offer.update(inbound=None),
        lambda offer, row: offer.update(inbound={"departure": None, "stops": None}),
        lambda offer, row: offer.update(features={"Fee": None if row % 3 else row / 2, "cabin": "x" * row}),
        lambda offer, row: offer.update(destination="QQ1" if row == 5 else offer["destination"]),
        lambda offer, row: offer["inbound"].update(duration_minutes=None if row % 4 == 0 else 300, carrier="NH"),
        lambda offer, row: offer["inbound"].update(origin=["KIX", "NRT"][row % 2], operating_carrier="JL"),
        lambda offer, row: offer["inbound"].update(departure=offer["inbound"]["departure"][:10]),
        lambda offer, row: offer["outbound"].update(departure=offer["outbound"]["departure"] + ":00+08:00"),
    ],
)
def test_aligned_offers_get_the_same_answer(ranker, change, style):
    body = json.dumps(search(change), **style).encode()
    assert read_aligned(body)
    assert_both_ways_agree(ranker, body)


@pytest.mark.parametrize(
    "change",
    [
        lambda offer, row: row == 5 and offer.pop("inbound"),
        lambda offer, row: row == 5 and offer.update(origin="pek"),
        lambda offer, row: row == 5 and offer.update(price=0),
        lambda offer, row: row == 5 and offer.update(id="offer-1"),
        lambda offer, row: row == 5 and offer["outbound"].update(carrier=["CA", "NH"]),
        lambda offer, row: offer.update(features={"fee": 1, "FEE": 2}),
    ],
)
def test_other_offers_are_left_to_the_parser(ranker, change):
    body = json.dumps(search(change)).encode()
    assert read_aligned(body) is None
    assert_both_ways_agree(ranker, body)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"origin": ', b'"origin": "KIX", "origin": '),
        (b'"origin": ', b'"currency" : "USD", "origin": '),
        (b"}}", b'}, "inbound": {}}'),
        (b'"search_id"', b'"candidates": [], "search_id"'),
        (b'"search_id"', b'"c\\u0061ndidates": [], "search_id"'),
    ],
)
def test_a_key_that_is_repeated_or_oddly_spelt_means_the_same(ranker, old, new):
    assert_both_ways_agree(ranker, json.dumps(search()).encode().replace(old, new))


def test_a_damaged_request_gets_the_same_answer_or_error(ranker):
    rng, still_aligned = random.Random(0), 0
    bodies = [json.dumps(search(count=4), **style).encode() for style in STYLES]
    for _ in range(1000):
        body = rng.choice(bodies)
        place = rng.randrange(body.index(b'"candidates"'), len(body))
        damaged = body[:place] + rng.choice(DAMAGE) + body[place + rng.randrange(2) :]
        if read_aligned(damaged):
            still_aligned += 1
            assert_both_ways_agree(ranker, damaged)
    assert still_aligned > 20
