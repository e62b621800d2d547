"""Found objects, as arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skydew.detection.objects import geometry
from skydew.detection.objects.geometry import Floats, Indices


class Boxes(NamedTuple):
    corners: Floats
    """[N, 4]"""
    scores: Floats
    classes: Indices
    rectangles: Floats | None = None
    """[N, 5], where they were asked for. Overlap is then theirs."""

    @classmethod
    def none(cls, oriented: bool) -> "Boxes":
        return cls(np.empty((0, 4)), np.empty(0), np.empty(0, np.int64), np.empty((0, 5)) if oriented else None)

    def take(self, which: NDArray[Any] | slice) -> "Boxes":
        rectangles = None if self.rectangles is None else self.rectangles[which]
        return Boxes(self.corners[which], self.scores[which], self.classes[which], rectangles)

    def best_first(self) -> "Boxes":
        return self.take(np.argsort(-self.scores, kind="stable"))

    def outlines(self) -> Floats:
        """[N, 4, 2]"""
        if self.rectangles is None:
            return geometry.box_corners(self.corners)
        return geometry.rectangle_corners(self.rectangles)

    def iou(self, first: Indices, second: Indices) -> Floats:
        if self.rectangles is None:
            return geometry.box_iou(self.corners.take(first, axis=0), self.corners.take(second, axis=0))
        return geometry.rectangle_iou(self.rectangles[first], self.rectangles[second])

    def moved(self, scale: Floats, shift: Floats) -> "Boxes":
        """Each point times `scale` [2], plus `shift` [2]."""
        rectangles = self.rectangles
        if rectangles is not None:
            gaussians = geometry.transformed(geometry.as_gaussians(rectangles), np.diag(scale), shift)
            rectangles = geometry.from_gaussians(gaussians)
        corners = (self.corners.reshape(-1, 2) * scale + shift).reshape(-1, 4)
        return Boxes(corners, self.scores, self.classes, rectangles)


def join(parts: Sequence[Boxes]) -> Boxes:
    """Of one part or more."""
    columns: list[Any] = [None if each[0] is None else np.concatenate(each) for each in zip(*parts, strict=True)]
    return Boxes(*columns)
