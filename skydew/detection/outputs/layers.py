"""Detections as a layer for a GIS: the objects themselves, or their counts in polygons."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import shapely
from rasterio.crs import CRS

from skydew.detection.geography.footprints import MEASURES, footprints
from skydew.detection.geography.georeference import Placement
from skydew.detection.geography.vectors import Layer
from skydew.detection.outputs.tables import Rows, Table, joined
from skydew.detection.results import Detection, StreamedResult


def _placed(results: Iterable[StreamedResult]) -> Iterator[tuple[str | None, Placement, list[Detection]]]:
    for header, placement, batches in results:
        yield from ((header.name, placement, found) for found in batches if found and placement)


def object_rows(name: str | None, placement: Placement, found: list[Detection], crs: CRS) -> Rows:
    rings, measures = footprints(found, placement, crs)
    columns = {
        "label": np.array([each.label for each in found], object),
        "score": np.array([each.score for each in found]),
        "image": np.full(len(found), name, object),
    }
    return Rows(np.asarray(shapely.polygons(rings)), columns | measures)


def objects(results: Iterable[StreamedResult], crs: CRS, oriented: bool) -> Table:
    kinds = {"label": object, "score": float, "image": object} | dict.fromkeys(MEASURES if oriented else (), float)
    none = Rows(np.empty(0, object), {name: np.empty(0, kind) for name, kind in kinds.items()})
    return Table("objects", crs, "Polygon", none, joined(object_rows(*each, crs) for each in _placed(results)))


def counts(results: Iterable[StreamedResult], polygons: Layer, classes: Sequence[str], crs: CRS) -> Table:
    """An object counts in each polygon that holds its centre."""
    totals = np.zeros((len(classes), len(polygons.shapes)), np.int64)
    index = {name: row for row, name in enumerate(classes)}
    for _, placement, found in _placed(results):
        centres = shapely.points(footprints(found, placement, polygons.crs).rings.mean(axis=1))
        inside, polygon = polygons.tree.query(centres, "intersects")
        np.add.at(totals, (np.array([index[each.label] for each in found])[inside], polygon), 1)
    columns = {
        name: np.array([None if cell is None else str(cell) for cell in values], object)
        if values.dtype == object
        else values
        for name, values in polygons.fields.items()
    }
    taken = {"geometry", "geom", *map(str.casefold, columns)}
    columns |= {f"{name}_count" if name.casefold() in taken else name: totals[row] for name, row in index.items()}
    return Table("counts", crs, "MultiPolygon", Rows(polygons.in_crs(crs), columns))
