"""Running a network over an image of any size. Training validates through this too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from skydew.bundle import ImagePreprocessing
from skydew.detection.imagery.image import Image, Mapper
from skydew.detection.imagery.pixels import Pixels, pad
from skydew.detection.imagery.source import Mask
from skydew.detection.imagery.window import Window, cut
from skydew.detection.objects.boxes import Boxes
from skydew.detection.objects.geometry import Floats
from skydew.detection.objects.merging import merge
from skydew.detection.objects.suppression import choose, merge_scales
from skydew.stages import Stages

Network = Callable[[Pixels], Sequence[Floats]]
"""Padded pixels to every cell's box [A, 4], class scores [A, classes] and, if it has one, rectangle [A, 5]."""

# In the network's pixels, after all resampling.
TILE, OVERLAP = 640, 128
# The lesser piece of a cut object scores low, but still completes its box.
_PIECE_THRESHOLD = 0.15


def _on_data(boxes: Boxes, valid: Mask) -> Boxes:
    """Without the boxes that are centred on nodata, or are mostly nodata."""
    keep = np.zeros(len(boxes.scores), np.bool_)
    for index, (x0, y0, x1, y1) in enumerate(boxes.corners.round().astype(int).tolist()):
        area = valid[y0:y1, x0:x1]
        keep[index] = area.size and area[len(area) // 2, area.shape[1] // 2] and area.mean() > 0.5
    return boxes.take(keep)


@dataclass(frozen=True)
class Scanner:
    network: Network
    preprocessing: ImagePreprocessing

    def scan(
        self,
        image: Image,
        threshold: float,
        scales: Sequence[float] = (1.0,),
        oriented: bool = False,
        mapper: Mapper = map,
        stages: Stages | None = None,
    ) -> Boxes:
        """Objects in the image's pixels, best first. `mapper` decides where tiles are computed."""
        timing, per_scale = stages or Stages(), []
        image.measure_range(mapper)
        for scale in (each * self.preprocessing.input_scale for each in dict.fromkeys(scales)):
            side = max(2, round(TILE / scale))
            overlap = round(side * OVERLAP / TILE)
            grid = cut(image.width, image.height, side, overlap)
            tiles = [tile for row in grid for tile in row]
            floor = threshold if len(tiles) == 1 else min(threshold, _PIECE_THRESHOLD)
            per_tile = list(mapper(partial(self._scan_tile, image, floor, scale, oriented, timing), tiles))
            timing.start()
            found = merge(grid, per_tile, overlap)
            per_scale.append(found.take(found.scores >= threshold))
        return merge_scales(per_scale)

    def _scan_tile(
        self, image: Image, threshold: float, scale: float, oriented: bool, stages: Stages, tile: Window
    ) -> Boxes:
        stages.start()
        width, height = (max(1, round(length * scale)) for length in (tile.width, tile.height))
        pixels, valid = image.read_resampled(tile, width, height)
        stages.lap("decode")
        if valid is not None and not valid.any():
            return Boxes.none(oriented)
        image.has_data = True
        corners, scores, *rectangles = self.network(pad(pixels, self.preprocessing.pad_multiple))
        found = choose(corners, scores, threshold, rectangles[0] if oriented else None)
        corners = found.corners.clip(0, (width, height) * 2)
        found = found._replace(corners=corners).take((corners[:, 2:] - corners[:, :2]).min(axis=1) >= 1)
        if valid is not None:
            found = _on_data(found, valid)
        stages.lap("infer")
        return found.moved(np.array((tile.width / width, tile.height / height)), np.array(tile[:2], float))
