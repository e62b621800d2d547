"""Labels drawn in a GIS: a layer of polygons, in any coordinate system, over one or many rasters."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from skydew.detection.geography.georeference import Placement
from skydew.detection.geography.vectors import Layer
from skydew.detection.imagery.reading import open_image
from skydew.errors import InvalidValueError, naming
from skydew.models.detector.labels.collector import Collector, Label
from skydew.models.detector.labels.dataset import LabelledImage, LabelledSet
from skydew.models.detector.labels.source import LabelSource

_log = logging.getLogger(__name__)
_SUFFIXES = (".geojson", ".gpkg", ".shp", ".fgb", ".kml", ".gml", ".zip", ".gdb")
_CLASS_FIELDS = ("label", "class", "class_name", "classname", "category")
# An object of which a raster shows less is left to the next raster.
_WHOLE_ENOUGH = 0.5
_SUSPICIOUSLY_LITTLE = 0.25


def is_layer(path: Path) -> bool:
    if path.suffix.lower() == ".json" and path.is_file():
        with path.open("rb") as file:
            return bool(re.search(rb'"FeatureCollection"|"features"\s*:', file.read(4096)))
    return path.suffix.lower() in _SUFFIXES


def _text(value: Any) -> str:
    """A column of whole numbers with a gap in it is read as floats."""
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value).strip()


def _names(layer: Layer, source: LabelSource) -> list[str]:
    if source.class_name:
        return [source.class_name] * len(layer.shapes)
    fields = {name.casefold(): values for name, values in layer.fields.items()}
    for name in [source.class_field.casefold()] if source.class_field else _CLASS_FIELDS:
        if name in fields:
            return list(map(_text, fields[name].tolist()))
    if not source.class_field and not fields.keys() - {"id", "fid", "objectid"}:
        return [layer.name] * len(layer.shapes)
    raise InvalidValueError(
        f"{source.labels} has no field {source.class_field or 'label or class'}, only {', '.join(layer.fields)}; "
        "name the right one with class_field, or one class for all with class_name"
    )


def _uncertain(layer: Layer) -> list[bool]:
    """As a model-labelled layer marks them. A feature that was added to it in a GIS has no value."""
    for name, values in layer.fields.items():
        if name.casefold() == "uncertain":
            return [_text(value).casefold() in ("1", "true") for value in values.tolist()]
    return [False] * len(layer.shapes)


def _placement(path: Path) -> Placement | None:
    with naming(str(path)), open_image(path) as image:
        placement = image.source.placement()
    return placement if placement and placement.crs else None


def _label(where: str, name: str, shape: BaseGeometry, size: tuple[int, int], uncertain: bool) -> Label:
    shown = shapely.intersection(shape, shapely.box(0, 0, *size)).area / shape.area
    points = shapely.get_coordinates(shape).ravel().tolist()
    return Label(where, name, shapely.bounds(shape).tolist(), points, shown < _WHOLE_ENOUGH, crowd=uncertain)


def read_layer(source: LabelSource, collector: Collector) -> LabelledSet:
    """Without `area`, a raster that has no objects is taken to be unlabelled."""
    layer = Layer.read(source.labels)
    names, placed = _names(layer, source), np.zeros(len(layer.shapes), np.bool_)
    uncertain = _uncertain(layer)
    for path in collector.wanted:
        if not (placement := _placement(path)):
            continue
        size = collector.size(path)
        with naming(str(path)):
            rows, shapes = layer.over(placement, *size)
        hulls = shapely.convex_hull(shapes)
        labels = [
            _label(f"{source.labels} (feature {layer.ids[row]})", names[row], hull, size, uncertain[row])
            for row, hull in zip(rows, hulls, strict=True)
            if shapely.intersection(hull, shapely.box(0, 0, *size)).area > 0.5
        ]
        if labels or source.area:
            collector.add(path, size, labels)
        if labels and not source.area and _extent(hulls) < _SUSPICIOUSLY_LITTLE * size[0] * size[1]:
            _log.warning("%s: the labels cover a small part of it. If the rest is unlabelled, set `area`", path)
        placed[rows] = True
    if not placed.any():
        raise InvalidValueError(
            f"no feature of {source.labels} ({layer.crs}) lies on a georeferenced image in {collector.folder}; "
            "check `images`, and the coordinate system of each"
        )
    if not placed.all() and not source.split:
        _log.warning("%s: %d features have no shape, or lie on none of the images", source.labels, (~placed).sum())
    return collector.finish()


def _extent(shapes: Any) -> float:
    return float(shapely.box(*shapely.total_bounds(shapes)).area)


def labelled_parts(images: list[LabelledImage], path: Path) -> list[LabelledImage]:
    """One image for each piece of the labelled area, so that far-apart plots do not span a whole orthophoto."""
    layer, parts = Layer.read(path), []
    for image in images:
        if not image.placement:
            raise InvalidValueError(f"area needs georeferenced images, which {image.path} is not")
        pieces = shapely.get_parts(layer.area_over(image.placement, image.width, image.height))
        parts += [part for piece in pieces if (part := image.within(piece))]
    if not parts:
        raise InvalidValueError(f"the area in {path} lies on none of the images")
    return parts
