"""Columns of times, as minutes since 1970 on an airport's own clock. NaN is missing."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skydew.ranking.candidates.calendar import DAY, DAY_COUNT, PLAIN_TEXT, PLAIN_TIME, plain_minutes, two_digits
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.candidates.zones import EPOCH, MINUTE, SPAN, Zones, offsets_at_local, offsets_at_utc, time_zone
from skydew.ranking.columns import Column, Indices
from skydew.ranking.request import field_error

_END = DAY_COUNT * DAY
_DATE_LENGTH = 10
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")
_PLAIN_SPELLINGS = [b"0000-00-00%b00:00%b" % (mark, seconds) for mark in (b"T", b" ") for seconds in (b"", b":00")]
_USUAL_TIME = re.compile(rb"(?P<clock>%b)(?(hour)(?P<fraction>\.0+)?(?P<offset>Z|[+-]\d\d:\d\d)?)" % PLAIN_TIME.pattern)

_Read = tuple[Column, NDArray[np.bool_] | bool, Column | None]
"""One field's `local`, `timed` and `stated_utc`."""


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


class _Alike(NamedTuple):
    """A field whose times are all spelt as its first is."""

    texts: NDArray[np.bytes_]
    first: re.Match[bytes]

    def clocks(self) -> NDArray[np.bytes_]:
        """Give the texts without their offsets."""
        end = self.first.end("clock")
        return self.texts if end == self.first.end() else self.texts.astype(f"S{end}")

    def offsets(self) -> Column | float:
        """Read the offsets, as minutes. One that does not exist raises a `ValueError`."""
        if self.first["offset"] == b"Z":
            return 0.0
        sign = self.first.start("offset")
        hours, minutes = two_digits(self.texts, np.array([sign + 1, sign + 4]))
        if hours.max() > 23 or minutes.max() > 59:
            raise ValueError("no such offset")
        is_west = self.texts.view(np.uint8)[sign :: self.texts.itemsize] == ord("-")
        return np.asarray(np.where(is_west, -1, 1) * (60.0 * hours + minutes))


def _spelt_alike(table: CandidateTable, field: str) -> _Alike | None:
    """Give a field's texts if they have a usual spelling, and differ only in their digits and their offsets' signs."""
    written = table.written(field)
    if isinstance(written, np.ndarray):  # The reader has compared them already.
        first = _USUAL_TIME.fullmatch(written[0])
        return first and _Alike(written, first)
    try:
        joined = "\0".join([*table.values(field), ""]).encode("ascii")
    except (TypeError, UnicodeError):
        return None
    width = joined.index(0) + 1
    if len(joined) != width * table.count or not (first := _USUAL_TIME.fullmatch(joined[: width - 1])):
        return None
    spellings = bytearray(joined.translate(_DIGITS_AS_ZERO))
    if first["offset"]:
        signs = slice(first.start("offset"), None, width)
        spellings[signs] = spellings[signs].replace(b"+", b"-")
    # JavaScript ends every time with .000. Any other fraction of a second is left to `_read_mixed`.
    has_fractions = first["fraction"] and joined.count(first["fraction"]) < table.count
    is_alike = spellings == spellings[:width] * table.count and not has_fractions
    return _Alike(np.frombuffer(joined, f"S{width}"), first) if is_alike else None


def _read_alike(fields: dict[int, _Alike], zones: Callable[[int], Zones]) -> dict[int, _Read]:
    """Read such fields together, because a call of NumPy costs more than its work. Give none if a time is invalid."""
    read: dict[int, _Read] = {}
    try:
        clocks = plain_minutes(np.array([each.clocks() for each in fields.values()], PLAIN_TEXT))
        for (index, alike), written in zip(fields.items(), clocks, strict=True):
            if not alike.first["offset"]:
                read[index] = written, bool(alike.first["hour"]), None
                continue
            utc = written - alike.offsets()
            local = utc + offsets_at_utc(utc, zones(index))
            # Where the airport's zone is unknown, the clock stays as it was written.
            read[index] = np.where(np.isnan(local), written, local), True, utc
    except ValueError:
        return {}
    return read


def _read_plain(texts: list[str], local: Column, is_timed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Fill in the times that are plainly spelt, all at once, and mark the rows that are left to read."""
    stated = np.fromiter(map(bool, texts), np.bool_, len(texts))
    try:
        # One more letter than a plain time has, to tell it from a longer one.
        strings = np.fromiter(texts, "S20", len(texts))
        spellings = np.frombuffer(strings.tobytes().translate(_DIGITS_AS_ZERO), "S20")
        timed = np.logical_or.reduce([spellings == each for each in _PLAIN_SPELLINGS])
        plain = timed | (spellings == b"0000-00-00")
        if plain.any():
            local[plain] = plain_minutes(strings[plain].astype(PLAIN_TEXT))
    except ValueError:
        return stated
    is_timed[:] = timed
    return np.asarray(stated & ~plain)


def _read_mixed(texts: list[str], zones: Zones, field: Callable[[int], str]) -> _Read:
    """Read a field whose times have any ISO 8601 spellings, or are missing."""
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
                    moment = moment.astimezone(time_zone(zone))
        except (ValueError, OverflowError) as error:
            raise field_error(field(row), f"{texts[row]!r} is not a date or time such as 2027-01-07T08:20") from error
        local[row] = (moment.replace(tzinfo=None) - EPOCH) / MINUTE
        timed[row] = len(text) > _DATE_LENGTH
    return local, timed, stated_utc


def read_times(table: CandidateTable, fields: Sequence[str], zones: Callable[[int], Zones]) -> Times:
    """Read fields of ISO 8601 texts, of which empty ones are missing. `zones` gives those of a field, by its index."""
    stated = {index: field for index, field in enumerate(fields) if field in table}
    alike = {index: found for index, field in stated.items() if (found := _spelt_alike(table, field))}
    read = _read_alike(alike, zones) if alike else {}
    shape = len(fields), table.count
    local, timed, stated_utc = np.empty(shape), np.zeros(shape, np.bool_), None
    local.fill(np.nan)
    for index, field in stated.items():
        if index not in read:
            texts = [text or "" for text in table.values(field)]
            read[index] = _read_mixed(texts, zones(index), partial(table.path, field=field))
        local[index], timed[index], utc = read[index]
        if utc is not None:
            stated_utc = np.full(shape, np.nan) if stated_utc is None else stated_utc
            stated_utc[index] = utc
    first, last = np.fmin.reduce(local, axis=None, initial=_END), np.fmax.reduce(local, axis=None, initial=0)
    if first < 0 or last >= _END:
        index, row = np.argwhere((local < 0) | (local >= _END))[0].tolist()
        text = table.values(fields[index])[row]
        raise field_error(table.path(row, fields[index]), f"{text!r} is not between the years 1970 and 2199")
    return Times(local, timed, (int(first) // SPAN, int(last) // SPAN), stated_utc)


def in_utc(times: Times, zones: Zones, rows: Indices | slice) -> Column:
    """Convert the given rows, which all have a date, to UTC. A time whose zone is unknown becomes NaN."""
    local = times.local[rows]
    utc = local - offsets_at_local(local, Zones(zones.names, zones.rows[rows]), times.spans)
    if times.stated_utc is None:
        return np.asarray(utc)
    stated = times.stated_utc[rows]
    return np.where(np.isnan(stated), utc, stated)
