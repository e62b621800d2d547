"""A request's candidates as checked columns. NaN is missing."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skydew.answers import Notice
from skydew.ranking.candidates.calendar import DAY, DAY_COUNT
from skydew.ranking.candidates.carriers import Carriers
from skydew.ranking.candidates.prices import read_prices
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.candidates.times import Times, in_utc, read_times
from skydew.ranking.candidates.zones import Zones
from skydew.ranking.columns import Column, Indices, factorise
from skydew.ranking.places.gazetteer import Place, is_known, known_places, place, tidy
from skydew.ranking.request import Query, field_error

_TIME_FIELDS = ("outbound.departure", "inbound.departure", "outbound.arrival", "inbound.arrival")
_MEASURE_FIELDS = ("outbound.duration_minutes", "inbound.duration_minutes", "outbound.stops", "inbound.stops")
_OPTIONAL_FIELDS = (
    *("outbound.duration", "inbound.duration", "outbound.stops", "inbound.stops"),
    *("inbound.date", "outbound.hour", "inbound.hour"),
)
_LONGEST_LEG = 7 * DAY
_WIDEST_ZONE_GAP = 26 * 60
# By day since 1 January 1970, which was a Thursday. The last entry is for an unknown day.
_WEEKDAY_OF = np.append((np.arange(DAY_COUNT) + 3) % 7, 7)


def listing(names: Sequence[str], most: int = 5) -> str:
    """Join the first few names for a message, and count the rest."""
    shown = ", ".join(name[:60] for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


class PlaceColumn(NamedTuple):
    """One place for each offer, such as its origin. Row `i` is at `distinct[rows[i]]`."""

    codes: list[str]
    distinct: list[Place]
    rows: Indices

    @classmethod
    def of(cls, written: list[str], rows: Indices) -> "PlaceColumn":
        """Look up the distinct codes as a request wrote them."""
        try:
            return cls(written, list(map(known_places().__getitem__, written)), rows)
        except KeyError:  # Some are unknown, or are not tidy.
            codes, merged = factorise(list(map(tidy, written)))
            return cls(codes, list(map(place, codes)), merged[rows])

    @property
    def zones(self) -> Zones:
        return Zones([each.zone for each in self.distinct], self.rows)

    def among(self, wanted: frozenset[str]) -> NDArray[np.bool_]:
        """Mark the rows that lie in any of the wanted places."""
        return np.array([not wanted.isdisjoint(each.names) for each in self.distinct])[self.rows]

    def outside(self, wanted: frozenset[str]) -> list[bool]:
        """Tell of each distinct place whether it is surely not wanted. An unknown one may lie in any known place."""
        may_hold_unknown = any(map(is_known, wanted))
        return [
            wanted.isdisjoint(each.names) and (bool(each.country) or not may_hold_unknown) for each in self.distinct
        ]

    def known(self) -> NDArray[np.bool_]:
        """Mark the rows whose code is in the gazetteer."""
        return np.array(list(map(is_known, self.codes)))[self.rows]

    def city_codes(self) -> NDArray[np.str_]:
        return np.array([each.city for each in self.distinct])[self.rows]

    def city_numbers(self) -> Indices:
        """Number the rows' cities, so that two airports of one city get the same number."""
        return factorise([each.city for each in self.distinct])[1][self.rows]

    def unless_named(self, table: CandidateTable, field: str) -> "PlaceColumn":
        """Replace the place of each row that states a field. If none does, return this very object."""
        if field not in table:
            return self
        if table.all_state(field):
            return PlaceColumn.of(*table.coded(field))
        rows = zip(table.values(field), self.rows.tolist(), strict=True)
        return PlaceColumn.of(*factorise([code or self.codes[row] for code, row in rows]))


class Legs(NamedTuple):
    """One direction of every offer."""

    departure: Times
    arrival: Times
    minutes: Column
    stops: Column


class Offers:
    """The flights of a search, as columns."""

    def __init__(self, table: CandidateTable, query: Query) -> None:
        self._table = table
        self.warnings: list[Notice] = []
        if not all(map(table.all_state, ("origin", "destination", "outbound.departure"))):
            table.refuse_incomplete()
        self.price = read_prices(table, query)
        self.log_price = np.log(self.price)
        self.round_trip = table.round_trips()

        self.origin = PlaceColumn.of(*table.coded("origin")).unless_named(table, "outbound.origin")
        self.destination = PlaceColumn.of(*table.coded("destination")).unless_named(table, "outbound.destination")
        self.return_from = self.destination.unless_named(table, "inbound.origin")
        self.return_to = self.origin.unless_named(table, "inbound.destination")

        self._times = read_times(table, _TIME_FIELDS, self._zones)
        self.departures = self._times.column(slice(2))
        """This, `days`, `weekdays`, `durations` and `stops` hold both directions, as [2, offers]."""
        days = np.floor(self._times.local[:3] / DAY)
        self.days, self.day, self.return_day, self._landing_day = days[:2], days[0], days[1], days[2]
        if not table.all_state("outbound.departure"):
            raise field_error(table.path(int(np.isnan(self.day).argmax()), "outbound.departure"), "is required")
        self.weekdays: Indices = _WEEKDAY_OF[np.fmax(self.days, -1).astype(np.intp)]
        """Monday is 0, and unknown is 7."""
        measures = table.measures(_MEASURE_FIELDS)
        self.durations, self.stops = measures[:2], measures[2:]
        self._complete_durations()
        self.carriers = Carriers(table)

    def __len__(self) -> int:
        return len(self.price)

    @property
    def outbound(self) -> Legs:
        return Legs(self._times.column(0), self._times.column(2), self.durations[0], self.stops[0])

    @property
    def inbound(self) -> Legs:
        return Legs(self._times.column(1), self._times.column(3), self.durations[1], self.stops[1])

    @cached_property
    def minutes(self) -> Column:
        """Give the duration of both directions together."""
        return np.asarray(self.outbound.minutes + np.where(self.round_trip, self.inbound.minutes, 0))

    def nights(self) -> Column:
        """Count the nights of each stay, from the outbound arrival's date, or else its departure's."""
        return np.asarray(self.return_day - np.where(np.isnan(self._landing_day), self.day, self._landing_day))

    def partly_stated(self) -> dict[str, NDArray[np.bool_]]:
        """Find the optional fields that only some offers state, each with the offers that do."""
        stated = {}
        numbers = np.concatenate([self.durations, self.stops, self.days[1:]])
        if math.isnan(np.add.reduce(numbers, axis=None)) or not self.departures.timed.all():
            stated = dict(zip(_OPTIONAL_FIELDS, [*np.isfinite(numbers), *self.departures.timed], strict=True))
        for leg, sellers in (("outbound", self.carriers.outbound), ("inbound", self.carriers.inbound)):
            if any(sellers.distinct) and not all(sellers.distinct):
                stated[f"{leg}.carrier"] = sellers.stated()
        ways_out, ways_back = len(self), np.count_nonzero(self.round_trip)
        return {
            field: rows
            for field, rows in stated.items()
            if 0 < np.count_nonzero(rows) < (ways_back if field.startswith("inbound") else ways_out)
        }

    def returns_before_leaving(self) -> NDArray[np.bool_]:
        """Mark the offers whose return leaves before the outbound leaves or lands.

        A bare date, or an unknown time zone, gets the benefit of the doubt.
        """
        local = self._times.local
        leaves, returns, lands = local[0], local[1], local[2]
        found = np.zeros(len(self), np.bool_)
        (rows,) = (returns < np.fmax(leaves, lands) + _WIDEST_ZONE_GAP).nonzero()
        if not len(rows):
            return found
        out, back = self.outbound, self.inbound.departure
        allowance = np.where(back.timed[rows], 0, DAY - 1)
        returns = in_utc(back, self.return_from.zones, rows) + allowance
        for times, end, doubt in ((out.departure, self.origin, DAY), (out.arrival, self.destination, 0)):
            stated = ~np.isnan(times.local[rows])
            if stated.any():
                gap = returns[stated] - in_utc(times, end.zones, rows[stated])
                on_own_clocks = (back.local[rows] + allowance + doubt - times.local[rows])[stated]
                found[rows[stated]] |= np.where(np.isnan(gap), on_own_clocks, gap) < 0
        return found

    def _zones(self, column: int) -> Zones:
        """Give the time zones of one of the four columns of times."""
        return (self.origin, self.return_from, self.destination, self.return_to)[column].zones

    def _complete_durations(self) -> None:
        """Work out each duration that is not stated from its two times, and drop those that cannot be."""
        times, minutes = self._times, self.durations
        is_implied = np.isnan(minutes) & times.timed[:2] & times.timed[2:]
        for leg in (0, 1):
            (implied,) = is_implied[leg].nonzero()
            if len(implied):
                rows = slice(None) if len(implied) == self._table.count else implied
                left = in_utc(times.column(leg), self._zones(leg), rows)
                minutes[leg, rows] = in_utc(times.column(leg + 2), self._zones(leg + 2), rows) - left
        is_impossible = (minutes <= 0) | (minutes > _LONGEST_LEG)
        if not np.count_nonzero(is_impossible):
            return
        minutes[is_impossible] = np.nan
        for name, marked in zip(("outbound", "inbound"), is_impossible, strict=True):
            if ids := listing([str(self._table.ids[row]) for row in marked.nonzero()[0].tolist()]):
                message = f"the {name} leg of {ids} takes no time or over a week, so its duration counts as missing"
                self.warnings.append(Notice("impossible_duration", message))
