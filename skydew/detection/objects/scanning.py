"""Running a network over an image of any size. Training validates through this too."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from skydew.answers import Notice
from skydew.bundle import ImagePreprocessing
from skydew.detection.imagery.image import Image, Mapper, Patch
from skydew.detection.imagery.pixels import Pixels, pad
from skydew.detection.imagery.source import Mask
from skydew.detection.imagery.window import Window
from skydew.detection.objects.boxes import Boxes
from skydew.detection.objects.geometry import Floats
from skydew.detection.objects.merging import merge, weakest_piece
from skydew.detection.objects.search import Search
from skydew.detection.objects.suppression import choose, merge_scales
from skydew.detection.objects.tiling import Tile, Tiling
from skydew.detection.objects.views import MIRRORED_VIEWS, VIEWS, averaged
from skydew.stages import Stages

Network = Callable[[Pixels], Sequence[Floats]]
"""Padded pixels to every cell's box [A, 4], class scores [A, classes] and, if it has one, rectangle [A, 5]."""
Chooser = Callable[[Sequence[Floats], float, bool], Boxes]
"""From those outputs, a threshold and whether rectangles are wanted, to one detection for each object."""

# In the network's pixels, after all resampling.
TILE, OVERLAP = 640, 128
# Ultralytics fits a whole image to its network. That is done too, for images of up to this many times its size.
_LARGEST_FITTED = 2
# Of a full tile's objects, a few are dropped for lying in its padding.
_NEARLY_FULL = 0.95


def _choose(outputs: Sequence[Floats], threshold: float, oriented: bool) -> Boxes:
    return choose(outputs[0], outputs[1], threshold, outputs[2] if oriented else None)


def join_tiles(searched: Iterable[tuple[Search, Tiling, list[Boxes]]], threshold: float, oriented: bool) -> Boxes:
    """Each object once, best first, from what each tile of each search found."""
    per_search = []
    for search, tiling, per_tile in searched:
        found = merge(tiling.grid(), per_tile, tiling.overlap)
        per_search.append(search.select(found.take(found.scores >= threshold)))
    return merge_scales(per_search) if per_search else Boxes.none(oriented)


def tile_threshold(threshold: float, tiling: Tiling) -> float:
    """The threshold for a tiling's tiles. The lesser piece of a cut object scores low, but completes its box."""
    return threshold if tiling.is_single else weakest_piece(threshold)


def _on_data(boxes: Boxes, valid: Mask) -> Boxes:
    """Without the boxes that are centred on nodata, or are mostly nodata."""
    keep = np.zeros(len(boxes.scores), np.bool_)
    for index, (x0, y0, x1, y1) in enumerate(boxes.corners.round().astype(int).tolist()):
        area = valid[y0:y1, x0:x1]
        keep[index] = area.size and area[len(area) // 2, area.shape[1] // 2] and area.mean() > 0.5
    return boxes.take(keep)


@dataclass(frozen=True)
class Scanner:
    """Cuts an image into tiles, runs a network on each, and joins what they found."""

    network: Network
    preprocessing: ImagePreprocessing
    chooser: Chooser = _choose

    def tiling(self, width: int, height: int, search: Search) -> Tiling:
        """The tiles of one search of an image."""
        tile, fit = TILE, 0.0
        if imported := self.preprocessing.ultralytics:
            tile = min(imported.width, imported.height)
            fit = min(imported.width / (width * search.squeeze[0]), imported.height / (height * search.squeeze[1]))
        scale = search.scale * (fit if fit * _LARGEST_FITTED >= 1 else self.preprocessing.input_scale)
        side = max(width, height, 2) if scale <= fit else max(2, round(tile / scale))
        tiling = Tiling.of(width, height, scale, side, round(side * OVERLAP / TILE), search.squeeze)
        return tiling._replace(smooth=search.smooth)

    def scan(
        self,
        image: Image,
        threshold: float,
        searches: Sequence[Search | float] = (1.0,),
        oriented: bool = False,
        mapper: Mapper = map,
        stages: Stages | None = None,
        views: int = 1,
    ) -> Boxes:
        """Find objects in the image's pixels, best first. A number is a plain search at that scale.

        `mapper` decides where tiles are computed.
        """
        timing = stages or Stages()
        image.measure_range(mapper)
        searched = []
        for search in (each if isinstance(each, Search) else Search(each) for each in searches):
            tiling = self.tiling(image.width, image.height, search)
            windows = [window for row in tiling.grid() for window in row]
            wanted = windows if search.area is None else list(tiling.windows(search.area))
            scan_window = partial(self._scan_window, image, tiling, threshold, oriented, views, timing)
            found = dict(zip(wanted, mapper(scan_window, wanted), strict=True))
            searched.append((search, tiling, [found.get(window) or Boxes.none(oriented) for window in windows]))
        timing.start()
        return join_tiles(searched, threshold, oriented)

    def _scan_window(
        self, image: Image, tiling: Tiling, threshold: float, oriented: bool, views: int, stages: Stages, window: Window
    ) -> Boxes:
        stages.start()
        tile = tiling.tile(window)
        patch = image.read_resampled(*tile)
        stages.lap("decode")
        if patch.is_nodata:
            return Boxes.none(oriented)
        image.has_data = True
        found = self.scan_patch(patch, tile, tile_threshold(threshold, tiling), oriented, views)
        self.warn_if_full(found, image)
        stages.lap("infer")
        return found

    def warn_if_full(self, found: Boxes, image: Image) -> None:
        """Some imported graphs give only so many objects for a tile."""
        most = self.preprocessing.ultralytics and self.preprocessing.ultralytics.most_objects
        if most and len(found.scores) >= _NEARLY_FULL * most:
            advice = "raise scale, or export it with a higher max_det"
            message = f"the model gives at most {most} objects for a tile, so some may be missing; {advice}"
            image.source.warn(Notice("max_detections_reached", message))

    def _find(self, pixels: Pixels, threshold: float, oriented: bool) -> Boxes:
        return self.chooser(self.network(pad(pixels, self.preprocessing.pad_multiple)), threshold, oriented)

    def scan_patch(self, patch: Patch, tile: Tile, threshold: float, oriented: bool = False, views: int = 1) -> Boxes:
        """Find the objects in a tile's pixels, and place them in the image."""
        window, width, height, _ = tile
        if views == 1:
            found = self._find(patch.pixels, threshold, oriented)
        else:
            possible = MIRRORED_VIEWS if self.preprocessing.ultralytics else VIEWS
            found = averaged(partial(self._find, oriented=oriented), patch.pixels, threshold, possible[:views])
        corners = found.corners.clip(0, (width, height) * 2)
        found = found._replace(corners=corners).take((corners[:, 2:] - corners[:, :2]).min(axis=1) >= 1)
        if patch.valid is not None:
            found = _on_data(found, patch.valid)
        return found.moved(np.array((window.width / width, window.height / height)), np.array(window[:2], float))
