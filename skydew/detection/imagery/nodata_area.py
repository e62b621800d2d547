"""Where a tile has no data, as a shape."""

import cv2
import numpy as np
import shapely
from rasterio.features import shapes
from rasterio.transform import Affine
from shapely.geometry.base import BaseGeometry

from skydew.detection.imagery.image import Image, Patch
from skydew.detection.imagery.source import Mask
from skydew.detection.imagery.window import Window

# Every fourth pixel each way is looked at. That bounds the size of a speckled mask's outline.
_STEP = 4
# In the patch's pixels. A shadow may be pure black, but seldom over a whole square of this side.
_FILL_SIDE = 33


def _zero_fill(image: Image, patch: Patch, window: Window) -> Mask | None:
    """Mark where a file stores zeros in all bands over a wide area, as in a margin that it does not declare."""
    if patch.pixels[::_FILL_SIDE, ::_FILL_SIDE].any(axis=2).all():
        return None
    is_black = np.asarray(~patch.pixels.any(axis=2), np.uint8)
    wide = cv2.morphologyEx(is_black, cv2.MORPH_OPEN, np.ones((_FILL_SIDE, _FILL_SIDE), np.uint8))
    if image.source.dtype == np.uint8:
        return np.asarray(wide > 0)
    # The stretch also turns dark water black, so one stored pixel of each area is looked at.
    count, areas = cv2.connectedComponents(wide)
    is_fill = np.zeros(count, np.bool_)
    for area in range(1, count):
        own = np.argwhere(areas == area)
        y, x = ((own[len(own) // 2] + 0.5) * (window.height, window.width) / wide.shape).astype(int).tolist()
        pixel = Window(window.x0 + x, window.y0 + y, window.x0 + x + 1, window.y0 + y + 1)
        is_fill[area] = not image.samples(pixel).values.any()
    return np.asarray(is_fill[areas.astype(np.intp)])


def nodata_area(image: Image, patch: Patch, window: Window) -> BaseGeometry | None:
    """Outline a window's nodata in the image's pixels, if it has any. `patch` shows the window, at any size."""
    valid = patch.valid
    if (fill := _zero_fill(image, patch, window)) is not None:
        valid = ~fill if valid is None else valid & ~fill
    if valid is None:
        return None
    step = _STEP if min(valid.shape) >= 8 * _STEP else 1
    missing = ~valid[step // 2 :: step, step // 2 :: step]
    if not missing.any():
        return None
    rows, columns = missing.shape
    grid = Affine(window.width / columns, 0, window.x0, 0, window.height / rows, window.y0)
    outlines = (outline["coordinates"] for outline, _ in shapes(missing.astype(np.uint8), missing, transform=grid))
    parts = [shapely.Polygon(rings[0], rings[1:]) for rings in outlines]
    return shapely.make_valid(shapely.MultiPolygon(parts), method="structure")
