"""Running a network over an image of any size. Training validates through this too."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skydew.bundle import ImagePreprocessing
from skydew.detection.boxes import NO_BOXES, Boxes, Floats, choose
from skydew.detection.image import Image, Mapper
from skydew.detection.merging import merge
from skydew.detection.pixels import Pixels, pad
from skydew.detection.source import Mask
from skydew.detection.window import Window, cut
from skydew.stages import Stages

Network = Callable[[Pixels], tuple[Floats, Floats]]
"""Padded pixels to every cell's box [A, 4] and class scores [A, classes]."""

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
        self, image: Image, threshold: float, scale: float = 1.0, mapper: Mapper = map, stages: Stages | None = None
    ) -> Boxes:
        """Objects in the image's pixels, best first. `mapper` decides where tiles are computed."""
        timing = stages or Stages()
        scale *= self.preprocessing.input_scale
        side = max(2, round(TILE / scale))
        overlap = round(side * OVERLAP / TILE)
        grid = cut(image.width, image.height, side, overlap)
        tiles = [tile for row in grid for tile in row]
        floor = threshold if len(tiles) == 1 else min(threshold, _PIECE_THRESHOLD)
        image.measure_range(mapper)
        per_tile = list(mapper(lambda tile: self._scan_tile(image, tile, floor, scale, timing), tiles))
        timing.start()
        found = merge(grid, per_tile, overlap)
        best_first = np.argsort(-found.scores, kind="stable")
        return found.take(best_first[found.scores[best_first] >= threshold])

    def _scan_tile(self, image: Image, tile: Window, threshold: float, scale: float, stages: Stages) -> Boxes:
        stages.start()
        width, height = (max(1, round(length * scale)) for length in (tile.width, tile.height))
        pixels, valid = image.read_resampled(tile, width, height)
        stages.lap("decode")
        if valid is not None and not valid.any():
            return NO_BOXES
        image.has_data = True
        corners, scores, classes = choose(*self.network(pad(pixels, self.preprocessing.pad_multiple)), threshold)
        corners = corners.clip(0, (width, height) * 2)
        found = Boxes(corners, scores, classes).take((corners[:, 2:] - corners[:, :2]).min(axis=1) >= 1)
        if valid is not None:
            found = _on_data(found, valid)
        stages.lap("infer")
        to_image = np.array((tile.width / width, tile.height / height) * 2)
        return found._replace(corners=found.corners * to_image + (tile.x0, tile.y0) * 2)
