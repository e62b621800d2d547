"""The runs of rows in a Parquet file, which is read a little at a time."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from skydew.errors import InvalidValueError
from skydew.models.ranker.logs import cells
from skydew.models.ranker.logs.columns import column_named
from skydew.models.ranker.logs.files import warn_once
from skydew.models.ranker.logs.parquet_times import clock_of
from skydew.models.ranker.logs.tables import LogTable, Row, RowRun
from skydew.models.ranker.logs.text_files import Record, record_runs

_BATCH_ROWS, _BATCH_SEARCHES = 2048, 64
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+,(\d\d?|\d{4,})|\d{1,3}(\.\d{3})+,\d+)")


def _converted(convert: Callable[[Any], Any], value: Any) -> Any:
    """Convert every plain value in a record, however deep it lies."""
    if isinstance(value, dict):
        return {name: _converted(convert, each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_converted(convert, each) for each in value)
    return convert(value)


def _decoded(value: Any) -> Any:
    """Decode the text that Hive, Impala and ClickHouse store as bytes. Other bytes become hexadecimal."""
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value.hex()


def _in_utc(value: Any) -> Any:
    return value.replace(tzinfo=value.tzinfo or UTC) if isinstance(value, datetime) else value


def _has_searches(file: parquet.ParquetFile) -> bool:
    return "candidates" in map(str.lower, file.schema_arrow.names)


def _batch_size(file: parquet.ParquetFile) -> int:
    return _BATCH_SEARCHES if _has_searches(file) else _BATCH_ROWS


def _records(file: parquet.ParquetFile) -> Iterator[Record]:
    batches = file.iter_batches(_batch_size(file), use_threads=False)
    records = (record for batch in batches for record in batch.to_pylist())
    has_bytes = any("BYTE_ARRAY" in each.physical_type and each.logical_type.type == "NONE" for each in file.schema)
    return map(partial(_converted, _decoded), records) if has_bytes else records


def _rows(records: Iterable[Record]) -> Iterator[Row]:
    """Yield the rows that are not empty, without the spaces with which a database pads its text."""
    for number, record in enumerate(records, 1):
        row = [value.strip() if isinstance(value, str) else value for value in record.values()]
        if not all(map(cells.is_missing, row)):
            yield number, row


def _has_decimal_commas(names: list[str], rows: list[Row]) -> bool:
    """Tell whether numbers are kept as text such as 2380,5. Then 1.400 may be a thousand and more."""
    columns = enumerate(map(column_named, names))
    numeric = [index for index, each in columns if each and (each.is_feature or each.convert is cells.number)]
    values = (row[index] for _, row in rows for index in numeric)
    return any(isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value) for value in values)


def _runs(path: Path, file: parquet.ParquetFile, records: Iterable[Record]) -> Iterator[RowRun]:
    place, schema = f"{path}, row ", file.schema_arrow
    is_nested = any(pyarrow.types.is_struct(field.type) or pyarrow.types.is_map(field.type) for field in schema)
    if is_nested or _has_searches(file):
        return record_runs(path, place, enumerate(records, 1))
    rows = _rows(records)
    first = list(islice(rows, _BATCH_ROWS))
    table = LogTable(path, place, schema.names, _has_decimal_commas(schema.names, first))
    table.require_labels()
    return table.runs(chain(first, rows))


def _is_flight_time_without_zone(column: parquet.ColumnSchema) -> bool:
    is_unmarked = json.loads(column.logical_type.to_json()).get("isAdjustedToUTC") is False
    is_flight_time: bool = column.name.lower().endswith(("departure", "arrival"))
    return is_flight_time and (is_unmarked or column.physical_type == "INT96")


def _has_times_in_utc(path: Path, file: parquet.ParquetFile) -> bool:
    """Tell whether the flights' times are in UTC, though the file does not say so. Its first flights may show it."""
    times = list(filter(_is_flight_time_without_zone, file.schema))
    if not times:
        return False
    first_runs = _runs(path, file, islice(_records(file), _batch_size(file)))
    if clock := clock_of(offer for run in first_runs for offer in run.piece().candidates):
        return clock == "UTC"
    if any(column.physical_type == "INT96" for column in times):
        warn_once(
            f"{path.parent}: INT96 times are taken as UTC, as Spark writes them; "
            "if they are local times, write them as text or as timestamps without a zone"
        )
        return True
    warn_once(
        f"{path.parent}: timestamps without a zone are taken as local to their airports; "
        "if they are in UTC, as BigQuery's TIMESTAMP is, write them as text, which states the zone"
    )
    return False


def parquet_runs(path: Path) -> Iterator[RowRun]:
    """Yield the runs of rows in a Parquet file, whether it is flat or nested."""
    try:
        with parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us") as file:
            if not file.metadata.num_rows:
                return
            in_utc, records = _has_times_in_utc(path, file), _records(file)
            yield from _runs(path, file, map(partial(_converted, _in_utc), records) if in_utc else records)
    except pyarrow.ArrowException as error:
        raise InvalidValueError(f"{path} is not a whole Parquet file: {error}") from error
