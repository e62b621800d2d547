"""Which of the query's fields each candidate breaks, and by how much.

Each constraint gives an *excess* for every offer, in its own unit. An offer breaks it where that is above 0, so an
unknown value, which gives NaN, breaks nothing.
"""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skydew.ranking.candidates.calendar import DAY, day_number
from skydew.ranking.candidates.offers import Offers, PlaceColumn
from skydew.ranking.candidates.prices import amount, read_rates
from skydew.ranking.candidates.times import Times
from skydew.ranking.columns import Column, Indices
from skydew.ranking.places.asked import km_to_nearest
from skydew.ranking.request import Query, field_error

Excesses = dict[str, NDArray[Any]]
WantedPlaces = dict[str, frozenset[str]]
"""By field of the query, its places as `Place.names` spells them. An empty set is no limit."""

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_NUMBERS = {name[:length]: day for day, name in enumerate(WEEKDAYS) for length in range(3, len(name) + 1)}

MEETS, NEAR, ELSEWHERE, IMPOSSIBLE = range(4)
"""The tiers of offers. Every offer of one tier is nearer to the query than any of the next."""
# For each constraint, the tier of the offers that break it, and how many days off one unit of its excess is like.
_CONSTRAINTS = {
    "origins": (ELSEWHERE, 2.0),  # A doubling of the distance.
    "destinations": (ELSEWHERE, 2.0),
    "depart_from": (NEAR, 1.0),
    "depart_to": (NEAR, 1.0),
    "weekdays": (NEAR, 1.0),
    "min_nights": (NEAR, 1.0),
    "max_nights": (NEAR, 1.0),
    "max_price": (NEAR, 11.0),  # The share of the price that is past the limit: 10% too dear is like a day.
    "max_stops": (NEAR, 2.0),
    "return_weekdays": (NEAR, 1.0),
    "depart_hours": (NEAR, 1 / 240),  # A minute.
    "return_hours": (NEAR, 1 / 240),
    "excluded_places": (ELSEWHERE, 20.0),
    "departed": (IMPOSSIBLE, 1.0),
    "returns_before_leaving": (IMPOSSIBLE, 1.0),
    "exclude_carriers": (NEAR, 5.0),
    "max_duration_minutes": (NEAR, 1 / 120),
}
_NAMES = tuple(_CONSTRAINTS)
BITS = {name: 1 << number for number, name in enumerate(_NAMES)}
# Breaking a constraint at all counts this much, so that one small miss is nearer than two.
_EACH_MISS = 0.5
_TIER_DISTANCE = 1e8
_NO_RETURN_DAYS = 14.0
_NEARBY_KM = 150
_FURTHEST_DOUBLINGS = 8


class Misses(NamedTuple):
    """How each candidate stands to the query."""

    unmet: NDArray[np.int64]
    """One bit is set for each constraint that it breaks."""
    distance: Column
    """How far it misses: 0 where it meets the query, and otherwise by its tier and then by its excesses."""

    @property
    def tiers(self) -> Indices:
        return (self.distance // _TIER_DISTANCE).astype(np.intp)

    def all_alike(self) -> "Misses":
        """Give the same misses, with none further than another."""
        return Misses(self.unmet, np.where(self.unmet, _TIER_DISTANCE, 0.0))


@cache
def unmet_names(code: int) -> tuple[str, ...]:
    """Name the constraints whose bits are set in one value of `Misses.unmet`."""
    return tuple(name for name, bit in BITS.items() if code & bit)


def _allowed_days(query: Query, field: str) -> frozenset[int]:
    """Read a field of weekdays. Monday is 0."""
    days = set()
    for written in getattr(query, field) or ():
        day = _DAY_NUMBERS.get(written.strip().lower())
        if day is None:
            raise field_error(f"query.{field}", f"{written!r} is not one of mon, tue, wed, thu, fri, sat, sun")
        days.add(day)
    return frozenset(days)


def check_query(query: Query) -> None:
    """Refuse a query whose fields cannot be read, or contradict each other."""
    _allowed_days(query, "weekdays")
    _allowed_days(query, "return_weekdays")
    read_rates(query)
    if query.max_price is not None:
        amount(query.max_price, "query.max_price")
    if query.depart_from and query.depart_to and query.depart_from > query.depart_to:
        raise field_error("query.depart_from", "is after depart_to; swap them")
    if query.max_nights is not None and (query.min_nights or 0) > query.max_nights:
        raise field_error("query.min_nights", "is above max_nights; swap them")


@lru_cache(maxsize=128)
def _days_off(allowed: frozenset[int]) -> Column:
    """Count the days from each weekday to the nearest allowed one. An eighth entry, 0, is for an unknown day."""
    return np.array([*(min(min((day - each) % 7, (each - day) % 7) for each in allowed) for day in range(7)), 0.0])


def minutes_outside(times: Times, hours: tuple[float, float]) -> tuple[Column, Column]:
    """Count the minutes until a span of hours starts, and those since it ended. Both are 0 within it.

    A span such as 22 to 6 passes midnight.
    """
    minute = times.local % DAY
    first, last = (round(hour * 60) for hour in hours)
    early, late = minute < first, minute > last
    outside = times.timed & (early | late if first <= last else early & late)
    # A span that ends at 24 leaves out 0:00, which is then no minutes past its end.
    return np.where(outside, (first - minute) % DAY, 0), np.where(outside, np.maximum((minute - last) % DAY, 0.5), 0)


def _doublings_away(end: PlaceColumn, wanted: frozenset[str]) -> Column:
    """Give 0 for a wanted place, 1 for one nearby, and 1 more for each doubling of its distance."""
    doublings = np.fmin(np.log2(2 + 2 * km_to_nearest(end.codes, wanted) / _NEARBY_KM), _FURTHEST_DOUBLINGS)
    return np.asarray((np.floor(doublings, dtype=np.float64) * end.outside(wanted))[end.rows])


def place_ends(offers: Offers, field: str) -> list[PlaceColumn]:
    """List the ends of the trips that a field of places is about.

    The way back must also leave from one of the destinations, and end at one of the origins.
    """
    starts = [offers.origin] if offers.return_to is offers.origin else [offers.origin, offers.return_to]
    ends = [offers.destination]
    if offers.return_from is not offers.destination:
        ends.append(offers.return_from)
    return {"origins": starts, "destinations": ends}.get(field, starts + ends)


def _place_excesses(offers: Offers, wanted: WantedPlaces) -> Excesses:
    excesses: Excesses = {}
    for field in ("origins", "destinations"):
        if places := wanted[field]:
            away = [_doublings_away(end, places) for end in place_ends(offers, field) if any(end.outside(places))]
            if away:
                excesses[field] = np.max(away, axis=0)
    if places := wanted["excluded_places"]:
        ends = place_ends(offers, "excluded_places")
        excesses["excluded_places"] = np.any([end.among(places) for end in ends], axis=0)
    return excesses


def _date_excesses(offers: Offers, query: Query) -> Excesses:
    excesses: Excesses = {"returns_before_leaving": offers.returns_before_leaving()}
    if query.searched_on:
        excesses["departed"] = day_number(query.searched_on) - offers.day
    if query.depart_from:
        excesses["depart_from"] = day_number(query.depart_from) - offers.day
    if query.depart_to:
        excesses["depart_to"] = offers.day - day_number(query.depart_to)
    if query.weekdays:
        excesses["weekdays"] = _days_off(_allowed_days(query, "weekdays"))[offers.weekdays[0]]
    if query.return_weekdays:
        days_off = _days_off(_allowed_days(query, "return_weekdays"))[offers.weekdays[1]]
        excesses["return_weekdays"] = np.where(offers.round_trip, days_off, _NO_RETURN_DAYS)
    for leg, field in enumerate(("depart_hours", "return_hours")):
        if hours := getattr(query, field):
            excesses[field] = np.minimum(*minutes_outside(offers.departures.column(leg), hours))
    return excesses


def _stay_excesses(offers: Offers, query: Query, has_origins: bool) -> Excesses:
    excesses: Excesses = {}
    if query.min_nights is None and query.max_nights is None:
        return excesses
    nights = offers.nights()
    if query.min_nights is not None:
        comes_back = offers.round_trip
        # Where the query names origins, those say where a trip may end.
        if not has_origins and offers.return_to is not offers.origin:
            ends_elsewhere = offers.return_to.city_codes() != offers.origin.city_codes()
            comes_back = comes_back & ~(ends_elsewhere & offers.return_to.known() & offers.origin.known())
        excesses["min_nights"] = np.where(comes_back, query.min_nights - nights, _NO_RETURN_DAYS)
    if query.max_nights is not None:
        excesses["max_nights"] = nights - query.max_nights
    return excesses


def _flight_excesses(offers: Offers, query: Query) -> Excesses:
    excesses: Excesses = {}
    if query.max_stops is not None:
        excesses["max_stops"] = np.fmax.reduce(offers.stops) - query.max_stops
    if query.max_duration_minutes is not None:
        excesses["max_duration_minutes"] = np.fmax.reduce(offers.durations) - query.max_duration_minutes
    if query.exclude_carriers:
        excesses["exclude_carriers"] = offers.carriers.include(query.exclude_carriers)
    return excesses


@lru_cache(maxsize=1024)
def _weights(names: tuple[str, ...]) -> tuple[Column, Column, Column]:
    """Give these constraints' bits, their days for each unit, and as a column, their tiers' distances."""
    tiers, days = np.array([_CONSTRAINTS[name] for name in names]).T
    # NumPy multiplies floats much faster than integers.
    return np.array([BITS[name] for name in names], np.float64), days.copy(), tiers[:, None] * _TIER_DISTANCE


def misses(query: Query, wanted: WantedPlaces, offers: Offers | None, prices: Column | None, count: int) -> Misses:
    """Set the candidates against the query. Those that are not flights have no `offers`."""
    excesses: Excesses = {}
    if prices is not None and query.max_price is not None:
        limit = float(query.max_price)
        excesses["max_price"] = (prices - limit) / np.maximum(prices, limit)
    if offers is not None:
        excesses |= _place_excesses(offers, wanted)
        excesses |= _date_excesses(offers, query)
        excesses |= _stay_excesses(offers, query, bool(wanted["origins"]))
        excesses |= _flight_excesses(offers, query)
    if not excesses:
        return Misses(np.zeros(count, np.int64), np.zeros(count))
    bits, days, tiers = _weights(tuple(excesses))
    excess = np.fmax(np.array(list(excesses.values()), np.float64), 0)
    broken = np.sign(excess)
    days_off = days.dot(excess) + np.add.reduce(broken) * _EACH_MISS
    return Misses(bits.dot(broken).astype(np.int64), np.maximum.reduce(broken * tiers) + days_off)


def needing_flights(query: Query) -> list[str]:
    """List the query's constraints that cannot be checked on candidates with only a price and `features`."""
    stated = (name for name in _NAMES if getattr(query, name, None) not in (None, []))
    return [name for name in stated if name != "max_price"]
