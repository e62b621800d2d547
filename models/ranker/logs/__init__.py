"""Reading search logs, one search at a time."""

from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from skydew.errors import InvalidValueError, naming
from skydew.models.ranker.logs.letor import read_letor
from skydew.models.ranker.logs.tables import read_csv, read_parquet
from skydew.ranking.journal import Joined, segments
from skydew.ranking.request import parse
from skydew.ranking.search_log import Search


def _read_json_lines(path: Path) -> Iterator[tuple[str, Search]]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                with naming(f"{path}:{number}"):
                    search = parse(line, Search)
                yield f"{path}:{number}", search


_READERS = dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json_lines)
_READERS |= {".csv": read_csv, ".tsv": read_csv, ".parquet": read_parquet}


def log_files(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not path.exists():
            raise InvalidValueError(f"{path} does not exist; paths are relative to the working directory")
        inside = (p for p in sorted(path.rglob("*")) if p.suffix.lower() in _READERS and p.name[0] not in "._")
        files += [file for file in inside if file.is_file()] if path.is_dir() else [path]
    return files


def _refuse_split_searches(path: Path, hashes: "array[int]") -> None:
    """Only hashes were kept, to save memory; the file is read again to name the culprit."""
    distinct, counts = np.unique(hashes, return_counts=True)
    repeated, seen = set(distinct[counts > 1].tolist()), set()
    for where, search in _READERS.get(path.suffix.lower(), read_letor)(path) if repeated else ():
        if search.search_id in seen:
            raise InvalidValueError(
                f"{where}: search {search.search_id!r} appears again; sort the rows so that each search's are together"
            )
        if hash(search.search_id) in repeated:
            seen.add(search.search_id)


def read_logs(paths: Sequence[Path]) -> Iterator[tuple[str, Search]]:
    """Each search that has candidates, with its file and line. A journal's folder is joined as it is read."""
    count, journals = 0, [path for path in paths if path.is_dir() and segments(path)]
    for folder in journals:
        for search in Joined(folder):
            count += 1
            yield f"{folder}, search {search.search_id!r:.60}", search
    for path in log_files([path for path in paths if path not in journals]):
        hashes = array("q")
        try:
            for where, search in _READERS.get(path.suffix.lower(), read_letor)(path):
                hashes.append(hash(search.search_id))
                if search.candidates:
                    count += 1
                    yield where, search
        except UnicodeError as error:
            raise InvalidValueError(f"{path} is not UTF-8 text; save it as UTF-8") from error
        _refuse_split_searches(path, hashes)
    if not count:
        raise InvalidValueError(f"{', '.join(map(str, paths))} holds no searches")
