"""Running a network over an image of any size. Training validates through this too."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from skydew.bundle import ImagePreprocessing
from skydew.detection.imagery.image import Image, Mapper
from skydew.detection.imagery.pixels import Pixels, pad
from skydew.detection.imagery.source import Mask
from skydew.detection.imagery.window import Window
from skydew.detection.objects.boxes import Boxes
from skydew.detection.objects.geometry import Floats
from skydew.detection.objects.merging import merge
from skydew.detection.objects.suppression import choose, merge_scales
from skydew.detection.objects.tiling import Tiling
from skydew.stages import Stages

Network = Callable[[Pixels], Sequence[Floats]]
"""Padded pixels to every cell's box [A, 4], class scores [A, classes] and, if it has one, rectangle [A, 5]."""
Chooser = Callable[[Sequence[Floats], float, bool], Boxes]
"""From those outputs, a threshold and whether rectangles are wanted, to one detection for each object."""

# In the network's pixels, after all resampling.
TILE, OVERLAP = 640, 128
# The lesser piece of a cut object scores low, but still completes its box.
_PIECE_THRESHOLD = 0.15
# Ultralytics fits a whole image to its network. That is done too, for images of up to this many times its size.
_LARGEST_FITTED = 2


def _choose(outputs: Sequence[Floats], threshold: float, oriented: bool) -> Boxes:
    return choose(outputs[0], outputs[1], threshold, outputs[2] if oriented else None)


def join_tiles(per_scale: Iterable[tuple[Tiling, list[Boxes]]], threshold: float) -> Boxes:
    """Each object once, best first, from what each tile found."""
    merged = (merge(tiling.grid(), per_tile, tiling.overlap) for tiling, per_tile in per_scale)
    return merge_scales([found.take(found.scores >= threshold) for found in merged])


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
    chooser: Chooser = _choose

    def tilings(self, width: int, height: int, scales: Sequence[float]) -> list[Tiling]:
        tilings, imported = [], self.preprocessing.ultralytics
        tile, fit = TILE, 0.0
        if imported:
            tile, fit = min(imported.width, imported.height), min(imported.width / width, imported.height / height)
        for scale in dict.fromkeys(scales):
            scale *= fit if fit * _LARGEST_FITTED >= 1 else self.preprocessing.input_scale
            side = max(width, height, 2) if scale <= fit else max(2, round(tile / scale))
            tilings.append(Tiling.of(width, height, scale, side, round(side * OVERLAP / TILE)))
        return tilings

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
        for tiling in self.tilings(image.width, image.height, scales):
            floor, tiles = self.floor(threshold, tiling), [tile for row in tiling.grid() for tile in row]
            per_scale.append(
                (tiling, list(mapper(partial(self.scan_tile, image, floor, tiling.scale, oriented, timing), tiles)))
            )
        timing.start()
        return join_tiles(per_scale, threshold)

    @staticmethod
    def floor(threshold: float, tiling: Tiling) -> float:
        """The threshold for its tiles."""
        return threshold if tiling.is_single else min(threshold, _PIECE_THRESHOLD)

    def scan_tile(
        self, image: Image, threshold: float, scale: float, oriented: bool, stages: Stages, tile: Window
    ) -> Boxes:
        stages.start()
        width, height = (max(1, round(length * scale)) for length in (tile.width, tile.height))
        pixels, valid = image.read_resampled(tile, width, height)
        stages.lap("decode")
        if valid is not None and not valid.any():
            return Boxes.none(oriented)
        image.has_data = True
        found = self.chooser(self.network(pad(pixels, self.preprocessing.pad_multiple)), threshold, oriented)
        corners = found.corners.clip(0, (width, height) * 2)
        found = found._replace(corners=corners).take((corners[:, 2:] - corners[:, :2]).min(axis=1) >= 1)
        if valid is not None:
            found = _on_data(found, valid)
        stages.lap("infer")
        return found.moved(np.array((tile.width / width, tile.height / height)), np.array(tile[:2], float))
