"""Asking a bundle's other student about the objects that a survey saw, where no resolution vouches for them.

Stones can score as high as storage tanks. But two networks seldom fall for the same ones, and both find a real tank.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import mean, median
from typing import NamedTuple

import numpy as np

from skydew.detection.engine.student import Student
from skydew.detection.imagery.image import Image
from skydew.detection.imagery.window import Window
from skydew.detection.objects.geometry import Floats, box_iou
from skydew.detection.objects.tiling import Tiling

# The second student scores real objects about 0.05 lower, and stones 0.2 to 0.4 lower.
_FALSE_DROP = 0.2
# The first looks are enough if the scores drop by less than half of that.
_FIRST_LOOKS, _MOST_LOOKS = 3, 8
# A look reaches so many of the network's pixels each way from an object's centre, or this share of its length.
_LEAST_REACH, _REACH = 64, 0.8
# The lighter student misses short objects, so those are enlarged to this many of the network's pixels.
_LEAST_LENGTH = 32
_FAINTEST, _SAME_OBJECT_IOU = 0.1, 0.3


class SeenObject(NamedTuple):
    """An object that a survey saw whole."""

    label: int
    margin: float
    """How far its score lies above the student's threshold."""
    corners: Floats
    tiling: Tiling
    """Of the octave that showed it."""


def _second_margin(second: Student, image: Image, seen: SeenObject) -> float:
    """Give the margin of the second student for one object."""
    low, high = seen.corners[:2], seen.corners[2:]
    squeeze = np.array(seen.tiling.squeeze)
    length = ((high - low) * squeeze).max()
    scale = max(seen.tiling.scale, _LEAST_LENGTH / length)
    reach = max(_LEAST_REACH / scale, _REACH * length) / squeeze
    centre = (low + high) / 2
    edges = np.concatenate([centre - reach, centre + reach]).clip(0, (image.width, image.height) * 2)
    tile = seen.tiling._replace(scale=scale).tile(Window(*edges.astype(int).tolist()))
    found = second.scanner.scan_patch(image.read_resampled(*tile), tile, _FAINTEST)
    is_same = (found.classes == seen.label) & (box_iou(found.corners, seen.corners) > _SAME_OBJECT_IOU)
    return float(found.scores[is_same].max(initial=0)) - second.score_threshold


def _is_mistaken(second: Student, image: Image, best_first: Sequence[SeenObject]) -> bool:
    """Say whether the second student misses most of one class's best objects, and scores them far lower."""
    margins, drops = [], []
    for seen in best_first[:_MOST_LOOKS]:
        margins.append(_second_margin(second, image, seen))
        drops.append(seen.margin - margins[-1])
        if len(drops) == _FIRST_LOOKS and mean(drops) < _FALSE_DROP / 2:
            return False
    return median(margins) < 0 and mean(drops) > _FALSE_DROP


def mistaken_classes(second: Student, image: Image, objects: Iterable[SeenObject]) -> list[int]:
    """List the classes whose best objects the second student does not bear out."""
    by_class = defaultdict(list)
    for seen in sorted(objects, key=lambda seen: -seen.margin):
        by_class[seen.label].append(seen)
    return sorted(label for label, own in by_class.items() if _is_mistaken(second, image, own))
