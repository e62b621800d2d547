"""Where a job's results go, and in what format. All that can be wrong with that is found before the work."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from itertools import chain
from pathlib import Path

from msgspec.structs import replace
from rasterio.crs import CRS

from skydew.detection.geography.georeference import WGS84, named_crs
from skydew.detection.geography.picture import picture_paths, write_picture
from skydew.detection.geography.vectors import Layer
from skydew.detection.jobs.job import Job
from skydew.detection.outputs import documents, layers
from skydew.detection.outputs.coco import CocoIds
from skydew.detection.outputs.tables import TABLE_FORMATS, check_holds_only, write_table
from skydew.detection.results import StreamedResult
from skydew.errors import InvalidValueError
from skydew.files import check_writable, deliver, is_stream

_BY_SUFFIX = {"": "json", ".json": "json", ".png": "picture", ".jpg": "picture", ".jpeg": "picture"}
_BY_SUFFIX |= {f".{name}": name for name in TABLE_FORMATS}


def format_of(path: Path | None) -> str:
    suffix = path.suffix.lower() if path else ""
    if path and suffix not in _BY_SUFFIX and not is_stream(path):
        raise InvalidValueError(f"{path}: the suffix must be one of {' '.join(_BY_SUFFIX).strip()}; or give --format")
    return _BY_SUFFIX.get(suffix, "json")


@dataclass
class Output:
    path: Path | None
    """None is standard output."""
    format: str
    crs: str | None = None
    count_by: Layer | None = None
    coco_labels: Path | None = None

    def __post_init__(self) -> None:
        if self.count_by and self.format == "json":
            self.format = "geojson"
        if self.count_by and not self.is_map:
            raise InvalidValueError(f"--count-by writes polygons, so it needs one of {', '.join(TABLE_FORMATS)}")
        if self.crs and self.crs.lower() != "native" and self.crs.count(":") != 1:
            raise InvalidValueError(f"--output-crs must be native, or a code such as EPSG:32631 (got {self.crs!r:.40})")
        self._fixed_crs = None if (self.crs or "").lower() == "native" else named_crs(self.crs or "EPSG:4326")
        if self._fixed_crs != WGS84 and self.format in ("json", "geojson", "coco", "picture"):
            raise InvalidValueError("--output-crs is for gpkg, fgb, parquet and csv; GeoJSON is always in WGS84")
        if self.format == "picture" and not self.path:
            raise InvalidValueError("a picture needs --output: a .png or .jpg file, or a folder")
        if self.format == "parquet":
            import_module("pyarrow.parquet")

    @property
    def is_map(self) -> bool:
        return self.format in TABLE_FORMATS

    @property
    def job_folder(self) -> Path | None:
        """Where finished work is kept until the output is whole."""
        return Path(f"{self.path.absolute()}.job") if self.path and not is_stream(self.path) else None

    def _check_no_layer_is_lost(self) -> None:
        if self.format == "gpkg" and self.path and self.path.is_file():
            check_holds_only(layers.COUNTS if self.count_by else layers.OBJECTS, self.path)

    def check(self, job: Job) -> None:
        self._check_no_layer_is_lost()
        if self.format == "coco":
            self._ids = CocoIds(job.detector.manifest, list(job.names()), self.coco_labels, job.options.classes)
        if self.path and self.format == "picture":
            self._pictures = picture_paths(list(job.names()), self.path)
            for path in list(self._pictures.values())[:1]:
                check_writable(path)
        elif self.path:
            check_writable(self.path)

    def _write_layer(self, job: Job, results: Iterator[StreamedResult], first: StreamedResult, path: Path) -> None:
        own = self.count_by.crs if self.count_by else first.placement.crs if first.placement else None
        crs: CRS = self._fixed_crs or own
        if self.count_by:
            classes = job.options.classes or job.detector.classes
            table = layers.counts(results, self.count_by, classes, crs, job.console.fault)
        else:
            table = layers.objects(results, crs, job.options.oriented)
        write_table(table, self.format, path)

    def _document(self, job: Job, results: Iterator[StreamedResult]) -> documents.Pieces:
        if self.format == "coco":
            return documents.as_coco(results, self._ids)
        model = job.detector.student(job.options.size).model
        return (documents.as_geojson if self.format == "geojson" else documents.as_json)(results, model)

    def write(self, job: Job) -> None:
        """Nothing is written if no image gave a result."""
        rest = job.results()
        if (first := next(rest, None)) is None:
            return
        results = chain([first], rest)
        if self.format == "picture":
            for header, _, batches in results:
                write_picture(
                    job.current_image(),
                    replace(header, detections=list(chain(*batches))),
                    self._pictures[str(header.name)],
                )
            return
        scratch = job.scratch / f"output.{self.format}"
        if self.count_by or (self.is_map and self.format != "geojson"):
            self._write_layer(job, results, first, scratch)
        else:
            with scratch.open("wb") as file:
                file.writelines(chain(self._document(job, results), [b"\n"]))
        if self.path:
            self._check_no_layer_is_lost()  # A long job leaves time to add one.
            deliver(scratch, self.path)
        else:
            with scratch.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
