"""Records that a service could not write before it stopped. It sets them aside, and the next one writes them."""

import hashlib
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from skydew.files import replacing
from skydew.ranking.journal.folder import UNWRITTEN_FOLDER
from skydew.ranking.journal.lines import EventLine, SearchLine

_SUFFIX = ".msgpack"


class Unwritten(NamedTuple):
    """A search or an event that is not yet all on the disk."""

    record: SearchLine | EventLine
    lines: dict[str, bytes]
    """Those still to be written, by stream."""


def shelters(journal: Path) -> list[Path]:
    """List the folders for a journal's unwritten records: one that needs no lock, and one that may have room."""
    found = [journal / UNWRITTEN_FOLDER]
    name = hashlib.blake2b(os.fsencode(journal.resolve()), digest_size=8).hexdigest()
    with suppress(FileNotFoundError):  # A read-only system may have no temporary folder.
        found.append(Path(tempfile.gettempdir(), f"skydew-unwritten-{name}"))
    return found


def _check_own(shelter: Path) -> None:
    """Refuse a folder that another user has made, as anyone can in the temporary folder."""
    if shelter.name != UNWRITTEN_FOLDER and shelter.lstat().st_uid != os.geteuid():
        raise PermissionError(f"{shelter} belongs to another user")


def set_aside(records: list[Unwritten], shelter: Path) -> None:
    """Put records in a new file that only this user can reach, or raise an `OSError`."""
    shelter.mkdir(0o700, exist_ok=True)
    _check_own(shelter)
    with replacing(shelter / f"{secrets.token_hex(8)}{_SUFFIX}") as scratch:
        scratch.touch(0o600)
        scratch.write_bytes(msgspec.msgpack.encode(records))


def _read(file: Path) -> list[Unwritten]:
    return msgspec.msgpack.decode(file.read_bytes(), type=list[Unwritten])


def _files_of(journal: Path) -> list[Path]:
    return [file for shelter in shelters(journal) for file in shelter.glob(f"*{_SUFFIX}")]


def waiting(journal: Path) -> Iterator[Unwritten]:
    """Yield a journal's records that are set aside, and leave them there."""
    for file in _files_of(journal):
        with suppress(FileNotFoundError, msgspec.DecodeError):
            yield from _read(file)


def remove(journal: Path, is_unwanted: Callable[[Unwritten], bool]) -> None:
    """Remove some of the records that are set aside."""
    for file in _files_of(journal):
        with suppress(FileNotFoundError, msgspec.DecodeError):
            records = _read(file)
            kept = [each for each in records if not is_unwanted(each)]
            if len(kept) < len(records):
                # In place, which needs no room, keeps the owner, and cannot bring back what a service has taken.
                with file.open("r+b") as opened:
                    opened.write(msgspec.msgpack.encode(kept))
                    opened.truncate()


def take_back(shelter: Path) -> Iterator[Unwritten]:
    """Remove the records that were set aside, and yield them. Of several processes, only one gets each."""
    with suppress(OSError):  # There is seldom such a folder.
        _check_own(shelter)
        for file in shelter.glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError, msgspec.DecodeError):
                records = _read(file)
                file.unlink()
                yield from records
        shelter.rmdir()
