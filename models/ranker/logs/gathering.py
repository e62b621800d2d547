"""Putting searches together whose rows a pipeline has scattered over a file, or over several."""

import pickle
import sqlite3
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from skydew.errors import InvalidValueError
from skydew.models.ranker.logs.files import warn_once
from skydew.models.ranker.logs.tables import Piece


def scattered(search_ids: Iterable[str]) -> dict[int, int]:
    """By the hash of its id, how many pieces each search has that has several. Only hashes are kept in memory."""
    hashes, counts = np.unique(array("q", map(hash, search_ids)), return_counts=True)
    return dict(zip(hashes[counts > 1].tolist(), counts[counts > 1].tolist(), strict=True))


def _merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any] | None:
    """The fields of both, or None if they disagree on one."""
    merged = second | first
    for name in first.keys() & second.keys():
        if isinstance(first[name], dict):
            merged[name] = _merged(first[name], second[name])
        if merged[name] is None or (not isinstance(first[name], dict) and first[name] != second[name]):
            return None
    return merged


def _as_one(pieces: list[Piece]) -> Piece | None:
    """None unless they agree on the search, and their ids or positions show that no offer is in two of them."""
    shared: dict[str, Any] | None = {}
    for piece in pieces:
        shared = None if shared is None else _merged(shared, piece.shared)
    candidates = [each for piece in pieces for each in piece.candidates]
    keys = [key for key in ("id", "position") if all(key in each for each in candidates)]
    for key in keys:
        of_each = [{each[key] for each in piece.candidates} for piece in pieces]
        if len(set().union(*of_each)) < sum(map(len, of_each)):
            return None
    if shared is None or not keys:
        return None
    if "position" in keys:
        candidates.sort(key=lambda each: each["position"])
    return pieces[0]._replace(shared=shared, candidates=candidates)


def _searches(pieces: list[Piece]) -> Iterator[Piece]:
    """The pieces of one id are one search, or else one search in each file: daily files may each count from 1."""
    if whole := _as_one(pieces):
        yield whole
        return
    by_file: dict[Path, list[Piece]] = {}
    for piece in pieces:
        by_file.setdefault(piece.path, []).append(piece)
    for own in by_file.values():
        if not (whole := own[0] if len(own) == 1 else _as_one(own)):
            raise InvalidValueError(
                f"{own[1].where}: search {own[1].shared.get('search_id')!r} appears again, and its rows do not fit the "
                "earlier ones; give each search its own id, and each of its offers an id that occurs once"
            )
        yield whole
    warn_once(
        f"{pieces[0].path.parent}: some search ids occur in several files, with rows that do not fit together or have "
        "neither id nor position; each file's rows count as a search of their own"
    )


def gathered(pieces: Iterable[Piece], counts: dict[int, int]) -> Iterator[Piece]:
    """Each search, when its last piece comes. `counts` are from `scattered`. Pieces wait on disk."""
    to_come = dict(counts)
    # An empty name is a temporary file.
    with closing(sqlite3.connect("")) as waiting:
        waiting.execute("CREATE TABLE pieces (search INTEGER, piece BLOB)")
        waiting.execute("CREATE INDEX by_search ON pieces (search)")
        for piece in pieces:
            key = hash(piece.key)
            if key not in to_come:
                yield piece
                continue
            to_come[key] -= 1
            if to_come[key]:
                waiting.execute("INSERT INTO pieces VALUES (?, ?)", (key, pickle.dumps(piece)))
                continue
            del to_come[key]
            earlier = waiting.execute("SELECT piece FROM pieces WHERE search = ? ORDER BY rowid", (key,)).fetchall()
            waiting.execute("DELETE FROM pieces WHERE search = ?", (key,))
            yield from _searches([*(pickle.loads(stored) for (stored,) in earlier), piece])
    if to_come:
        raise InvalidValueError("the logs changed while they were read; try again")
