"""Which of the query's fields each candidate breaks."""

import numpy as np
from numpy.typing import NDArray

from skydew.errors import InvalidValueError
from skydew.ranking.offers import Offers, amount
from skydew.ranking.request import Query
from skydew.ranking.times import DAY, day_number, weekday

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FIELDS = ("origins", "destinations", "depart_from", "depart_to", "weekdays", "min_nights", "max_nights", "max_price")

UNMET = [[field for bit, field in enumerate(_FIELDS) if code >> bit & 1] for code in range(1 << len(_FIELDS))]
"""The field names in each value that `broken` gives."""


def _weekdays(query: Query) -> NDArray[np.bool_]:
    allowed = np.zeros(7, np.bool_)
    for written in query.weekdays or []:
        named = [len(written.strip()) >= 3 and name.startswith(written.strip().lower()) for name in WEEKDAYS]
        if not any(named):
            raise InvalidValueError(f"query.weekdays: {written!r} is not one of mon, tue, wed, thu, fri, sat, sun")
        allowed |= named
    return allowed


def check_query(query: Query) -> None:
    _weekdays(query)
    if query.max_price is not None:
        amount(query.max_price, "query.max_price")
    if query.depart_from and query.depart_to and query.depart_from > query.depart_to:
        raise InvalidValueError("query.depart_from: is after depart_to; swap them")
    if query.max_nights is not None and (query.min_nights or 0) > query.max_nights:
        raise InvalidValueError("query.min_nights: is above max_nights; swap them")


def broken(offers: Offers, query: Query) -> NDArray[np.int64]:
    """An index into `UNMET` for each offer. Comparisons with NaN are false, so unknowns break nothing."""
    landed = np.floor(offers.outbound.arrival.local / DAY)
    nights = offers.return_day - np.where(np.isnan(landed), offers.day, landed)
    breaks = {}
    if query.origins:
        breaks["origins"] = ~offers.origin.among(query.origins)
    if query.destinations:
        breaks["destinations"] = ~offers.destination.among(query.destinations)
    if query.depart_from:
        breaks["depart_from"] = offers.day < day_number(query.depart_from)
    if query.depart_to:
        breaks["depart_to"] = offers.day > day_number(query.depart_to)
    if query.weekdays:
        breaks["weekdays"] = ~_weekdays(query)[weekday(offers.day).astype(np.intp)]
    if query.min_nights is not None:
        breaks["min_nights"] = (nights < query.min_nights) | ~offers.round_trip
    if query.max_nights is not None:
        breaks["max_nights"] = nights > query.max_nights
    if query.max_price is not None:
        breaks["max_price"] = offers.price > float(query.max_price)
    codes = np.zeros(len(offers), np.int64)
    for field, rows in breaks.items():
        codes += rows * (1 << _FIELDS.index(field))
    return codes
