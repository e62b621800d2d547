"""The offsets of airports' clocks from UTC, for a column of times. All are minutes, and times count from 1970."""

import math
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from skydew.ranking.candidates.calendar import DAY
from skydew.ranking.columns import Column, Indices, distinct, picked

EPOCH, MINUTE = datetime(1970, 1, 1), timedelta(minutes=1)
SPAN = 16 * DAY
"""No zone changes its clocks and changes them back within this many minutes."""
_MOST_SPANS = 32


class Zones(NamedTuple):
    """The time zone of each row: `names[rows]`, empty where unknown."""

    names: list[str]
    rows: Indices


@cache
def time_zone(name: str) -> ZoneInfo:
    """Load an airport's zone once. `ZoneInfo` itself keeps only eight, and reads any other from its file again."""
    return ZoneInfo(name)


def _offset(zone: str, local: float) -> float:
    return (time_zone(zone).utcoffset(EPOCH + local * MINUTE) or timedelta()) / MINUTE


def _offset_at_utc(zone: str, utc: float) -> float:
    if not zone:
        return math.nan
    return (datetime.fromtimestamp(60 * utc, time_zone(zone)).utcoffset() or timedelta()).total_seconds() / 60


@lru_cache(maxsize=1 << 14)
def _steady_offset(zone: str, first: int, last: int) -> float:
    """Give a zone's offset in the spans from `first` to `last`, or NaN if it is unknown or may change in them."""
    if not zone or last - first > _MOST_SPANS:
        return np.nan
    offsets = {_offset(zone, span * SPAN) for span in range(first, last + 2)}
    return offsets.pop() if len(offsets) == 1 else np.nan


def _changing_offsets(local: Column, zones: Zones) -> Column:
    """Find each time's offset from UTC: span by span, and time by time in a span where the clocks change."""
    names, count = zones.names, len(zones.names)
    spans = (local / SPAN).astype(np.intp)
    keys, inverse = distinct(spans * count + zones.rows, (spans.max() + 1) * count)
    offsets = np.array([_steady_offset(names[key % count], key // count, key // count) for key in keys.tolist()])
    offsets = offsets[inverse]
    for row in np.flatnonzero(np.isnan(offsets)).tolist():
        if name := names[zones.rows[row]]:
            offsets[row] = _offset(name, float(local[row]))
    return offsets


def offsets_at_local(local: Column, zones: Zones, spans: tuple[int, int]) -> Column:
    """Find the offsets of local times that lie within some spans, with NaN where the zone is unknown."""
    first, last = spans
    steady = [_steady_offset(name, first, last) for name in zones.names]
    offsets = np.array(steady)[zones.rows]
    if math.isnan(sum(steady)):
        changing = np.isnan(offsets)
        if changing.any():
            offsets[changing] = _changing_offsets(local[changing], Zones(zones.names, zones.rows[changing]))
    return offsets


def offsets_at_utc(utc: Column, zones: Zones) -> Column:
    """Find the offsets of times in UTC, with NaN where the zone is unknown."""
    # Spans are of local times, which lie within a day of UTC.
    first, last = int(utc.min() - DAY) // SPAN, int(utc.max() + DAY) // SPAN
    offsets = np.array([_steady_offset(name, first, last) for name in zones.names])[zones.rows]
    (changing,) = np.isnan(offsets).nonzero()
    names = picked(zones.names, zones.rows[changing].tolist())
    offsets[changing] = list(map(_offset_at_utc, names, utc[changing].tolist()))
    return offsets
