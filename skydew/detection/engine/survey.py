"""Before the plan: a look at a few windows at each octave of scale, to see how large an image's objects are.

It goes from coarse to fine, and each octave shows the next one where to look.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from skydew.detection.engine.plan import choose_stretch
from skydew.detection.engine.second_opinion import SeenObject, mistaken_classes
from skydew.detection.engine.student import Student
from skydew.detection.imagery.image import Image, Mapper
from skydew.detection.imagery.pixels import Pixels
from skydew.detection.imagery.source import Mask
from skydew.detection.imagery.window import Window
from skydew.detection.objects.boxes import Boxes
from skydew.detection.objects.geometry import Floats, Indices
from skydew.detection.objects.search import Squeeze
from skydew.detection.objects.tiling import Spans, Tiling
from skydew.detection.scales.choice import LARGEST_SCALE
from skydew.detection.scales.estimate import SHORTEST_CLEAR, Ballot, Estimate

# Sides and lengths are in the network's pixels.
_SIDE, _OVERLAP = 320, 48
_WINDOWS_AT_AN_OCTAVE, _MOST_SMALL_WINDOWS = 2, 4
# The first octave shows the whole image in this side, if it can within so many octaves of the finest.
_FIRST_SIDE, _MOST_OCTAVES = 160, 7
# An image gets one pass over the octaves for so many pixels, which keeps the survey under half of its search.
_PIXELS_FOR_A_PASS, _MOST_PASSES = 6e6, 10
# An object that is too small to be found still scores this share of the threshold, and is worth a closer look.
_HINT_SHARE, _LONGEST_HINT = 0.3, 30
# Where there are no such objects, the sharpest parts come first. This is what one grey level of contrast counts.
_CONTRAST_WEIGHT, _CONTRAST_CELLS = 1e-4, 8
# An object this near a window's edge may have been cut.
_EDGE = 2


class Glimpse(NamedTuple):
    """What one window showed, in the image's pixels."""

    found: Boxes
    lengths: Floats
    is_whole: Mask
    hints: Floats
    """Places [N, 3] for a closer look: x, y, and how promising each is."""


def _contrast(pixels: Pixels, window: Window) -> Floats:
    """Give hints for a grid of cells over a window, by how sharp each is."""
    edges = cv2.convertScaleAbs(cv2.Laplacian(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.CV_16S))
    levels = cv2.resize(edges, (_CONTRAST_CELLS, _CONTRAST_CELLS), interpolation=cv2.INTER_AREA)
    steps = (np.arange(_CONTRAST_CELLS) + 0.5) / _CONTRAST_CELLS
    x, y = np.meshgrid(window.x0 + steps * window.width, window.y0 + steps * window.height)
    return np.column_stack([x.ravel(), y.ravel(), _CONTRAST_WEIGHT * levels.ravel()])


def _trimmed(window: Window, scale: float) -> Window:
    """Make a window's sides multiples of its reduction, since OpenCV then averages several times as fast."""
    step = max(1, min(round(1 / scale), window.width, window.height))
    return window._replace(x1=window.x1 - window.width % step, y1=window.y1 - window.height % step)


def _look(student: Student, image: Image, tiling: Tiling, window: Window) -> Glimpse | None:
    """Search one window, down to faint objects. It gives None where there is only nodata."""
    tile = tiling.tile(_trimmed(window, tiling.scale))
    patch = image.read_resampled(*tile)
    if patch.is_nodata:
        return None
    found = student.scanner.scan_patch(patch, tile, _HINT_SHARE * student.score_threshold, student.has_rectangles)
    lengths = ((found.corners[:, 2:] - found.corners[:, :2]) * tiling.squeeze).max(axis=1)
    gaps = (found.corners - tile.window) * (1, 1, -1, -1)
    small = found.take(lengths * tiling.scale <= _LONGEST_HINT)
    hints = np.vstack([np.column_stack([small.centres(), small.scores**2]), _contrast(patch.pixels, tile.window)])
    return Glimpse(found, lengths, gaps.min(axis=1) * tiling.scale >= _EDGE, hints)


def _nearest(spans: Spans, places: Floats) -> Indices:
    centres = np.mean(spans, axis=1)
    return np.searchsorted((centres[1:] + centres[:-1]) / 2, places)


class Octave:
    """The windows of one scale, and what those that were searched showed."""

    def __init__(self, tiling: Tiling, area: BaseGeometry | None) -> None:
        self.tiling = tiling
        self.glimpses: list[Glimpse] = []
        self._area = area
        self._searched = set[Window]()

    @property
    def hints(self) -> Floats:
        return np.vstack([np.empty((0, 3)), *(glimpse.hints for glimpse in self.glimpses)])

    def objects(self, threshold: float) -> Iterator[SeenObject]:
        """List the whole objects that score over a threshold, and are more than specks."""
        for found, lengths, is_whole, _ in self.glimpses:
            for index in np.flatnonzero(is_whole & (found.scores > threshold) & (lengths >= SHORTEST_CLEAR)):
                margin = float(found.scores[index]) - threshold
                yield SeenObject(int(found.classes[index]), margin, found.corners[index], self.tiling)

    def _spread_out(self) -> Iterator[Window]:
        windows = list(self.tiling.windows(self._area))
        return (windows[index] for index in np.random.default_rng(0).permutation(len(windows)))

    def _by_promise(self, hints: Floats) -> Iterator[Window]:
        if self._area is not None:
            hints = hints[shapely.intersects_xy(self._area, hints[:, 0], hints[:, 1])]
        columns, rows = self.tiling.columns, self.tiling.rows
        cell_of_hint = _nearest(rows, hints[:, 1]) * len(columns) + _nearest(columns, hints[:, 0])
        cells, members = np.unique(cell_of_hint, return_inverse=True)
        for cell in cells[np.argsort(-np.bincount(members, hints[:, 2]), kind="stable")].tolist():
            (y0, y1), (x0, x1) = rows[cell // len(columns)], columns[cell % len(columns)]
            yield Window(x0, y0, x1, y1)

    def next_windows(self, coarser: "Octave | None") -> list[Window]:
        """Take the most promising windows that were not yet searched. Of smaller ones, it takes more."""
        candidates = self._by_promise(coarser.hints) if coarser else self._spread_out()
        tile = self.tiling.tile(next(self.tiling.windows()))
        wanted = round(_WINDOWS_AT_AN_OCTAVE * _SIDE**2 / (tile.width * tile.height))
        unseen = (each for each in candidates if each not in self._searched)
        windows = list(islice(unseen, min(wanted, _MOST_SMALL_WINDOWS)))
        self._searched.update(windows)
        return windows


def _octaves(image: Image, squeeze: Squeeze, area: BaseGeometry | None, input_scale: float) -> list[Octave]:
    """List the octaves from coarse to fine. They are powers of two from the image's pixels to the network's."""
    left, top, right, bottom = (0, 0, image.width, image.height) if area is None else area.bounds
    longest = max((right - left) * squeeze[0], (bottom - top) * squeeze[1], 1)
    finest = round(math.log2(LARGEST_SCALE * input_scale))
    coarsest = finest - _MOST_OCTAVES + 1
    if longest * 2.0**coarsest > _SIDE:
        # Each of its windows may be 100 megapixels to read, which is too much to do more than once.
        coarsest += 1
    first = min(max(math.floor(math.log2(_FIRST_SIDE / longest)), coarsest), finest)
    scales = (2.0**octave for octave in range(first, finest + 1))
    tilings = (
        Tiling.of(image.width, image.height, scale, round(_SIDE / scale), round(_OVERLAP / scale), squeeze)
        for scale in scales
    )
    return [Octave(tiling._replace(smooth=True), area) for tiling in tilings]


def _hold_vote(
    student: Student, image: Image, ballot: Ballot, octaves: list[Octave], passes: int, mapper: Mapper
) -> None:
    """Pass over the octaves until the vote is settled. Where a few faint objects agree, one more pass is allowed."""
    for done in range(1, passes + 2):
        for coarser, octave in zip([None, *octaves], octaves, strict=False):
            scale = octave.tiling.scale / student.scanner.preprocessing.input_scale
            if coarser and not ballot.is_worth_a_look(scale, (glimpse.found for glimpse in coarser.glimpses)):
                continue
            glimpses = mapper(partial(_look, student, image, octave.tiling), octave.next_windows(coarser))
            for glimpse in filter(None, glimpses):
                ballot.add(glimpse.found, glimpse.lengths, glimpse.is_whole)
                octave.glimpses.append(glimpse)
            if ballot.is_settled(scale, is_second_look=done > passes):
                return
        if ballot.is_decided or (done >= passes and not ballot.is_hopeful):
            return


def survey(
    student: Student,
    image: Image,
    ballot: Ballot,
    squeeze: Squeeze,
    area: BaseGeometry | None,
    mapper: Mapper = map,
    second: Student | None = None,
) -> Estimate:
    """Let the objects of an image, or of an area of it, vote. The outcome depends on nothing but the pixels.

    Where they leave the resolution in doubt, the `second` student checks them.
    """
    choose_stretch(image, area, mapper)
    octaves = _octaves(image, squeeze, area, student.scanner.preprocessing.input_scale)
    pixels = image.width * image.height if area is None else area.area
    passes = min(max(int(pixels / _PIXELS_FOR_A_PASS), 1), _MOST_PASSES)
    _hold_vote(student, image, ballot, octaves, passes, mapper)
    if not (second and ballot.is_in_doubt):
        return ballot.estimate()
    objects = (seen for octave in octaves for seen in octave.objects(student.score_threshold))
    return ballot.estimate(mistaken_classes(second, image, objects))
