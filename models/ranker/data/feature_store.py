"""Logs as feature rows on disk, so that training reads any search at once and holds none."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from tqdm import tqdm

from skydew import ranking
from skydew.bundle import checksum
from skydew.errors import InvalidValueError, naming
from skydew.files import replacing
from skydew.models.ranker.data.learnt import digest_of
from skydew.models.ranker.data.sampling import SearchSampler
from skydew.models.ranker.data.survey import survey
from skydew.models.ranker.logs import log_files, read_logs
from skydew.models.ranker.logs.files import partition_of
from skydew.models.ranker.recipe import Inputs
from skydew.ranking.candidates.calendar import day_number
from skydew.ranking.features.spec import FeatureSpec, Matrix
from skydew.ranking.kinds import search_kind
from skydew.ranking.ranker import Ranker
from skydew.ranking.search_log import LoggedSearch

LABELS = 6
"""The last columns of a row: gain, clicked, booked, position, a teacher's score or NaN, and whether it was shown."""
GAIN, _CLICKED, _BOOKED, POSITION, TAUGHT, _SHOWN = range(-LABELS, 0)
UNDATED = -1
Teacher = str | Ranker | None
"""What fills a row's `TAUGHT`: a column of the logs by its name, or a bundle."""
_INDEX = np.dtype(
    [("end", "i8"), ("day", "i8"), ("weight", "f8"), ("digest", "i8"), ("exact", "?"), ("feedback", "?")], align=True
)


@lru_cache(maxsize=4096)
def _digest(path: Path, _state: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(logs: Sequence[Path]) -> str:
    """Hash the logs' contents and partitions. Copying or moving the files does not change the hash."""
    files = [each for path in log_files(logs) for each in (path, Path(f"{path}.query")) if each.exists()]
    states = ((path, path.stat()) for path in files)
    digests = [_digest(path, (s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns)) for path, s in states]
    partitions = [json.dumps(columns) for columns in map(partition_of, files) if columns]
    return checksum(" ".join(digests + partitions).encode())


@cache
def _code_checksum() -> str:
    """Hash the code that turns a log into rows. A version number would stay the same while a checkout is edited."""
    folders = Path(ranking.__file__).parent, Path(__file__).parents[1]
    code = b"".join(path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py")))
    return checksum(code + " ".join(map(version, ("airportsdata", "neobase", "tzdata"))).encode())


def _cached(folder: Path, logs: Sequence[Path], settings: object, suffix: str) -> Path:
    return folder / (checksum(json.dumps([_code_checksum(), fingerprint(logs), settings]).encode())[:16] + suffix)


def _reading(logs: Sequence[Path], purpose: str) -> Iterator[tuple[str, LoggedSearch]]:
    yield from tqdm(read_logs(logs), desc=purpose, unit=" searches", delay=2, disable=None)


def surveyed(logs: Sequence[Path], inputs: Inputs, cache: Path) -> FeatureSpec:
    """Decide a model's inputs from the logs, or read that decision from the cache."""
    path = _cached(cache, logs, inputs.model_dump(include=set(Inputs.model_fields)), ".json")
    if not path.exists():
        spec = survey(_reading(logs, "Surveying"), inputs)
        with replacing(path) as scratch:
            scratch.write_text(spec.model_dump_json(), encoding="utf-8")
    return FeatureSpec.model_validate_json(path.read_bytes())


def feature_rows(search: LoggedSearch, spec: FeatureSpec, teacher: Teacher = None) -> Matrix:
    """Compute one row for each candidate: its features, and then the `LABELS`."""
    shortlist, gains = search.shortlist(), search.gains()
    if shortlist.offers is None and (spec.flights or (isinstance(teacher, Ranker) and teacher.spec.flights)):
        raise InvalidValueError("the search has only features, but the model needs flights")
    taught = None
    if teacher:
        taught = search.column(teacher) if isinstance(teacher, str) else teacher.score(shortlist).scores
    booked = [bool(each.booked) for each in search.candidates]
    labels: list[ArrayLike] = [
        gains,
        gains > 0,
        booked,
        search.positions(),
        np.full(len(gains), np.nan) if taught is None else taught,
    ]
    return np.column_stack([spec.matrix(shortlist)[0], *labels, search.shown(gains)]).astype(np.float32)


def _index_entry(search: LoggedSearch, end: int, has_feedback: bool) -> bytes:
    searched_on = search.query.searched_on if search.query else None
    day = day_number(searched_on) if searched_on else UNDATED
    is_exact = search_kind(search.query, search.kind) == "exact"
    return np.array(
        (end, day, search.sampling_weight or 1, digest_of(search), is_exact, has_feedback), _INDEX
    ).tobytes()


class FeatureStore:
    """The feature rows of some logs, in a cache on disk.

    The files are made once, and reused until the logs or the code change. Memory holds 40 bytes for each search.
    """

    def __init__(self, logs: Sequence[Path], spec: FeatureSpec, cache: Path, teacher: Teacher = None) -> None:
        taught_by = teacher.model.to_dict() if isinstance(teacher, Ranker) else teacher
        self._path = _cached(cache, logs, [spec.model_dump(), taught_by], ".rows")
        self._lessons: Path | None = None
        self._width = len(spec.columns) + LABELS
        if not (self._path.exists() and self._path.with_suffix(".index").exists()):
            self._write(logs, spec, teacher)
        index = np.fromfile(self._path.with_suffix(".index"), _INDEX)
        self._ends: NDArray[np.int64] = index["end"]
        self._is_exact: NDArray[np.bool_] = index["exact"]
        self.days: NDArray[np.int64] = index["day"]
        self.weights: NDArray[np.float64] = index["weight"]
        self.digests: NDArray[np.int64] = index["digest"]
        self.has_feedback: NDArray[np.bool_] = index["feedback"]

    def _write(self, logs: Sequence[Path], spec: FeatureSpec, teacher: Teacher) -> None:
        index = bytearray()
        end = 0
        with replacing(self._path) as scratch, scratch.open("wb") as file:
            for where, search in _reading(logs, "Computing features"):
                with naming(where):
                    rows = feature_rows(search, spec, teacher)
                file.write(rows.tobytes())
                end += len(rows)
                index += _index_entry(search, end, has_feedback=bool(rows[:, GAIN].any()))
        with replacing(self._path.with_suffix(".index")) as scratch:
            scratch.write_bytes(index)

    def of_kind(self, kind: str) -> NDArray[np.bool_]:
        """Mark the searches of one kind, or `all`."""
        return np.asarray((kind == "all") | (self._is_exact == (kind == "exact")))

    def sampler(self, searches: NDArray[np.intp]) -> SearchSampler:
        return SearchSampler(searches, self.weights[searches])

    def _start(self, search: int) -> int:
        return int(self._ends[search - 1]) if search else 0

    def teach(self, settings: object, scores: Callable[[], Iterable[tuple[int, NDArray[Any]]]]) -> None:
        """Fill `TAUGHT` with the scores of some searches, by number. They are computed once for these `settings`."""
        path = self._path.with_suffix(f".{checksum(json.dumps(settings).encode())[:16]}.taught")
        if not path.exists():
            with replacing(path) as scratch:
                lessons = np.memmap(scratch, np.float32, "w+", shape=int(self._ends[-1]))
                lessons[:] = np.nan
                for search, values in scores():
                    lessons[self._start(search) : self._ends[search]] = values
                lessons.flush()
        self._lessons = path

    def read(self, searches: NDArray[np.intp], unshown: bool = False) -> Iterator[Matrix]:
        """Yield the rows of some searches, by number. Rows that were never shown are left out, unless `unshown`.

        The file is read, not mapped, so that it does not count as this process's memory.
        """
        taught = self._lessons.open("rb", buffering=0) if self._lessons else nullcontext()
        with self._path.open("rb", buffering=0) as file, taught as lessons:
            for search in searches.tolist():
                start = self._start(search)
                rows = np.empty((self._ends[search] - start, self._width), np.float32)
                file.seek(start * rows.strides[0], os.SEEK_SET)
                file.readinto(rows.data.cast("B"))
                if lessons:
                    lessons.seek(start * rows.itemsize, os.SEEK_SET)
                    rows[:, TAUGHT] = np.frombuffer(lessons.read(len(rows) * rows.itemsize), np.float32)
                yield rows if unshown or rows[:, _SHOWN].all() else rows[rows[:, _SHOWN] > 0]
