"""Which offers are of the same flights: from several sellers, as codeshares, or at several fares.

Offers carry no flight numbers, and a codeshare has another anyway. So the same flights are those that leave the same
airports at the same minutes, for the same airports, and take as long with as many stops.
"""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from skydew.ranking.candidates.offers import Offers
from skydew.ranking.columns import Column, Indices, factorise

_UNKNOWN = -1.0
# Any odd weights will do, since offers whose sums agree are then compared in full.
_RETURN_WEIGHT, _PLACE_WEIGHT, _DURATION_WEIGHT = 1 / 4099, 1 / 7, 1 / 10_007


def _tied(sums: Column) -> NDArray[np.bool_] | None:
    """Mark the sums that equal another, or give None if all differ."""
    ascending = sums.copy()
    ascending.sort()
    (ties,) = (ascending[1:] == ascending[:-1]).nonzero()
    if not len(ties):
        return None
    order, tied = sums.argsort(), np.zeros(len(sums), np.bool_)
    tied[order[ties]] = tied[order[ties + 1]] = True
    return tied


def _may_repeat(offers: Offers) -> Indices:
    """Find the rows that may share their departures and their destination with another. Most lists have none."""
    leaves, returns = offers.departures.local[0], offers.departures.local[1]
    shared = _tied(leaves + np.fmax(returns, 0) * _RETURN_WEIGHT + offers.destination.rows * _PLACE_WEIGHT)
    if shared is None:
        return np.empty(0, np.intp)
    # A bare date does not say which flight it is.
    out_timed, back_timed = offers.departures.timed
    return np.flatnonzero(shared & out_timed & (back_timed | ~offers.round_trip))


def _by_airline(offers: Offers, rows: list[int], flights: list[Hashable]) -> list[Hashable]:
    """Part the flights that have no airline in common, neither as the seller nor as the operator."""
    first_with: dict[tuple[Hashable, str], int] = {}
    parted: list[Hashable] = []
    for row, flight in zip(rows, flights, strict=True):
        keys = [(flight, code) for code in sorted(offers.carriers.of_offer(row)) or [""]]
        first = min((first_with[key] for key in keys if key in first_with), default=row)
        first_with |= dict.fromkeys(keys, first)
        parted.append(first)
    return parted


def _completed(
    journeys: list[tuple[float, ...]], details: list[tuple[float, ...]], sellers: list[int]
) -> list[Hashable]:
    """Identify each flight. One that lacks details is its airline's only flight at that time that agrees with it."""
    complete: dict[Hashable, set[tuple[float, ...]]] = defaultdict(set)
    for journey, own, seller in zip(journeys, details, sellers, strict=True):
        if _UNKNOWN not in own:
            complete[journey, seller].add(own)
    flights: list[Hashable] = []
    for journey, own, seller in zip(journeys, details, sellers, strict=True):
        if _UNKNOWN in own and len(complete[journey, seller]) == 1:
            [stated] = complete[journey, seller]
            if all(mine in (theirs, _UNKNOWN) for mine, theirs in zip(own, stated, strict=True)):
                own = stated
        lacks_duration = _UNKNOWN in own[:2]
        flights.append((journey, own, seller if lacks_duration else None))
    return flights


def same_flights(offers: Offers) -> Indices | None:
    """Number the offers, so that those of the same flights get the same number. Give None if all differ.

    A number below the count of offers is a row's own index, which no other shares.
    """
    rows = _may_repeat(offers)
    if not len(rows):
        return None
    ends = (offers.origin, offers.destination, offers.return_from, offers.return_to)
    journeys = np.fmax([*offers.departures.local, *(end.rows for end in ends)], _UNKNOWN)[:, rows]
    legs = np.concatenate([offers.durations, offers.stops])[:, rows]
    legs[1::2, ~offers.round_trip[rows]] = 0
    details = np.fmax(legs.round(), _UNKNOWN)
    flights: list[Hashable]
    if details.min() == _UNKNOWN:
        each_journey, each_detail = (list(zip(*each.tolist(), strict=True)) for each in (journeys, details))
        flights = _completed(each_journey, each_detail, offers.carriers.combinations()[rows].tolist())
    else:
        # On one route and date, many flights leave at the same minute, but few of them take as long.
        if (shared := _tied(journeys[0] + details[0] * _DURATION_WEIGHT)) is None:
            return None
        rows = rows[shared]
        flights = list(zip(*journeys[:, shared].tolist(), *details[:, shared].tolist(), strict=True))
    # Only a list that names operators can tell a codeshare from two airlines with one timetable.
    if offers.carriers.operators:
        flights = _by_airline(offers, rows.tolist(), flights)
    distinct, indices = factorise(flights)
    if len(distinct) == len(rows):
        return None
    numbers = np.arange(len(offers))
    numbers[rows] = len(offers) + indices
    return numbers
