"""Reading the features of a vector file: GeoParquet through pyarrow, and any other through GDAL."""

import codecs
import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pyogrio
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError

from skydew.detection.geography.attributes import Column, exact, from_arrow
from skydew.detection.geography.json_layers import JSON_DRIVERS, checked_members
from skydew.errors import InvalidValueError

PARQUET_SUFFIXES = (".parquet", ".geoparquet")

_ZIPPED_SUFFIXES = (".shp", ".gpkg", ".geojson", ".geojsonl", ".geojsons", ".fgb", ".gdb")


class Features(NamedTuple):
    """A layer as its file has it."""

    name: str
    shapes: NDArray[Any] | None
    """As WKB."""
    ids: NDArray[np.int64]
    fields: dict[str, NDArray[Any]]
    crs: str | None
    metadata: dict[str, Any]
    exact_fields: Callable[[], dict[str, Column]]
    """Reads the fields again, exactly enough to be written."""


def _inside_zip(file: Path) -> str:
    """Find the layer in an archive. GDAL looks only at its top, but zipping a folder puts it one level down."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = [PurePosixPath(name) for name in archive.namelist()]
    except zipfile.BadZipFile as error:
        raise InvalidValueError(f"is not a whole zip file ({error})") from error
    shown = [member for member in members if not any(part.startswith((".", "__MACOSX")) for part in member.parts)]
    layers = {each for member in shown for each in (member, member.parent) if each.suffix.lower() in _ZIPPED_SUFFIXES}
    # A folder of shapefiles is one source with a layer for each.
    sources = sorted({str(each.parent if each.suffix.lower() == ".shp" else each) for each in layers})
    if len(sources) > 1:
        raise InvalidValueError(f"holds several sets of layers ({', '.join(sources)}); unzip it, and name one")
    return f"/vsizip/{file.absolute()}/{sources[0]}" if sources and sources != ["."] else str(file)


def _only_layer(file: Path, source: str) -> str:
    names = [name for name, geometry in pyogrio.list_layers(source) if geometry]
    if len(names) != 1:
        advice = f"name one, as in {file}:{names[0]}" if names else "it needs one of polygons"
        raise InvalidValueError(f"has {len(names)} layers with shapes ({', '.join(names)}); {advice}")
    return str(names[0])


def _source_of(file: Path) -> str:
    """Give the name by which GDAL is to open a layer's file."""
    if file.suffix.lower() == ".zip":
        return _inside_zip(file)
    with suppress(OSError), file.open("rb") as opened:
        # After a byte order mark, GDAL reads only the first feature of a sequence.
        if opened.read(len(codecs.BOM_UTF8) + 1) == codecs.BOM_UTF8 + b"{":
            return f"/vsisubfile/{len(codecs.BOM_UTF8)},{file.absolute()}"
    return str(file)


def _content_of(file: Path, source: str) -> bytes:
    """Read a layer that is one file, also out of its archive."""
    if file.suffix.lower() != ".zip":
        return file.read_bytes()
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        # Given the archive itself, GDAL opens its only file.
        return archive.read(next((name for name in names if source.endswith(f"{file.name}/{name}")), names[0]))


def _check_wkt(fields: dict[str, NDArray[Any]], shapes: NDArray[Any], ids: NDArray[np.int64]) -> None:
    """Refuse a table with a shape in text that GDAL could not read, and so left empty."""
    for texts in (values for name, values in fields.items() if name.upper() == "WKT"):
        for text, shape, number in zip(texts, shapes, ids, strict=True):
            if shape is None and str(text or "").strip():
                raise InvalidValueError(
                    f"feature {number}: its WKT is cut short, or has a coordinate that is no number"
                )


def _read_with_gdal(file: Path, layer: str | None) -> Features:
    source = _source_of(file)
    name = layer or _only_layer(file, source)
    info = pyogrio.read_info(source, name)
    read = partial(pyogrio.raw.read, source, name)
    # A shapefile that names no encoding is taken for Latin-1. Text that is valid UTF-8 is hardly ever meant so.
    if info["encoding"] == "ISO-8859-1":
        with suppress(UnicodeError):
            read(encoding="UTF-8", read_geometry=False)
            read = partial(read, encoding="UTF-8")
    meta, ids, shapes, columns = read(force_2d=True, return_fids=True)
    fields = dict(zip(meta["fields"], columns, strict=True))
    if file.suffix.lower() == ".shp" and not any(file.with_suffix(suffix).exists() for suffix in (".dbf", ".DBF")):
        raise InvalidValueError("has lost its fields; keep its .dbf beside it")
    metadata = info["layer_metadata"] or {}
    if info["driver"] in JSON_DRIVERS and shapes is not None:
        metadata = checked_members(_content_of(file, source), shapes, ids)
    elif info["driver"] == "CSV" and shapes is not None:
        _check_wkt(fields, shapes, ids)

    def read_again(field: str, **options: Any) -> Column:
        return np.asarray(read(columns=[field], read_geometry=False, **options)[3][0])

    def exact_fields() -> dict[str, Column]:
        declared = read(max_features=1)[0]["dtypes"]
        return {
            field: exact(values, kind, ids, partial(read_again, field))
            for (field, values), kind in zip(fields.items(), declared, strict=True)
        }

    return Features(name, shapes, ids, fields, meta["crs"], metadata, exact_fields)


def _read_geoparquet(file: Path) -> Features:
    """Read GeoParquet, for which GDAL's wheels have no driver."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(file) as opened:
            table, stored = opened.read(), opened.metadata.metadata or {}
        geo = json.loads(stored[b"geo"])
        described = geo["columns"][geo["primary_column"]]
        shapes = table[geo["primary_column"]]
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InvalidValueError(f"is not a Parquet file that can be read ({error})") from error
    except KeyError as error:
        raise InvalidValueError("is Parquet, but not GeoParquet: it names no column of shapes") from error
    if described.get("encoding") != "WKB":
        raise InvalidValueError(f"stores its shapes as {described.get('encoding')}; save it with the WKB encoding")
    # By the standard, no `crs` means longitude and latitude, and a null one means unknown.
    crs = described.get("crs", "EPSG:4326")
    boxes = {path[0] for path in described.get("covering", {}).get("bbox", {}).values()}
    fields = {name: from_arrow(table[name]) for name in table.column_names if name not in {*geo["columns"], *boxes}}
    return Features(
        file.stem,
        np.array(shapes.to_pylist(), object),
        np.arange(len(table)),
        fields,
        json.dumps(crs) if isinstance(crs, dict) else crs,
        json.loads(stored.get(b"skydew", "{}")),
        lambda: fields,
    )


def read_features(file: Path, layer: str | None) -> Features:
    """Read the features of the named layer, or of the file's only one."""
    if file.suffix.lower() in PARQUET_SUFFIXES:
        return _read_geoparquet(file)
    try:
        return _read_with_gdal(file, layer)
    except (DataSourceError, DataLayerError, UnicodeError) as error:
        raise InvalidValueError(f"is not a vector layer that can be read ({error})") from error
