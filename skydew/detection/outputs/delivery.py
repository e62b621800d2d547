"""Putting a layer in place without losing one that a person has corrected since.

A layer is marked as Skydew's own in the microseconds of its modification time. Any program that saves it sets a new
time, and so removes the mark. That needs no second file, and works for every format.
"""

import filecmp
import os
import zlib
from contextlib import suppress
from itertools import count
from pathlib import Path

from skydew.files import deliver, is_stream

# While a GIS has a GeoPackage open, its latest edits are in these.
_SQLITE_COMPANIONS = ("-wal", "-shm")


def _marked_time(state: os.stat_result) -> int:
    """In nanoseconds: the file's own second, and a fraction that follows from that second and its size."""
    second = state.st_mtime_ns // 10**9
    microseconds = 1 + zlib.crc32(f"{second} {state.st_size}".encode()) % 999_999
    return second * 10**9 + microseconds * 1000


def _mark(path: Path) -> None:
    state = path.stat()
    with suppress(OSError):  # An unmarked layer is only kept when it need not be.
        os.utime(path, ns=(state.st_atime_ns, _marked_time(state)))


def _may_be_edited(path: Path) -> bool:
    log = Path(f"{path}-wal")
    return path.stat().st_mtime_ns != _marked_time(path.stat()) or (log.exists() and log.stat().st_size > 0)


def _set_aside(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.old{number}") for number in count(1))
    kept = next(name for name in names if not os.path.lexists(name))
    for suffix in ("", *_SQLITE_COMPANIONS):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{kept}{suffix}")
    return kept


def deliver_layer(finished: Path, path: Path) -> Path | None:
    """Move a finished layer to `path`. Gives where the layer that was there is kept, if it may have been edited."""
    kept = None
    if not is_stream(path):
        _mark(finished)
        has_content = path.is_file() and path.stat().st_size > 0
        if has_content and _may_be_edited(path) and not filecmp.cmp(finished, path, shallow=False):
            kept = _set_aside(path)
    deliver(finished, path)
    return kept
