"""Memory that the service's processes share, so that limits and metrics cover them all.

Each process writes its own row and reads every row, so nothing is locked, and a process that stops holds up no other.
A row outlives its process: the replacement goes on from its counts.
"""

import json
import mmap
import os
import sys
import tempfile
from collections import OrderedDict
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import TypeAlias

SUPERVISOR, BULK, FIRST_FRONT = range(3)
Key = tuple[str, ...]
Counts: TypeAlias = "memoryview[float]"
MAX_LABEL = 60
"""Characters. Two such parts fit in a key, whatever their script."""

_GAUGES, _SERIES, _KEY_BYTES, _COUNTS = 16, 2048, 864, 20
_SERIES_BYTES = _KEY_BYTES + 8 * _COUNTS


class Gauge(IntEnum):
    """Times are of `perf_counter`, which is one clock for all processes."""

    PID = 0
    HEARTBEAT = 1
    CONNECTIONS = 2
    BUSY = 3
    QUEUED_ONLINE = 4
    QUEUED_PATIENT = 5
    BODY_BYTES = 6
    RESERVED_BYTES = 7
    LAST_ONLINE = 8
    LAST_CLOSE_CALL = 9
    CLOSES_AT = 10
    """The supervisor's, once the service is draining."""


@lru_cache(4 * _SERIES)
def _decoded(key: bytes) -> Key:
    try:
        return tuple(json.loads(key.rstrip(b"\0")))
    except ValueError:  # It is being written.
        return ()


def _size(rows: int) -> int:
    return rows * (8 * _GAUGES + _SERIES * _SERIES_BYTES)


def create_board(rows: int) -> int:
    """A descriptor. On Linux it needs no file system, which in a container may be read-only."""
    if sys.platform == "linux":
        descriptor = os.memfd_create("skydew")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, _size(rows))
    return descriptor


class Board:
    """One process's view. Its series are written from one thread."""

    def __init__(self, descriptor: int, row: int) -> None:
        self._memory, self.row = memoryview(mmap.mmap(descriptor, 0)), row
        self._rows = len(self._memory) // _size(1)
        self._gauges = self._memory[: self._rows * _GAUGES * 8].cast("d")
        self.own = self.gauges(row)
        self._places = OrderedDict((key, place) for key, place in self._series_of(row))

    def gauges(self, row: int) -> Counts:
        return self._gauges[row * _GAUGES : (row + 1) * _GAUGES]

    def clear(self, row: int) -> None:
        """Of a process that has ended."""
        for gauge in Gauge:
            self.gauges(row)[gauge] = 0

    def column(self, gauge: Gauge, first_row: int = 0) -> Counts:
        return self._gauges[first_row * _GAUGES + gauge :: _GAUGES]

    def total(self, gauge: Gauge, first_row: int = 0) -> float:
        return sum(self.column(gauge, first_row))

    def _place(self, row: int, index: int) -> memoryview:
        start = self._rows * _GAUGES * 8 + (row * _SERIES + index) * _SERIES_BYTES
        return self._memory[start : start + _SERIES_BYTES]

    def _series_of(self, row: int) -> Iterator[tuple[Key, memoryview]]:
        for index in range(_SERIES):
            if not (place := self._place(row, index))[0]:
                return
            yield _decoded(bytes(place[:_KEY_BYTES])), place

    def counts(self, *key: str) -> Counts:
        """Twenty numbers of this process's own. When its row is full, they replace those longest unused."""
        if key not in self._places:
            full = len(self._places) == _SERIES
            place = self._places.popitem(last=False)[1] if full else self._place(self.row, len(self._places))
            place[:] = json.dumps(key, ensure_ascii=False).encode(errors="replace").ljust(_SERIES_BYTES, b"\0")
            self._places[key] = place
        self._places.move_to_end(key)
        return self._places[key][_KEY_BYTES:].cast("d")

    def series(self) -> Iterator[tuple[Key, Counts]]:
        """Of every process."""
        for row in range(self._rows):
            yield from ((key, place[_KEY_BYTES:].cast("d")) for key, place in self._series_of(row) if key)
