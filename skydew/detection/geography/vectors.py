"""Reading a vector layer: GeoPackage, GeoJSON, shapefile or whatever else GDAL knows."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS
from shapely.geometry.base import BaseGeometry

from skydew.detection.geography.georeference import Placement, reproject
from skydew.errors import InvalidValueError, naming

Shapes = NDArray[Any]
"""Of shapely geometries."""

_POLYGONS = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON, shapely.GeometryType.MISSING)
# A straight edge bends when it is reprojected, so the outline of a whole image is given this many pieces.
_PIECES = 32


def _only_layer(path: Path) -> str:
    names = [name for name, geometry in pyogrio.list_layers(path) if geometry]
    if len(names) != 1:
        advice = f"name one, as in {path}:{names[0]}" if names else "it needs one of polygons"
        raise InvalidValueError(f"has {len(names)} layers with shapes ({', '.join(names)}); {advice}")
    return str(names[0])


class _Collection(msgspec.Struct):
    features: list[msgspec.Raw]


def _check_whole(file: Path, shapes: Shapes) -> None:
    """GDAL passes over what it cannot read without a word."""
    if file.suffix.lower() == ".shp" and not any(file.with_suffix(suffix).exists() for suffix in (".dbf", ".DBF")):
        raise InvalidValueError("has lost its fields; keep its .dbf beside it")
    if file.suffix.lower() in (".geojson", ".json"):
        with suppress(msgspec.DecodeError):
            if (lost := len(msgspec.json.decode(file.read_bytes(), type=_Collection).features) - len(shapes)) > 0:
                raise InvalidValueError(f'{lost} of its features do not have "type": "Feature"')
    if len(shapes) and all(shape is None for shape in shapes):
        raise InvalidValueError("none of its features has a shape that can be read")


def file_of(path: Path) -> Path:
    """`FILE:LAYER` names one of a file's layers."""
    return path if path.exists() else path.with_name(path.name.rpartition(":")[0] or path.name)


def on_map(shape: BaseGeometry, placement: Placement, crs: CRS) -> list[BaseGeometry]:
    """A shape in pixels, in `crs`. In degrees it comes three times, a turn apart, as longitudes may pass 180."""
    outline = shapely.segmentize(shape, shape.length / (4 * _PIECES))
    points = placement.to_map(shapely.get_coordinates(outline), crs)
    if crs.is_geographic:
        points[:, 0] = np.unwrap(points[:, 0], period=360)
    turns = (0, -360, 360) if crs.is_geographic else (0,)
    return [shapely.make_valid(shapely.set_coordinates(outline, np.add(points, (turn, 0)))) for turn in turns]


@dataclass(frozen=True)
class Layer:
    """Polygons. A feature without a shape has None."""

    name: str
    shapes: Shapes
    ids: NDArray[np.int64]
    fields: dict[str, NDArray[Any]]
    crs: CRS

    @classmethod
    def read(cls, path: Path) -> Self:
        file = file_of(path)
        with naming(str(file)), warnings.catch_warnings(action="ignore"):
            if not file.exists():
                raise InvalidValueError("does not exist")
            try:
                name = _only_layer(file) if file == path else path.name.rpartition(":")[2]
                meta, ids, shapes, columns = pyogrio.raw.read(file, name, force_2d=True, return_fids=True)
            except (DataSourceError, DataLayerError, UnicodeError) as error:
                raise InvalidValueError(f"is not a vector layer that can be read ({error})") from error
            if shapes is None or not meta["crs"]:
                raise InvalidValueError("names no coordinate system; set one in your GIS, or keep its .prj beside it")
            _check_whole(file, shapes)
            shapes = shapely.from_wkb(shapes, on_invalid="fix")
            if len(others := np.flatnonzero(~np.isin(shapely.get_type_id(shapes), _POLYGONS))):
                raise InvalidValueError(f"feature {ids[others[0]]} is a {shapes[others[0]].geom_type}; draw polygons")
            crs = CRS.from_user_input(meta["crs"])
            if crs.is_geographic and (np.abs(shapely.get_coordinates(shapes)[:, 1]) > 100).any():
                raise InvalidValueError(
                    f"has metres or feet, but its system is {crs}; assign the right one in your GIS"
                )
        valid = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
        return cls(name, valid, ids, dict(zip(meta["fields"], columns, strict=True)), crs)

    @cached_property
    def tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    def over(self, placement: Placement, width: int, height: int) -> tuple[NDArray[np.int64], Shapes]:
        """The features that touch an image, in order, with their shapes in its pixels."""
        near = np.unique(
            self.tree.query(on_map(shapely.box(0, 0, width, height), placement, self.crs), "intersects")[1]
        )
        return near, shapely.transform(self.shapes[near], partial(placement.to_pixels, crs=self.crs))

    def area_over(self, placement: Placement, width: int, height: int) -> BaseGeometry:
        """All of its polygons as one, in an image's pixels and cut to the image."""
        footprints = np.array(on_map(shapely.box(0, 0, width, height), placement, self.crs), object)
        length, (which, near) = footprints[0].length, self.tree.query(footprints)
        # Cut first: a country's far side may have no place in the image's projection.
        pieces = shapely.intersection(self.shapes[near], shapely.buffer(footprints, length / 100)[which])
        pieces = shapely.segmentize(pieces, length / (4 * _PIECES))
        inside = shapely.make_valid(shapely.transform(pieces, partial(placement.to_pixels, crs=self.crs)))
        return shapely.intersection(shapely.union_all(inside), shapely.box(0, 0, width, height))

    def in_crs(self, crs: CRS) -> Shapes:
        return shapely.transform(self.shapes, partial(reproject, source=self.crs, target=crs))
