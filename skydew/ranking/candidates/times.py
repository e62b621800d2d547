"""Columns of times, as minutes since 1970 on an airport's own clock. NaN is missing."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache, partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.columns import Column, Indices, distinct, is_alike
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
    """Give a field's texts as an array, if they differ only in their digits. That is the usual case."""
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


def _read_alike(texts: NDArray[np.bytes_] | None) -> tuple[Column, bool] | None:
    """Give `local` and `timed` of times that share a plain spelling, or else None."""
    if texts is None or not (spelling := PLAIN_TIME.fullmatch(texts[0])):
        return None
    try:
        return texts.astype("datetime64[s]").view(np.int64) / 60, bool(spelling[1])
    except ValueError:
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
                    moment = moment.astimezone(ZoneInfo(zone))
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
        if alike := _read_alike(_spelt_alike(table, field)):
            local[index], timed[index] = alike
            continue
        if stated_utc is None:
            stated_utc = np.full(shape, np.nan)
        texts = [text or "" for text in table.values(field)]
        path = partial(table.path, field=field)
        local[index], timed[index], stated_utc[index] = _read_mixed(texts, zones(index), path)
    first, last = np.fmin.reduce(local, axis=None, initial=_LATEST), np.fmax.reduce(local, axis=None, initial=_EARLIEST)
    if first < _EARLIEST or last >= _LATEST:
        index, row = np.argwhere((local < _EARLIEST) | (local >= _LATEST))[0].tolist()
        text = table.values(fields[index])[row]
        raise field_error(table.path(row, fields[index]), f"{text!r} is not between the years 1970 and 2199")
    return Times(local, timed, (int(first) // _SPAN, int(last) // _SPAN), stated_utc)


def _offset(zone: str, local: float) -> float:
    return (ZoneInfo(zone).utcoffset(_EPOCH + local * _MINUTE) or timedelta()) / _MINUTE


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
