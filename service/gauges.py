"""A few numbers in shared memory, so that limits cover the whole service and not each process.

Each child writes its own row and reads every row. Nothing is locked, so a process that stops holds up no other.
"""

import ctypes
import mmap
import os
import sys
import tempfile

# These are the numbers of the rows.
BULK_SLOT = 0
JOB_SLOT = 1
FIRST_FRONT_SLOT = 2


class ProcessGauges(ctypes.Structure):
    """One process's row."""

    heartbeat: int
    """Counts up while its event loop runs."""
    running: int
    """The cores that its tasks take."""
    load: float
    load_updated: float
    """These two are its `Load`."""
    queued_online: int
    queued_other: int
    body_bytes: int
    """Of the request bodies that it has read and not yet answered."""
    reserved_bytes: int
    """What its admitted tasks need, beside their bodies."""
    has_stalled: bool
    """Whether one of its threads has been in one step for far too long."""
    journal_is_failing: bool
    """Whether its last write to the journal failed, or is stuck."""

    _fields_ = (
        ("heartbeat", ctypes.c_int64),
        ("running", ctypes.c_int64),
        ("load", ctypes.c_double),
        ("load_updated", ctypes.c_double),
        ("queued_online", ctypes.c_int64),
        ("queued_other", ctypes.c_int64),
        ("body_bytes", ctypes.c_int64),
        ("reserved_bytes", ctypes.c_int64),
        ("has_stalled", ctypes.c_bool),
        ("journal_is_failing", ctypes.c_bool),
    )

    def clear(self) -> None:
        ctypes.memset(ctypes.addressof(self), 0, ctypes.sizeof(self))


def create_gauges(slots: int) -> int:
    """Make the memory, and return its descriptor. On Linux this needs no file system, which may be read-only."""
    if sys.platform == "linux":
        descriptor = os.memfd_create("skydew")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, slots * ctypes.sizeof(ProcessGauges))
    return descriptor


class Gauges:
    """All the rows, as the process in one slot sees them."""

    def __init__(self, descriptor: int, slot: int = BULK_SLOT) -> None:
        memory = mmap.mmap(descriptor, 0)
        starts = range(0, len(memory), ctypes.sizeof(ProcessGauges))
        self.rows = [ProcessGauges.from_buffer(memory, start) for start in starts]
        self.slot = slot
        self.is_front = slot >= FIRST_FRONT_SLOT
        self.own = self.rows[slot]
        self.others = [row for row in self.rows if row is not self.own]
        self.bulk = self.rows[BULK_SLOT]
        self.fronts = self.rows[FIRST_FRONT_SLOT:]

    @property
    def body_bytes(self) -> int:
        return sum(row.body_bytes for row in self.fronts)

    @property
    def a_front_has_stalled(self) -> bool:
        return any(row.has_stalled for row in self.fronts)

    @property
    def journal_is_failing(self) -> bool:
        return any(row.journal_is_failing for row in self.fronts)

    @property
    def running_in_fronts(self) -> int:
        return sum(row.running for row in self.fronts)
