"""Writing search logs in each format that is read."""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow
from pyarrow import parquet

from skydew.errors import InvalidValueError
from skydew.files import replacing
from skydew.models.ranker.logs.search import Search

_TEXT, _NUMBER, _WHOLE = pyarrow.string(), pyarrow.float64(), pyarrow.int64()
_LEG = {"departure": _TEXT, "arrival": _TEXT, "duration_minutes": _NUMBER, "stops": _WHOLE, "carrier": _TEXT}
_COLUMNS = (
    dict.fromkeys(("search_id", "kind"), _TEXT)
    | {f"query.{name}": _TEXT for name in ("searched_on", "origins", "destinations", "depart_from", "depart_to")}
    | {"query.weekdays": _TEXT, "query.min_nights": _WHOLE, "query.max_nights": _WHOLE}
    | {"query.max_price": _NUMBER, "query.currency": _TEXT, "user.typical_price": _NUMBER}
    | {f"user.{name}": _TEXT for name in ("home_airport", "recent_destinations", "preferred_carriers")}
    | {"id": _TEXT, "origin": _TEXT, "destination": _TEXT, "price": _NUMBER}
    | {f"{leg}.{name}": kind for leg in ("outbound", "inbound") for name, kind in _LEG.items()}
    | dict.fromkeys(("clicked", "booked"), pyarrow.bool_())
)
_GROUP_ROWS = 20_000


def _flat(fields: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            row |= _flat(value, f"{prefix}{name}.")
        else:
            row[prefix + name] = " ".join(value) if isinstance(value, list) else value
    return row


def _rows(searches: Iterable[Search]) -> Iterator[dict[str, Any]]:
    for search in searches:
        fields = msgspec.to_builtins(search)
        candidates = fields.pop("candidates")
        shared = _flat(fields)
        yield from (shared | _flat(candidate) for candidate in candidates)


def write_log(searches: Iterable[Search], path: Path) -> None:
    """The suffix picks the format. Tables hold the fields that the simulator fills."""
    suffix = path.suffix.lower()
    if suffix not in (".jsonl", ".csv", ".parquet"):
        raise InvalidValueError(f"{path}: name the log .jsonl, .csv or .parquet")
    with replacing(path) as scratch:
        if suffix == ".jsonl":
            with scratch.open("wb") as file:
                file.writelines(msgspec.json.encode(search) + b"\n" for search in searches)
        elif suffix == ".csv":
            with scratch.open("w", encoding="utf-8", newline="") as text:
                writer = csv.DictWriter(text, list(_COLUMNS))
                writer.writeheader()
                writer.writerows(_rows(searches))
        else:
            schema, rows = pyarrow.schema(_COLUMNS.items()), _rows(searches)
            with parquet.ParquetWriter(scratch, schema) as groups:
                while group := list(islice(rows, _GROUP_ROWS)):
                    groups.write_table(pyarrow.Table.from_pylist(group, schema))
