"""Learning-to-rank text: `grade [qid:N] index:value ...`, grouped by qid or by a `.query` file."""

from collections.abc import Iterator
from itertools import groupby, repeat
from pathlib import Path
from typing import Any

from skydew.errors import InvalidValueError, naming
from skydew.models.ranker.logs.files import open_text
from skydew.ranking.request import parse
from skydew.ranking.search_log import LoggedSearch


def _query_numbers(path: Path) -> Iterator[int]:
    if path.exists():
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if not (line.strip() or "0").isdecimal():
                    raise InvalidValueError(f"{path}:{number}: expected the number of rows in one search")
                yield from repeat(number, int(line.strip() or 0))


def _rows(path: Path) -> Iterator[tuple[object, int, dict[str, Any]]]:
    sizes = Path(f"{path}.query")
    queries = _query_numbers(sizes)
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not (fields := line.partition("#")[0].split()):
                continue
            try:
                values = dict(field.split(":") for field in fields[1:])
                query = values.pop("qid", None) or next(queries, None)
                row = {"relevance": float(fields[0]), "features": {k: float(v) for k, v in values.items()}}
            except ValueError as error:
                raise InvalidValueError(
                    f"{path}:{number}: not a LETOR row such as `2 1:0.5 7:0.1`; "
                    "other logs are named .jsonl, .csv or .parquet"
                ) from error
            if query is None:
                raise InvalidValueError(f"{path}:{number}: the row has no qid, and {sizes} does not count it")
            yield query, number, row
    if next(queries, None) is not None:
        raise InvalidValueError(f"{sizes} counts more rows than {path} has")


def read_letor(path: Path) -> Iterator[tuple[str, LoggedSearch]]:
    """Yield each search of a LETOR file, after its file and line."""
    # The format leaves out zeros.
    zeros = {index: 0.0 for _, _, row in _rows(path) for index in row["features"]}
    seen = set()
    for query, run in groupby(_rows(path), key=lambda row: row[0]):
        rows = list(run)
        where = f"{path}:{rows[0][1]}"
        if query in seen:
            raise InvalidValueError(
                f"{where}: search {query!r} appears again; give each search its own id, and keep it together"
            )
        seen.add(query)
        candidates = [row | {"features": zeros | row["features"]} for _, _, row in rows]
        with naming(where):
            search = parse({"search_id": str(query), "candidates": candidates}, LoggedSearch)
        yield where, search
