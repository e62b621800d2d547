"""Writing the journal: by a thread, so that a slow disk never delays a ranking."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from skydew.ranking.journal import recent, unwritten
from skydew.ranking.journal.folder import FLUSH_SECONDS, OUTCOMES, locked, make_private
from skydew.ranking.journal.lines import Entry, EventLine, SearchLine
from skydew.ranking.journal.store import SegmentStore, expire, request_stream
from skydew.ranking.journal.unwritten import Unwritten

RESULTS = ("written", "evicted", "expired", "erased", "queue_full", "too_large", "write_failed")
"""What may become of a record. One whose write failed is kept, and is counted again when it is written."""
UNKNOWN = recent.RankedBy("unknown", "unknown")
"""The model of feedback whose search is not in the journal, or is no longer recent."""
STALL_SECONDS = 3.0
"""A write that takes longer counts as failing."""

CountRecords = Callable[[str, int], None]
"""Takes a result, and a number of records."""
CountFeedback = Callable[[str, str, str, float], None]
"""Takes a model, its version, an event and its value."""

_log = logging.getLogger(__name__)
# Past the first, a search leaves its request behind. Past the second, nothing is taken.
_MOST_WAITING_WITH_REQUESTS, _MOST_WAITING_BYTES = 32 << 20, 64 << 20
# About what a waiting record takes in memory, beside its lines.
_RECORD_BYTES = 600
# A write that fails is repeated at each flush, so it must be cheap, and fit in a little room.
_LARGEST_BATCH = 2 << 20
# The database of recent searches takes about a hundredth of the bound.
_RECENT_SHARE, _FEWEST_RECENT, _MOST_RECENT = 0.01, 100, 1 << 20
# Feedback can overtake its search, which may still wait in another process.
_OVERTAKING_SECONDS = 5 * FLUSH_SECONDS
_EXPIRY_SECONDS = 600
_CLOSING_SECONDS = 1.5
_DAY_SECONDS = 86_400


@dataclass(slots=True)
class _Waiting:
    """A search or an event that is not yet all on the disk."""

    record: SearchLine | EventLine
    lines: dict[str, bytes]
    """Those still to be written, by stream."""
    has_failed: bool = False
    is_erased: bool = False
    is_written: Future[bool] | None = None
    """Is told how the first attempt to write it has ended."""
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.size = _RECORD_BYTES + sum(map(len, self.lines.values()))

    def tell(self, is_written: bool) -> None:
        if self.is_written and not self.is_written.done():
            self.is_written.set_result(is_written)


def _waiting(entry: Entry) -> _Waiting:
    lines = {OUTCOMES: entry.outcome} if entry.outcome else {}
    if entry.request:
        lines[request_stream(entry.record.search_id)] = entry.request
    return _Waiting(entry.record, lines)


class Journal:
    """One process's writer. With `days`, older records are deleted.

    Records that cannot be written wait in memory, and are tried again at each flush. At the exit they are set aside.
    The public methods are for the event loop, and only they call `count` and `count_feedback`.
    """

    def __init__(
        self,
        folder: Path,
        most_bytes: int,
        count: CountRecords,
        *,
        days: float | None = None,
        count_feedback: CountFeedback | None = None,
    ) -> None:
        self._folder = folder
        self._largest_request = most_bytes // 2
        self._count_records = count
        self._days = days
        self._count_feedback = count_feedback
        self._store = SegmentStore(folder, most_bytes, self._count_evicted)
        self._batch_bytes = min(self._store.segment_bytes(OUTCOMES), _LARGEST_BATCH)
        self._recent_rows = min(max(int(_RECENT_SHARE * most_bytes / recent.ROW_BYTES), _FEWEST_RECENT), _MOST_RECENT)
        self._faults: set[str] = set()
        """What has failed, and been logged, since it last worked."""
        self._next_expiry = 0.0
        self._uncounted: list[EventLine] = []
        self._results: deque[tuple[str, int]] = deque()
        self._feedback: deque[tuple[recent.RankedBy, EventLine]] = deque()
        self._waiting: deque[_Waiting] = deque()
        self._waiting_bytes = 0
        self._waiting_lock = threading.Lock()
        self._shelters = unwritten.shelters(folder)
        self._last_write_failed = False
        self._last_progress = time.monotonic()
        self._wake = threading.Event()
        self._is_stopping = False
        self._writer = threading.Thread(target=self._keep_writing, name="journal", daemon=True)
        self._writer.start()

    @property
    def is_failing(self) -> bool:
        """Say whether the last write failed, or the thread is stuck on the disk or its lock."""
        return self._last_write_failed or time.monotonic() > self._last_progress + FLUSH_SECONDS + STALL_SECONDS

    def add_search(self, entry: Entry) -> None:
        """Queue a search. If there is no room for its request, it is still counted in experiments."""
        is_too_large = len(entry.request) > self._largest_request
        is_crowded = self._waiting_bytes > _MOST_WAITING_WITH_REQUESTS
        if not (is_too_large or is_crowded):
            self.add([entry])
        elif self.add([entry._replace(request=b"")]):
            self._count_records("too_large" if is_too_large else "queue_full", 1)

    def add(self, entries: Sequence[Entry], is_written: Future[bool] | None = None) -> bool:
        """Queue all the entries, or drop them all and return False.

        With `is_written`, they are written at once, and it is told whether that worked.
        """
        if self._waiting_bytes > _MOST_WAITING_BYTES:
            self._count_records("queue_full", len(entries))
            return False
        added = list(map(_waiting, entries))
        added[-1].is_written = is_written
        self._queue(added)
        if is_written:
            self._wake.set()
        return True

    def report(self) -> None:
        """Count what the thread has done since the last report."""
        while self._results:
            self._count_records(*self._results.popleft())
        while self._feedback and self._count_feedback:
            source, event = self._feedback.popleft()
            self._count_feedback(source.model, source.version, event.event, event.value or 0.0)

    def close(self) -> None:
        """Write what waits. If the disk is full or stuck, set it aside for the next start."""
        self._stop(_CLOSING_SECONDS)
        self.report()
        left = []
        for each in self._first_waiting():
            left.append(Unwritten(each.record, dict(each.lines)))
            each.lines.clear()  # The thread may yet get the lock.
        if left:
            self._set_aside(left)

    def _stop(self, seconds: float | None) -> None:
        self._is_stopping = True
        self._wake.set()
        self._writer.join(seconds)

    def _set_aside(self, records: list[Unwritten]) -> None:
        for shelter in self._shelters:
            # A thread does it, since a disk that is stuck may never answer.
            attempt = ThreadPoolExecutor(1).submit(unwritten.set_aside, records, shelter)
            with suppress(OSError):
                attempt.result(_CLOSING_SECONDS)
                fields = {"records": len(records), "folder": str(shelter)}
                _log.warning("the journal set aside records, which the next start writes", extra={"fields": fields})
                return
        _log.error("the journal lost records that it could not write", extra={"fields": {"records": len(records)}})

    def _queue(self, added: list[_Waiting]) -> None:
        with self._waiting_lock:
            self._waiting_bytes += sum(each.size for each in added)
            self._waiting += added

    def _first_waiting(self, count: int | None = None) -> list[_Waiting]:
        with self._waiting_lock:
            return list(islice(self._waiting, count))

    def _count(self, result: str, records: int) -> None:
        if records:
            self._results.append((result, records))

    def _count_evicted(self, records: int) -> None:
        _log.warning("the journal evicted outcomes for lack of room", extra={"fields": {"records": records}})
        self._count("evicted", records)

    def _keep_writing(self) -> None:
        self._attempt("close its files to other users", self._make_private)
        stopping = False
        while not stopping:
            self._take_back()
            self._wake.wait(FLUSH_SECONDS)
            self._wake.clear()
            stopping = self._is_stopping
            self._flush()
            if self._uncounted:
                self._attempt("count feedback", self._count_events, stopping)
            if self._days and time.monotonic() >= self._next_expiry:
                self._attempt("delete old records", self._expire, self._days * _DAY_SECONDS)

    def _attempt(self, what: str, action: Callable[..., None], *arguments: object) -> bool:
        """Run an action that needs the disk. A fault is logged once, until the action works again."""
        try:
            action(*arguments)
        except OSError as error:
            if what not in self._faults:
                _log.error("the journal cannot %s: %s", what, error)
            self._faults.add(what)
            return False
        self._faults.discard(what)
        return True

    def _make_private(self) -> None:
        with suppress(FileNotFoundError):  # The first write makes the folder.
            make_private(self._folder)

    def _take_back(self) -> None:
        """Queue what a process has set aside, at any time, since a new replica starts before the old one stops."""
        if not self._last_write_failed:
            self._queue([_Waiting(*each) for shelter in self._shelters for each in unwritten.take_back(shelter)])

    def _flush(self) -> None:
        """Write what waits now, in order, until a write fails. What comes meanwhile makes a larger batch later."""
        self._last_progress = time.monotonic()
        left = len(self._waiting)
        while left > 0:
            batch = self._next_batch()
            self._last_write_failed = not self._attempt("be written", self._write, batch)
            self._last_progress = time.monotonic()
            if self._last_write_failed:
                new = [each for each in self._first_waiting() if not each.has_failed]
                for each in new:
                    each.has_failed = True
                    each.tell(False)
                self._count("write_failed", len(new))
                return
            self._finish(batch)
            left -= len(batch)

    def _next_batch(self) -> list[_Waiting]:
        batch: list[_Waiting] = []
        size = 0
        for each in self._first_waiting(_LARGEST_BATCH // _RECORD_BYTES):
            size += each.size - _RECORD_BYTES
            if batch and size > self._batch_bytes:
                break
            batch.append(each)
        return batch

    def _write(self, batch: list[_Waiting]) -> None:
        """Write a batch's lines, the outcomes first. After a failure, those that were written are not written again."""
        with locked(self._folder):
            self._attempt("note its recent searches", self._note, batch)
            kept = [each for each in batch if not each.is_erased]
            for stream in sorted({stream for each in kept for stream in each.lines}):
                self._store.append(stream, b"".join(each.lines.get(stream, b"") for each in kept))
                for each in kept:
                    each.lines.pop(stream, None)

    def _note(self, batch: list[_Waiting]) -> None:
        """Remember each search's model, and mark the records of forgotten users."""
        with recent.opened(self._folder) as searches:
            for each in batch:
                record = each.record
                if isinstance(record, SearchLine):
                    each.is_erased = searches.is_forgotten(record)
                    source = recent.ERASED if each.is_erased else recent.RankedBy(record.model, record.version)
                    searches.remember(record.search_id, source)
                else:
                    each.is_erased = searches.source_of(record.search_id) == recent.ERASED
            searches.keep_latest(self._recent_rows)

    def _finish(self, batch: list[_Waiting]) -> None:
        """Take a batch that is on the disk out of the queue."""
        with self._waiting_lock:
            for _ in batch:
                self._waiting_bytes -= self._waiting.popleft().size
        for each in batch:
            each.tell(True)
        written = [each.record for each in batch if not each.is_erased]
        self._count("written", len(written))
        self._count("erased", len(batch) - len(written))
        if self._count_feedback:
            self._uncounted += [each for each in written if isinstance(each, EventLine) and each.event != "impression"]

    def _count_events(self, stopping: bool) -> None:
        """Count each distinct event for the model that ranked its search."""
        events, self._uncounted = self._uncounted, []
        with locked(self._folder), recent.opened(self._folder) as searches:
            for event in events:
                source = searches.source_of(event.search_id)
                if source is None and not stopping and time.time() < event.time + _OVERTAKING_SECONDS:
                    self._uncounted.append(event)
                elif source != recent.ERASED and searches.is_new(event):
                    self._feedback.append((source or UNKNOWN, event))

    def _expire(self, age: float) -> None:
        self._next_expiry = time.monotonic() + min(_EXPIRY_SECONDS, age / 10)
        self._count("expired", expire(self._folder, time.time() - age, self._flush))
