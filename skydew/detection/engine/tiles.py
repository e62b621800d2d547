"""The second step: searching one tile, and keeping what it gave."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from shapely.geometry.base import BaseGeometry

from skydew.detection.engine.plan import PlannedTile
from skydew.detection.imagery.image import Image
from skydew.detection.imagery.nodata_area import nodata_area
from skydew.detection.imagery.window import Window
from skydew.detection.objects.boxes import Boxes
from skydew.detection.objects.scanning import Scanner
from skydew.stages import Stages


class TileResult(NamedTuple):
    """The objects of one tile, in the image's pixels."""

    scale: float
    window: Window
    found: Boxes | None
    """None where the whole tile is nodata."""
    nodata: BaseGeometry | None = None
    """The part that is nodata, where that is only a part and its outline was asked for."""


class TileStore(Protocol):
    """The finished tiles of one image, in memory or on disk."""

    def found(self, scale: float, window: Window) -> Boxes | None:
        """Give a tile's objects, or None if it was not searched or was nodata."""

    def is_all_nodata(self) -> bool:
        """Say whether some tiles were read, and none had data."""

    def best(self, parts: Iterable[Boxes], most: int | None) -> tuple[int, Iterator[Boxes]]:
        """Sort the objects of one part or more. Give their number, and the best of them in order, in batches."""


def search_tile(
    scanner: Scanner, image: Image, planned: PlannedTile, stages: Stages | None = None, outlines_nodata: bool = False
) -> TileResult:
    """Read a tile's pixels, and find the objects in them. Its warnings go to the image."""
    stages = stages or Stages()
    tile = planned.tile
    stages.start()
    patch = image.read_resampled(*tile)
    stages.lap("decode")
    if patch.is_nodata:
        return TileResult(planned.scale, tile.window, None)
    found = scanner.scan_patch(patch, tile, planned.threshold, planned.oriented, planned.views)
    scanner.warn_if_full(found, image)
    stages.lap("infer")
    nodata = nodata_area(image, patch, tile.window) if outlines_nodata else None
    return TileResult(planned.scale, tile.window, found, nodata)
