"""Which of the query's fields each candidate breaks."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from skydew.errors import InvalidValueError
from skydew.ranking.offers import Offers, amount
from skydew.ranking.request import Query
from skydew.ranking.times import DAY, Column, Times, day_number, weekday

Rows = NDArray[np.bool_]

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NAMES = (
    *("origins", "destinations", "depart_from", "depart_to", "weekdays", "min_nights", "max_nights", "max_price"),
    *("max_stops", "return_weekdays", "depart_hours", "return_hours", "excluded_places"),
    *("departed", "returns_before_leaving"),
)


@cache
def unmet_names(code: int) -> tuple[str, ...]:
    """Of a value that `broken` gives."""
    return tuple(name for bit, name in enumerate(_NAMES) if code >> bit & 1)


def _weekdays(query: Query, field: str) -> Rows:
    allowed = np.zeros(7, np.bool_)
    for written in getattr(query, field) or []:
        named = [len(written.strip()) >= 3 and name.startswith(written.strip().lower()) for name in WEEKDAYS]
        if not any(named):
            raise InvalidValueError(f"query.{field}: {written!r} is not one of mon, tue, wed, thu, fri, sat, sun")
        allowed |= named
    return allowed


def check_query(query: Query) -> None:
    _weekdays(query, "weekdays")
    _weekdays(query, "return_weekdays")
    if query.max_price is not None:
        amount(query.max_price, "query.max_price")
    if query.depart_from and query.depart_to and query.depart_from > query.depart_to:
        raise InvalidValueError("query.depart_from: is after depart_to; swap them")
    if query.max_nights is not None and (query.min_nights or 0) > query.max_nights:
        raise InvalidValueError("query.min_nights: is above max_nights; swap them")


def _on_other_days(days: Column, allowed: Rows) -> Rows:
    return np.asarray(~np.append(allowed, True)[np.fmin(weekday(days), 7).astype(np.intp)])


def _outside_hours(times: Times, hours: tuple[float, float]) -> Rows:
    """A span such as 22 to 6 passes midnight."""
    minute, (first, last) = times.local % DAY, np.round(np.array(hours) * 60)
    early, late = minute < first, minute > last
    return np.asarray(times.timed & (early | late if first <= last else early & late))


def _place_breaks(offers: Offers, query: Query) -> dict[str, Rows]:
    """The way back must also leave from one of the destinations, and end at one of the origins."""
    breaks = {}
    if query.origins:
        breaks["origins"] = ~offers.origin.among(query.origins)
        if offers.return_to is not offers.origin:
            breaks["origins"] |= ~offers.return_to.among(query.origins)
    if query.destinations:
        breaks["destinations"] = ~offers.destination.among(query.destinations)
        if offers.return_from is not offers.destination:
            breaks["destinations"] |= ~offers.return_from.among(query.destinations)
    if query.excluded_places:
        ends = (offers.origin, offers.destination, offers.return_from, offers.return_to)
        breaks["excluded_places"] = np.any([end.among(query.excluded_places) for end in ends], axis=0)
    return breaks


def _date_breaks(offers: Offers, query: Query) -> dict[str, Rows]:
    breaks = {"returns_before_leaving": offers.returns_before_leaving()}
    if query.searched_on:
        breaks["departed"] = offers.day < day_number(query.searched_on)
    if query.depart_from:
        breaks["depart_from"] = offers.day < day_number(query.depart_from)
    if query.depart_to:
        breaks["depart_to"] = offers.day > day_number(query.depart_to)
    if query.weekdays:
        breaks["weekdays"] = _on_other_days(offers.day, _weekdays(query, "weekdays"))
    if query.return_weekdays:
        allowed = _weekdays(query, "return_weekdays")
        breaks["return_weekdays"] = _on_other_days(offers.return_day, allowed) | ~offers.round_trip
    if query.depart_hours:
        breaks["depart_hours"] = _outside_hours(offers.outbound.departure, query.depart_hours)
    if query.return_hours:
        breaks["return_hours"] = _outside_hours(offers.inbound.departure, query.return_hours)
    return breaks


def _stay_breaks(offers: Offers, query: Query) -> dict[str, Rows]:
    landed = np.floor(offers.outbound.arrival.local / DAY)
    nights, breaks = offers.return_day - np.where(np.isnan(landed), offers.day, landed), {}
    if query.min_nights is not None:
        breaks["min_nights"] = (nights < query.min_nights) | ~offers.round_trip
        # Where the query names origins, those say where a trip may end.
        if not query.origins and offers.return_to is not offers.origin:
            breaks["min_nights"] |= offers.return_to.city_codes() != offers.origin.city_codes()
    if query.max_nights is not None:
        breaks["max_nights"] = nights > query.max_nights
    return breaks


def broken(offers: Offers, query: Query) -> NDArray[np.int64]:
    """For each offer, one bit for each name. Comparisons with NaN are false, so unknowns break nothing."""
    breaks = _place_breaks(offers, query) | _date_breaks(offers, query) | _stay_breaks(offers, query)
    if query.max_price is not None:
        breaks["max_price"] = offers.price > float(query.max_price)
    if query.max_stops is not None:
        breaks["max_stops"] = np.fmax(offers.outbound.stops, offers.inbound.stops) > query.max_stops
    return np.asarray(np.array([1 << _NAMES.index(name) for name in breaks]) @ np.array(list(breaks.values())))
