"""Columns of times, as minutes since 1970 on an airport's own clock. NaN is missing."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from functools import cache, lru_cache, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.columns import Column, Indices, distinct, is_alike, picked
from skydew.ranking.request import field_error

DAY = 1440
_EPOCH, _MINUTE = datetime(1970, 1, 1), timedelta(minutes=1)
_EARLIEST, _LATEST = 0, (datetime(2200, 1, 1) - _EPOCH) / _MINUTE
LAST_DAY = int(_LATEST) // DAY - 1
# No zone changes its clocks and changes them back within this many minutes.
_SPAN = 16 * DAY
_MOST_SPANS = 32
_DATE_LENGTH = 10
PLAIN_TIME = re.compile(rb"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?")
_TIME_WITH_OFFSET = re.compile(rb"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)(Z|[+-]\d\d:\d\d)")
_MICROSECONDS_A_MINUTE = 60e6
# `ZoneInfo` itself keeps only eight zones, and reads any other from its file again.
_zone = cache(ZoneInfo)


class Zones(NamedTuple):
    """The time zone of each row: `names[rows]`, empty where unknown."""

    names: list[str]
    rows: Indices


class Times(NamedTuple):
    """One time for each offer, such as its departure; or several such columns, as [columns, offers]."""

    local: Column
    """The minutes since 1970 on the airport's clock. A bare date counts as midnight."""
    timed: NDArray[np.bool_]
    """Whether the time of day is known."""
    spans: tuple[int, int]
    """No time lies before the first of these spans of 16 days, or after the last."""
    stated_utc: Column | None = None
    """The same in UTC, for the times that came with an offset. It may be None if none did."""

    def column(self, index: int | slice) -> "Times":
        stated_utc = None if self.stated_utc is None else self.stated_utc[index]
        return Times(self.local[index], self.timed[index], self.spans, stated_utc)


def day_number(day: date) -> int:
    """Count the days since 1 January 1970."""
    return (day - _EPOCH.date()).days


def _spelt_alike(table: CandidateTable, field: str) -> NDArray[np.bytes_] | None:
    """Give a field's texts as an array, if they differ only in digits and signs. That is the usual case."""
    written = table.written(field)
    if isinstance(written, np.ndarray):
        return written
    try:
        joined = "\0".join([*table.values(field), ""]).encode("ascii")
    except (TypeError, UnicodeError):
        return None
    width = joined.index(0) + 1
    is_even = len(joined) == width * table.count
    return np.frombuffer(joined, f"S{width}") if is_even and is_alike(joined, table.count) else None


def _minutes(texts: NDArray[np.bytes_]) -> Column:
    """Read times without offsets. One that does not exist raises a `ValueError`."""
    return texts.astype("datetime64[us]").view(np.int64) / _MICROSECONDS_A_MINUTE


def _stated_offsets(texts: NDArray[np.bytes_], start: int) -> Column:
    """Read the offsets such as +05:30 that begin at `start`, as minutes."""
    letters = texts.view(np.uint8).reshape(len(texts), -1).T[start:]
    digits = letters[[1, 2, 4, 5]] - float(ord("0"))
    hours, minutes = 10 * digits[0::2] + digits[1::2]
    if hours.max() > 23 or minutes.max() > 59:
        raise ValueError("no such offset")
    return np.asarray(np.where(letters[0] == ord("-"), -1, 1) * (60 * hours + minutes))


def _on_airport_clocks(utc: Column, as_written: Column, zones: Zones) -> Column:
    """Convert times from UTC. One whose zone is unknown stays as it was written."""
    first, last = int(utc.min()) - DAY, int(utc.max()) + DAY
    if first < _EARLIEST or last >= _LATEST:
        raise ValueError("too near the end of the calendar")
    offsets = np.array([_steady_offset(name, first // _SPAN, last // _SPAN) for name in zones.names])[zones.rows]
    (rows,) = np.isnan(offsets).nonzero()
    names = picked(zones.names, zones.rows[rows].tolist())
    offsets[rows] = list(map(_offset_at_utc, names, utc[rows].tolist()))
    return np.where(np.isnan(offsets), as_written, utc + offsets)


def _read_alike(
    texts: NDArray[np.bytes_] | None, zones: Callable[[], Zones]
) -> tuple[Column, bool, Column | None] | None:
    """Give `local`, `timed` and `stated_utc` of times that share a usual spelling, and are all valid. Else give None."""
    if texts is None:
        return None
    try:
        if plain := PLAIN_TIME.fullmatch(texts[0]):
            return _minutes(texts), bool(plain[1]), None
        if spelling := _TIME_WITH_OFFSET.fullmatch(texts[0]):
            written = _minutes(texts.astype(f"S{spelling.end(1)}"))
            utc = written if spelling[2] == b"Z" else written - _stated_offsets(texts, spelling.end(1))
            return _on_airport_clocks(utc, written, zones()), True, utc
    except ValueError:
        return None
    return None


def _read_plain(texts: list[str], local: Column, is_timed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Fill in the times that are plainly spelt, all at once, and mark the rows that are left to read."""
    try:
        strings = np.fromiter(texts, "S20", len(texts))
        letters = strings.view(np.uint8).reshape(-1, 20)
        dated = (letters[:, 4] == ord("-")) & (letters[:, 7] == ord("-"))
        to_minutes = (letters[:, 15] != 0) & (letters[:, 16] == 0)
        to_seconds = (letters[:, 16] == ord(":")) & (letters[:, 19] == 0)
        timed = dated & (letters[:, 13] == ord(":")) & (to_minutes | to_seconds)
        plain = timed | (dated & (letters[:, 10] == 0))
        local[plain] = strings[plain].astype("datetime64[s]").view(np.int64) / 60
    except ValueError:
        return np.array([bool(text) for text in texts])
    is_timed[:] = timed
    return np.asarray(~plain & (letters[:, 0] != 0))


def _read_mixed(
    texts: list[str], zones: Zones, field: Callable[[int], str]
) -> tuple[Column, NDArray[np.bool_], Column]:
    """Read a column whose times have any ISO 8601 spellings, or are missing. Give `local`, `timed` and `stated_utc`."""
    local, stated_utc = np.full((2, len(texts)), np.nan)
    timed = np.zeros(len(texts), np.bool_)
    for row in np.flatnonzero(_read_plain(texts, local, timed)).tolist():
        # BigQuery ends a timestamp with the zone's name.
        text = texts[row].strip().upper().replace(" UTC", "Z")
        try:
            moment = datetime.fromisoformat(text)
            if moment.tzinfo is not None:
                stated_utc[row] = moment.timestamp() / 60
                if zone := zones.names[zones.rows[row]]:
                    moment = moment.astimezone(_zone(zone))
        except (ValueError, OverflowError) as error:
            raise field_error(field(row), f"{texts[row]!r} is not a date or time such as 2027-01-07T08:20") from error
        local[row] = (moment.replace(tzinfo=None) - _EPOCH) / _MINUTE
        timed[row] = len(text) > _DATE_LENGTH
    return local, timed, stated_utc


def read_times(table: CandidateTable, fields: Sequence[str], zones: Callable[[int], Zones]) -> Times:
    """Read fields of ISO 8601 texts, of which empty ones are missing. `zones` gives those of a field, by its index."""
    shape = len(fields), table.count
    local, timed, stated_utc = np.empty(shape), np.zeros(shape, np.bool_), None
    local.fill(np.nan)
    for index, field in enumerate(fields):
        if field not in table:
            continue
        own_zones = partial(zones, index)
        local[index], timed[index], utc = _read_alike(_spelt_alike(table, field), own_zones) or _read_mixed(
            [text or "" for text in table.values(field)], own_zones(), partial(table.path, field=field)
        )
        if utc is not None:
            stated_utc = np.full(shape, np.nan) if stated_utc is None else stated_utc
            stated_utc[index] = utc
    first, last = np.fmin.reduce(local, axis=None, initial=_LATEST), np.fmax.reduce(local, axis=None, initial=_EARLIEST)
    if first < _EARLIEST or last >= _LATEST:
        index, row = np.argwhere((local < _EARLIEST) | (local >= _LATEST))[0].tolist()
        text = table.values(fields[index])[row]
        raise field_error(table.path(row, fields[index]), f"{text!r} is not between the years 1970 and 2199")
    return Times(local, timed, (int(first) // _SPAN, int(last) // _SPAN), stated_utc)


def _offset(zone: str, local: float) -> float:
    return (_zone(zone).utcoffset(_EPOCH + local * _MINUTE) or timedelta()) / _MINUTE


def _offset_at_utc(zone: str, utc: float) -> float:
    """Give a zone's offset at one moment, or NaN if the zone is unknown."""
    if not zone:
        return math.nan
    return (datetime.fromtimestamp(utc * 60, _zone(zone)).utcoffset() or timedelta()).total_seconds() / 60


@lru_cache(maxsize=1 << 14)
def _steady_offset(zone: str, first: int, last: int) -> float:
    """Give a zone's offset in the spans from `first` to `last`, or NaN if it is unknown or may change in them."""
    if not zone or last - first > _MOST_SPANS:
        return np.nan
    offsets = {_offset(zone, span * _SPAN) for span in range(first, last + 2)}
    return offsets.pop() if len(offsets) == 1 else np.nan


def _changing_offsets(local: Column, zones: Zones) -> Column:
    """Find each time's offset from UTC: span by span, and time by time in a span where the clocks change."""
    names, count = zones.names, len(zones.names)
    spans = (local / _SPAN).astype(np.intp)
    keys, inverse = distinct(spans * count + zones.rows, (spans.max() + 1) * count)
    offsets = np.array([_steady_offset(names[key % count], key // count, key // count) for key in keys.tolist()])
    offsets = offsets[inverse]
    for row in np.flatnonzero(np.isnan(offsets)).tolist():
        if name := names[zones.rows[row]]:
            offsets[row] = _offset(name, float(local[row]))
    return offsets


def in_utc(times: Times, zones: Zones, rows: Indices | slice) -> Column:
    """Convert the given rows, which all have a date, to UTC. A time whose zone is unknown becomes NaN."""
    local, zone = times.local[rows], zones.rows[rows]
    first, last = times.spans
    steady = [_steady_offset(name, first, last) for name in zones.names]
    offsets = np.array(steady)[zone]
    if math.isnan(sum(steady)):
        changing = np.isnan(offsets)
        if changing.any():
            offsets[changing] = _changing_offsets(local[changing], Zones(zones.names, zone[changing]))
    if times.stated_utc is None:
        return np.asarray(local - offsets)
    stated = times.stated_utc[rows]
    return np.where(np.isnan(stated), local - offsets, stated)
