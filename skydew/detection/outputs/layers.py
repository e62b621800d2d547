"""Detections as a layer for a GIS: the objects themselves, or their counts in polygons."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import shapely
from rasterio.crs import CRS

from skydew.detection.geography.footprints import MEASURES, centres_of, footprints
from skydew.detection.geography.georeference import Placement
from skydew.detection.geography.vectors import Layer
from skydew.detection.outputs.tables import Rows, Table, joined, unused
from skydew.detection.results import Detection, StreamedResult

OBJECTS, COUNTS = "objects", "counts"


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
    return Table(OBJECTS, crs, "Polygon", none, joined(object_rows(*each, crs) for each in _placed(results)))


def counts(
    results: Iterable[StreamedResult],
    polygons: Layer,
    classes: Sequence[str],
    crs: CRS,
    on_fault: Callable[[str], None],
) -> Table:
    """An object counts in each polygon that holds its centre."""
    totals = np.zeros((len(classes), len(polygons.shapes)), np.int64)
    index, is_on_an_image = {name: row for row, name in enumerate(classes)}, False
    for header, placement, batches in results:
        if placement:
            is_on_an_image = is_on_an_image or polygons.touches(placement, header.width, header.height)
            for found in filter(None, batches):
                inside, polygon = polygons.holding(centres_of(found, placement, polygons.crs))
                np.add.at(totals, (np.array([index[each.label] for each in found])[inside], polygon), 1)
    if not is_on_an_image and not totals.any():
        on_fault("the polygons of --count-by lie on none of the images, so every count is 0")
    columns = dict(polygons.attributes)
    for name, row in index.items():
        columns[name if unused(name, columns) == name else unused(f"{name}_count", columns)] = totals[row]
    return Table(COUNTS, crs, "MultiPolygon", Rows(polygons.in_crs(crs), columns))
