"""Writing the journal: by a thread, so that a slow disk never delays an answer, and within a bound on disk."""

import fcntl
import logging
import os
import secrets
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from skydew.ranking.journal import SEGMENTS
from skydew.service.board import Board
from skydew.service.monitoring.metrics import JOURNALLED

_log = logging.getLogger(__name__)
# Each flush lists the folder, which costs more than the writing.
_FLUSH_SECONDS = 0.4
_MOST_WAITING_BYTES = 32 << 20
# The oldest file is deleted whole, so each is a small part of the bound.
_SEGMENTS, _LARGEST_SEGMENT = 32, 64 << 20
_CLOSING_SECONDS = 1.5


def _lines_in(path: Path) -> int:
    with path.open("rb") as file:
        return sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(1 << 18), b""))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Against the other processes, and other services, that write to it."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Journal:
    """`add`, `report` and `close` are for the event loop."""

    def __init__(self, folder: Path, most_bytes: int, board: Board) -> None:
        self._folder, self._most_bytes, self._board = folder, most_bytes, board
        self._segment_bytes = min(most_bytes // _SEGMENTS, _LARGEST_SEGMENT)
        self._segment: Path | None = None
        self._segment_size, self._failing = 0, False
        self._waiting: deque[tuple[bytes, int]] = deque()
        # One thread writes each, so neither needs a lock.
        self._added_bytes = self._taken_bytes = 0
        self._results: deque[tuple[str, int]] = deque()
        self._stop = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, name="journal", daemon=True)
        self._writer.start()

    def add(self, lines: bytes, count: int = 1) -> bool:
        """`count` whole lines. False if they are dropped."""
        full = self._added_bytes - self._taken_bytes > _MOST_WAITING_BYTES
        if full or len(lines) > self._most_bytes // 2:
            JOURNALLED.add(self._board, "queue_full" if full else "too_large", value=count)
            return False
        self._added_bytes += len(lines)
        self._waiting.append((lines, count))
        return True

    def report(self) -> None:
        """Only the event loop may write to the board."""
        while self._results:
            result, count = self._results.popleft()
            JOURNALLED.add(self._board, result, value=count)

    def close(self) -> None:
        self._stop.set()
        self._writer.join(_CLOSING_SECONDS)
        self.report()

    def _keep_writing(self) -> None:
        stopping = False
        while not stopping:
            stopping = self._stop.wait(_FLUSH_SECONDS)
            while self._waiting:
                batch, size, count = list[bytes](), 0, 0
                while self._waiting and (not batch or size + len(self._waiting[0][0]) <= self._segment_bytes):
                    lines, more = self._waiting.popleft()
                    batch.append(lines)
                    size, count = size + len(lines), count + more
                self._results.append((self._write(batch, size), count))
                self._taken_bytes += size

    def _write(self, batch: list[bytes], size: int) -> str:
        if self._segment is None or self._segment_size + size > self._segment_bytes:
            name = SEGMENTS.replace("*", f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(4)}")
            self._segment, self._segment_size = self._folder / name, 0
        try:
            with _locked(self._folder):
                self._make_room(size)
                with self._segment.open("ab") as file:
                    file.writelines(batch)
        except OSError as error:
            if not self._failing:
                _log.error("the journal cannot be written: %s", error)
            # The file may end in half a line, which would spoil the next.
            self._segment, self._failing = None, True
            return "write_failed"
        self._segment_size, self._failing = self._segment_size + size, False
        return "written"

    def _make_room(self, size: int) -> None:
        files: list[tuple[Path, os.stat_result]] = []
        for path in self._folder.glob(SEGMENTS):
            with suppress(FileNotFoundError):  # An operator may move files away at any time.
                files.append((path, path.stat()))
        excess = size + sum(state.st_size for _, state in files) - self._most_bytes
        for path, state in sorted(files, key=lambda file: file[1].st_mtime_ns):
            if excess <= 0:
                return
            with suppress(FileNotFoundError):
                lost = _lines_in(path)
                path.unlink()
                self._results.append(("evicted", lost))
            excess -= state.st_size
