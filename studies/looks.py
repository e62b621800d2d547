"""Three cheap looks at a tile, each of which says whether it can be passed over. `first_look` measures them.

Their constants were chosen on training images.
"""

from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from skydew.detection.imagery.pixels import Pixels, pad
from skydew.detection.imagery.window import Window
from skydew.detection.objects.scanning import Scanner

# In grey levels. A flat tile's contrast stays under the first, and a sample of its pixels within the second.
_FLAT_CONTRAST, _FLAT_RANGE = 5, 48
_SAMPLE_STEP = 16
# With a score as high as this, the whole tile is searched.
_HALF_SIZE_HINT, _SPOT_HINT = 0.1, 0.24

# In the network's pixels. Spots are whole cells of its coarsest grid, so that they score as they do in the whole tile.
_CELL = 32
_SPOT_CELLS = 5
# With more of the tile in spots, searching them first would save too little.
_LARGEST_SHARE = 0.35
# So many cells speak for a tile in which nothing stands out. It may be all water, or all trees.
_LEAST_MARKED = 3

# The levels of a Laplacian pyramid, from half of the tile's size down.
_LEVELS = 4
# A level's texture is the mean contrast that this share of the cells stay under.
_CALM_SHARE = 0.1
# In grey levels. Contrast stands out from `least + factor * texture`, and always from `most`.
_LEAST_CONTRAST, _TEXTURE_FACTOR, _MOST_CONTRAST = 2, 12, 30


def _contrasts(pixels: Pixels) -> Iterator[NDArray[Any]]:
    """Yield the contrast of each level, in whichever colour has most. The coarsest, which costs least, is first."""
    below, right = -pixels.shape[0] % _CELL, -pixels.shape[1] % _CELL
    whole_cells = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_REFLECT)
    pyramid: list[NDArray[Any]] = [cv2.pyrDown(whole_cells).astype(np.float32)]
    for _ in range(_LEVELS):
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    for level in reversed(range(_LEVELS)):
        red, green, blue = cv2.split(cv2.absdiff(pyramid[level], cv2.pyrUp(pyramid[level + 1])))
        yield np.maximum(np.maximum(red, green), blue)


def _salience(contrast: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
    """Give each cell's greatest contrast, as a multiple of that which stands out."""
    side = len(contrast) // rows
    means = cv2.resize(contrast, (columns, rows), interpolation=cv2.INTER_AREA)
    peaks = cv2.dilate(contrast, np.ones((side, side), np.uint8), anchor=(0, 0))[::side, ::side]
    texture = float(np.sort(means, axis=None)[int(_CALM_SHARE * means.size)])
    return peaks / min(_LEAST_CONTRAST + _TEXTURE_FACTOR * texture, _MOST_CONTRAST)


def _span(start: int, length: int, cells: int) -> tuple[int, int]:
    """Turn a run of cells into pixels. One that the tile's edge has cut short grows inwards."""
    least = min(_SPOT_CELLS, cells)
    return min(start, cells - least) * _CELL, max(start + length, least) * _CELL


def _windows_around(marked: NDArray[np.bool_]) -> list[Window]:
    """Give a window around each group of marked cells, with room for the network to see their surroundings."""
    rows, columns = marked.shape
    with_room = cv2.dilate(marked.astype(np.uint8), np.ones((_SPOT_CELLS, _SPOT_CELLS), np.uint8))
    _, _, (_, *groups), _ = cv2.connectedComponentsWithStats(with_room, connectivity=4)
    windows = []
    for left, top, width, height, _ in (group.tolist() for group in groups):
        x0, x1 = _span(left, width, columns)
        y0, y1 = _span(top, height, rows)
        windows.append(Window(x0, y0, x1, y1))
    return windows


def _spots_of(pixels: Pixels) -> list[Window] | None:
    """Give windows around all that stands out in a tile, or None where that is too much of it."""
    rows, columns = (-(-side // _CELL) for side in pixels.shape[:2])
    salience = np.zeros((rows, columns))
    for contrast in _contrasts(pixels):
        salience = np.maximum(salience, _salience(contrast, rows, columns))
        if (salience >= 1).mean() > _LARGEST_SHARE:
            return None
    marked = salience >= 1
    marked.flat[np.argsort(salience, axis=None, kind="stable")[-_LEAST_MARKED:]] = True
    spots = _windows_around(marked)
    share = sum(spot.width * spot.height for spot in spots) / (marked.size * _CELL**2)
    return spots if share <= _LARGEST_SHARE else None


def _best_score(scanner: Scanner, pixels: Pixels) -> float:
    return float(scanner.network(pad(pixels, scanner.preprocessing.pad_multiple))[1].max())


def is_flat(_: Scanner, pixels: Pixels) -> bool:
    """Look at the pixels alone. A sample of them rules out most land at almost no cost."""
    sample = pixels[::_SAMPLE_STEP, ::_SAMPLE_STEP]
    if np.ptp(sample, axis=(0, 1)).max() > _FLAT_RANGE:
        return False
    return all(contrast.max() < _FLAT_CONTRAST for contrast in _contrasts(pixels))


def is_empty_at_half_size(scanner: Scanner, pixels: Pixels) -> bool:
    """Run the network on a quarter as many pixels."""
    half = np.asarray(cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)
    return _best_score(scanner, half) < _HALF_SIZE_HINT


def has_only_empty_spots(scanner: Scanner, pixels: Pixels) -> bool:
    """Run the network on the spots whose contrast is well above the tile's texture, as in a radar's CFAR test."""
    spots = _spots_of(pixels)
    return spots is not None and all(
        _best_score(scanner, pixels[y0:y1, x0:x1]) < _SPOT_HINT for x0, y0, x1, y1 in spots
    )


LOOKS: dict[str, Callable[[Scanner, Pixels], bool]] = {
    "Flat": is_flat,
    "Half size": is_empty_at_half_size,
    "Spots": has_only_empty_spots,
}
