"""Prices in several currencies."""

import pytest

from skydew.errors import InvalidValueError
from tests.skydew.ranking.flights import offer


def test_mixed_currencies_rank_as_converted_ones(ranker):
    mixed = [offer(id="a", currency="USD"), offer(id="b", price=650), offer(id="c", price=9000, currency="JPY")]
    converted = [offer(id="a", price=700), offer(id="b", price=650), offer(id="c", price=450)]
    query = {"currency": "CNY", "rates": {"USD": 7, "JPY": 0.05}}
    assert ranker.rank({"query": query, "candidates": mixed}) == ranker.rank({"candidates": converted})
    with pytest.raises(InvalidValueError, match=r"candidates\[2\].currency: 'JPY'.*query.rates"):
        ranker.rank({"query": query | {"rates": {"USD": 7}}, "candidates": mixed})


@pytest.mark.parametrize(
    ("query", "prices", "inverted"),
    [
        ({"rates": {"JPY": 160}}, {"EUR": 340, "JPY": 48_000}, ["JPY"]),
        ({"rates": {"JPY": 0.00625}}, {"EUR": 340, "JPY": 900_000}, []),
        ({"rates": {"JPY": 160}, "max_price": 350}, {"JPY": 48_000}, ["JPY"]),
        ({"rates": {"PLN": 4.3, "USD": 0.92}}, {"EUR": 300, "PLN": 1200, "USD": 4000}, ["PLN"]),
        ({"rates": {"JPY": 160, "USD": 0.92}}, {"USD": 300, "JPY": 48_000}, ["JPY"]),
        ({"rates": {"JPY": 160, "KRW": 1500}}, {"KRW": 450_000, "JPY": 48_000}, ["JPY", "KRW"]),
        ({"currency": "JPY", "rates": {"EUR": 0.00625}}, {"EUR": 340, "JPY": 48_000}, ["EUR"]),
    ],
)
def test_a_rate_that_is_plainly_inverted_is_named(ranker, query, prices, inverted):
    offers = [offer(id=code, currency=code, price=price) for code, price in prices.items()]
    warnings = ranker.rank({"query": {"currency": "EUR"} | query, "candidates": offers}).warnings
    named = [each.message.split()[0] for each in warnings if each.code == "inverted_rate"]
    assert named == [f"query.rates.{code}" for code in inverted]


@pytest.mark.parametrize("bad", ["0.00", ".5", "1.2.3", "1,5", "1e3", "-4", ""])
def test_a_bad_price_among_texts_is_named(ranker, bad):
    with pytest.raises(InvalidValueError, match=r"candidates\[1\].price: .* is not a positive number"):
        ranker.rank({"candidates": [offer(id="a", price="120.58"), offer(id="b", price=bad)]})
