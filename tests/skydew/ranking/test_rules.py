"""Pins, boosts, guarantees, the cap on carriers, and drawn orders."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from skydew.ranking.request import RankRequest, parse
from skydew.ranking.sample import sample_search
from tests.skydew.ranking.test_page import page_of
from tests.skydew.ranking.test_ranker import offer, order, searches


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
    offers = [flown_by("CA", id=name, price=100 + 10 * number) for number, name in enumerate("abcde")]
    rules = {"boost": {"a": -50}, "guarantee": {"cheapest": 3}}
    assert order(ranker, {"candidates": offers, "rules": rules}) == list("bcade")
    answer = ranker.rank({"candidates": offers, "rules": rules | {"pin": list("edc")}})
    assert [row.id for row in answer.ranking] == list("edcab")
    assert [each.code for each in answer.warnings] == ["broken_guarantee"]


def test_an_offer_past_one_cap_uses_up_no_room_under_the_other():
    offers = [flown_by("CA"), flown_by("ca", destination="ICN"), flown_by(["KE", "CA"], destination="ICN")]
    offers += [flown_by(None, destination=code) for code in ("BKK", "SIN")]
    for caps in ({}, {"max_per_destination": 1}):
        assert page_of(offers, max_per_carrier=1, **caps).order(-np.arange(5.0)).tolist() == [0, 2, 3, 4, 1]


def test_one_search_id_gets_one_drawn_order_and_all_ids_follow_plackett_luce(ranker):
    offers = [offer(id=name, price=price) for name, price in zip("abc", (100, 120, 150), strict=True)]

    def page(search_id, offers=offers):
        request = parse({"candidates": offers, "search_id": search_id}, RankRequest)
        answer = ranker.order(request, temperature=2, explore_share=0.7).answer
        return answer.explored, "".join(row.id for row in answer.ranking)

    pages = [page(number) for number in range(800)]
    assert [page(str(number), offers[::-1]) for number in range(30)] == pages[:30]
    assert {each for explored, each in pages if not explored} == {"abc"}
    firsts = Counter(each[0] for explored, each in pages if explored)
    assert firsts.total() / len(pages) == pytest.approx(0.7, abs=0.05)
    chances = softmax([row.score / 2 for row in ranker.rank({"candidates": offers}).ranking])
    assert [firsts[name] / firsts.total() for name in "abc"] == pytest.approx(chances, abs=0.06)
