"""The journal's files, which are called segments. Whoever changes any holds the folder's lock.

A segment belongs to a *stream*: the outcomes, or the requests of one level. It is plain JSON lines while it is *open*,
and gzip once it is *sealed*. Earlier formats had one *mixed* stream, whose files have no stream in their names.
"""

import logging
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from isal import igzip, igzip_lib

from skydew.ranking.journal import permissions
from skydew.ranking.journal.recent import RECENT_FILE

OUTCOMES, MIXED = "outcomes", "mixed"
FLUSH_SECONDS = 0.4
"""How long a record may wait in a service's memory."""
COMPRESSION = 2
"""The level of ISA-L's gzip. It packs as tightly as zlib's fastest, in a quarter of the time."""
LOCK_FILE = ".lock"
EVICTED_FILE = ".evicted"
"""Is there once outcomes have been deleted for lack of room."""
JOINED_FILE = ".joined"
"""Lists the logs that were joined from the journal."""
UNWRITTEN_FOLDER = ".unwritten"
"""Holds what a service could not write before it stopped."""

_log = logging.getLogger(__name__)
_SEGMENT = re.compile(r"(?P<stem>journal-.*?)(\.(?P<stream>outcomes|requests-\d))?\.jsonl(\.gz)?")
_REWRITING_FILE = ".rewriting"


def stream_of(path: Path) -> str | None:
    """Name a segment's stream, or give None for any other file."""
    found = _SEGMENT.fullmatch(path.name)
    return (found["stream"] or MIXED) if found else None


def is_sealed(segment: Path) -> bool:
    return segment.suffix == ".gz"


def sealed_name(segment: Path) -> Path:
    return segment if is_sealed(segment) else segment.with_name(f"{segment.name}.gz")


def segments(folder: Path) -> list[Path]:
    """List the journal's files. Unlike `glob`, this does not take a folder that may not be read for an empty one."""
    return sorted(filter(stream_of, folder.iterdir())) if folder.is_dir() else []


def distinct(paths: Iterable[Path]) -> list[Path]:
    """Take one copy of each segment, in order of name. Of several, a sealed or else the largest is the latest."""
    copies: dict[str, list[Path]] = {}
    for path in paths:
        copies.setdefault(sealed_name(path).name, []).append(path)

    def progress(path: Path) -> tuple[bool, int]:
        with suppress(FileNotFoundError):
            return is_sealed(path), path.stat().st_size
        return False, 0

    return [max(copies[name], key=progress) for name in sorted(copies)]


def new_segment(folder: Path, stream: str) -> Path:
    """Make up a name that no file of the journal has had. Names sort by time."""
    return folder / f"journal-{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(4)}.{stream}.jsonl"


def make_private(folder: Path) -> None:
    """Close the journal's files to other users, and its folder too unless that holds anything else."""
    others = (LOCK_FILE, EVICTED_FILE, JOINED_FILE, RECENT_FILE, UNWRITTEN_FOLDER, _REWRITING_FILE)
    own = {*segments(folder), *(folder / name for name in others)}
    for path in own:
        permissions.restrict(path, folder)
    if own.issuperset(folder.iterdir()):
        permissions.restrict(folder, folder)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder against the other processes, and other services, that change it."""
    import fcntl  # Windows has none, and can still read a journal.

    folder.mkdir(0o700, parents=True, exist_ok=True)
    permissions.create_if_absent(folder / LOCK_FILE)
    with (folder / LOCK_FILE).open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Left by a rewrite that was killed.
        (folder / _REWRITING_FILE).unlink(missing_ok=True)
        yield


def read_lines(segment: Path) -> Iterator[bytes]:
    """Yield a segment's lines, also if it has been sealed since it was listed. One that is gone has none."""
    for path in dict.fromkeys((segment, sealed_name(segment))):
        try:
            with igzip.IGzipFile(path, "rb") if is_sealed(path) else path.open("rb") as file:
                yield from file
        except FileNotFoundError:
            continue
        except (EOFError, igzip.BadGzipFile, igzip_lib.IsalError) as error:  # type: ignore[misc]
            _log.warning("%s is damaged, and was read only in part: %s", path, error)
        return


def write_whole(segment: Path, pieces: Iterable[bytes], like: os.stat_result | None = None) -> None:
    """Write a segment so that a kill leaves it whole or as it was. Hold the lock.

    It takes the time and the owner of `like`: the time says when it is evicted, and the owner may go on writing to it.
    """
    scratch = segment.with_name(_REWRITING_FILE)
    try:
        with os.fdopen(permissions.create(scratch), "ab") as file:
            if is_sealed(segment):
                with igzip.IGzipFile("", "wb", COMPRESSION, file) as packed:
                    packed.writelines(pieces)
            else:
                file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if like:
            os.utime(scratch, ns=(like.st_atime_ns, like.st_mtime_ns))
            with suppress(PermissionError):
                os.chown(scratch, like.st_uid, like.st_gid)
        scratch.replace(segment)
    finally:
        scratch.unlink(missing_ok=True)


def delete(segment: Path) -> int:
    """Delete a file, and return how many lines it held."""
    count = sum(1 for _ in read_lines(segment))
    segment.unlink()
    return count


def remove_lines(segment: Path, is_unwanted: Callable[[bytes], bool]) -> int:
    """Rewrite a segment without some lines, and return their number. Hold the lock."""
    segment = segment if segment.exists() else sealed_name(segment)
    kept = bytearray()
    removed = 0
    for line in read_lines(segment):
        if is_unwanted(line):
            removed += 1
        else:
            kept += line
    if removed and kept:
        write_whole(segment, [bytes(kept)], segment.stat())
    elif removed:
        segment.unlink()
    return removed
