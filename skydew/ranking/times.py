"""Columns of times, as minutes since 1970 on an airport's own clock. NaN is missing."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from skydew.errors import InvalidValueError

Column = NDArray[np.float64]

DAY = 1440
_EPOCH, _MINUTE = datetime(1970, 1, 1), timedelta(minutes=1)
_EARLIEST, _LATEST = 0, (datetime(2200, 1, 1) - _EPOCH) / _MINUTE
# No zone changes its clocks and changes them back within this many minutes.
_SPAN = 16 * DAY


class Zones(NamedTuple):
    """The time zone of each row: `names[rows]`, empty where unknown."""

    names: list[str]
    rows: NDArray[np.intp]


class Times(NamedTuple):
    local: Column
    """Midnight, for a bare date."""
    timed: NDArray[np.bool_]
    """Whether the time of day is known."""
    stated_utc: Column
    """For times that came with an offset."""


def day_number(day: date) -> int:
    return (day - _EPOCH.date()).days


def weekday(days: Column) -> Column:
    """Monday is 0."""
    return np.asarray(days + 3 - 7 * np.floor((days + 3) / 7))


def distinct(keys: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """As `np.unique` with its inverse, for whole numbers. Where they lie close together, it need not sort."""
    lowest = keys.min()
    if keys.max() - lowest > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    offsets = keys - lowest
    present = np.bincount(offsets) > 0
    return present.nonzero()[0] + lowest, (present.cumsum() - 1)[offsets]


def _read_plain(texts: list[str], times: Times) -> NDArray[np.bool_]:
    """Fill in the usual spellings all at once. Returns the rows that are left."""
    try:
        strings = np.fromiter(texts, "S20", len(texts))
        letters = strings.view(np.uint8).reshape(-1, 20)
        dated = (letters[:, 4] == ord("-")) & (letters[:, 7] == ord("-"))
        to_minutes = (letters[:, 15] != 0) & (letters[:, 16] == 0)
        to_seconds = (letters[:, 16] == ord(":")) & (letters[:, 19] == 0)
        timed = dated & (letters[:, 13] == ord(":")) & (to_minutes | to_seconds)
        plain = timed | (dated & (letters[:, 10] == 0))
        rows = slice(None) if plain.all() else plain
        times.local[rows] = strings[rows].astype("datetime64[s]").view(np.int64) / 60
    except ValueError:
        return np.array([bool(text) for text in texts])
    times.timed[:] = timed
    return np.asarray(~plain & (letters[:, 0] != 0))


def read_times(texts: list[str], zones: Zones, field: Callable[[int], str]) -> Times:
    """Empty texts are missing. `field` names a row in errors."""
    times = Times(np.full(len(texts), np.nan), np.zeros(len(texts), np.bool_), np.full(len(texts), np.nan))
    if not any(texts):
        return times
    for row in np.flatnonzero(_read_plain(texts, times)).tolist():
        text = texts[row].strip().upper()
        try:
            moment = datetime.fromisoformat(text)
            if offset_given := moment.tzinfo is not None:
                times.stated_utc[row] = moment.timestamp() / 60
            if offset_given and (zone := zones.names[zones.rows[row]]):
                moment = moment.astimezone(ZoneInfo(zone))
        except (ValueError, OverflowError) as error:
            raise InvalidValueError(
                f"{field(row)}: {texts[row]!r} is not a date or time such as 2027-01-07T08:20"
            ) from error
        times.local[row] = (moment.replace(tzinfo=None) - _EPOCH) / _MINUTE
        times.timed[row] = len(text) > 10
    for row in np.flatnonzero((times.local < _EARLIEST) | (times.local >= _LATEST))[:1].tolist():
        raise InvalidValueError(f"{field(row)}: {texts[row]!r} is not between the years 1970 and 2199")
    return times


def _offset(zone: str, local: float) -> float:
    return (ZoneInfo(zone).utcoffset(_EPOCH + local * _MINUTE) or timedelta()) / _MINUTE


@lru_cache(maxsize=1 << 14)
def _steady_offset(zone: str, span: int) -> float:
    """NaN if the zone is unknown, or changes its clocks in this span."""
    if not zone:
        return np.nan
    first = _offset(zone, span * _SPAN)
    return first if first == _offset(zone, (span + 1) * _SPAN) else np.nan


def in_utc(times: Times, zones: Zones, rows: NDArray[np.intp]) -> Column:
    """Of the given rows, which all have a date. NaN where the zone is unknown."""
    local, zone, count = times.local[rows], zones.rows[rows], len(zones.names)
    keys, inverse = distinct((local / _SPAN).astype(np.int64) * count + zone)
    offsets = np.array([_steady_offset(zones.names[key % count], key // count) for key in keys.tolist()])[inverse]
    for row in np.flatnonzero(np.isnan(offsets)).tolist():
        if name := zones.names[zone[row]]:
            offsets[row] = _offset(name, float(local[row]))
    stated = times.stated_utc[rows]
    return np.where(np.isnan(stated), local - offsets, stated)
