"""Caps, pins, boosts and guarantees."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from skydew.ranking.candidates.shortlist import Shortlist
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.page.ordering import Page
from skydew.ranking.request import Query, RankRequest, User, parse
from skydew.ranking.sample import sample_search
from tests.skydew.ranking.flights import flight, offer, order, page_of, searches


@given(st.integers(5, 120), st.integers(0, 10_000), st.integers(1, 3))
def test_a_cap_moves_back_only_what_is_past_it(ranker, count, seed, cap):
    request = sample_search(count, seed) | {"query": {"max_price": 3500}}
    city = {each["id"]: each["destination"] for each in request["candidates"]}
    plain, seen, keys = ranker.rank(request).ranking, Counter(), {}
    for row in plain:
        seen[group := (bool(row.unmet), city[row.id])] += 1
        keys[row.id] = (bool(row.unmet), seen[group] > cap)
    capped = ranker.rank(request | {"diversity": {"max_per_destination": cap}}).ranking
    expected = sorted(plain, key=lambda row: keys[row.id])
    assert [replace(row, moved_by=None) for row in capped] == expected
    fell = [row.id for place, row in enumerate(expected) if place > plain.index(row)]
    assert {row.id: row.moved_by for row in capped if row.moved_by} == {name: ["max_per_destination"] for name in fell}
    available = {city[row.id] for row in plain if not row.unmet}
    assert len({city[row.id] for row in capped[:10]}) >= min(len(available), -(-10 // cap))


def test_airports_of_one_city_share_its_cap_and_copies_use_none_of_it():
    later = {"departure": "2027-01-08"}
    offers = [offer(), offer(destination="HND"), offer(outbound=later), offer(destination="TYO", outbound=later)]
    offers += [offer(destination="KIX", price=900), offer(destination="ICN")]
    scores = -np.arange(6.0)
    assert page_of(offers, max_per_destination=2).order(scores).tolist() == [0, 1, 5, 2, 3, 4]
    assert page_of(offers, max_per_destination=2, max_per_trip=1).order(scores).tolist() == [0, 2, 5, 1, 3, 4]


def flown_by(carrier, minutes=210, **fields):
    return offer(outbound={"departure": "2027-01-07T08:20", "duration_minutes": minutes, "carrier": carrier}, **fields)


@given(searches)
def test_pins_come_first_in_their_order_and_move_nothing_else(ranker, request):
    plain = order(ranker, request)
    pins = [plain[-1], plain[0]]
    answer = ranker.rank(request | {"rules": {"pin": [pins[0], "sold out", *pins]}})
    assert [row.id for row in answer.ranking] == pins + plain[1:-1]
    assert [row.moved_by for row in answer.ranking] == [["pin"]] * 2 + [None] * (len(plain) - 2)
    assert [each.code for each in answer.warnings] == ["unknown_id"]


def test_a_boost_is_a_part_of_the_score(ranker):
    request = {"candidates": [offer(id=7, price=300), offer()], "explain": True}
    _, before = ranker.rank(request).ranking
    after, other = ranker.rank(request | {"rules": {"boost": {"7": 50}}}).ranking
    assert (after.id, after.moved_by, after.score) == (7, ["boost"], pytest.approx(before.score + 50))
    assert after.explanation == pytest.approx(before.explanation | {"boost": 50})
    assert (after.probability, other.explanation["boost"]) == (pytest.approx(1), 0)


@given(st.integers(8, 60), st.integers(0, 10_000), st.integers(2, 5), st.integers(2, 5), st.booleans())
def test_guarantees_hold_beside_caps_and_pins(ranker, count, seed, cheapest, fastest, pinned):
    offers = sample_search(count, seed)["candidates"]
    for each in offers:
        each["outbound"]["duration_minutes"] = each["inbound"]["duration_minutes"]
    request = {"candidates": offers, "query": {"max_stops": 0}, "diversity": {"max_per_carrier": 1}}
    pins = ["offer-0"] * pinned
    guarantee = {"cheapest": cheapest + pinned, "fastest": fastest + pinned}
    before = order(ranker, request | {"rules": {"pin": pins}})
    rows = ranker.rank(request | {"rules": {"pin": pins, "guarantee": guarantee}}).ranking
    direct = {each["id"]: each for each in offers if not each["outbound"]["stops"]}
    measures = {"cheapest": lambda each: each["price"], "fastest": lambda each: each["inbound"]["duration_minutes"]}
    for name, measure in measures.items() if direct else ():
        on_page = [direct[row.id] for row in rows[: guarantee[name]] if row.id in direct]
        assert min(map(measure, on_page)) == min(map(measure, direct.values()))
    moved = {row.id for row in rows if any(name.startswith("guarantee") for name in row.moved_by or ())}
    assert moved == {row.id for place, row in enumerate(rows) if place < before.index(row.id)}
    assert [row.id for row in rows[: len(pins)]] == pins


def test_a_guarantee_moves_an_offer_no_further_than_it_must_or_says_that_it_cannot(ranker):
    offers = [flown_by("CA", 210 + number, id=name, price=100 + 10 * number) for number, name in enumerate("abcde")]
    rules = {"boost": {"a": -50}, "guarantee": {"cheapest": 3}}
    assert order(ranker, {"candidates": offers, "rules": rules}) == list("bcade")
    answer = ranker.rank({"candidates": offers, "rules": rules | {"pin": list("edc")}})
    assert [row.id for row in answer.ranking] == list("edcab")
    assert [each.code for each in answer.warnings] == ["broken_guarantee"]


def test_an_offer_past_one_cap_uses_up_no_room_under_the_other():
    offers = [flown_by("CA"), flown_by("ca", destination="ICN"), flown_by(["KE", "CA"], 220, destination="ICN")]
    offers += [flown_by(None, destination=code) for code in ("BKK", "SIN")]
    for caps in ({}, {"max_per_destination": 1}):
        assert page_of(offers, max_per_carrier=1, **caps).order(-np.arange(5.0)).tolist() == [0, 2, 3, 4, 1]


def test_misses_are_ordered_by_how_far_they_miss_whatever_their_scores(ranker):
    query = {"destinations": ["OSA"], "searched_on": "2027-01-01", "depart_to": "2027-01-07", "max_price": 100}
    osaka = {"destination": "KIX"}
    offers = [
        flight("a little dear", 3, price=104, stops=2, duration_minutes=900, **osaka),
        flight("a day late", departure="2027-01-08T09:00", price=20, **osaka),
        flight("dear and late", departure="2027-01-08T10:00", price=104, **osaka),
        flight("a year late", departure="2028-01-08T09:00", price=10, **osaka),
        flight("to Nagoya", destination="NGO", price=90),
        flight("to Sydney", destination="SYD", price=5),
        flight("gone", departure="2026-12-31T09:00", price=1, **osaka),
    ]
    request = {"query": query, "candidates": offers}
    assert order(ranker, request) == [each["id"] for each in offers]
    capped = order(ranker, request | {"diversity": {"max_per_destination": 1}})
    assert capped == [each["id"] for each in offers]


def test_a_search_that_was_logged_under_the_first_rules_is_ordered_by_them():
    offers = [flight("a"), flight("b"), flight("c", 9), flight("d", 10, price=900), flight("e", 11, price=600)]
    table = CandidateTable.of(parse({"candidates": offers}, RankRequest).candidates)
    shortlist = Shortlist(table, Query(max_price=500), User())
    assert Page(shortlist, None, version=1).order(-np.arange(5.0)).tolist() == [0, 1, 2, 3, 4]
    assert Page(shortlist, None).order(-np.arange(5.0)).tolist() == [0, 2, 4, 3, 1]
