"""A part of an image, as an image of its own."""

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from skydew.detection.imagery.image import Image
from skydew.detection.imagery.source import Mask, Samples
from skydew.detection.imagery.window import Window

# Corners are drawn to a sixteenth of a pixel.
_FRACTION_BITS = 4


def _covered(area: BaseGeometry, window: Window) -> Mask:
    mask = np.zeros((window.height, window.width), np.uint8)
    parts = shapely.get_parts(shapely.intersection(area, shapely.box(*window).buffer(2)))
    for polygon in (part for part in parts if part.area):
        rings = [shapely.get_coordinates(ring) - window[:2] - 0.5 for ring in shapely.get_rings(polygon)]
        fixed = [(ring * 2**_FRACTION_BITS).round().astype(np.int32) for ring in rings]
        cv2.fillPoly(mask, fixed, 1, shift=_FRACTION_BITS)
    return mask > 0


class Part(Image):
    """A window of `whole`. Outside `area`, which is in the window's own pixels, all is nodata."""

    def __init__(self, whole: Image, window: Window, area: BaseGeometry) -> None:
        super().__init__(whole.source, None, whole.value_range)
        self._whole, self._left, self._top, self._area = whole, window.x0, window.y0, area
        self.width, self.height = window.width, window.height

    def samples(self, window: Window) -> Samples:
        values, valid = self._whole.samples(Window(*np.add(window, (self._left, self._top) * 2).tolist()))
        if self._area.contains(shapely.box(*window)):
            return Samples(values, valid)
        inside = _covered(self._area, window)
        return Samples(values, inside if valid is None else inside & valid)
