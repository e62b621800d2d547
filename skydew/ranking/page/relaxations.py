"""What to change in a query that few offers meet."""

import math
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

import numpy as np
from msgspec import to_builtins

from skydew.ranking.candidates.calendar import DAY
from skydew.ranking.candidates.constraints import BITS, IMPOSSIBLE, WEEKDAYS, minutes_outside, place_ends, unmet_names
from skydew.ranking.candidates.offers import Offers
from skydew.ranking.candidates.shortlist import Shortlist
from skydew.ranking.columns import Indices
from skydew.ranking.places.asked import AskedPlaces
from skydew.ranking.places.gazetteer import tidy
from skydew.ranking.request import Query
from skydew.ranking.response import JointRelaxation, Relaxation

FEW_FLIGHTS = 5
"""A query that fewer distinct flights meet gets relaxations."""


def _date(offers: Offers, row: int) -> date:
    return date(1970, 1, 1) + timedelta(days=offers.day[row])


def _with_places(shortlist: Shortlist, offers: Offers, field: str, row: int) -> list[str]:
    ends = [end for end in place_ends(offers, field) if end.outside(shortlist.wanted[field])[end.rows[row]]]
    return [*getattr(shortlist.query, field), *dict.fromkeys(end.codes[end.rows[row]] for end in ends)]


def _without_places(shortlist: Shortlist, offers: Offers, row: int) -> list[str]:
    field = "excluded_places"
    ends = place_ends(offers, field)
    visited = frozenset[str]().union(*(end.distinct[end.rows[row]].names for end in ends))
    offered = [each for end in ends for each in end.distinct]
    texts = shortlist.query.excluded_places or ()
    return [text for text in texts if visited.isdisjoint(AskedPlaces().read(field, [text], offered))]


def _with_weekday(days: list[str] | None, offers: Offers, direction: int, row: int) -> list[str] | None:
    if direction and not offers.round_trip[row]:
        return None
    return [*(days or ()), WEEKDAYS[offers.weekdays[direction, row]][:3]]


def _wider_hours(hours: Any, offers: Offers, direction: int, row: int) -> list[float]:
    """Move the nearer end of a span of hours, to a quarter of an hour."""
    times = offers.departures.column(direction)
    until_start, since_end = (each[row] for each in minutes_outside(times, hours))
    quarters = times.local[row] % DAY / 15
    first, last = hours
    wider = [math.floor(quarters) / 4, last] if until_start < since_end else [first, math.ceil(quarters) / 4]
    # Rounding may carry one end past the other, which would leave almost no hours.
    gap = (first - last) % 24
    return wider if (wider[0] - wider[1]) % 24 < gap or first == last else [0, 24]


def _fewer_nights(query: Query, offers: Offers, row: int) -> int | None:
    """Give the offer's nights, or None if it breaks `min_nights` by not coming back."""
    nights = offers.nights()[row]
    return int(nights) if 0 <= nights < (query.min_nights or 0) else None


def _value_for(shortlist: Shortlist, field: str, row: int) -> Any:
    """Give the value nearest to the query's with which one offer meets a field that it breaks."""
    query, offers = shortlist.query, shortlist.offers
    if field == "max_price" and shortlist.prices is not None:
        return float(shortlist.prices[row])
    assert offers is not None
    values: dict[str, Callable[[], Any]] = {
        "origins": lambda: _with_places(shortlist, offers, field, row),
        "destinations": lambda: _with_places(shortlist, offers, field, row),
        "excluded_places": lambda: _without_places(shortlist, offers, row),
        "depart_from": lambda: _date(offers, row),
        "depart_to": lambda: _date(offers, row),
        "weekdays": lambda: _with_weekday(query.weekdays, offers, 0, row),
        "return_weekdays": lambda: _with_weekday(query.return_weekdays, offers, 1, row),
        "depart_hours": lambda: _wider_hours(query.depart_hours, offers, 0, row),
        "return_hours": lambda: _wider_hours(query.return_hours, offers, 1, row),
        "min_nights": lambda: _fewer_nights(query, offers, row),
        "max_nights": lambda: int(offers.nights()[row]),
        "max_stops": lambda: int(np.nanmax(offers.stops[:, row])),
        "max_duration_minutes": lambda: math.ceil(np.nanmax(offers.durations[:, row])),
        "exclude_carriers": lambda: [
            code for code in query.exclude_carriers or () if tidy(code) not in offers.carriers.of_offer(row)
        ],
    }
    return values[field]()


def _added(shortlist: Shortlist, changes: dict[str, Any]) -> int:
    """Count the offers that meet the changed query, and not the query as it is."""
    unmet = shortlist.misses_with(changes).unmet
    return int(np.count_nonzero((unmet == 0) & (shortlist.unmet > 0)))


def relaxations(shortlist: Shortlist, missing: Indices) -> tuple[list[Relaxation], JointRelaxation | None]:
    """Find the least change of each field that adds an offer, and the changes that the nearest miss needs together.

    `missing` are the rows that miss the query, the nearest first. So the smallest change comes first too.
    """
    missing = missing[shortlist.misses.tiers[missing] < IMPOSSIBLE]
    if not len(missing):
        return [], None
    unmet = shortlist.unmet[missing].tolist()
    nearest = {field: unmet.index(bit) for field, bit in BITS.items() if bit in unmet}
    single = []
    for field in sorted(nearest, key=nearest.__getitem__):
        value = _value_for(shortlist, field, missing[nearest[field]])
        if count := _added(shortlist, {field: value}):
            single.append(Relaxation(field, to_builtins(value), count))
    fields = unmet_names(unmet[0])
    if len(fields) == 1:
        return single, None
    changes = {field: _value_for(shortlist, field, missing[0]) for field in fields}
    count = _added(shortlist, changes)
    return single, JointRelaxation(to_builtins(changes), count) if count else None
