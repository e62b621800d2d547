"""Asking a bundle's other student about the objects that a survey saw, where no resolution vouches for them.

Stones can score as high as storage tanks. But two networks seldom fall for the same ones, and both find a real tank.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import mean
from typing import NamedTuple

import numpy as np

from skydew.detection.engine.student import Student
from skydew.detection.imagery.image import Image
from skydew.detection.imagery.window import Window
from skydew.detection.objects.geometry import Floats, box_iou
from skydew.detection.objects.tiling import Tiling

# A class is accepted after the first looks if its scores drop no more than real objects' do.
_FIRST_LOOKS, _MOST_LOOKS = 3, 10
# How much lower real objects score with the second student, and how far one look strays from that.
_REAL_DROP, _CHANCE = 0.11, 0.25
# With this mean margin the second student finds the objects too, even if the first is much surer.
_FOUND_MARGIN = 0.06
# A look reaches so many of the network's pixels each way from an object's centre, or this share of its length.
_LEAST_REACH, _REACH = 64, 0.8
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
    """Give the margin of the second student for one object, at the scale at which the first saw it."""
    low, high = seen.corners[:2], seen.corners[2:]
    squeeze = np.array(seen.tiling.squeeze)
    reach = max(_LEAST_REACH / seen.tiling.scale, _REACH * ((high - low) * squeeze).max()) / squeeze
    centre = (low + high) / 2
    edges = np.concatenate([centre - reach, centre + reach]).clip(0, (image.width, image.height) * 2)
    tile = seen.tiling.tile(Window(*edges.astype(int).tolist()))
    found = second.scanner.scan_patch(image.read_resampled(*tile), tile, _FAINTEST)
    is_same = (found.classes == seen.label) & (box_iou(found.corners, seen.corners) > _SAME_OBJECT_IOU)
    return float(found.scores[is_same].max(initial=0)) - second.score_threshold


def _is_mistaken(second: Student, image: Image, best_first: Sequence[SeenObject]) -> bool:
    """Say whether one class's best objects score lower with the second student than real ones would."""
    margins, drops = [], []
    for seen in best_first[:_MOST_LOOKS]:
        margins.append(_second_margin(second, image, seen))
        drops.append(seen.margin - margins[-1])
        if len(drops) == _FIRST_LOOKS and mean(drops) <= _REAL_DROP:
            return False
    return mean(drops) > _REAL_DROP + _CHANCE / math.sqrt(len(drops)) and mean(margins) < _FOUND_MARGIN


def mistaken_classes(second: Student, image: Image, objects: Iterable[SeenObject], fewest: int) -> list[int]:
    """List the classes whose best objects the second student does not bear out, of those that have so many."""
    by_class = defaultdict(list)
    for seen in sorted(objects, key=lambda seen: -seen.margin):
        by_class[seen.label].append(seen)
    return sorted(label for label, own in by_class.items() if len(own) >= fewest and _is_mistaken(second, image, own))
