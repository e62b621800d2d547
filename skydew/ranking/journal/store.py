"""Appending to the journal's streams, within a bound on bytes and on age.

All processes append to the same open segment of a stream, under the folder's lock. An open segment counts at its full
size, so the folder is listed only when a new one is begun.

Requests are thinned by *level*. A search's id gives its level: three searches in four have level 0, three in sixteen
level 1, and so on. Deleting the lowest level leaves a random quarter of the searches, with all their pages and
impressions, and rewrites nothing.
"""

import hashlib
import mmap
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from isal import igzip

from skydew.ranking.journal import mixed, permissions
from skydew.ranking.journal.folder import (
    COMPRESSION,
    EVICTED_FILE,
    MIXED,
    OUTCOMES,
    delete,
    is_sealed,
    locked,
    new_segment,
    read_lines,
    remove_lines,
    sealed_name,
    segments,
    stream_of,
    write_whole,
)
from skydew.ranking.journal.lines import read_heading

# At the top level, one search in 4⁵ = 1,024 is left.
_TOP_LEVEL = 5
# Older requests are deleted before any younger ones are thinned.
_SAMPLED_SECONDS = 14 * 86_400
# Outcomes displace requests until they have this much of the bound.
_OUTCOMES_SHARE = 0.75
# A segment is deleted whole, so each is a small part of the bound.
_OUTCOME_SEGMENTS, _REQUEST_SEGMENTS, _LARGEST_SEGMENT = 16, 64, 32 << 20
_CHUNK_BYTES = 1 << 20


def request_stream(search_id: str | int) -> str:
    """Name the stream that takes a search's requests and impressions."""
    digest = hashlib.blake2b(str(search_id).encode(errors="replace"), digest_size=4, person=b"level").digest()
    leading_zeros = 32 - int.from_bytes(digest).bit_length()
    return f"requests-{min(leading_zeros // 2, _TOP_LEVEL)}"


def _cut_half_line(descriptor: int) -> int:
    """Cut off the half line that a killed writer may have left at a file's end, and give the file's size."""
    size = os.fstat(descriptor).st_size
    if size and os.pread(descriptor, 1, size - 1) != b"\n":
        with mmap.mmap(descriptor, size, access=mmap.ACCESS_READ) as content:
            size = content.rfind(b"\n") + 1
        os.ftruncate(descriptor, size)
    return size


def _append(segment: Path, lines: bytes) -> None:
    """Write all of `lines` or none, so that a full disk leaves neither half a line nor an empty file."""
    descriptor = os.open(segment, os.O_RDWR | os.O_APPEND)
    try:
        size, rest = _cut_half_line(descriptor), memoryview(lines)
        try:
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            # A network file system may only now say that it is full.
            os.fsync(descriptor)
        except OSError:
            if size:
                os.ftruncate(descriptor, size)
            else:
                segment.unlink()
            raise
    finally:
        os.close(descriptor)


def _seal(segment: Path) -> None:
    state = segment.stat()
    with segment.open("rb+") as file:
        _cut_half_line(file.fileno())
        write_whole(sealed_name(segment), iter(partial(file.read, _CHUNK_BYTES), b""), state)
    segment.unlink()


class _StoredFile(NamedTuple):
    path: Path
    stream: str
    size: int
    """What it counts for against the bound."""
    changed: float

    @property
    def is_open(self) -> bool:
        return self.stream != MIXED and not is_sealed(self.path)


class SegmentStore:
    """Writes to a journal's folder. `count_evicted` is told of outcomes that are deleted for lack of room."""

    def __init__(self, folder: Path, most_bytes: int, count_evicted: Callable[[int], None]) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self._count_evicted = count_evicted
        self._open: dict[str, Path] = {}

    def segment_bytes(self, stream: str) -> int:
        """Give the size at which a stream's open segment is sealed."""
        parts = _OUTCOME_SEGMENTS if stream == OUTCOMES else _REQUEST_SEGMENTS
        return min(self._most_bytes // parts, _LARGEST_SEGMENT)

    def append(self, stream: str, lines: bytes) -> None:
        """Put whole lines on the disk, or raise an `OSError` and write none. Hold the lock."""
        if stream in self._open and self._append_if_room(self._open[stream], stream, lines):
            return
        # Another process may have begun the next segment.
        for path in segments(self._folder):
            if stream_of(path) == stream and not is_sealed(path):
                if self._append_if_room(path, stream, lines):
                    return
                with suppress(FileNotFoundError, PermissionError):
                    _seal(path)
        segment = new_segment(self._folder, stream)
        if len(lines) > self.segment_bytes(stream):
            self._make_room(stream, len(igzip.compress(lines, COMPRESSION)))
            write_whole(sealed_name(segment), [lines])
            return
        self._make_room(stream, self.segment_bytes(stream))
        permissions.create_if_absent(segment)
        _append(segment, lines)
        self._open[stream] = segment

    def _append_if_room(self, segment: Path, stream: str, lines: bytes) -> bool:
        # If it was moved away, its name must not be made again: the next move would overwrite it.
        with suppress(FileNotFoundError, PermissionError):
            # A kill just after sealing leaves both files, and readers take the sealed one.
            if segment.stat().st_size + len(lines) <= self.segment_bytes(stream) and not sealed_name(segment).exists():
                _append(segment, lines)
                self._open[stream] = segment
                return True
        return False

    def _stored(self, path: Path) -> _StoredFile:
        state, stream = path.stat(), str(stream_of(path))
        file = _StoredFile(path, stream, state.st_size, state.st_mtime)
        return file._replace(size=max(file.size, self.segment_bytes(stream))) if file.is_open else file

    def _make_room(self, stream: str, size: int) -> None:
        """Delete files until `size` more bytes of a stream fit. Outcomes go only once they are past their share."""
        files: list[_StoredFile] = []
        for path in segments(self._folder):
            with suppress(FileNotFoundError):  # An operator may move files away at any time.
                files.append(self._stored(path))
        total = size + sum(file.size for file in files)
        of_outcomes = sum(file.size for file in files if file.stream == OUTCOMES) + (size if stream == OUTCOMES else 0)
        stale_before = time.time() - _SAMPLED_SECONDS
        closed = sorted((file for file in files if not file.is_open), key=lambda file: file.changed)
        outcomes = [file for file in closed if file.stream == OUTCOMES]
        requests = [file for file in closed if file.stream != OUTCOMES]
        # By name, the mixed stream comes first, and then the levels from the lowest.
        requests.sort(key=lambda file: "" if file.changed < stale_before else file.stream)

        while total > self._most_bytes:
            if outcomes and of_outcomes > _OUTCOMES_SHARE * self._most_bytes:
                oldest = outcomes.pop(0)
                self._evict_outcomes(oldest.path)
                total -= oldest.size
                of_outcomes -= oldest.size
            elif requests:
                first = requests.pop(0)
                total += self._evict_requests(first) - first.size
            else:
                return

    def _evict_outcomes(self, segment: Path) -> None:
        with suppress(FileNotFoundError):
            self._count_evicted(delete(segment))
            permissions.create_if_absent(self._folder / EVICTED_FILE)

    def _evict_requests(self, file: _StoredFile) -> int:
        """Delete a file of requests. A mixed one leaves its outcomes behind, whose size is returned."""
        left_behind = 0
        with suppress(FileNotFoundError):
            if file.stream == MIXED:
                outcomes = file.path.with_name(mixed.outcomes_name(file.path))
                write_whole(outcomes, mixed.outcome_lines(file.path), file.path.stat())
                left_behind = outcomes.stat().st_size
            file.path.unlink()
        return left_behind


def expire(folder: Path, before: float, between_files: Callable[[], None]) -> int:
    """Delete the lines from before a Unix time, and return how many searches and outcomes they were.

    That may take long, so `between_files` is called while the lock is free.
    """

    def is_old(line: bytes) -> bool:
        heading = read_heading(line)
        return heading is None or heading.time < before

    expired = 0
    for segment in segments(folder):
        removed = 0
        # An operator may move files away at any time.
        with locked(folder), suppress(FileNotFoundError):
            if segment.stat().st_mtime < before:
                removed = delete(segment)
            elif (first := next(filter(None, map(read_heading, read_lines(segment))), None)) and first.time < before:
                removed = remove_lines(segment, is_old)
        if stream_of(segment) in (OUTCOMES, MIXED):
            expired += removed
        between_files()
    if expired:
        # The age limit, and not the bound, decides where the journal begins.
        (folder / EVICTED_FILE).unlink(missing_ok=True)
    return expired
