"""Candidates' prices, as numbers in one currency."""

import math
import re
from typing import Any

import numpy as np

from skydew.answers import Notice
from skydew.errors import InvalidValueError
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.columns import Column, numbers
from skydew.ranking.places.gazetteer import tidy
from skydew.ranking.request import Query, User, field_error

_DECIMAL = re.compile(r"\s*[0-9]+(\.[0-9]*)?\s*")
_DECIMALS = re.compile(r"[0-9][0-9.]*+(?:,[0-9][0-9.]*+)*+")
# Fares of one search that differ by less than this factor say nothing about a rate.
_SUSPECT_FACTOR = 8


def amount(value: float | str | None, field: str) -> float:
    """Read a positive number, which may come as text. `field` names it in errors."""
    if value is None:
        raise field_error(field, "is required")
    number = float(value) if not isinstance(value, str) or _DECIMAL.fullmatch(value) else math.nan
    if not 0 < number < math.inf:
        raise field_error(field, f"{value!r} is not a positive number such as 120.58")
    return number


def read_rates(query: Query) -> dict[str, float]:
    """Check the query's rates, and give what one unit of each currency is worth in the query's."""
    if not query.rates:
        return {}
    if not query.currency:
        raise field_error("query.rates", "needs query.currency, the currency that they convert to")
    rates = {tidy(code): amount(rate, f"query.rates.{code}") for code, rate in query.rates.items()}
    if rates.get(tidy(query.currency), 1) != 1:
        spelling = {tidy(code): code for code in query.rates}[tidy(query.currency)]
        raise field_error(f"query.rates.{spelling}", "must be 1, since that is query.currency")
    return rates


def _plain_prices(given: list[Any]) -> Column | None:
    """Read the prices at once if they are all numbers, or all decimals above 0. Otherwise give None."""
    try:
        if not isinstance(given[0], str):
            return numbers(given)
        prices = numbers(list(map(float, given))) if _DECIMALS.fullmatch(",".join(given)) else None
    except (TypeError, ValueError):
        return None
    return prices if prices is not None and prices.all() else None


def _as_stated(table: CandidateTable) -> Column:
    """Read the prices without converting their currencies."""
    given = table.values("price")
    prices = _plain_prices(given)
    if prices is not None and math.isfinite(np.maximum.reduce(prices)):
        return prices
    try:
        return np.array([amount(price, "") for price in given])
    except InvalidValueError:  # Again, to name the field.
        return np.array([amount(price, table.path(row, "price")) for row, price in enumerate(given)])


def read_prices(table: CandidateTable, query: Query) -> Column:
    """Give the prices in the query's currency, or else in the first that an offer names."""
    prices = _as_stated(table)
    if "currency" not in table:
        return prices
    currencies, rows = table.coded("currency")
    own = query.currency or currencies[rows[0]] or next(filter(None, currencies))
    if all(not each or tidy(each) == tidy(own) for each in currencies):
        return prices
    rates = read_rates(query) | {tidy(own): 1.0}
    factors = np.array([rates.get(tidy(each or own), np.nan) for each in currencies])[rows]
    with np.errstate(over="ignore"):
        # Rounded, so that 100 at a rate of 1.1 is not a hair above a limit of 110.
        converted = np.array([float(f"{price:.14g}") for price in (prices * factors).tolist()])
    usable = (converted > 0) & (converted < np.inf)
    if not usable.all():
        row = int(usable.argmin())
        raise field_error(
            table.path(row, "currency"),
            f"{currencies[rows[row]]!r} is not the request's {own!r}; "
            "convert all prices to one currency, or give query.currency and a usable rate in query.rates",
        )
    return converted


def _usual_log_prices(table: CandidateTable, own: str) -> dict[str, float]:
    """Give the logarithm of the median price in each currency, as it was stated."""
    logs = np.log(_as_stated(table))
    currencies, rows = table.coded("currency")
    codes = np.array([tidy(each or own) for each in currencies])
    return {code: float(np.median(logs[(codes == code)[rows]])) for code in sorted(set(codes.tolist()))}


def inverted_rates(table: CandidateTable, query: Query, user: User) -> list[Notice]:
    """Warn of each rate that puts its offers far from the search's other amounts, where its inverse would not."""
    if not (query.rates and query.currency):
        return []
    own, rates = tidy(query.currency), read_rates(query)
    usual = _usual_log_prices(table, own)
    budgets = {"query.max_price": query.max_price, "user.typical_price": user.typical_price}
    if own in usual:
        in_own = [usual.pop(own)]
    else:
        in_own = [math.log(amount(budget, field)) for field, budget in budgets.items() if budget]
    as_given = {code: level + math.log(rates[code]) for code, level in usual.items()}
    inverted = {code: level - math.log(rates[code]) for code, level in usual.items()}
    warnings = []
    for code in usual:
        # With no amount in the query's currency, the other foreign ones must do, and their rates may be inverted too.
        others = [] if in_own else [other for other in usual if other != code]
        amounts = in_own + [as_given[other] for other in others]
        gap = min((abs(as_given[code] - each) for each in amounts), default=0)
        amounts += [inverted[other] for other in others]
        gap_if_inverted = min((abs(inverted[code] - each) for each in amounts), default=0)
        effect = abs(as_given[code] - inverted[code])
        if gap > math.log(_SUSPECT_FACTOR) and gap_if_inverted < gap / 2 < effect:
            message = (
                f"query.rates.{code} looks inverted: it makes {math.exp(usual[code]):,.0f} {code} worth "
                f"{math.exp(as_given[code]):,.2f} {own}; give what one {code} is worth, probably {1 / rates[code]:.4g}"
            )
            warnings.append(Notice("inverted_rate", message))
    return warnings
