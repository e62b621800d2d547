"""Writing a table as GeoPackage, FlatGeobuf, GeoParquet, CSV or GeoJSON."""

import csv
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from skydew.detection.outputs.rows import Table, unused
from skydew.errors import InvalidValueError, SkydewError

# A spreadsheet would run a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CHECKED_AT_ONCE = 1_000_000


def check_holds_only(layer: str, geopackage: Path) -> None:
    """Asked of SQLite, as GDAL lists vector and raster layers apart."""
    try:
        with closing(sqlite3.connect(f"{geopackage.absolute().as_uri()}?mode=ro", uri=True)) as db:
            others = [name for (name,) in db.execute("select table_name from gpkg_contents") if name != layer]
    except sqlite3.Error as error:
        if error.sqlite_errorname in ("SQLITE_NOTADB", "SQLITE_ERROR"):  # It is no GeoPackage.
            return
        raise InvalidValueError(f"{geopackage} may hold other layers ({error}); choose another --output") from error
    if others:
        fault = f"{geopackage} holds other layers ({', '.join(others)}), which would be lost"
        raise InvalidValueError(f"{fault}; choose another --output")


def _check_whole(path: Path, layer: str, rows: int, indexed: bool) -> None:
    """Read a layer back. On a full disk, GDAL may lose the end of a file, or its index, without a word."""
    info = pyogrio.read_info(path, layer)
    read = sum(
        len(pyogrio.read_bounds(path, layer, skip_features=first, max_features=_CHECKED_AT_ONCE)[0])
        for first in range(0, rows, _CHECKED_AT_ONCE)
    )
    if read != rows or (indexed and rows and not info["capabilities"]["fast_spatial_filter"]):
        raise DataLayerError("it does not read back whole")


def add_to_geopackage(table: Table, path: Path) -> int:
    """Write a table as a layer of a new or existing GeoPackage. Gives its number of rows."""
    names: list[str] = []
    for name in table.first.columns:
        names.append(unused(name, names))
    written = 0
    for index, (shapes, columns) in enumerate(table.batches()):
        pyogrio.raw.write(
            path,
            shapely.to_wkb(shapes),
            [np.asarray(column) for column in columns.values()],
            names,
            [np.ma.getmaskarray(column) if np.ma.is_masked(column) else None for column in columns.values()],
            layer=table.name,
            driver="GPKG",
            geometry_type=table.geometry_type,
            crs=table.crs.to_wkt(),
            promote_to_multi=table.geometry_type.startswith("Multi"),
            append=index > 0,
            layer_metadata=None if index else dict(table.metadata) or None,
            # Older GDALs warn of 1.4.
            dataset_options=None if path.exists() else {"VERSION": "1.2"},
            layer_options=None if index else {"FID": unused("fid", names), "GEOMETRY_NAME": unused("geom", names)},
        )
        written += len(shapes)
    _check_whole(path, table.name, written, indexed=True)
    if dict(table.metadata).keys() - (pyogrio.read_info(path, table.name)["layer_metadata"] or {}).keys():
        raise DataLayerError("its metadata does not read back")
    return written


def _write_flatgeobuf(table: Table, path: Path) -> None:
    """It cannot be appended to, so it is streamed from a GeoPackage."""
    rows = add_to_geopackage(table, staged := path.with_name("staged.gpkg"))
    # Its index has no place for a feature without a shape.
    indexed = bool(shapely.get_num_coordinates(table.first.shapes).all())
    with pyogrio.raw.open_arrow(staged) as (meta, stream):
        pyogrio.raw.write_arrow(
            stream,
            path,
            table.name,
            "FlatGeobuf",
            layer_options={"SPATIAL_INDEX": "YES" if indexed else "NO"},
            layer_metadata=dict(table.metadata) or None,
            **{key: meta[key] for key in ("geometry_name", "geometry_type", "crs")},
        )
    staged.unlink()
    _check_whole(path, table.name, rows, indexed)


def _write_geoparquet(table: Table, path: Path) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    described = {"encoding": "WKB", "geometry_types": [], "crs": table.crs.to_dict(projjson=True)}
    geometry = unused("geometry", table.first.columns)
    geo = {"version": "1.1.0", "primary_column": geometry, "columns": {geometry: described}}
    kinds = {
        n: pa.string() if c.dtype == object else pa.from_numpy_dtype(c.dtype) for n, c in table.first.columns.items()
    }
    schema = pa.schema(kinds | {geometry: pa.binary()}, {"geo": json.dumps(geo), "skydew": json.dumps(table.metadata)})
    with ParquetWriter(path, schema, compression="zstd") as writer:
        for shapes, columns in table.batches():
            pairs = zip([*columns.values(), shapely.to_wkb(shapes)], schema.types, strict=True)
            writer.write_table(
                pa.table([pa.array(each, kind, from_pandas=True) for each, kind in pairs], schema=schema)
            )


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def _write_csv(table: Table, path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        added = (unused(name, table.first.columns) for name in ("centre_x", "centre_y", "WKT", *table.metadata))
        writer.writerow([*map(_as_text, table.first.columns), *added])
        for rows in table.batches():
            centres, digits = shapely.centroid(rows.shapes), 8 if table.crs.is_geographic else 3
            places = zip(
                *shapely.bounds(centres)[:, :2].round(digits).T.tolist(),
                shapely.to_wkt(rows.shapes, digits),
                strict=True,
            )
            writer.writerows(
                [*map(_as_text, cells), *place, *map(_as_text, table.metadata.values())]
                for cells, place in zip(rows.records(), places, strict=True)
            )


def _write_geojson(table: Table, path: Path) -> None:
    features = [
        {
            "type": "Feature",
            "geometry": shape and msgspec.Raw(shape),
            "properties": dict(zip(rows.columns, cells, strict=True)),
        }
        for rows in table.batches()
        for shape, cells in zip(shapely.to_geojson(shapely.orient_polygons(rows.shapes)), rows.records(), strict=True)
    ]
    path.write_bytes(msgspec.json.encode({"type": "FeatureCollection", **table.metadata, "features": features}) + b"\n")


_WRITERS: dict[str, Callable[[Table, Path], object]] = {
    "gpkg": add_to_geopackage,
    "fgb": _write_flatgeobuf,
    "parquet": _write_geoparquet,
    "csv": _write_csv,
    "geojson": _write_geojson,
}
TABLE_FORMATS = tuple(_WRITERS)


@contextmanager
def writing_layer() -> Iterator[None]:
    """Turn GDAL's failures to write into our own."""
    try:
        yield
    except (DataSourceError, DataLayerError) as error:
        raise SkydewError(f"the layer cannot be written ({error}); is the disk full?") from error


def write_table(table: Table, format: str, path: Path) -> None:
    with writing_layer():
        _WRITERS[format](table, path)
