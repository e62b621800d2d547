"""Joining the detections of overlapping tiles, so that each object comes out once and whole.

Two tiles saw the same object if their shapes agree within the area that both tiles cover. That holds
for the pieces of an object larger than the overlap, and fails for close neighbours. A tile's own
detections are never joined with each other.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from skydew.detection.imagery.window import Window
from skydew.detection.objects import geometry
from skydew.detection.objects.boxes import Boxes, join
from skydew.detection.objects.geometry import Floats

_SAME_IOU = 0.45
# The pieces of a slanting object, such as a bridge, agree less.
_SAME_PIECES_IOU = 0.25
# As shares of the overlap: a box this near a seam is cut, and one this far has all the context it needs.
_CUT, _CLEAR = 0.05, 0.25
_MATCH_BLOCK = 512


def _clearance(corners: Floats, tile: Window, whole: Window) -> Floats:
    """[N]: how far inside a tile each box lies. The image's own edges do not count."""
    gaps = (corners - tile) * (1, 1, -1, -1)
    return np.asarray(np.where(np.equal(tile, whole), np.inf, gaps).min(axis=1))


def _neighbours(rows: int, columns: int) -> Iterator[tuple[int, int]]:
    for row in range(rows):
        for column in range(columns):
            for down, right in ((0, 1), (1, -1), (1, 0), (1, 1)):
                if row + down < rows and 0 <= column + right < columns:
                    yield row * columns + column, (row + down) * columns + column + right


def _matches(
    found: Boxes, cut: NDArray[np.bool_], sides: list[NDArray[np.int64]], tiles: tuple[Window, Window]
) -> Iterator[tuple[float, int, int]]:
    """Pairs, one from each side, that may be the same object, with how well they agree."""
    low, high = np.tile(np.max(tiles, axis=0)[:2], 2), np.tile(np.min(tiles, axis=0)[2:], 2)
    seen = []
    for members in sides:
        shared = found.corners[members].clip(low, high)
        inside = (shared[:, 2:] > shared[:, :2]).all(axis=1)
        seen.append((members[inside], shared[inside]))
    (every_first, first_boxes), (second, second_boxes) = seen
    for start in range(0, len(every_first), _MATCH_BLOCK):
        first = every_first[start : start + _MATCH_BLOCK]
        overlap = geometry.box_iou(first_boxes[start : start + _MATCH_BLOCK, None], second_boxes)
        i, j = np.nonzero((overlap > 0) & (found.classes[first, None] == found.classes[second]))
        agreement, a, b = overlap[i, j], first[i], second[j]
        if found.rectangles is not None:
            agreement = geometry.clipped_iou(found.rectangles[a], found.rectangles[b], np.append(low[:2], high[:2]))
        same = agreement >= np.where(cut[a] & cut[b], _SAME_PIECES_IOU, _SAME_IOU)
        yield from zip(agreement[same].tolist(), a[same].tolist(), b[same].tolist(), strict=True)


def _group(matches: list[tuple[float, int, int]], tile_of: list[int]) -> list[list[int]]:
    """Join the best matches first, keeping at most one detection from a tile in each group."""
    groups: dict[int, list[int]] = {}
    for _, first, second in sorted(matches, reverse=True):
        both = groups.get(first, [first]) + groups.get(second, [second])
        if len({tile_of[member] for member in both}) == len(both):
            groups.update(dict.fromkeys(both, both))
    return [group for member, group in groups.items() if member == group[0]]


def merge(grid: list[list[Window]], per_tile: list[Boxes], overlap: float) -> Boxes:
    """`per_tile` follows the grid's rows, with boxes in the image's pixels."""
    tiles = [tile for row in grid for tile in row]
    if len(tiles) == 1:
        return per_tile[0]
    whole = Window(tiles[0].x0, tiles[0].y0, tiles[-1].x1, tiles[-1].y1)
    found = join(per_tile)
    counts = [len(boxes.scores) for boxes in per_tile]
    members = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
    clearance = np.concatenate([_clearance(b.corners, t, whole) for b, t in zip(per_tile, tiles, strict=True)])
    cut = clearance < _CUT * overlap

    matches: list[tuple[float, int, int]] = []
    keep = np.ones(len(cut), np.bool_)
    for a, b in _neighbours(len(grid), len(grid[0])):
        if counts[a] and counts[b]:
            matches += _matches(found, cut, [members[a], members[b]], (tiles[a], tiles[b]))
        # A piece that lies well inside the next tile is that tile's to judge.
        for own, other in ((a, b), (b, a)):
            if len(pieces := members[own][cut[members[own]]]):
                keep[pieces] &= _clearance(found.corners[pieces], tiles[other], whole) < _CLEAR * overlap

    view = list(zip(np.minimum(clearance, _CLEAR * overlap).tolist(), found.scores.tolist(), strict=True))
    for group in _group(matches, np.repeat(np.arange(len(tiles)), counts).tolist()):
        best = max(group, key=view.__getitem__)
        if cut[best]:
            corners = found.corners[group]
            found.corners[best] = [*corners[:, :2].min(axis=0), *corners[:, 2:].max(axis=0)]
            if found.rectangles is not None:
                points = geometry.rectangle_corners(found.rectangles[group]).reshape(-1, 2)
                found.rectangles[best] = geometry.smallest_rectangle(points)
        found.scores[best] = max(view[member][1] for member in group)
        keep[group] = False
        keep[best] = True
    return found.take(keep)
