"""A job's `aoi` and `count_by`. GDAL follows what a vector file names, so it sees only files that can name nothing."""

import re
from pathlib import Path
from typing import Any

import msgspec

from skydew.detection.geography.layer_files import PARQUET_SUFFIXES
from skydew.detection.geography.vectors import Layer, file_of
from skydew.errors import InvalidValueError, naming
from skydew.service.jobs.confinement import Confinement
from skydew.service.jobs.request import parse_body

_SIGNATURES = {".gpkg": b"SQLite format 3\0", ".fgb": b"fgb\x03", ".shp": b"\0\0\x27\x0a"}
_SIGNATURES |= dict.fromkeys(PARQUET_SUFFIXES, b"PAR1")
_CRS_NAME = re.compile(r"(urn:ogc:def:crs:)?(EPSG|OGC|ESRI):[\w.:]{1,30}")


def _geometry(given: Any) -> Any:
    """Copy a geometry without its `crs`, which may be a link."""
    if given is None:
        return None
    if given["type"] == "GeometryCollection":
        return {"type": "GeometryCollection", "geometries": [_geometry(each) for each in given["geometries"]]}
    return {"type": given["type"], "coordinates": given["coordinates"]}


def _plain_geojson(given: dict[str, Any]) -> bytes:
    try:
        features = given["features"] if given["type"] == "FeatureCollection" else [given]
        features = [each if each["type"] == "Feature" else {"geometry": each} for each in features]
        plain = [
            {"type": "Feature", "geometry": _geometry(each["geometry"]), "properties": each.get("properties")}
            for each in features
        ]
        crs_name = given["crs"]["properties"]["name"] if given.get("crs") else "EPSG:4326"
        if not _CRS_NAME.fullmatch(crs_name):
            raise InvalidValueError("its crs must be named by a code, such as EPSG:32631")
    except (KeyError, TypeError, RecursionError) as error:
        raise InvalidValueError(f"is not GeoJSON (it lacks or misshapes {error})") from error
    crs = {"type": "name", "properties": {"name": crs_name}}
    # GDAL tells some formats by a tag anywhere near a file's start.
    return msgspec.json.encode({"type": "FeatureCollection", "crs": crs, "features": plain}).replace(b"<", rb"\u003c")


def _from_geojson(given: dict[str, Any], file: Path) -> Layer:
    file.write_bytes(_plain_geojson(given))
    try:
        return Layer.read_to_rewrite(file)
    finally:
        file.unlink()


def read_polygons(
    given: dict[str, Any] | str | None, name: str, confinement: Confinement, folder: Path
) -> Layer | None:
    """Read polygons from GeoJSON, or from a file among the listed sources. `folder` is the job's own."""
    if given is None:
        return None
    with naming(name):
        if isinstance(given, dict):
            return _from_geojson(given, folder / f"{name}.geojson")
        if "://" in given:
            raise InvalidValueError("must be GeoJSON, or a file; it cannot be a URL")
        path = Path(confinement.listed(given))
        file = file_of(path)
        confinement.check_inside(file)
        if not file.is_file():
            raise InvalidValueError("does not exist")
        if file.suffix.lower() in (".geojson", ".json"):
            return _from_geojson(parse_body(file.read_bytes()), folder / f"{name}.geojson")
        signature = _SIGNATURES.get(file.suffix.lower())
        with file.open("rb") as opened:
            if not signature or opened.read(len(signature)) != signature:
                raise InvalidValueError("must be GeoJSON, a GeoPackage, FlatGeobuf, GeoParquet or a shapefile")
        for companion in file.parent.iterdir():
            if companion.name.startswith(file.stem):
                confinement.check_inside(companion)
        return Layer.read_to_rewrite(path)
