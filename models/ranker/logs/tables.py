"""Search logs in CSV and Parquet, read a batch of rows at a time."""

import csv
import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from skydew.errors import InvalidValueError, naming
from skydew.models.ranker.logs import cells
from skydew.models.ranker.logs.columns import Column, column_named
from skydew.ranking.request import parse
from skydew.ranking.search_log import Search

Row = tuple[int, Sequence[Any]]

_log = logging.getLogger(__name__)
_SEARCH_ID = column_named("search_id")
_TITLE_LINES = 20
_BATCH_ROWS = 2048


class _Table:
    """Turns runs of rows with one `search_id` into searches. `place` plus a row's number names it."""

    def __init__(self, place: str, header: Sequence[str], comma_decimals: bool = False) -> None:
        self._place, self._header = place, header
        named = [column_named(name, comma_decimals) for name in header]
        self._columns = {index: column for index, column in enumerate(named) if column}
        fields = [(column.part, column.field, column.is_feature) for column in self._columns.values()]
        if twice := [field for field in fields if fields.count(field) > 1]:
            raise InvalidValueError(f"{place}1: two columns both mean {twice[0][1]}; keep one")
        if _SEARCH_ID not in named or not {"clicked", "booked", "relevance"} & {field for _, field, _ in fields}:
            raise InvalidValueError(f"{place}1: a log needs search_id, and clicked, booked or relevance")
        self._id = named.index(_SEARCH_ID)
        self.unknown = [name for name, column in zip(header, named, strict=True) if name.strip() and not column]

    def searches(self, rows: Iterable[Row]) -> Iterator[tuple[str, Search]]:
        for _, run in groupby(rows, key=lambda row: row[1][self._id]):
            group = list(run)
            where = f"{self._place}{group[0][0]}"
            shared: dict[str, Any] = {}
            for index, column in self._columns.items():
                if column.per_search:
                    self._fill(shared, column, index, self._stated(group, index, column))
            candidates = [self._candidate(row) for row in group]
            with naming(where):
                search = parse({"search_id": None, **shared, "candidates": candidates}, Search)
            yield where, search

    def _stated(self, group: list[Row], index: int, column: Column) -> Row:
        """The row that gives a search-wide value. Others may repeat it, or leave it empty."""
        first = next((row for row in group if not cells.is_missing(row[1][index])), group[0])
        for row in group:
            differs = row[1][index] != first[1][index] and not cells.is_missing(row[1][index])
            if differs and self._value(column, index, row) != self._value(column, index, first):
                raise InvalidValueError(f"{self._place}{row[0]}: {self._header[index]} changes within one search")
        return first

    def _value(self, column: Column, index: int, row: Row) -> Any:
        try:
            return column.convert(row[1][index])
        except (ValueError, TypeError) as error:
            raise InvalidValueError(
                f"{self._place}{row[0]}: {self._header[index]} {row[1][index]!r:.60} {error}"
            ) from error

    def _fill(self, target: dict[str, Any], column: Column, index: int, row: Row) -> None:
        if cells.is_missing(row[1][index]):
            return
        if column.part not in ("search", "candidate"):
            target = target.setdefault(column.part, {})
        if column.is_feature:
            target = target.setdefault("features", {})
        target[column.field] = self._value(column, index, row)

    def _candidate(self, row: Row) -> dict[str, Any]:
        candidate: dict[str, Any] = {}
        for index, column in self._columns.items():
            if not column.per_search:
                self._fill(candidate, column, index, row)
        return candidate


@lru_cache(maxsize=64)
def _warn_once(path: Path, unknown: str) -> None:
    if unknown:
        _log.warning(
            "%s: ignored the columns %s; an extra input is named features.NAME, and a model's scores scores.NAME",
            path,
            unknown,
        )


def _find_header(path: Path, lines: Iterable[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for separator in ",;\t|":
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if _SEARCH_ID in map(column_named, header):
                return number, separator, header
    raise InvalidValueError(f"{path}: none of the first {_TITLE_LINES} lines is a header with search_id")


def read_csv(path: Path) -> Iterator[tuple[str, Search]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        above, separator, header = _find_header(path, file)
        table = _Table(f"{path}:", header, comma_decimals=separator == ";")
        _warn_once(path, ", ".join(table.unknown))
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        needed = max(index for index, name in enumerate(header) if name.strip()) + 1
        header = [name.strip() for name in header]

        def rows() -> Iterator[Row]:
            for written in reader:
                row = [cells.unguarded(cell.strip()) for cell in written]
                if not any(row) or row == header:
                    continue
                if len(row) < needed or any(row[len(header) :]):
                    line = above + reader.line_num
                    raise InvalidValueError(f"{path}:{line}: {len(row)} cells, but the header has {len(header)}")
                yield above + reader.line_num, row + [""] * (len(header) - len(row))

        try:
            yield from table.searches(rows())
        except csv.Error as error:
            raise InvalidValueError(f"{path}:{above + reader.line_num}: {error}") from error


def _flattened(table: pyarrow.Table) -> pyarrow.Table:
    """Nested columns as `outbound.departure` and so on."""
    while any(pyarrow.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def read_parquet(path: Path) -> Iterator[tuple[str, Search]]:
    def rows(file: parquet.ParquetFile) -> Iterator[Sequence[Any]]:
        for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
            flat = _flattened(pyarrow.Table.from_batches([batch]))
            yield from zip(*(column.to_pylist() for column in flat.columns), strict=True)

    try:
        with parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            table = _Table(f"{path}, row ", _flattened(file.schema_arrow.empty_table()).column_names)
            _warn_once(path, ", ".join(table.unknown))
            yield from table.searches(enumerate(rows(file), 1))
    except pyarrow.ArrowException as error:
        raise InvalidValueError(f"{path} is not a whole Parquet file: {error}") from error
