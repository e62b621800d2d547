"""Logs as feature rows on disk, so that training reads any search at once and holds none."""

import json
import os
from array import array
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from skydew.bundle import checksum
from skydew.errors import InvalidValueError, naming
from skydew.files import replacing
from skydew.models.ranker.logs import log_files, read_logs
from skydew.models.ranker.logs.search import Search
from skydew.models.ranker.survey import survey
from skydew.ranking.features import FeatureSpec, Matrix
from skydew.ranking.times import day_number

LABELS = 4
"""The last columns of a row: gain, clicked, booked and position."""
UNDATED = -1
_KINDS = {None: 0, "exact": 1, "fuzzy": 2}


def _cached(cache: Path, logs: Sequence[Path], settings: object, suffix: str) -> Path:
    files = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in log_files(logs)]
    return cache / (checksum(json.dumps([version("skydew"), files, settings]).encode())[:16] + suffix)


def _reading(logs: Sequence[Path], purpose: str) -> Iterator[tuple[str, Search]]:
    yield from tqdm(read_logs(logs), desc=purpose, unit=" searches", delay=2, disable=None)


def surveyed(logs: Sequence[Path], wanted: list[str] | None, cache: Path) -> FeatureSpec:
    path = _cached(cache, logs, wanted, ".json")
    if not path.exists():
        spec = survey((search for _, search in _reading(logs, "Surveying")), wanted)
        with replacing(path) as scratch:
            scratch.write_text(spec.model_dump_json(), encoding="utf-8")
    return FeatureSpec.model_validate_json(path.read_bytes())


def feature_rows(search: Search, spec: FeatureSpec) -> Matrix:
    offers = search.offers()
    if offers is None and spec.flights:
        raise InvalidValueError("the search has only features, but the model needs flights")
    matrix, _ = spec.matrix(*search.parts(), offers)
    gains = search.gains()
    booked = [bool(each.booked) for each in search.candidates]
    return np.column_stack([matrix, gains, gains > 0, booked, search.positions()]).astype(np.float32)


class Store:
    """Memory holds 24 bytes for each search. The files are made once, and reused while the logs stand."""

    def __init__(self, logs: Sequence[Path], spec: FeatureSpec, cache: Path) -> None:
        self._path = _cached(cache, logs, spec.model_dump(), ".rows")
        self._width = len(spec.columns) + LABELS
        if not (self._path.exists() and self._path.with_suffix(".index").exists()):
            self._write(logs, spec)
        index = np.fromfile(self._path.with_suffix(".index"), np.int64).reshape(-1, 3)
        self._ends, self.days, self._kinds = index.T

    def _write(self, logs: Sequence[Path], spec: FeatureSpec) -> None:
        index, end = array("q"), 0
        with replacing(self._path) as scratch, scratch.open("wb") as file:
            for where, search in _reading(logs, "Computing features"):
                with naming(where):
                    file.write(feature_rows(search, spec).tobytes())
                end += len(search.candidates)
                day = search.query.searched_on if search.query else None
                index.extend((end, day_number(day) if day else UNDATED, _KINDS[search.kind]))
        with replacing(self._path.with_suffix(".index")) as scratch:
            scratch.write_bytes(index.tobytes())

    def of_kind(self, kind: str) -> NDArray[np.bool_]:
        """A search that states no kind counts as either."""
        return np.asarray((kind == "all") | (self._kinds == 0) | (self._kinds == _KINDS.get(kind)))

    def read(self, searches: NDArray[np.intp]) -> Iterator[Matrix]:
        """Each search's rows. Read, not mapped, so that they do not count as this process's memory."""
        with self._path.open("rb", buffering=0) as file:
            for search in searches.tolist():
                start = int(self._ends[search - 1]) if search else 0
                rows = np.empty((self._ends[search] - start, self._width), np.float32)
                file.seek(start * rows.strides[0], os.SEEK_SET)
                file.readinto(rows.data.cast("B"))
                yield rows
