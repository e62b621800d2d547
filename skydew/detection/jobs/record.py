"""A job's finished work, in SQLite, so that a kill at any moment loses only the tasks under way."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from skydew.detection.imagery.window import Window
from skydew.detection.jobs.tasks import Done, Header
from skydew.detection.objects.boxes import Boxes
from skydew.errors import InvalidValueError

_BATCH = 4000
_SCHEMA = """
    pragma locking_mode = exclusive; pragma journal_mode = wal; pragma synchronous = normal; pragma temp_store = file;
    create table if not exists settings (name text primary key, value text);
    create table if not exists headers (key text primary key, header blob);
    create table if not exists tiles (key text, scale real, x int, y int, boxes blob, primary key (key, scale, y, x));
    create temporary table objects (score real, object blob);
    create temporary table files (key text, file blob);
"""


def _packed(found: Boxes) -> Any:
    columns = [found.corners, found.scores, found.classes, *([] if found.rectangles is None else [found.rectangles])]
    return np.column_stack(columns).astype("<f8")


def _unpacked(packed: bytes, oriented: bool) -> Boxes:
    rows = np.frombuffer(packed, "<f8").reshape(-1, 11 if oriented else 6).copy()
    return Boxes(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64), rows[:, 6:] if oriented else None)


class Record:
    def __init__(self, folder: Path, settings: dict[str, Any], oriented: bool) -> None:
        self._oriented = oriented
        given = {name: msgspec.json.encode(value).decode() for name, value in settings.items()}
        try:
            self._db = sqlite3.connect(folder / "record.sqlite", timeout=2)
            self._db.executescript(_SCHEMA)
            kept = dict(self._db.execute("select * from settings"))
            if changed := [name for name in given if kept and kept.get(name) != given[name]]:
                raise InvalidValueError(
                    f"{folder} holds unfinished work with another {' and '.join(changed)}; "
                    "run the command that began it, or add --restart to discard it"
                )
            with self._db:
                self._db.executemany("insert or replace into settings values (?, ?)", given.items())
        except sqlite3.Error as error:
            raise InvalidValueError(f"{folder} is in use by another job, or is damaged ({error})") from error

    @property
    def is_empty(self) -> bool:
        return self._db.execute("select 1 from headers limit 1").fetchone() is None

    def list_files(self, files: Iterable[tuple[str, str]]) -> None:
        """This run's, each after its key."""
        with self._db:
            self._db.executemany("insert into files values (?, ?)", ((key, os.fsencode(file)) for key, file in files))

    def files(self) -> Iterator[tuple[str, str]]:
        return ((key, os.fsdecode(file)) for key, file in self._db.execute("select * from files order by rowid"))

    def add(self, finished: Sequence[Done]) -> None:
        with self._db:
            for key, header, tiles, _, warnings in finished:
                if warnings and (header := self.header(key)):
                    known = {notice.code for notice in header.warnings}
                    header.warnings += [notice for notice in warnings if notice.code not in known]
                if header:
                    self._db.execute("insert or replace into headers values (?, ?)", (key, msgspec.json.encode(header)))
                for scale, window, found in tiles:
                    packed = None if found is None else _packed(found).tobytes()
                    self._db.execute(
                        "insert or replace into tiles values (?, ?, ?, ?, ?)", (key, scale, *window[:2], packed)
                    )

    def header(self, key: str) -> Header | None:
        row = self._db.execute("select header from headers where key = ?", (key,)).fetchone()
        return msgspec.json.decode(row[0], type=Header) if row else None

    def _tile(self, key: str, scale: float, window: Window) -> Any:
        query = "select boxes from tiles where key = ? and scale = ? and x = ? and y = ?"
        return self._db.execute(query, (key, scale, *window[:2])).fetchone()

    def has_tile(self, key: str, scale: float, window: Window) -> bool:
        return self._tile(key, scale, window) is not None

    def tile(self, key: str, scale: float, window: Window) -> Boxes:
        """One that was not scanned has no objects."""
        return _unpacked((self._tile(key, scale, window) or [None])[0] or b"", self._oriented)

    def tally(self, key: str) -> tuple[int, int]:
        """An image's finished tiles, and those of them that had data."""
        tiles, with_data = self._db.execute("select count(*), count(boxes) from tiles where key = ?", (key,)).fetchone()
        return tiles, with_data

    def sorted(self, parts: Iterable[Boxes], most: int | None) -> tuple[int, Iterator[Boxes]]:
        """How many objects there are, and the best in order. They are sorted on disk."""
        with self._db:
            self._db.execute("delete from objects")
            rows = ((row[4], row.tobytes()) for part in parts for row in _packed(part))
            count = self._db.executemany("insert into objects values (?, ?)", rows).rowcount
        cursor = self._db.execute("select object from objects order by score desc, rowid limit ?", (most or -1,))
        batches = iter(lambda: b"".join(row[0] for row in cursor.fetchmany(_BATCH)), b"")
        return max(0, count), (_unpacked(batch, self._oriented) for batch in batches)

    def close(self) -> None:
        self._db.close()
