"""Reading search logs, one search at a time."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import numpy as np

from skydew.errors import InvalidValueError, naming
from skydew.models.ranker.logs import formats
from skydew.models.ranker.logs.files import format_of, log_files, partition_of
from skydew.models.ranker.logs.gathering import gathered, scattered
from skydew.models.ranker.logs.letor import read_letor
from skydew.models.ranker.logs.tables import Run
from skydew.ranking.journal import Joined, segments
from skydew.ranking.request import parse
from skydew.ranking.search_log import Search

__all__ = ["log_files", "read_logs"]

Found = tuple[str, Search]
"""A search, after its file and line."""

_RUNS = {"csv": formats.csv_runs, "parquet": formats.parquet_runs, "json": formats.json_runs}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InvalidValueError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        if error.filename:
            raise
        raise InvalidValueError(f"{path} is damaged or cut short: {error}") from error


def _as_table(path: Path, number: int, line: bytes) -> Search:
    record = formats.json_record(path, number, line)
    runs = formats.record_runs(path, f"{path}:", [(number, record)])
    return next((run.piece().search() for run in runs), Search("", []))


def _read_json_lines(path: Path) -> Iterator[Found]:
    is_partition = bool(partition_of(path))
    for number, line in formats.json_lines(path):
        where = f"{path}:{number}"
        try:
            with naming(where):
                search = None if is_partition else parse(line, Search)
        except InvalidValueError as error:
            # BigQuery writes integers as text. A table's cells may be text, so such a line is read as one.
            if "got `str`" not in str(error):
                raise
            search = None
        yield where, search or _as_table(path, number, line)


def _refuse_repeats(path: Path, read: Callable[[Path], Iterator[Found]], hashes: "array[int]") -> None:
    """Only hashes were kept, to save memory; the file is read again to name the culprit."""
    distinct, counts = np.unique(hashes, return_counts=True)
    repeated, seen = set(distinct[counts > 1].tolist()), set()
    for where, search in read(path) if repeated else ():
        if search.search_id in seen and search.candidates:
            raise InvalidValueError(
                f"{where}: search {search.search_id!r} appears again; give each search its own id, and keep it together"
            )
        if hash(search.search_id) in repeated:
            seen.add(search.search_id)


def _read_whole_searches(path: Path) -> Iterator[Found]:
    read = _read_json_lines if format_of(path) == "json" else read_letor
    hashes = array("q")
    with _reading(path):
        for where, search in read(path):
            hashes.append(hash(search.search_id))
            yield where, search
        _refuse_repeats(path, read, hashes)


def _is_table(path: Path) -> bool:
    with _reading(path):
        kind = format_of(path)
        return kind in ("csv", "parquet") or (kind == "json" and not formats.has_a_search_a_line(path))


def _read_tables(paths: list[Path]) -> Iterator[Found]:
    """A first pass finds the searches whose rows are not together."""

    def runs() -> Iterator[Run]:
        for path in paths:
            with _reading(path):
                yield from _RUNS[format_of(path)](path)

    counts = scattered(run.key for run in runs())
    for piece in gathered((run.piece() for run in runs()), counts):
        yield piece.where, piece.search()


def _read(paths: Sequence[Path]) -> Iterator[Found]:
    journals = [path for path in paths if path.is_dir() and segments(path)]
    for folder in journals:
        yield from ((f"{folder}, search {search.search_id!r:.60}", search) for search in Joined(folder))
    for are_tables, files in groupby(log_files([path for path in paths if path not in journals]), key=_is_table):
        if are_tables:
            yield from _read_tables(list(files))
        else:
            yield from (found for path in files for found in _read_whole_searches(path))


def read_logs(paths: Sequence[Path]) -> Iterator[Found]:
    """Each search that has candidates. A journal's folder is joined as it is read."""
    count = 0
    for where, search in _read(paths):
        if search.candidates:
            count += 1
            yield where, search
    if not count:
        raise InvalidValueError(f"{', '.join(map(str, paths))} holds no searches")
