"""What a job is asked to do."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from pydantic import Field

from skydew.detection.options import DetectOptions
from skydew.errors import InvalidValueError, MalformedInputError
from skydew.validation import StrictModel, validated

Format = Literal["json", "geojson", "gpkg", "fgb", "parquet", "csv", "coco", "picture"]
MEDIA_TYPES: dict[str, tuple[str, str]] = {
    "json": ("application/json", "json"),
    "geojson": ("application/geo+json", "geojson"),
    "gpkg": ("application/geopackage+sqlite3", "gpkg"),
    "fgb": ("application/vnd.flatgeobuf", "fgb"),
    "parquet": ("application/vnd.apache.parquet", "parquet"),
    "csv": ("text/csv; charset=utf-8", "csv"),
    "coco": ("application/json", "json"),
    "picture": ("image/png", "png"),
}
"""Each format's media type and suffix."""


class JobOptions(StrictModel):
    """What `skydew detect` takes beside the options of a detection."""

    source: str | list[str] | None = Field(None, min_length=1, max_length=10_000, examples=["/imagery/scene.tif"])
    """Files, folders or URLs that `SKYDEW_JOB_SOURCES` lists. Leave it out when the body is an image."""
    format: Format = Field("json", examples=["geojson"])
    """Of the result."""
    output_crs: str | None = Field(None, pattern=r"^[A-Za-z0-9_]{1,16}(:[A-Za-z0-9_]{1,20})?$", examples=["native"])
    """For gpkg, fgb, parquet and csv: `native`, or a code such as EPSG:32631."""
    aoi: dict[str, Any] | str | None = Field(None, examples=["/imagery/city.gpkg"])
    """Search only these polygons: GeoJSON, or a file among the listed sources."""
    count_by: dict[str, Any] | str | None = Field(None, examples=["/imagery/districts.gpkg"])
    """Give these polygons with their counts, in place of the objects."""
    mosaic: bool | None = Field(None, examples=[False])
    """True makes one map of all the images, and false searches each alone. By default, what overlaps counts once."""
    name: str | None = Field(None, max_length=200, pattern=r"^[^\x00-\x1f]+$", examples=["scene.tif"])
    """What the result calls an uploaded image."""
    # The length is not in the pattern, because a counted `\w` compiles to 10 MB in each process.
    tag: str | None = Field(None, max_length=100, pattern=r"^[\w.:-]+$", examples=["survey-17"])
    """Your own name for the job. Its status has it, so `GET /jobs` finds the job if the answer to this call is lost."""
    model: str | None = Field(None, examples=["detector"])
    """One of `/models`. By default, the detector with the largest share."""

    @property
    def sources(self) -> list[str]:
        return [self.source] if isinstance(self.source, str) else self.source or []

    @property
    def result_format(self) -> Format:
        return "geojson" if self.count_by and self.format == "json" else self.format


class JobRequest(StrictModel):
    """A job's request, as it is stored."""

    format_version: Literal[1] = 1
    job: JobOptions
    detection: dict[str, Any]


def parse_body(body: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body.decode("utf-8-sig"), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise MalformedInputError(f"the body is not a JSON object ({error})") from error


def parse_request(given: Mapping[str, Any], has_upload: bool) -> JobRequest:
    """Check all that can be checked without a model or an image."""
    own = {name: value for name, value in given.items() if name in JobOptions.model_fields}
    for name in ("aoi", "count_by"):
        if isinstance(text := own.get(name), str) and text.lstrip().startswith("{"):
            own[name] = parse_body(text.encode())
    job = validated(JobOptions, own, "the job")
    detection = {name: value for name, value in given.items() if name not in own}
    DetectOptions.parse(detection)
    if has_upload == bool(job.sources):
        raise InvalidValueError("send either an image as the body, or JSON with a source")
    return JobRequest(job=job, detection=detection)
