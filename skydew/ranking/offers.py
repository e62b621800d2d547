"""A request's candidates as checked columns. NaN is missing."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from skydew.answers import Notice
from skydew.errors import InvalidValueError
from skydew.ranking.places import Place, asked_for, place, tidy
from skydew.ranking.request import Candidate, Leg, Query
from skydew.ranking.times import DAY, Column, Times, Zones, distinct, in_utc, read_times

_Key = TypeVar("_Key", bound=Hashable)

_LONGEST_LEG = 7 * DAY
_WIDEST_ZONE_GAP = 26 * 60
_DECIMAL = re.compile(r"\s*[0-9]+(\.[0-9]*)?\s*")
_NO_LEG = Leg()


def listing(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(name[:60] for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def amount(value: float | str, field: str) -> float:
    number = float(value) if not isinstance(value, str) or _DECIMAL.fullmatch(value) else math.nan
    if not 0 < number < math.inf:
        raise InvalidValueError(f"{field}: {value!r} is not a positive number such as 120.58")
    return number


def factorise(values: list[_Key]) -> tuple[list[_Key], NDArray[np.intp]]:
    """The distinct values, and each row's index among them."""
    if values[0] == values[-1] and values.count(values[0]) == len(values):
        return values[:1], np.zeros(len(values), np.intp)
    indices: dict[_Key, int] = defaultdict(count().__next__)
    rows = np.fromiter(map(indices.__getitem__, values), np.intp, len(values))
    return list(indices), rows


class Places(NamedTuple):
    """Row `i` is at `distinct[rows[i]]`."""

    codes: list[str]
    distinct: list[Place]
    rows: NDArray[np.intp]

    @classmethod
    def of(cls, written: list[str]) -> "Places":
        spellings, rows = factorise(written)
        codes, tidied = factorise([tidy(code) for code in spellings])
        return cls(codes, [place(code) for code in codes], tidied[rows])

    @property
    def zones(self) -> Zones:
        return Zones([each.zone for each in self.distinct], self.rows)

    def among(self, codes: list[str]) -> NDArray[np.bool_]:
        wanted = asked_for(codes)
        return np.array([not wanted.isdisjoint(each.names) for each in self.distinct])[self.rows]

    def city_codes(self) -> NDArray[np.str_]:
        return np.array([each.city for each in self.distinct])[self.rows]

    def city_numbers(self) -> NDArray[np.intp]:
        return factorise([each.city for each in self.distinct])[1][self.rows]

    def unless_named(self, written: list[str | None]) -> "Places":
        """Itself, where no row names another place."""
        if not any(written):
            return self
        return Places.of([code or self.codes[row] for code, row in zip(written, self.rows.tolist(), strict=True)])


class Legs(NamedTuple):
    departure: Times
    arrival: Times
    minutes: Column
    stops: Column


def _numbers(values: list[Any]) -> Column:
    """NumPy reads None as NaN."""
    return np.fromiter(values, np.float64, len(values))


def _carriers(legs: Sequence[Leg]) -> tuple[list[list[str]], NDArray[np.intp]]:
    written: list[Any] = [leg.carrier for leg in legs]
    if list in map(type, written):
        written = [tuple(each) if isinstance(each, list) else each for each in written]
    found, rows = factorise(written)
    return [[tidy(each)] if isinstance(each, str) else list(map(tidy, each or ())) for each in found], rows


class Offers:
    """`numbers` are the candidates' places in the request, for messages."""

    def __init__(self, candidates: Sequence[Candidate], query: Query, numbers: Sequence[int]) -> None:
        self._candidates, self._numbers = candidates, numbers
        self.warnings: list[Notice] = []
        self._check_currency(query)
        self.price = self._prices()
        self.origin = Places.of([each.outbound.origin or each.origin for each in candidates])
        self.destination = Places.of([each.outbound.destination or each.destination for each in candidates])
        outbound, inbound = [each.outbound for each in candidates], [each.inbound or _NO_LEG for each in candidates]
        self.round_trip = np.frombuffer(bytes([leg is not _NO_LEG for leg in inbound]), np.bool_)
        self.return_from = self.destination.unless_named([leg.origin for leg in inbound])
        self.return_to = self.origin.unless_named([leg.destination for leg in inbound])
        self.outbound = self._legs(outbound, "outbound", self.origin.zones, self.destination.zones)
        self.inbound = self._legs(inbound, "inbound", self.return_from.zones, self.return_to.zones)
        for row in np.flatnonzero(np.isnan(self.outbound.departure.local))[:1].tolist():
            raise InvalidValueError(f"{self._field(row, 'outbound.departure')}: is required")
        self.day = np.floor(self.outbound.departure.local / DAY)
        self.return_day = np.floor(self.inbound.departure.local / DAY)

        (out, out_rows), (back, back_rows) = _carriers(outbound), _carriers(inbound)
        pairs, self.carrier_rows = distinct(out_rows * len(back) + back_rows)
        self.carriers = [out[pair // len(back)] + back[pair % len(back)] for pair in pairs.tolist()]
        """Row `i` flies with `carriers[carrier_rows[i]]`."""

    def __len__(self) -> int:
        return len(self.price)

    def returns_before_leaving(self) -> NDArray[np.bool_]:
        """Or before its stated arrival. A bare date, or an unknown time zone, gets the benefit of the doubt."""
        out, back = self.outbound, self.inbound.departure
        found = np.zeros(len(self), np.bool_)
        rows = np.flatnonzero(back.local < np.fmax(out.departure.local, out.arrival.local) + _WIDEST_ZONE_GAP)
        if not len(rows):
            return found
        allowance = np.where(back.timed[rows], 0, DAY - 1)
        returns = in_utc(back, self.return_from.zones, rows) + allowance
        for times, end, doubt in ((out.departure, self.origin, DAY), (out.arrival, self.destination, 0)):
            stated = ~np.isnan(times.local[rows])
            if stated.any():
                gap = returns[stated] - in_utc(times, end.zones, rows[stated])
                on_own_clocks = (back.local[rows] + allowance + doubt - times.local[rows])[stated]
                found[rows[stated]] |= np.where(np.isnan(gap), on_own_clocks, gap) < 0
        return found

    def _field(self, row: int, name: str) -> str:
        return f"candidates[{self._numbers[row]}].{name}"

    def _check_currency(self, query: Query) -> None:
        stated = [each.currency for each in self._candidates]
        named = list(dict.fromkeys(filter(None, [query.currency, *stated])))
        for other in named:
            if tidy(other) != tidy(named[0]):
                raise InvalidValueError(
                    f"{self._field(stated.index(other), 'currency')}: {other!r} is not the request's "
                    f"{named[0]!r}; convert all prices to one currency"
                )

    def _prices(self) -> Column:
        given = [each.price for each in self._candidates]
        with suppress(TypeError):  # Some are text.
            if math.isfinite(sum(given)):  # type: ignore[arg-type]
                return _numbers(given)
        try:
            return np.array([amount(price, "") for price in given])
        except InvalidValueError:
            return np.array([amount(price, self._field(row, "price")) for row, price in enumerate(given)])

    def _legs(self, legs: Sequence[Leg], name: str, start: Zones, end: Zones) -> Legs:
        departure = read_times(
            [leg.departure or "" for leg in legs], start, lambda i: self._field(i, f"{name}.departure")
        )
        arrival = read_times([leg.arrival or "" for leg in legs], end, lambda i: self._field(i, f"{name}.arrival"))
        minutes = _numbers([leg.duration_minutes for leg in legs])
        rows = np.flatnonzero(np.isnan(minutes) & departure.timed & arrival.timed)
        if len(rows):
            minutes[rows] = in_utc(arrival, end, rows) - in_utc(departure, start, rows)
        impossible = np.flatnonzero((minutes <= 0) | (minutes > _LONGEST_LEG))
        if len(impossible):
            minutes[impossible] = np.nan
            ids = listing([str(self._candidates[row].id) for row in impossible.tolist()])
            message = f"the {name} leg of {ids} takes no time or over a week, so its duration counts as missing"
            self.warnings.append(Notice("impossible_duration", message))
        return Legs(departure, arrival, minutes, _numbers([leg.stops for leg in legs]))
