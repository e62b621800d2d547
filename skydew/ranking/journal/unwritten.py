"""Records that a service could not write before it stopped. It sets them aside, and the next one writes them."""

import hashlib
import os
import secrets
import tempfile
from collections.abc import Iterator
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


def take_back(shelter: Path) -> Iterator[Unwritten]:
    """Remove the records that were set aside, and yield them. Of several processes, only one gets each."""
    with suppress(OSError):  # There is seldom such a folder.
        _check_own(shelter)
        for file in shelter.glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError, msgspec.DecodeError):
                records = msgspec.msgpack.decode(file.read_bytes(), type=list[Unwritten])
                file.unlink()
                yield from records
        shelter.rmdir()
