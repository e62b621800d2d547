"""Dividing the searched ground into cells, and drawing some of them to check."""

import math
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from skydew.detection.objects.geometry import Floats, Indices
from skydew.errors import InvalidValueError

# A cell should take a minute or so to check.
_OBJECTS_IN_A_CELL = 20
# In lengths of a large object. Smaller cells would cut most of their objects.
_LEAST_SIDE = 3
# An audit should check only a small part of the ground.
_CELLS_FOR_A_DRAW = 2
_MOST_CELLS = 1_000_000
# How the draws are shared. Missed objects mostly lie near found ones, but every cell must have a chance.
_BY_OWN_OBJECTS, _BY_NEIGHBOURS, _BY_AREA = 0.8, 0.1, 0.1
# A cell's column and row make one number. Both stay far below this.
_ROW = 1 << 32
_NEIGHBOURS = [down * _ROW + across for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]


class Grid(NamedTuple):
    """Square cells, each named by one whole number."""

    origin: Floats
    side: float

    def keys(self, points: Floats) -> Indices:
        """Of the cells that hold these points."""
        columns, rows = np.floor((points - self.origin) / self.side).astype(np.int64).T
        return np.asarray(rows * _ROW + columns)

    def squares(self, keys: Indices) -> NDArray[np.object_]:
        x, y = (np.column_stack([keys % _ROW, keys // _ROW]) * self.side + self.origin).T
        return np.asarray(shapely.box(x, y, x + self.side, y + self.side))

    def over(self, area: BaseGeometry) -> tuple[Indices, Floats]:
        """The cells that reach into an area, in order, with the share of each that is inside."""
        spans: list[Indices] = []
        count = 0
        for part in shapely.get_parts(area):
            first, last = self.keys(np.reshape(part.bounds, (2, 2)))
            rows, columns = np.arange(first // _ROW, last // _ROW + 1), np.arange(first % _ROW, last % _ROW + 1)
            count += len(rows) * len(columns)
            if count > 4 * _MOST_CELLS:
                raise InvalidValueError("the area holds too many cells of that size; raise --cell-size, or give --area")
            spans.append((rows[:, None] * _ROW + columns).ravel())
        keys = np.unique(np.concatenate(spans))
        squares = self.squares(keys)
        shapely.prepare(area)
        shares = shapely.contains(area, squares).astype(float)
        on_edge = (shares == 0) & shapely.intersects(area, squares)
        shares[on_edge] = shapely.area(shapely.intersection(squares[on_edge], area)) / self.side**2
        return keys[shares > 0], shares[shares > 0]


def grid_for(area: BaseGeometry, side: float) -> Grid:
    return Grid(np.array(area.bounds[:2]) - 1e-6 * side, side)


def choose_side(area: BaseGeometry, centres: Floats, lengths: Floats, count: int) -> float:
    """The largest side at which an object shares its cell with few enough others, and there are cells to spare."""
    boxes = float(shapely.area(shapely.envelope(shapely.get_parts(area))).sum())
    least = max(_LEAST_SIDE * float(np.percentile(lengths, 90)), math.sqrt(boxes / _MOST_CELLS))
    side = math.sqrt(area.area / (_CELLS_FOR_A_DRAW * count))
    while side > least:
        counts = np.unique(grid_for(area, side).keys(centres), return_counts=True)[1]
        if counts @ counts / counts.sum() <= _OBJECTS_IN_A_CELL:
            break
        side /= 1.1
    return float(f"{max(side, least):.2g}")


def weights_of(keys: Indices, shares: Floats, object_keys: Indices, object_weights: Floats) -> Floats:
    """How much each cell deserves a draw. They sum to 1."""
    own = np.bincount(keys.searchsorted(object_keys), object_weights, len(keys))
    near = np.zeros(len(keys))
    for step in _NEIGHBOURS:
        at = keys.searchsorted(keys + step).clip(0, len(keys) - 1)
        near += np.where(keys[at] == keys + step, own[at], 0)
    parts = ((_BY_OWN_OBJECTS, own), (_BY_NEIGHBOURS, near * shares), (_BY_AREA, shares))
    weights = np.sum([share * part / part.sum() for share, part in parts if part.any()], axis=0)
    return np.asarray(weights / weights.sum())


def chances_of(weights: Floats, count: int) -> Floats:
    """Each cell's chance of being among `count` that are drawn in proportion to the weights. None is over 1."""
    certain = np.zeros(len(weights), np.bool_)
    while not certain.all():
        chances = np.where(certain, 1, (count - certain.sum()) * weights / weights[~certain].sum())
        if (chances <= 1).all():
            return chances
        certain |= chances > 1
    return np.ones(len(weights))


def draw(chances: Floats, rng: np.random.Generator) -> Indices:
    """Distinct cells, each with exactly its chance, by systematic sampling of a shuffled list.

    They come in a random order, so the first few are a fair sample too.
    """
    order = rng.permutation(len(chances))
    marks = rng.random() + np.arange(round(chances.sum()))
    at = np.cumsum(chances[order]).searchsorted(marks, "right").clip(0, len(order) - 1)
    return rng.permutation(order[np.unique(at)])
